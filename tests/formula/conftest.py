import itertools

import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def frame():
    """Numbers and categories of each kind. The level that sorts first comes last."""
    rng, n = np.random.default_rng(0), 400
    frame = pd.DataFrame(
        {
            "x": rng.normal(size=n),
            "z": rng.uniform(1, 5, n),
            "u": rng.normal(size=n),
            "k": rng.choice([10, 4, 6], n),
            "g": [*rng.choice(["q", "r", "p"], n - 60), *["a"] * 60],
            "h": rng.choice(["left", "right"], n),
            "b": rng.random(n) < 0.4,
            "w": rng.uniform(0.5, 2, n),
            "firm": rng.integers(0, 25, n),
        }
    )
    effect = frame["g"].map({"a": 3, "p": 0, "q": 1, "r": -2})
    frame["y"] = 20 + frame["x"] * effect + np.log(frame["z"]) + effect + rng.normal(size=n)
    return frame


@pytest.fixture
def cut():
    """A frame as a list of chunks that start at the given rows."""

    def cut(frame, *starts):
        bounds = [0, *starts, len(frame)]
        return [frame.iloc[a:b] for a, b in itertools.pairwise(bounds)]

    return cut

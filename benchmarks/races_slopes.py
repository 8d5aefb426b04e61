"""Slopes by level, on the panel in which few workers change their firm."""

import dataclasses
import functools

from races_labels import FIVE, against_fereg, ordered

RACES = [
    dataclasses.replace(
        against_fereg(
            "worker[year] + sticky firm",
            functools.partial(ordered, "sticky", "worker"),
            f"{FIVE}[year] + firm",
        ),
        group="models",
        tolerance=1e-4,  # fereg counts one connected set where there are 50, so its errors differ
    )
]

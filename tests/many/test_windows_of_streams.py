"""Windows reach from one item of a stream into the next."""

import numpy as np
import pytest

import linreg_fast as lf
from linreg_fast._passes.windows import roller


@pytest.mark.parametrize("weighted", ["01", "10", "010", "101"])
@pytest.mark.parametrize("n_rows", [7, 300])
@pytest.mark.parametrize("options", [{"window": 9}, {}, {"halflife": 5}])
def test_items_without_weights_weigh_one_in_windows(weighted, n_rows, options, monkeypatch):
    monkeypatch.setattr(roller, "PIECE_VALUES", 500)
    rng = np.random.default_rng(0)
    items = [(rng.normal(size=(n_rows, 2)), *rng.uniform(1, 9, (2, n_rows))) for _ in weighted]
    stream = [item[: 2 + int(flag)] for item, flag in zip(items, weighted, strict=True)]
    X, y, w = map(np.concatenate, zip(*items, strict=True))
    w[np.repeat([flag == "0" for flag in weighted], n_rows)] = 1
    found = lf.rolling_ols(iter(stream), **options)
    expected = lf.rolling_ols(X, y, weights=w, **options)
    np.testing.assert_allclose(found.params, expected.params, rtol=1e-9)
    np.testing.assert_allclose(found.bse, expected.bse, rtol=1e-9)

"""A wide pandas frame is read as one array where it is one, and is never copied."""

import numpy as np
import pandas as pd
import pytest

import linreg_fast as lf
from peaks import peak_bytes

X = np.random.default_rng(0).normal(size=(20_000, 40))
Y = X.sum(axis=1) + np.sin(np.arange(len(X)))
WHOLE = pd.DataFrame(X).add_prefix("x")


@pytest.mark.parametrize(
    "frame",
    [
        WHOLE,
        WHOLE.iloc[::2, ::-1],
        WHOLE.assign(x7=X[:, 7] ** 2),
        WHOLE.assign(x7=(X[:, 7] * 9).astype(int)),
        pd.DataFrame({f"x{j}": X[:, j] for j in range(40)}, copy=False),
    ],
    ids=["whole", "strided", "one replaced", "one of integers", "views of one array"],
)
def test_it_gives_the_fit_of_its_values(frame):
    y = Y[: len(frame)]
    fit = lf.ols(frame, y)
    assert fit.names[1:] == list(frame)
    np.testing.assert_allclose(fit.params, lf.ols(frame.to_numpy(), y).params, atol=1e-12)
    np.testing.assert_allclose(fit.predict(frame.iloc[:9, ::-1]), fit.predict(frame)[:9])
    assert peak_bytes(lambda: lf.ols(frame, y)) < frame.size * 8 / 3


def test_a_bad_value_is_named_by_its_column():
    values = X.copy()
    values[5, 30] = np.inf
    with pytest.raises(lf.DataError, match=r"x30.*row 5"):
        lf.ols(pd.DataFrame(values).add_prefix("x"), Y)

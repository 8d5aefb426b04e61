"""No formula lets a window's forecast depend on later rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import linreg_fast as lf


@pytest.mark.parametrize(
    "formula",
    [
        *("y ~ bs(x, df=5)", "y ~ bs(x, knots=[0])", "y ~ center(x) - 1", "y ~ poly(x, 2) + z - 1"),
        *("y ~ I(center(x) > 0)", "y ~ np.exp(scale(x))", "y ~ scale(np.abs(center(x)))"),
        *("y ~ center(x):h", "y ~ center(x) + center(x):z", "y ~ center(x):center(z) + x"),
        *("y ~ center(x):z + u:z", "center(y) ~ x", "y ~ b + center(b):x"),
    ],
)
def test_constants_that_would_change_a_forecast_are_refused(frame, formula):
    with pytest.raises(lf.DataError, match=r"depend on later rows; state the constants.*I\(x - 50"):
        lf.rolling_ols(formula, data=frame, window=100)
    assert np.isfinite(lf.ols_by(formula, data=frame, by="k").rsquared).all()


def test_fit_intercept_counts_as_the_formula_does(frame):
    with pytest.raises(lf.DataError, match=r"center\(x\), in a model that lacks"):
        lf.rolling_ols("y ~ center(x)", data=frame, halflife=50, fit_intercept=False)


@pytest.mark.parametrize(
    "terms",
    [
        *(
            "center(x) + scale(np.log(z))",
            "poly(x, 3) * h",
            "center(x) * scale(z)",
            "h / center(x)",
        ),
        *("0 + h + poly(scale(x), 2)", "0 + scale(x, center=False)", "x + z + center(x):center(z)"),
        "bs(x, knots=[0], lower_bound=-50, upper_bound=50)",
    ],
)
def test_constants_that_cannot_are_taken(frame, terms):
    changed = frame.copy()
    changed.loc[300:, ["x", "z"]] = 3 * frame.loc[300:, ["x", "z"]] + 5
    one, other = (lf.rolling_ols(f"y ~ {terms}", data=d, window=100) for d in (frame, changed))
    assert_allclose(one.forecast[100:300], other.forecast[100:300], rtol=1e-9, equal_nan=False)

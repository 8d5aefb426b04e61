"""Windows in which few rows are usable."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import linreg_fast as lf
from catalogue import gaussian

DAY = np.arange(700)
MARKET, RETURNS = gaussian(700, 1)
LISTED = np.where(DAY >= 400, RETURNS, np.nan)


def fitted(fits):
    return np.isfinite(fits.params[:, 1])


@pytest.mark.parametrize(
    "options",
    [{}, {"expanding": True}, {"time": DAY.astype("M8[D]")}, {"by": DAY * 0}, {"window": 251}],
    ids=lambda options: "".join(options),
)
def test_a_yearly_beta_needs_half_a_year(options):
    fits = lf.rolling_ols(MARKET, LISTED, missing="drop", **{"window": 252, **options})
    assert_array_equal(fitted(fits), DAY >= 525)
    assert_array_equal(np.isfinite(fits.rsquared), DAY >= 525)
    assert_array_equal(np.isfinite(fits.forecast), DAY >= 526)


def test_each_target_counts_its_own_rows_and_none_of_weight_zero():
    targets, weights = np.c_[RETURNS, LISTED], DAY >= 300
    fits = lf.rolling_ols(MARKET, targets, window=252, missing="drop", weights=weights)
    assert_array_equal(fitted(fits), np.c_[DAY >= 425, DAY >= 525])


def test_min_nobs_may_ask_for_fewer():
    fits = lf.rolling_ols(MARKET, LISTED, window=252, missing="drop", min_nobs=2)
    assert_array_equal(fitted(fits), DAY >= 401)

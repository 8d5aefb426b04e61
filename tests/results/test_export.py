import json
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import linreg_fast as lf
from catalogue import NOISY, NOISY_BSE, X, a, e, i, y

BOTH = np.c_[y + e, e]
FITS = {
    "plain": lambda: lf.ols(X, y + e),
    "clustered": lambda: lf.ols(X, y + e, cluster=(i % 6, i % 7), diagnostics=True),
    "several targets": lambda: lf.ols(X, np.c_[BOTH, 0 * e], diagnostics=True),
    "absorbed": lambda: lf.ols(X, y + e, absorb=i % 4),
    "exact": lambda: lf.ols(X, y),
    "no spare rows": lambda: lf.ols([2, 6], [1, 9]),
    "ridge": lambda: lf.ridge(X, y + e, fit_intercept=False),
    "cross-validated": lambda: lf.elastic_net(X, BOTH, alpha="cv", l1_ratio=np.float32(0.5)),
}


def types_in(value):
    if isinstance(value, dict | list):
        return set().union(*map(types_in, value.values() if isinstance(value, dict) else value))
    return {type(value)}


@pytest.mark.parametrize("kind", FITS)
def test_to_dict_is_strict_json_of_the_attributes(kind):
    fit = FITS[kind]()
    result = fit.to_dict()
    assert json.loads(json.dumps(result, allow_nan=False)) == result
    assert types_in(result) <= {int, float, str, type(None)}
    assert type(result["nobs"]) is int
    assert result["names"] == fit.names
    for name in result.keys() & {"params", "rsquared", "bse", "tvalues", "aic", "mse_path"}:
        expected = np.array(getattr(fit, name), float)
        expected[np.isinf(expected)] = np.nan
        assert_array_equal(np.array(result[name], float), expected)


@pytest.mark.parametrize("kind", ["clustered", "absorbed", "cross-validated"])
def test_to_dict_has_every_public_attribute(kind):
    fit = FITS[kind]()
    public = {name for name in dir(fit) if name[0] != "_" and not callable(getattr(fit, name))}
    assert public - fit.to_dict().keys() == public & {"effects", "connected_sets"}


def test_to_dict_nests_diagnostics_and_gives_none_for_nan():
    with pytest.warns(lf.AliasedWarning):
        fit = lf.ols(np.c_[X, a], y + e, diagnostics=True)
    result = fit.to_dict()
    assert result["diagnostics"] == dict(fit.diagnostics)
    assert result["aliased"] == ["x2"]
    assert (result["bse"][3], result["conf_int"][3]) == (None, [None, None])


def test_to_frame_is_the_coefficient_table():
    fit = FITS["plain"]()
    frame = fit.to_frame(alpha=0.2)
    assert list(frame.index) == ["Intercept", "x0", "x1"]
    assert list(frame) == ["params", "bse", "tvalues", "pvalues", "lower", "upper"]
    assert_allclose(frame[["params", "bse"]].T, [NOISY, NOISY_BSE])
    assert_array_equal(frame[["lower", "upper"]], fit.conf_int(0.2))


@pytest.mark.parametrize("model", [lf.ols, lf.ridge])
def test_to_frame_stacks_the_targets(model):
    frame = model(X, BOTH).to_frame()
    assert frame.index.names == ["target", "name"]
    assert_allclose(frame.loc["y1"], model(X, e).to_frame())


def test_to_frame_of_a_penalised_fit_has_standardised_slopes():
    frame = lf.lasso(X, y + e, alpha=0.1).to_frame()
    assert_allclose(frame["coef_standardized"], frame["params"] * [np.nan, *X.std(axis=0)])


def test_to_frame_names_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ImportError, match="needs pandas"):
        FITS["plain"]().to_frame()

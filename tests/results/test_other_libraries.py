"""Tables of maketables, and habits that users bring along."""

import pickle

import numpy as np
import pandas as pd
import pytest

import linreg_fast as lf
from catalogue import a, b, e, i, y
from effects.panels import feols

ROWS = pd.DataFrame({"a": a, "b": b, "y": y + e, "firm": i % 6, "year": i // 6})


def cells(models, **options):
    from maketables import ETable

    return ETable(models, **options).df.droplevel(0)


def test_a_table_is_that_of_pyfixests_fits():
    ours = [lf.ols("y ~ a", data=ROWS), lf.ols("y ~ a + b | firm", data=ROWS, cluster="year")]
    theirs = [feols("y ~ a", ROWS), feols("y ~ a + b | firm", ROWS, vcov={"CRV1": "year"})]
    options = {"model_stats": ["N", "r2", "r2_within", "se_type"], "coef_fmt": "b* (se) [ci95l]"}
    pd.testing.assert_frame_equal(cells(ours, **options), cells(theirs, **options))


def test_a_table_shows_each_target_its_effects_and_its_errors():
    table = cells(
        [
            lf.ols("y + b ~ a | firm + year", data=ROWS, cov_type="DK", time="year"),
            lf.ridge("y ~ a", data=ROWS),
        ]
    )
    assert list(table.columns.get_level_values(0)) == ["y", "b", "y"]
    assert list(table.loc["year"]) == ["x", "x", "-"]
    assert list(table.loc["S.E. type"]) == ["Driscoll-Kraay (1)", "Driscoll-Kraay (1)", "-"]


@pytest.mark.parametrize("model", [lf.ols, lf.lasso])
def test_a_habit_gets_a_hint(model):
    fit = model("y ~ a + b", data=ROWS)
    for name, hint in {"resid": "residuals", "fittedvalues": "predict", "coef_": "coef$"}.items():
        with pytest.raises(AttributeError, match=rf"fit\.{hint}"):
            getattr(fit, name)
    with pytest.raises(IndexError, match=r"fit\.to_frame\(\)\.loc\['a'\]"):
        fit.params["a"]


def test_params_are_otherwise_a_plain_array():
    params = lf.ols("y ~ a + b", data=ROWS).params
    derived = params + 1, params[1:], np.sqrt(abs(params)), pickle.loads(pickle.dumps(params))
    assert {type(array) for array in derived} == {np.ndarray}
    assert {type(params.sum()), type(params[0]), type(params @ params)} == {np.float64}
    assert repr(params).startswith("array([")
    assert str(params) == str(np.array(params))

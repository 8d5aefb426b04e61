import runpy
from pathlib import Path

import pandas as pd
from numpy.testing import assert_allclose

import linreg_fast as lf
from effects.panels import feols


def test_the_flights_of_the_demo_give_their_known_fit():
    demo = runpy.run_path(Path(__file__).parents[1] / "examples" / "demo.py")
    fit = lf.ols(demo["FEATURES"], demo["TARGET"], data=demo["read_flights"](), missing="drop")
    assert (fit.nobs, fit.n_dropped) == (327_346, 9430)
    known = [-15.919417938238507, 1.019566880146925, -0.08918974994733261, 0.6869757835691319]
    assert_allclose([*fit.params, fit.rsquared], [*known, 0.8773342346769913], rtol=1e-13)


def test_the_flights_with_effects_are_pyfixests():
    demo = runpy.run_path(Path(__file__).parents[1] / "examples" / "demo.py")
    flights, options = demo["read_flights"](), {"absorb": demo["EFFECTS"], "missing": "drop"}
    fit = lf.ols(demo["FEATURES"], demo["TARGET"], data=flights, **options)
    formula = "arr_delay ~ dep_delay + distance + air_time | tailnum + dest"
    peer = feols(formula, pd.DataFrame(flights), vcov="iid")
    assert fit.nobs == peer._N
    assert_allclose([fit.params, fit.bse], [peer.coef(), peer.se()], rtol=1e-5)

import runpy
from pathlib import Path

from numpy.testing import assert_allclose

import linreg_fast as lf


def test_the_flights_of_the_demo_give_their_known_fit():
    demo = runpy.run_path(Path(__file__).parents[1] / "examples" / "demo.py")
    fit = lf.ols(demo["FEATURES"], demo["TARGET"], data=demo["read_flights"](), missing="drop")
    assert (fit.nobs, fit.n_dropped) == (327_346, 9430)
    known = [-15.919417938238507, 1.019566880146925, -0.08918974994733261, 0.6869757835691319]
    assert_allclose([*fit.params, fit.rsquared], [*known, 0.8773342346769913], rtol=1e-13)

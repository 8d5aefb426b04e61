"""A table of nested models, from a pandas frame."""

import warnings

import numpy as np

import linreg_fast as lf
import races_panels as panels
from race import Race

CONTROLS = [f"c{j}" for j in range(7)]
FORMULA = f"y ~ csw({', '.join(CONTROLS)}) | worker + year + firm"


def with_controls():
    frame, rng = panels.panel("random")[0], np.random.default_rng(1)
    return (frame.assign(**{name: rng.standard_normal(len(frame)) for name in CONTROLS}),)


def ours(frame):
    def call():
        fits = lf.ols_many(FORMULA, data=frame, cluster="firm")
        return np.hstack([np.append(fit.params, fit.bse) for fit in fits])

    return call


def fereg(frame):
    from fereg import feols

    def call():
        with warnings.catch_warnings(action="ignore"):
            fits = feols(FORMULA, frame, vcov={"CRV1": "firm"}).to_list()
        return np.hstack([np.append(fit.coef(), fit.se()) for fit in fits])

    return call


RACES = [
    Race(
        "models",
        "Seven nested models, three effects, clustered, 1e6 rows",
        with_controls,
        {"linreg_fast": ours, "fereg's csw": fereg},
        tolerance=1e-5,
    )
]

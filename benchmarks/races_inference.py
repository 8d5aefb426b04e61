"""A fit with its report, and robust errors, against statsmodels; instruments against pyfixest.

Each library prints its default summary. That of statsmodels includes tests on the residuals,
which ours gives only with ``diagnostics=True``.
"""

import functools

import numpy as np
import pandas as pd

import linreg_fast as lf
from race import Race
from races_ols import gaussian, shape_label

N_ROWS, N_FEATURES, N_CLUSTERS = 10**6, 10, 10_000
FEW_CLUSTERS = 50  # so few that each needs its own X'X, to tell whether the errors are sound
N_LAGS = 20


def with_clusters(count=N_CLUSTERS):
    labels = np.random.default_rng(1).integers(count, size=N_ROWS)
    return *gaussian(N_ROWS, N_FEATURES), labels


def errors(fit, report):
    if report:
        str(fit.summary())
    return fit.bse


def ours(cov_type, report):
    def prepare(X, y, labels):
        cluster = labels if cov_type == "cluster" else None
        options = {"cluster": cluster, "maxlags": N_LAGS if cov_type == "HAC" else None}
        return lambda: errors(lf.ols(X, y, cov_type=cov_type, **options), report)

    return prepare


def statsmodels(cov_type, report):
    def prepare(X, y, labels):
        from statsmodels.regression.linear_model import OLS

        design = np.asfortranarray(np.column_stack([np.ones(len(y)), X]))
        options = {"cov_type": cov_type, "use_t": True}
        if cov_type == "cluster":
            options["cov_kwds"] = {"groups": labels}
        if cov_type == "HAC":
            options["cov_kwds"] = {"maxlags": N_LAGS}
        return lambda: errors(OLS(y, design, hasconst=True).fit(**options), report)

    return prepare


def with_instruments():
    """The last of the features is endogenous, and has two instruments."""
    X, y = gaussian(N_ROWS, N_FEATURES)
    z1, z2, hidden = np.random.default_rng(1).standard_normal((3, N_ROWS))
    features = {f"x{j}": x for j, x in enumerate(X.T[:-1])}
    d = X[:, -1] + z1 + z2 + hidden
    frame = pd.DataFrame({**features, "d": d, "z1": z1, "z2": z2, "y": y + d + hidden})
    return f"y ~ {' + '.join(features)} | d ~ z1 + z2", frame


def our_instruments(formula, frame):
    return lambda: lf.iv(formula, data=frame, cov_type="HC1").bse[-1]


def pyfixest_instruments(formula, frame):
    import pyfixest

    return lambda: pyfixest.feols(formula, frame, vcov="HC1", copy_data=False).se()["d"]


def with_periods():
    """A panel of 20 periods, in no order."""
    X, y = gaussian(N_ROWS, 5)
    unit, period = np.divmod(np.random.default_rng(1).permutation(N_ROWS), 20)
    features = {f"x{j}": x for j, x in enumerate(X.T)}
    frame = pd.DataFrame({**features, "y": y, "unit": unit, "period": period})
    return f"y ~ {' + '.join(features)} | unit", frame


def our_panel(formula, frame):
    options = {"cov_type": "HAC", "time": "period", "panel": "unit", "maxlags": 2}
    return lambda: lf.ols(formula, data=frame, **options).bse


def pyfixest_panel(formula, frame):
    import pyfixest

    options = {"vcov": "NW", "vcov_kwargs": {"time_id": "period", "panel_id": "unit", "lag": 2}}
    return lambda: pyfixest.feols(formula, frame, copy_data=False, **options).se()


RACES = [
    Race(
        "models",
        f"{name}, {shape_label(N_ROWS, N_FEATURES)}",
        functools.partial(with_clusters, count),
        {"linreg_fast": ours(cov_type, report), "statsmodels": statsmodels(cov_type, report)},
        facts={"n_rows": N_ROWS, "n_features": N_FEATURES},
    )
    for name, cov_type, report, count in [
        ("fit and summary", "nonrobust", True, 1),
        ("HC1", "HC1", False, 1),
        (f"{N_CLUSTERS:,} clusters", "cluster", False, N_CLUSTERS),
        (f"{FEW_CLUSTERS} clusters", "cluster", False, FEW_CLUSTERS),
        (f"Newey-West with {N_LAGS} lags", "HAC", False, 1),
    ]
]
RACES.append(
    Race(
        "models",
        f"instruments with HC1, {shape_label(N_ROWS, N_FEATURES)}",
        with_instruments,
        {"linreg_fast": our_instruments, "pyfixest": pyfixest_instruments},
    )
)
RACES.append(
    Race(
        "models",
        f"Newey-West in a panel, {shape_label(N_ROWS, 5)}",
        with_periods,
        {"linreg_fast": our_panel, "pyfixest": pyfixest_panel},
    )
)

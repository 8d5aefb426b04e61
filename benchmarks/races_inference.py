"""A fit with its report, and robust errors, against statsmodels.

Each library prints its default summary. That of statsmodels includes tests on the residuals,
which ours gives only with ``diagnostics=True``.
"""

import numpy as np

import linreg_fast as lf
from race import Race
from races_ols import gaussian, shape_label

N_ROWS, N_FEATURES, N_CLUSTERS = 10**6, 10, 10_000


def with_clusters():
    labels = np.random.default_rng(1).integers(N_CLUSTERS, size=N_ROWS)
    return *gaussian(N_ROWS, N_FEATURES), labels


def errors(fit, report):
    if report:
        str(fit.summary())
    return fit.bse


def ours(cov_type, report):
    def prepare(X, y, labels):
        cluster = labels if cov_type == "cluster" else None
        return lambda: errors(lf.ols(X, y, cov_type=cov_type, cluster=cluster), report)

    return prepare


def statsmodels(cov_type, report):
    def prepare(X, y, labels):
        from statsmodels.regression.linear_model import OLS

        design = np.asfortranarray(np.column_stack([np.ones(len(y)), X]))
        options = {"cov_type": cov_type, "use_t": True}
        if cov_type == "cluster":
            options["cov_kwds"] = {"groups": labels}
        return lambda: errors(OLS(y, design, hasconst=True).fit(**options), report)

    return prepare


RACES = [
    Race(
        "models",
        f"{name}, {shape_label(N_ROWS, N_FEATURES)}",
        with_clusters,
        {"linreg_fast": ours(cov_type, report), "statsmodels": statsmodels(cov_type, report)},
        facts={"n_rows": N_ROWS, "n_features": N_FEATURES},
    )
    for name, cov_type, report in [
        ("fit and summary", "nonrobust", True),
        ("HC1", "HC1", False),
        (f"{N_CLUSTERS:,} clusters", "cluster", False),
    ]
]

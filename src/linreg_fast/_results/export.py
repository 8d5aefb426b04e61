"""A fit's results as plain Python and as a pandas table."""

import dataclasses
from typing import Any

import numpy as np

from linreg_fast._core.libraries import require

# Each is exported if the fit has it. Absorbed effects and the covariance matrix are left out,
# as they can be far larger than the rest.
ATTRIBUTES = (
    *("names", "targets", "params", "coef", "intercept", "coef_standardized"),
    *("nobs", "n_dropped", "ssr", "rsquared", "rmse"),
    *("bse", "tvalues", "pvalues", "conf_int", "cov_type", "n_clusters", "maxlags"),
    *("rank", "aliased", "vif", "condition_number", "df_resid", "df_model"),
    *("scale", "centered_tss", "rsquared_adj", "fvalue", "f_pvalue", "llf", "aic", "bic"),
    *("rsquared_within", "n_levels", "n_singletons", "diagnostics"),
    *("endog", "instruments", "first_stage_f"),
    *("alpha", "l1_ratio", "alphas", "coef_path", "mse_path"),
)


def to_dict(fit: Any) -> dict[str, Any]:
    offered = set(dir(fit))
    values = {name: getattr(fit, name) for name in ATTRIBUTES if name in offered}
    return {name: _plain(value() if callable(value) else value) for name, value in values.items()}


def _plain(value: Any) -> Any:
    if value is None or isinstance(value, str):
        return value
    if dataclasses.is_dataclass(value):
        return {name: _plain(field) for name, field in vars(value).items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    array = np.asarray(value)
    return np.where(np.isfinite(array), array.astype(object), np.array(None)).tolist()


def to_frame(fit: Any, alpha: float) -> Any:
    pandas = require("pandas", "formula")
    columns = {"params": fit.params}
    if hasattr(fit, "conf_int"):
        limits = fit.conf_int(alpha)
        columns.update(bse=fit.bse, tvalues=fit.tvalues, pvalues=fit.pvalues)
        columns.update(lower=limits[:, 0], upper=limits[:, 1])
    else:
        columns["coef_standardized"] = np.full_like(fit.params, np.nan)
        columns["coef_standardized"][int(fit._solution.fit_intercept) :] = fit.coef_standardized
    if fit._schema.several_targets:
        index = pandas.MultiIndex.from_product([fit.targets, fit.names], names=["target", "name"])
    else:
        index = pandas.Index(fit.names, name="name")
    return pandas.DataFrame({name: values.T.ravel() for name, values in columns.items()}, index)

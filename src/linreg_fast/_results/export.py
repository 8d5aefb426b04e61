"""A fit's results as plain Python and as a pandas or a Polars table."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from linreg_fast._core.libraries import require
from linreg_fast._core.time.zones import MIXED, zone_of
from linreg_fast._core.types import Array
from linreg_fast._sums.schema import check_unique

# Each is exported if the fit has it. Absorbed effects and the covariance matrix are left out,
# as they can be far larger than the rest.
ATTRIBUTES = (
    *("names", "targets", "params", "coef", "intercept", "coef_standardized"),
    *("nobs", "n_dropped", "ssr", "rsquared", "rmse"),
    *("bse", "tvalues", "pvalues", "conf_int", "cov_type", "n_clusters", "maxlags"),
    *("rank", "aliased", "vif", "condition_number", "df_resid", "df_model"),
    "df_resid_inference",
    *("scale", "centered_tss", "rsquared_adj", "fvalue", "f_pvalue", "llf", "aic", "bic"),
    *("rsquared_within", "n_levels", "n_singletons", "diagnostics"),
    *("endog", "instruments", "first_stage_f"),
    *("alpha", "l1_ratio", "alphas", "coef_path", "mse_path", "fold_weights"),
)


def to_dict(fit: Any) -> dict[str, Any]:
    offered = set(dir(fit))
    values = {name: getattr(fit, name) for name in ATTRIBUTES if name in offered}
    if "effects" in offered:  # effects replace the intercept, and a 0 would pass for a real one
        values["intercept"] = np.full_like(values["intercept"], np.nan)
    return {name: _as_json(value() if callable(value) else value) for name, value in values.items()}


def _as_json(value: Any) -> Any:
    if value is None or isinstance(value, str):
        return value
    if dataclasses.is_dataclass(value):
        return {name: _as_json(field) for name, field in vars(value).items()}
    if isinstance(value, list | tuple):
        return [_as_json(item) for item in value]
    array = np.asarray(value)
    return np.where(np.isfinite(array), array.astype(object), np.array(None)).tolist()


def _table_columns(fit: Any, alpha: float) -> dict[str, Array]:
    """The table's columns, with the rows of one target after another."""
    columns = {"params": fit.params}
    if hasattr(fit, "conf_int"):
        limits = fit.conf_int(alpha)
        columns.update(bse=fit.bse, tvalues=fit.tvalues, pvalues=fit.pvalues)
        columns.update(lower=limits[:, 0], upper=limits[:, 1])
    else:
        columns["coef_standardized"] = np.full_like(fit.params, np.nan)
        columns["coef_standardized"][len(fit.params) - len(fit.coef) :] = fit.coef_standardized
    shape = len(fit.names), len(fit.targets)
    return {name: np.asarray(values).reshape(shape).T.ravel() for name, values in columns.items()}


def to_frame(fit: Any, alpha: float) -> Any:
    pandas = require("pandas", "formula")
    if fit._schema.several_targets:
        index = pandas.MultiIndex.from_product([fit.targets, fit.names], names=["target", "name"])
    else:
        index = pandas.Index(fit.names, name="name")
    return pandas.DataFrame(_table_columns(fit, alpha), index)


def to_polars(fit: Any, alpha: float) -> Any:
    names, targets = np.array(fit.names, str), np.array(fit.targets, str)
    labels = {"target": targets.repeat(len(names))} if fit._schema.several_targets else {}
    labels["name"] = np.tile(names, len(targets))
    return polars_frame([*labels.items(), *_table_columns(fit, alpha).items()])


def polars_frame(columns: Sequence[tuple[str, Array]]) -> Any:
    """NaN and masked values become null, and times get their zone back."""
    polars = require("polars", "polars")
    check_unique([name for name, _ in columns])
    return polars.DataFrame([_series(polars, name, values) for name, values in columns])


def _series(polars: Any, name: str, column: Array) -> Any:
    values, missing = np.ma.getdata(column), np.ma.getmaskarray(column)
    if values.dtype == object:
        labels = np.where(missing, np.array(None), values).tolist()
        return polars.Series(name, labels, strict=False)
    if values.dtype.kind in "mM":
        values = values.astype(_time_dtype(values.dtype))
    series = polars.Series(name, values, nan_to_null=True)
    if zone := zone_of(column):
        series = series.dt.replace_time_zone("UTC")
        series = series if zone == MIXED else series.dt.convert_time_zone(zone)
    return series.scatter(np.flatnonzero(missing), None) if missing.any() else series


def _time_dtype(dtype: np.dtype[Any]) -> str:
    """The nearest that Polars has: it knows dates, and three units of time."""
    unit = np.datetime_data(dtype)[0]
    if dtype.kind == "M" and unit in ("Y", "M", "W", "D"):
        return "M8[D]"
    return f"{dtype.kind}8[{unit if unit in ('us', 'ns') else 'ms'}]"

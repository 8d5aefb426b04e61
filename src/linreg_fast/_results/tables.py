"""A fit as the columns of a table of ``maketables``.

That library mistakes anything with ``params``, ``bse`` and ``pvalues`` for a result of statsmodels.
But it calls ``to_list()`` first, so a fit hands it these objects, which follow its own protocol.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from linreg_fast._results.wording import AUTHORS, WIDE_PLUS

# Our attribute for each of its statistics.
STATISTICS = {
    **{"N": "nobs", "r2": "rsquared", "adj_r2": "rsquared_adj", "r2_within": "rsquared_within"},
    **{"ll": "llf", **{name: name for name in ("aic", "bic", "rmse", "fvalue", "f_pvalue")}},
    **{"df_model": "df_model", "df_resid": "df_resid"},
}
COLUMNS = {
    "params": "b",
    "bse": "se",
    "tvalues": "t",
    "pvalues": "p",
    "lower": "ci95l",
    "upper": "ci95u",
}
ERRORS = {"nonrobust": "iid", **AUTHORS}


@dataclass(frozen=True)
class TableColumn:
    """One target of a fit."""

    fit: Any
    target: int

    @property
    def __maketables_depvar__(self) -> str:
        return str(self.fit.targets[self.target])

    @property
    def __maketables_coef_table__(self) -> Any:
        frame = self.fit.to_frame()
        frame = frame.loc[self.__maketables_depvar__] if frame.index.nlevels > 1 else frame
        frame = frame.drop(getattr(self.fit, "aliased", [])).reindex(columns=list(COLUMNS))
        return frame.rename(columns=COLUMNS)

    @property
    def effects(self) -> list[str]:
        absorbed = getattr(self.fit, "_absorbed", None)
        return [effect.name for effect in absorbed.effects] if absorbed else []

    @property
    def __maketables_fixef_string__(self) -> str | None:
        return "+".join(name.replace("+", WIDE_PLUS) for name in self.effects) or None

    @property
    def __maketables_default_stat_keys__(self) -> list[str]:
        return ["N", "fstat_1st" if hasattr(self.fit, "first_stage_f") else "r2", "se_type"]

    def __maketables_stat__(self, key: str) -> Any:
        fit = self.fit
        if key == "se_type" and hasattr(fit, "cov_type"):
            return _se_type(fit._covariance)
        if key == "n_clusters":
            return min(getattr(fit, "n_clusters", ()), default=None)
        if key == "fstat_1st" and hasattr(fit, "first_stage_f"):
            return float(np.min(fit.first_stage_f))
        value: Any = getattr(fit, STATISTICS.get(key, ""), None)
        return value[self.target] if np.ndim(value) else value


def _se_type(covariance: Any) -> str:
    """The kind of standard errors, in the words that maketables uses for pyfixest's."""
    if covariance.clustered_by:
        return "by: " + "+".join(covariance.clustered_by)
    lags = "" if covariance.lags is None else f" ({covariance.lags})"
    return f"{ERRORS.get(covariance.kind, covariance.kind)}{lags}"

"""Fast, accurate linear regression on big data."""

from linreg_fast import _config
from linreg_fast._api import accumulate, elastic_net, lasso, ols, ridge
from linreg_fast._config import __version__, show_config
from linreg_fast._core.errors import (
    AliasedWarning,
    DataError,
    DroppedTargetsWarning,
    ExtrapolationWarning,
)
from linreg_fast._models.many import ols_by, rolling_ols
from linreg_fast._results.absorbed import AbsorbedFit
from linreg_fast._results.fit import Fit
from linreg_fast._results.layout import Summary
from linreg_fast._results.many import GroupFits, RollingFits
from linreg_fast._results.ols import OLSFit
from linreg_fast._results.penalised import PenalisedFit
from linreg_fast._solvers.covariance import FTest
from linreg_fast._solvers.diagnostics import Diagnostics
from linreg_fast._stats import SufficientStats

__all__ = [
    "AbsorbedFit",
    "AliasedWarning",
    "DataError",
    "Diagnostics",
    "DroppedTargetsWarning",
    "ExtrapolationWarning",
    "FTest",
    "Fit",
    "GroupFits",
    "OLSFit",
    "PenalisedFit",
    "RollingFits",
    "SufficientStats",
    "Summary",
    "__version__",
    "accumulate",
    "elastic_net",
    "lasso",
    "ols",
    "ols_by",
    "ridge",
    "rolling_ols",
    "show_config",
]

_config.choose_kernel()

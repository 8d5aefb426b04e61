"""Fast, accurate linear regression on big data."""

from linreg_fast import _config
from linreg_fast._api import accumulate, ols
from linreg_fast._config import __version__, show_config
from linreg_fast._core.errors import AliasedWarning, DataError, DroppedTargetsWarning
from linreg_fast._results.fit import Fit
from linreg_fast._results.ols import OLSFit
from linreg_fast._stats import SufficientStats

__all__ = [
    "AliasedWarning",
    "DataError",
    "DroppedTargetsWarning",
    "Fit",
    "OLSFit",
    "SufficientStats",
    "__version__",
    "accumulate",
    "ols",
    "show_config",
]

_config.choose_kernel()

"""Fast, accurate linear regression on big data.

The examples in the docstrings assume ``import linreg_fast as lf`` and ``import numpy as np``.
"""

# First, while the stack is shallow. Deep in our own imports it took up to a third longer.
import scipy.linalg as _linalg  # noqa: F401

from linreg_fast import _config, _released
from linreg_fast._config import __version__, show_config
from linreg_fast._core.errors import (
    AliasedWarning,
    DataError,
    DroppedTargetsWarning,
    ExtrapolationWarning,
)
from linreg_fast._models.iv import iv
from linreg_fast._models.many import ols_by, rolling_ols
from linreg_fast._models.ols import ols
from linreg_fast._models.ols_many import ols_many
from linreg_fast._models.penalised import elastic_net, lasso, ridge
from linreg_fast._models.scan import scan
from linreg_fast._models.statistics import SufficientStats, accumulate
from linreg_fast._results.absorbed import AbsorbedFit, PenalisedAbsorbedFit
from linreg_fast._results.cohorts import AbsorbedCohortFit, CohortFit
from linreg_fast._results.fit import Fit
from linreg_fast._results.fit_list import FitList
from linreg_fast._results.iv import AbsorbedIVFit, IVFit
from linreg_fast._results.iv.reduced_forms import ChiSquareTest
from linreg_fast._results.many import GroupFits, RollingFits
from linreg_fast._results.ols import OLSFit
from linreg_fast._results.penalised import PenalisedFit
from linreg_fast._results.scan import ScanFits
from linreg_fast._results.sections import Summary
from linreg_fast._results.targets.fits import TargetFits
from linreg_fast._solvers.covariance import FTest, TTest
from linreg_fast._solvers.diagnostics import Diagnostics
from linreg_fast._storage.saved import _restore, load  # noqa: F401

__all__ = [
    "AbsorbedCohortFit",
    "AbsorbedFit",
    "AbsorbedIVFit",
    "AliasedWarning",
    "ChiSquareTest",
    "CohortFit",
    "DataError",
    "Diagnostics",
    "DroppedTargetsWarning",
    "ExtrapolationWarning",
    "FTest",
    "Fit",
    "FitList",
    "GroupFits",
    "IVFit",
    "OLSFit",
    "PenalisedAbsorbedFit",
    "PenalisedFit",
    "RollingFits",
    "ScanFits",
    "SufficientStats",
    "Summary",
    "TTest",
    "TargetFits",
    "__version__",
    "accumulate",
    "elastic_net",
    "iv",
    "lasso",
    "load",
    "ols",
    "ols_by",
    "ols_many",
    "ridge",
    "rolling_ols",
    "scan",
    "show_config",
]

_config.choose_kernel()
_released.install()

"""What every kind of standard error provides, and the classical kind."""

from collections.abc import Callable

from linreg_fast._passes.scores import Scores
from linreg_fast._solvers.covariance import Covariance
from linreg_fast._solvers.ols import Fitted
from linreg_fast._sums.batch import Batch, Source


class Classical:
    """Errors of equal variance. Every other kind overrides the two methods."""

    def scorer(self, fitted: Fitted, source: Source) -> Callable[[Batch], Scores]:
        """What to sum from each batch of the second pass."""
        return fitted.scores

    def covariance(self, fitted: Fitted, scores: Scores) -> Covariance:
        """The covariance, from those sums."""
        return fitted.classical

"""What every kind of standard error provides, and the classical kind."""

from collections.abc import Callable, Iterable

from linreg_fast._core.frozen import frozen
from linreg_fast._core.types import Floats, T
from linreg_fast._passes.scores import Scores
from linreg_fast._solvers.covariance import Covariance
from linreg_fast._solvers.instruments import Columns
from linreg_fast._solvers.ols import Fitted
from linreg_fast._sums.batch import Batch, Source


@frozen
class Rows:
    """The rows of a fit, for errors that have to read them once more."""

    source: Source  # as they were read
    prepare: Callable[[Batch], Iterable[Batch]]  # to what the scorer was given
    n_threads: int
    # From the sums of other rows to :meth:`Fitted.steps_to` their fit; None for least squares.
    refit: Callable[[Columns], Floats] | None = None

    def reduce(self, function: Callable[[Batch], T], merge: Callable[[T, T], T]) -> T:
        return self.source.through(self.prepare).reduce(function, merge)


class Classical:
    """Errors of equal variance. Every other kind overrides the two methods."""

    def scorer(self, fitted: Fitted, source: Source) -> Callable[[Batch], Scores]:
        """What to sum from each batch of the second pass."""
        return fitted.scores

    def covariance(self, fitted: Fitted, scores: Scores, rows: Rows) -> Covariance:
        """The covariance, from those sums."""
        return fitted.classical

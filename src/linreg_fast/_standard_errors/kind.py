"""What every kind of standard error provides, and the classical kind."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from linreg_fast._core.errors import DataError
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


def check_same_rows(n_obs: float, ssr: Any, sizes: Any, n_again: float, ssr_again: Any) -> None:
    """A query with a random sample, or a file being rewritten, gives other rows each time.

    The rounding of ssr grows with ``sizes``: the squares of y, and of terms that may cancel.
    """
    noise = 1e-6 * ssr + 1e-22 * sizes
    if abs(n_again - n_obs) > 1e-12 * n_obs or np.any(abs(ssr_again - ssr) > noise):
        raise DataError(
            "the data changed while it was being fitted: the second pass read other rows than "
            "the first; store the rows before fitting them"
        )


class Classical:
    """Errors of equal variance. Every other kind overrides the two methods."""

    def scorer(self, fitted: Fitted, source: Source) -> Callable[[Batch], Scores]:
        """What to sum from each batch of the second pass."""
        return fitted.scores

    def covariance(self, fitted: Fitted, scores: Scores, rows: Rows) -> Covariance:
        """The covariance, from those sums."""
        return fitted.classical

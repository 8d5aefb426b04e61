"""What every kind of standard error provides, and the classical kind."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from linreg_fast._core.batch import Batch
from linreg_fast._core.types import Floats
from linreg_fast._passes.scores import Scores, batch_scores
from linreg_fast._solvers.covariance import Covariance
from linreg_fast._solvers.ols import Solution
from linreg_fast._sources import Source


@dataclass(frozen=True, eq=False)
class Fitted:
    """What the first pass found. It travels to workers with the second."""

    solution: Solution
    classical: Covariance
    n_obs: int

    @property
    def unit(self) -> Floats:
        """What each target's squared scores are divided by."""
        return np.where(self.classical.scale > 0, self.classical.scale, 1)

    def scores(self, batch: Batch, **wanted: Any) -> Scores:
        whitening = self.classical.whitening
        return batch_scores(batch, self.solution.model, whitening, self.unit, **wanted)


class Classical:
    """Errors of equal variance. Every other kind overrides the two methods."""

    def scorer(self, fitted: Fitted, source: Source) -> Callable[[Batch], Scores]:
        """What to sum from each batch of the second pass."""
        return fitted.scores

    def covariance(self, fitted: Fitted, scores: Scores) -> Covariance:
        """The covariance, from those sums."""
        return fitted.classical

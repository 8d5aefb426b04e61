"""HC0 to HC3: each row's squared residual stands for its own variance."""

import dataclasses
import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from linreg_fast._passes.scores import Scores
from linreg_fast._solvers.covariance import Covariance
from linreg_fast._solvers.ols import Fitted
from linreg_fast._standard_errors.kind import Classical
from linreg_fast._sums.batch import Batch, Source
from linreg_fast._sums.model import ratio
from linreg_fast._sums.moments import symmetric


@dataclass(frozen=True)
class Heteroskedastic(Classical):
    name: str
    leverage_power: int = 0  # of 1 / (1 - leverage), by which a squared residual is inflated
    adjusts_df: bool = False

    def scorer(self, fitted: Fitted, source: Source) -> Callable[[Batch], Scores]:
        return functools.partial(fitted.scores, leverage_power=self.leverage_power)

    def covariance(self, fitted: Fitted, scores: Scores) -> Covariance:
        assert scores.outer is not None
        classical, middle = fitted.classical, np.array([symmetric(upper) for upper in scores.outer])
        scale = classical.scale * (
            ratio(fitted.moments.n_obs, classical.df) if self.adjusts_df else 1
        )
        return dataclasses.replace(classical, kind=self.name, scale=scale, middle=middle)

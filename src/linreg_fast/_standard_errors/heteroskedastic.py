"""HC0 to HC3: each row's squared residual stands for its own variance."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from linreg_fast._passes.scores import Scores
from linreg_fast._solvers.covariance import Covariance
from linreg_fast._solvers.ols import Fitted
from linreg_fast._standard_errors.kind import Classical, Rows
from linreg_fast._sums.batch import Batch, Source
from linreg_fast._sums.model import ratio


@dataclass(frozen=True)
class Heteroskedastic(Classical):
    name: str
    leverage_power: int = 0  # of 1 / (1 - leverage), by which a squared residual is inflated
    adjusts_df: bool = False

    def factor(self, n_obs: Any, df: Any) -> Any:
        return ratio(n_obs, df) if self.adjusts_df else 1

    def scorer(self, fitted: Fitted, source: Source) -> Callable[[Batch], Scores]:
        return fitted.row_scorer(self.leverage_power)

    def covariance(self, fitted: Fitted, scores: Scores, rows: Rows) -> Covariance:
        if self.leverage_power and fitted.absorbed and len(fitted.absorbed.terms) > 1:
            raise ValueError(
                f"{self.name} needs each row's leverage, which absorbed slopes do not give; "
                'use "HC1" or cluster='
            )
        classical, middle = fitted.classical, fitted.outer_sums(scores)
        scale = classical.scale * self.factor(fitted.moments.n_obs, classical.df)
        return dataclasses.replace(classical, kind=self.name, scale=scale, middle=middle)

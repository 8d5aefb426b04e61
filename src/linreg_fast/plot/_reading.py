"""The rows of a plot, as a fit sees them."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from linreg_fast._core.types import Floats
from linreg_fast._passes.density import Cloud, Observations, cloud_of
from linreg_fast._results.fit import Fit
from linreg_fast._sources.request import Options, Request
from linreg_fast._sums.schema import Schema


@dataclass(frozen=True, eq=False)
class Centred:
    """One target's model, about the means of the fitted rows."""

    means: Floats
    slopes: Floats
    level: float  # the prediction at those means
    mean_y: float
    has_effects: bool

    @classmethod
    def of(cls, fit: Fit, t: int) -> "Centred":
        means, slopes = fit._raw_moments.mean, fit._solution.model.coef[0, t]
        p, has_effects = len(slopes), fit._predictor.absorbed is not None
        level = means[p + t] if fit._solution.fit_intercept or has_effects else means[:p] @ slopes
        return cls(means[:p], slopes, float(level), float(means[p + t]), has_effects)

    def fitted(self, rows: Observations) -> Floats:
        if self.has_effects:
            return rows.y - rows.residual
        # With y - residual, rows that have equal fitted values would differ by y's rounding.
        return self.level + np.einsum("ij,j", rows.x - self.means, self.slopes)


@dataclass(frozen=True, eq=False)
class GivenRows:
    """The arguments that say which rows to draw."""

    X: Any
    y: Any
    absorb: Any
    options: Options

    def read(
        self,
        fit: Fit,
        t: int,
        place: Callable[[Observations], Sequence[Floats]],
        schema: Schema | None = None,
    ) -> Cloud:
        """``schema`` may add features after the fit's own, for ``place`` to see."""
        if self.X is None and self.options.get("data") is None:
            raise TypeError("a fit holds no rows, so pass those to draw: X and y, or data=")
        predictor, schema = fit._predictor, schema or fit._schema
        if len(schema.targets) > 1:  # so that no row is left out for lacking another
            predictor, schema = predictor.of_targets([t]), schema.of_targets([t])
        request = Request.of(self.X, self.y, self.options, known=schema)
        added = len(schema.features) - len(fit._schema.features)
        coef = np.pad(predictor.model.coef, [(0, 0), (0, 0), (0, added)])
        model = dataclasses.replace(predictor.model, coef=coef)
        return cloud_of(predictor.open(request, self.absorb), model, predictor.absorbed, place)

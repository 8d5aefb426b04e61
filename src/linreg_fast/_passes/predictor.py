"""What a fit does with new rows: open them, and apply its model."""

import dataclasses
from dataclasses import dataclass
from typing import Any

from linreg_fast._core.types import Floats
from linreg_fast._passes import rows
from linreg_fast._passes.effects import Absorbed
from linreg_fast._passes.scope import Scope
from linreg_fast._sources.recognise import open_source
from linreg_fast._sources.request import Options, Reading, Request
from linreg_fast._sums.batch import Source
from linreg_fast._sums.model import Linear, Whitening
from linreg_fast._sums.schema import Schema


@dataclass(frozen=True, eq=False)
class Predictor:
    schema: Schema
    model: Linear
    scope: Scope
    absorbed: Absorbed | None = None
    absorbed_columns: tuple[str, ...] | None = None  # those that held the labels in the fit

    def predict(self, X: Any, absorb: Any, reading: Reading) -> Any:
        request = Request.of(X, None, reading, weighted=False, known=self.schema, needs_y=False)
        source = self._open(request, absorb)
        return rows.evaluate(source, self.model, self.schema, "prediction", self.scope)

    def residuals(self, X: Any, y: Any, absorb: Any, reading: Reading) -> Any:
        known = dataclasses.replace(self.schema, weights=None)
        source = self._open(Request.of(X, y, reading, weighted=False, known=known), absorb)
        return rows.evaluate(source, self.model, known, "residual", self.scope.silent())

    def score(self, X: Any, y: Any, absorb: Any, options: Options) -> Floats:
        as_new: Any = {"weights_type": "analytic", "extra_columns": True}
        source = self._open(Request.of(X, y, options, known=self.schema, **as_new), absorb)
        return rows.score(source, self.model, self.scope.silent())

    def intervals(
        self,
        X: Any,
        weights: Any,
        reading: Reading,
        needs_weights: bool,
        whitening: Whitening,
        half_width: rows.HalfWidth,
    ) -> tuple[Any, ...]:
        """Where weights are needed but not given, the fit's own column is looked for."""
        schema = self.schema
        as_new = {"weights": weights, "weights_type": "analytic", "needs_y": False}
        request = Request.of(X, None, reading, weighted=False, known=schema, **as_new)
        own = needs_weights and weights is None and schema.weights_type == "analytic"
        source = open_source(request, schema.weights if own else None)
        return rows.intervals(source, self.model, whitening, schema, self.scope, half_width)

    def _open(self, request: Request, absorb: Any) -> Source:
        if not self.absorbed:
            if absorb is not None:
                raise TypeError("absorb= applies only to a fit that was made with it")
            return open_source(request)
        labels = self.absorbed_columns if absorb is None else absorb
        if labels is None:
            raise TypeError("this fit needs each row's level: pass absorb=")
        request = dataclasses.replace(request, keys={"absorb": labels})
        return open_source(request).through(self.absorbed.numbered)

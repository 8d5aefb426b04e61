"""The data arguments that every entry point takes."""

from dataclasses import dataclass
from typing import Any

from linreg_fast._core.errors import check_choice
from linreg_fast._core.schema import Schema
from linreg_fast._core.types import Missing, WeightsType


@dataclass(frozen=True)
class Request:
    """What the caller passed, with the options checked and the data not yet looked at."""

    X: Any = None
    y: Any = None
    data: Any = None
    weights: Any = None
    weights_type: WeightsType | None = None
    missing: Missing | None = None
    n_threads: int | None = None
    known: Schema | None = None  # of the fit or statistics that the rows are for
    needs_y: bool = True

    def __post_init__(self) -> None:
        if self.weights_type is not None:
            check_choice("weights_type", self.weights_type, ("analytic", "frequency"))
        if self.missing is not None:
            check_choice("missing", self.missing, ("raise", "drop"))

    def schema(self, features: tuple[str, ...], targets: tuple[str, ...], **more: Any) -> Schema:
        """The schema of the given columns. Options left out are those of ``known``."""
        known = self.known or Schema((), ())
        weights_type = self.weights_type or known.weights_type or "analytic"
        schema = Schema(
            features,
            targets,
            weights=self.weights if isinstance(self.weights, str) else None,
            weights_type=None if self.weights is None else weights_type,
            missing=self.missing or known.missing,
            **more,
        )
        if self.known:
            self.known.check_matches(schema)
        return schema

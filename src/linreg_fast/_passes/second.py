"""The second pass: read the rows again for robust errors and diagnostics, both at once."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

from linreg_fast._core.batch import Batch
from linreg_fast._core.errors import DataError
from linreg_fast._core.model import Linear, Whitening
from linreg_fast._core.types import Floats
from linreg_fast._passes.diagnostics import ResidualSums, residual_sums
from linreg_fast._passes.projection import project
from linreg_fast._passes.robust import Scores, batch_scores
from linreg_fast._sources import Source

Residuals = list[ResidualSums]  # for each target; empty unless asked for


@dataclass(eq=False)
class RowSums:
    scores: Scores
    residuals: Residuals

    def absorb(self, later: "RowSums") -> "RowSums":
        return RowSums(self.scores.absorb(later.scores), _merged(self.residuals, later.residuals))


def check_rereadable(source: Source) -> None:
    if not source.rereadable:
        raise DataError(
            "robust errors, clusters and diagnostics read the rows a second time, but this "
            "source can be read only once; pass a list, a file or a frame instead"
        )


def read_again(
    source: Source,
    model: Linear,
    whitening: Whitening,
    prepare: Callable[[Batch], Batch] | None,
    scale: Floats,
    cov_type: str,
    diagnostics: bool,
) -> RowSums:
    def of_piece(batch: Batch) -> RowSums:
        batch = prepare(batch) if prepare else batch

        def of_rows(start: int, stop: int) -> Residuals:
            return residual_sums(project(batch, start, stop, model, whitening), scale)

        scores = batch_scores(batch, model, whitening, scale, cov_type)
        return RowSums(scores, batch.reduce_pieces(of_rows, _merged) if diagnostics else [])

    def of_batch(batch: Batch) -> RowSums:
        return functools.reduce(RowSums.absorb, map(of_piece, batch.labelled_pieces()))

    return source.reduce(of_batch, RowSums.absorb)


def _merged(first: Residuals, later: Residuals) -> Residuals:
    return [a.merged(b) for a, b in zip(first, later, strict=True)]

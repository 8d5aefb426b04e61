"""The outer products of the rows' scores, for a table that goes by code.

They are the sums of the same rows under other weights, the squared scores. So they are summed as
in the first pass, and whitened once, at the end.
"""

import dataclasses

import numpy as np

from linreg_fast._core.types import Array, Floats
from linreg_fast._kernels import MIN_SLACK
from linreg_fast._passes import by_code, gram
from linreg_fast._passes.projection import Leverages
from linreg_fast._passes.scores import Scores
from linreg_fast._sums.batch import Batch
from linreg_fast._sums.model import Linear


def scores_by_code(
    batch: Batch,
    model: Linear,
    scale: Floats,
    leverages: Leverages,
    leverage_power: int = 0,
    alone: Array | None = None,
) -> Scores:
    """As ``batch_scores``. The rules are those of ``weigh_rows`` in ``c/per_row/scores.h``."""
    squares = np.empty((len(scale), batch.n_rows))

    def of_rows(start: int, stop: int) -> Scores:
        rows = leverages.project(batch, start, stop, model)
        pulls, n_alone = rows.values / np.sqrt(scale)[:, None], 0
        if alone is None:
            slack = 1 - rows.precision * rows.leverage
            free = slack > MIN_SLACK
            inflated = (
                (pulls * rows.precision) ** 2
                * rows.count
                / np.where(free, slack, 1) ** leverage_power
            )
            squares[:, start:stop] = np.where(free, inflated, rows.weight)
        else:
            weight = rows.weight * alone[start:stop]
            squares[:, start:stop], n_alone = (pulls * weight) ** 2, int(np.count_nonzero(weight))
        ssr = np.einsum("tr,tr->t", rows.values * rows.weight, rows.values)
        return Scores(ssr, None, [], rows.count.sum(), n_alone)

    scores = batch.reduce_pieces(of_rows, Scores.merge, 8 * len(scale), by_code=True)
    weighted = (dataclasses.replace(batch, table=batch.table.with_weights(w)) for w in squares)
    scores.weighted = [by_code.sums_by_code(each, gram.exact_sums)[0] for each in weighted]
    return scores

"""The second pass: read the rows again for robust errors and diagnostics, both at once."""

import dataclasses
import functools
from collections.abc import Callable, Iterable

import numpy as np

from linreg_fast._core.errors import DataError, quietly
from linreg_fast._core.labels import LabelIndex
from linreg_fast._core.parts import reducing
from linreg_fast._kernels import NUMBERS
from linreg_fast._native.scoring import cluster_width
from linreg_fast._passes import by_code
from linreg_fast._passes.diagnostics import ResidualSums, batch_residual_sums
from linreg_fast._passes.scores import ClusterScores, CodedLevels, Scores
from linreg_fast._solvers.covariance import Covariance
from linreg_fast._solvers.diagnostics import Diagnostics, diagnose
from linreg_fast._solvers.instruments import TwoStages
from linreg_fast._solvers.ols import Fitted, Solution
from linreg_fast._sources.recognise import open_source
from linreg_fast._sources.request import Request
from linreg_fast._standard_errors.clustered import Clustered
from linreg_fast._standard_errors.jackknife import Jackknife
from linreg_fast._standard_errors.kind import Classical, Rows, check_same_rows
from linreg_fast._sums import guards
from linreg_fast._sums.batch import Batch, Source
from linreg_fast._sums.guards import check_memory
from linreg_fast._sums.moments import Moments

# The second pass keeps a p x p matrix for each target, where the first keeps one for all.
MAX_BYTES = 1 << 30

# If a cluster has so many sums, and the rows could have too many clusters, those are counted before
# the first pass. With fewer sums that would cost about as much as the pass.
WIDE_CLUSTER = 128

RowSums = tuple[Scores, ResidualSums | None]
Findings = tuple[Covariance, Diagnostics | None]


def open_for_two_passes(request: Request, per_target: int = 1) -> Source:
    source = open_source(dataclasses.replace(request, reads_twice=True))
    return source.through(first_pass_guard(source, per_target))


def first_pass_guard(source: Source, per_target: int = 1) -> Callable[[Batch], list[Batch]]:
    """For the batches of the first pass. It refuses at once what the second could not do, with so
    many residuals ``per_target``.
    """
    if not source.rereadable:
        raise DataError(
            "robust errors, clusters and diagnostics read the rows a second time, but this "
            "source can be read only once; pass a list, a file or a frame instead"
        )
    # Only a source of this machine knows its rows, so no other travels with the function.
    return functools.partial(_affordable, source if source.n_rows else None, per_target)


def _affordable(whole: Source | None, per_target: int, batch: Batch) -> list[Batch]:
    p, k = batch.table.n_features, batch.table.n_targets
    check_memory(
        k, per_target * (p + 1) ** 2, "targets for robust errors or diagnostics", MAX_BYTES
    )
    width = cluster_width(p, per_target * k, False)
    first = batch.place.row == 0 and batch.terms("cluster")
    if (
        whole
        and first
        and width >= WIDE_CLUSTER
        and 8 * width * (whole.n_rows or 0) > guards.MAX_BYTES
    ):
        seen = [LabelIndex(len(keys)) for keys in batch.terms("cluster")]
        for rows in whole:
            for clusters, keys in zip(seen, rows.terms("cluster"), strict=True):
                clusters.encode(keys, rows.n_threads)
                check_memory(len(clusters), width, ClusterScores.what)
    return [batch]


def second_pass(
    source: Source, fitted: Fitted, errors: Classical, diagnostics: bool, n_threads: int
) -> Findings:
    task, finish = second_pass_steps(source, fitted, errors, diagnostics, n_threads)
    sums = source.reduce(task, merged_sums)
    del task  # it holds p x p matrices
    return finish(sums)


def second_pass_steps(
    source: Source, fitted: Fitted, errors: Classical, diagnostics: bool, n_threads: int
) -> tuple[Callable[[Batch], RowSums], Callable[[RowSums], Findings]]:
    """What to sum from each batch of the source, and what to make of the total."""
    moments, solution, classical = fitted.moments, fitted.solution, fitted.classical
    if (
        fitted.absorbed
        and isinstance(errors, Clustered)
        and moments.n_features >= by_code.MIN_BESIDE_EFFECTS
    ):
        own = fitted.absorbed, solution.model, classical.whitening, moments.squares
        if (moments.schema.column_kinds != NUMBERS).any():
            fitted = dataclasses.replace(fitted, levels=CodedLevels.of(*own))
    rows = Rows(source.through(Batch.labelled_pieces), _demeaning(fitted), n_threads)
    of_piece = reducing(rows.prepare, _summing(source, fitted, errors, diagnostics), merged_sums)
    finish = functools.partial(_findings, fitted, errors, rows)
    return reducing(Batch.labelled_pieces, of_piece, merged_sums), finish


def _findings(fitted: Fitted, errors: Classical, rows: Rows, sums: RowSums) -> Findings:
    moments, solution, classical = fitted.moments, fitted.solution, fitted.classical
    scores, residuals = sums
    covariance = _covariance(fitted, errors, scores, rows)
    if not residuals:
        return covariance, None
    # The residuals of an exact fit are y's rounding errors, of which there is nothing to say.
    defined = (classical.scale > 0) & (solution.ssr > 1e-26 * solution.total_squares(moments))
    # Cook's distance needs each row's leverage, which slopes and several effects do not give.
    several = fitted.absorbed and len(fitted.absorbed.terms) > 1
    rank = None if several else moments.n_obs - classical.df
    return covariance, diagnose(residuals, moments.schema, rank, defined)


def second_pass_of_stages(
    source: Source, stages: TwoStages, errors: Classical, n_threads: int
) -> tuple[Covariance, Covariance]:
    """The covariances of the reduced forms and of the second stage, from one more read."""
    models = stages.on_rows(refits=isinstance(errors, Jackknife))
    pieces, demeaned = source.through(Batch.labelled_pieces), _demeaning(models[0])
    targets = stages.combinations[0] % (len(stages.second.unit) + 1)  # -1 is the added zeros

    def for_reduced(batch: Batch) -> Iterable[Batch]:
        table = batch.table.with_targets(np.broadcast_to(0.0, (batch.n_rows, 1)), keep=True)
        return demeaned(dataclasses.replace(batch, table=table.some_targets(targets)))

    rows = [Rows(pieces, for_reduced, n_threads, stages.steps_of_reduced)]
    rows += [Rows(pieces, _demeaning(own), n_threads, stages.steps_of_second) for own in models[1:]]
    tasks = [
        reducing(own.prepare, _summing(source, model, errors, False), merged_sums)
        for own, model in zip(rows, models, strict=True)
    ]
    sums = pieces.reduce(
        lambda batch: [task(batch) for task in tasks], lambda *both: list(map(merged_sums, *both))
    )
    last = _covariance(models[-1], errors, sums[-1][0], rows[-1])
    with quietly():  # the warnings would be the same
        reduced = _covariance(models[0], errors, sums[0][0], rows[0]) if models[1:] else last
    return stages.covariances(reduced, last)


def _demeaning(fitted: Fitted) -> Callable[[Batch], Iterable[Batch]]:
    return fitted.absorbed.demeaning() if fitted.absorbed else lambda batch: [batch]


def _summing(
    source: Source, fitted: Fitted, errors: Classical, diagnostics: bool
) -> Callable[[Batch], RowSums]:
    # The absorbed levels go to the workers once, with `demeaning`.
    scorer = errors.scorer(dataclasses.replace(fitted, absorbed=None), source)
    model, whitening, unit = fitted.solution.model, fitted.classical.whitening, fitted.unit

    def of_rows(batch: Batch) -> RowSums:
        residuals = batch_residual_sums(batch, model, whitening, unit) if diagnostics else None
        return scorer(batch), residuals

    return of_rows


def _covariance(fitted: Fitted, errors: Classical, scores: Scores, rows: Rows) -> Covariance:
    _check_same_rows(fitted.moments, fitted.solution, scores)
    return errors.covariance(fitted, scores, rows)


def merged_sums(first: RowSums, later: RowSums) -> RowSums:
    return first[0].merge(later[0]), first[1] and later[1] and first[1].merged(later[1])


def _check_same_rows(moments: Moments, solution: Solution, scores: Scores) -> None:
    total = solution.total_squares(moments)
    terms = solution.model.coef[0] * np.sqrt(moments.squares[: moments.n_features])
    sizes = np.where(total > 0, total + np.sum(terms**2, axis=1), np.inf)
    check_same_rows(moments.n_obs, solution.ssr, sizes, scores.n_obs, scores.ssr)

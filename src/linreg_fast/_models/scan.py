"""One regression for each of many candidates.

Each needs its candidate's squares, and its products with the covariates and y. The main pass gives
just those if the roles are swapped: the candidates are its targets, and y is among its features.
"""

import contextlib
import functools
import operator
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self, Unpack

import numpy as np

from linreg_fast._core.errors import DataError, TooFewRows
from linreg_fast._core.parts import Single
from linreg_fast._core.threads import ordered_reduce
from linreg_fast._core.types import Array, Floats
from linreg_fast._formula.vectors import spread
from linreg_fast._kernels import LARGEST_SQUARES, SMALLEST_SQUARES
from linreg_fast._models.gaps import sums_by_pattern
from linreg_fast._models.stacked import merge_with_records
from linreg_fast._models.summing import first_pass
from linreg_fast._native.records import grouping
from linreg_fast._native.solving import factors
from linreg_fast._passes.groups import TargetRecords
from linreg_fast._results.scan import ScanFits
from linreg_fast._solvers.effects.absorbed import absorb as taken_out
from linreg_fast._sources.arguments import width_of
from linreg_fast._sources.frames.sparse import is_sparse, is_sparse_frame
from linreg_fast._sources.progress import progress_bar
from linreg_fast._sources.recognise import open_data, open_source
from linreg_fast._sources.request import Options, Request, names_in
from linreg_fast._sums.batch import Batch
from linreg_fast._sums.effect_sums import EffectSums
from linreg_fast._sums.guards import check_memory, no_rows
from linreg_fast._sums.model import ratio
from linreg_fast._sums.moments import Moments
from linreg_fast._sums.patterns import parts_of, patterns_of
from linreg_fast._sums.schema import Schema, check_width, numbered

# An array's candidates are fitted so many at a time. More would share each call's Python, but fewer
# keep their sums in cache, and limit how many one doubtful candidate sends to the exact kernel.
BLOCK_CANDIDATES = 2048

# Ctrl-C cannot stop a thread that has a block to itself. So the threads share each block if a
# candidate takes more products than this, or has effects or perhaps gaps.
QUICK_PRODUCTS = 1 << 19

# Targets in one group. They share the reading, but add useless products with each other.
GROUP_TARGETS = 24


def scan(
    candidates: Any,
    y: Any = None,
    *,
    covariates: Any = None,
    absorb: Any = None,
    **options: Unpack[Options],
) -> ScanFits:
    """Regress y on each candidate by itself, beside the covariates and an intercept.

    Parameters
    ----------
    candidates : array of shape (n_rows, n_candidates), or column names
        Any number of columns, which are read in their own dtype and layout.
    covariates : array of shape (n_rows, n_covariates), or column names, optional
        The columns that are in every regression.

    The data arguments, and ``absorb``, are those of :func:`ols`. With ``missing="drop"``, each pair
    of a candidate and a target keeps its own rows.

    Examples
    --------
    >>> data = {"a": [0, 1, 0, 1], "b": [0, 0, 1, 1], "y": [1, 3, 6, 8]}
    >>> lf.scan(["a", "b"], "y", data=data).coef.round(6).tolist()
    [2.0, 5.0]
    """
    if is_sparse_frame(candidates):  # so that each column is read by itself, and made dense
        candidates = dict(candidates.items())
    request = Request.of(candidates, y, options, any_width=True)
    if request.has_formula or is_sparse(candidates) or is_sparse(covariates):
        raise TypeError("scan takes dense columns or their names, and categories as absorb=")
    if request.data is not None:
        fixed = names_in([] if covariates is None else covariates, "covariates")
        request = replace(request, X=names_in(candidates, "candidates") + fixed)
        n_fixed = len(spread(fixed, open_data(request).find_vectors(fixed)))
    elif n_fixed := 0 if covariates is None else width_of(covariates):
        if y is None:
            raise TypeError("covariates need y; pass a stream of tables as data=, and name them")
        request = replace(request, beside={"covariates": covariates})
    request = request.with_effects(absorb)

    in_blocks = isinstance(candidates, np.ndarray) and candidates.ndim == 2 and candidates.size
    schema, found = (_in_blocks if in_blocks else _scanned)(request, n_fixed)
    if not found[2].any():
        raise no_rows(schema)
    m = len(schema.features) - n_fixed
    names = schema.features[:m]
    schema = replace(schema, features=schema.features[m:], types=(), vectors=())
    return ScanFits(schema, () if in_blocks else names, *found)


def _in_blocks(request: Request, n_fixed: int) -> tuple[Schema, Floats]:
    """The schema is that of the first block."""
    X, (n, m), step = request.X, request.X.shape, BLOCK_CANDIDATES
    slow = request.keys or (request.drops_missing and (np.ma.isMA(X) or X.dtype.kind == "f"))
    quick = not slow and n * (n_fixed + 1) * width_of(request.y) <= QUICK_PRODUCTS
    teams = min(request.threads, -(-m // step)) if quick else 1
    each = replace(request, n_threads=request.threads // teams, progress=False)

    def of_block(index: int, _: object) -> list[tuple[Schema, Floats]]:
        start, stop = index * step, min((index + 1) * step, m)
        advance(n * stop // m - n * start // m)
        with contextlib.suppress(DataError):
            return [_scanned(replace(each, X=X[:, start:stop]), n_fixed)]
        # This raises the same, and names a column by its number in the whole array.
        return [_scanned(replace(each, X={f"x{j}": X[:, j] for j in range(start, stop)}), n_fixed)]

    with progress_bar(request.progress, n) as advance:
        blocks = ordered_reduce(of_block, -(-m // step), operator.iadd, teams)
    return blocks[0][0], np.concatenate([found for _, found in blocks], axis=1)


def _scanned(request: Request, n_fixed: int) -> tuple[Schema, Floats]:
    source, y, patterns = open_source(request), request.y, None
    n_targets = width_of(y) if request.data is None else len(names_in(y, "y"))
    if request.drops_missing and n_targets > 1 and source.rereadable:
        patterns = source.reduce(lambda batch: patterns_of(batch.table)[0], _split)
    # This travels to workers, so it names the effects without holding their rows.
    effects = request.terms("absorb")
    effects = list(numbered("effect", len(effects))) if request.data is None else effects
    bare = Request(data=(), keys={"absorb": effects} if effects else {})
    swapped = source.reduce(functools.partial(_Swapped.of, bare, n_fixed, patterns), _Swapped.merge)
    return swapped.schema, swapped.solved(n_fixed, request.threads)


def _split(first: list[Array], second: list[Array]) -> list[Array]:
    """The groups of targets that are together in both lists of groups."""
    place = np.empty(sum(map(len, second)), int)
    for number, group in enumerate(second):
        place[group] = number
    return [own[place[own] == number] for own in first for number in np.unique(place[own])]


@dataclass(frozen=True)
class _Swapped:
    """For each group of targets that have the same gaps, the sums with swapped roles."""

    schema: Schema  # as the rows came: its features are the candidates, and then the covariates
    roundoff: Floats
    groups: list[Array]
    sums: list[Any]

    @classmethod
    def of(cls, request: Request, n_fixed: int, patterns: list[Array] | None, batch: Batch) -> Self:
        schema, p, k = batch.schema, batch.table.n_features, batch.table.n_targets
        if not (m := p - n_fixed):
            raise DataError("there are no candidates")
        check_width(n_fixed, k)
        check_memory(m, 2 * (n_fixed + k) + 512, "candidates")  # with a target's workspace
        # Where the gaps are not known beforehand, each target may have its own.
        patterns = patterns or np.split(np.arange(k), k if batch.table.drop else 1)
        groups = [g for own in patterns for g in np.array_split(own, -(-len(own) // GROUP_TARGETS))]
        plainly = functools.partial(sums_by_pattern, or_records=True)
        sums, columns = [], schema.columns
        for group in groups:
            fixed = [*range(m, p), *(p + group)]
            table = batch.table.all_as_targets().some_targets([*fixed, *range(m)])
            features = tuple(columns[j] for j in fixed)
            roles = replace(schema, features=features, targets=columns[:m], types=())
            rows = replace(batch, table=table.all_as_targets(len(fixed)), schema=roles)
            sums.append(
                (first_pass if request.keys else plainly)(Single(rows, rows.n_rows), request)
            )
        return cls(schema, batch.table.roundoff, groups, sums)

    def merge(self, other: Self) -> Self:
        roundoff = np.maximum(self.roundoff, other.roundoff)
        sums = list(map(merge_with_records, self.sums, other.sums))
        return replace(self, schema=self.schema.merged(other.schema), roundoff=roundoff, sums=sums)

    def solved(self, n_fixed: int, threads: int) -> Floats:
        """(4, n_candidates, n_targets): the slopes, their errors, the rows and their degrees."""
        m = len(self.roundoff) - n_fixed
        found = np.empty((4, m, len(self.schema.targets)))
        for group, sums in zip(self.groups, self.sums, strict=True):
            # y has no roundoff here, since a fit that is close to its rounding is still a fit.
            fixed, own = np.append(self.roundoff[m:], 0 * group), np.zeros((4, m, len(group)))
            own[:2] = np.nan
            for at, part in _by_pattern(sums):
                roundoff = np.concatenate([fixed, self.roundoff[:m][at]])
                with contextlib.suppress(TooFewRows):
                    own[:2, at], own[2, at], own[3, at] = _slopes(part, n_fixed, roundoff, threads)
            found[:, :, group] = own
        found[1] = np.sqrt(ratio(found[1], found[3]))
        return found


def _by_pattern(sums: Any) -> Iterator[tuple[Any, Any]]:
    """The positions of the candidates that have the same rows, and their sums."""
    if not isinstance(sums, TargetRecords):
        for part in (parts := parts_of(sums)):
            yield (
                sums.schema.target_positions(part.schema.targets) if parts[1:] else slice(None),
                part,
            )
        return
    for t, record in enumerate(sums.records):
        own = grouping.as_sums(len(sums.roundoff), record)
        least, most = own.squares_range  # moments check the range, but take long to name
        usual = least >= SMALLEST_SQUARES and most < LARGEST_SQUARES and own.n_obs < 2**53
        yield slice(t, t + 1), own if usual else sums.moments(t)


def _slopes(sums: Any, n_fixed: int, roundoff: Floats, threads: int) -> tuple[Floats, int, int]:
    """What ``each_alone`` gives, the rows and their degrees of freedom."""
    if isinstance(sums, Moments):
        sums.check_solvable()
        sums = sums.sums
    within, raw, n_effects = sums, sums, 1
    if isinstance(sums, EffectSums):
        moments, absorbed = taken_out(sums.for_fit(), threads)
        within, raw, n_effects = moments.sums, absorbed.overall.sums, absorbed.rank()
    rank, found = factors.each_alone(within, n_fixed, factors.alias_limits(raw, roundoff)[0])
    return found, within.n_obs, within.n_obs - n_effects - rank - 1

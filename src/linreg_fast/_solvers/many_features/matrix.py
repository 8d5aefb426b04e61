"""Rows in memory, seen as a matrix that is multiplied a tile at a time."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from linreg_fast import _kernels
from linreg_fast._core.chunks import Chunk
from linreg_fast._core.errors import DataError
from linreg_fast._core.types import Array, Floats
from linreg_fast._core.values import as_numbers
from linreg_fast._native import arithmetic
from linreg_fast._native.sums import Sums
from linreg_fast._native.table import Table
from linreg_fast._passes import by_code
from linreg_fast._passes.gram import batch_moments, batch_sums
from linreg_fast._solvers.ols import Solution
from linreg_fast._sources.designs import PlainDesign
from linreg_fast._sources.frames.sparse import CsrSlice, is_sparse
from linreg_fast._sums.batch import Batch
from linreg_fast._sums.margins import Margins
from linreg_fast._sums.model import Linear
from linreg_fast._sums.moments import Moments
from linreg_fast._sums.patterns import ByPattern, patterns_of
from linreg_fast._sums.schema import Schema, numbered

# A tile may have to be converted, so it is small. With fewer columns, BLAS would be slow on it.
TILE_VALUES, TILE_ROWS, TILE_COLUMNS = 1 << 19, 8192, 512

Positions = slice | Array


class OutOfReachError(DataError):
    """This fit needs all the sums."""


class Fitted(NamedTuple):
    """What either route gives."""

    solution: Solution
    kept: tuple[Any, ...]  # for each target, what gives its path; or none
    optima: list[Any]  # each target's on its working set, if it had one


@dataclass(frozen=True, eq=False)
class Matrix:
    """A fold's training rows are the same matrix, with weights of zero for the others."""

    batch: Batch  # all of it, as the kernels see it
    blocks: list[Any]  # X: one array, one CSR matrix, or its columns
    targets: list[Array]
    given_weights: Floats

    @classmethod
    def of(cls, design: PlainDesign, chunk: Chunk) -> Any:
        """A matrix, or a ``ByPattern`` of them if the targets' gaps differ."""
        batch, given = design.batch(chunk), [chunk.columns[name] for name in design.numbers]
        table, p = batch.table, batch.table.n_features
        arrays = [a.matrix if isinstance(a, CsrSlice) else as_numbers(a, "X") for a in given]
        n_blocks = 1 if arrays[0].ndim == 2 else p
        outcomes = [y for a in arrays[n_blocks:] for y in a.reshape(len(a), -1).T]
        weights = np.ones(table.n_rows)
        if table.weighted:
            weights = _floats(outcomes.pop()[:, None])[:, 0]
        groups = patterns_of(table)[0] if table.drop and table.n_targets > 1 else []
        if len(groups) < 2:
            return cls(batch, arrays[:n_blocks], outcomes, weights)
        parts = (
            cls(batch.of_targets(own), arrays[:n_blocks], [outcomes[t] for t in own], weights)
            for own in groups
        )
        return ByPattern(batch.schema.targets, tuple(parts))

    @property
    def schema(self) -> Schema:
        return self.batch.schema

    @property
    def counts(self) -> Sums:
        return self._screened.sums

    @functools.cached_property
    def weights(self) -> Floats:
        """Zero too for a row that is dropped."""
        if not self.counts.n_dropped:
            return self.given_weights
        k, p = len(self.targets), self.shape[1]
        gaps = np.isnan(_residuals(self.batch, Linear(np.zeros((2, k, p)), np.zeros((2, k)))))
        return np.where(gaps.any(axis=1) | np.isnan(self.given_weights), 0, self.given_weights)

    def weighted(self, factors: Array) -> "Matrix":
        weights = self.weights * factors
        batch = dataclasses.replace(self.batch, table=self.batch.table.with_weights(weights))
        return Matrix(batch, self.blocks, self.targets, weights)

    @functools.cached_property
    def margins(self) -> Margins:
        table, sums, p = self.batch.table, self._screened.sums, self.shape[1]
        if table.entries and sums.n_obs:  # of sparse rows, only the targets have been summed
            sums = sums.select([*[-1] * p, *range(sums.n_features, len(sums.mean))], 0)
            with np.errstate(over="ignore", invalid="ignore"):  # which `checked` reports
                self._add_stored(sums)
        margins = Margins(self.schema, sums, table.roundoff, self._screened.missing)
        margins.checked().check_solvable()
        rounds = any(block.dtype.kind in "mM" or block.dtype.itemsize > 8 for block in self.blocks)
        if rounds or (table.wide and max(-sums.minimum[:p].min(), sums.maximum[:p].max()) >= 2**53):
            raise OutOfReachError("times, and numbers with more digits than float64, need the sums")
        return margins

    @property
    def shape(self) -> tuple[int, int]:
        return self.batch.n_rows, self.batch.table.n_features

    def times(self, slopes: Floats, shift: Floats | None = None) -> Floats:
        """(X - shift) b for each row b of ``slopes``."""
        result = np.zeros((len(slopes), self.shape[0]))
        for rows, columns, tile in self.tiles(shift):
            result[:, rows] += arithmetic.product(slopes[:, columns], tile.T)
        return result

    def pulls(self, values: Floats, shift: Floats | None = None) -> Floats:
        """(X - shift)' v for each row v of ``values``."""
        result = np.zeros((len(values), self.shape[1]))
        for rows, columns, tile in self.tiles(shift):
            result[:, columns] += arithmetic.product(values[:, rows], tile)
        return result

    def tiles(self, shift: Floats | None = None) -> Iterator[tuple[slice, Positions, Any]]:
        """X - shift in float64, with zeros for missing values. Unshifted columns stay sparse."""
        (n, p), X = self.shape, self.blocks[0]
        width = max(TILE_VALUES // min(n, TILE_ROWS), TILE_COLUMNS)
        groups: list[Positions] = [*_cut(p, width)]
        if is_sparse(X):
            far = np.zeros(p, bool) if shift is None else shift != 0
            filled, groups = np.flatnonzero(far), []
            for own in np.array_split(np.flatnonzero(~far), X.nnz // (8 * TILE_VALUES) + 1):
                tile = (X if len(own) == p else X[:, own]).astype(float, copy=self._has_gaps)
                if self._has_gaps:
                    tile.data[~np.isfinite(tile.data)] = 0
                yield slice(0, n), own, tile
            groups += (filled[some] for some in _cut(len(filled), width))
        for rows, columns in itertools.product(_cut(n, TILE_ROWS), groups):
            tile = _floats(*self._part(rows, columns))
            if shift is not None and shift[columns].any():
                tile = tile - shift[columns]
            yield rows, columns, np.where(np.isfinite(tile), tile, 0) if self._has_gaps else tile

    def moments(self, columns: Array, target: int) -> Moments:
        """Those of some features and one target."""
        counted = np.flatnonzero(self.weights)
        parts = (counted[some] for some in self._row_pieces(len(counted), columns))
        batches = (self._gathered(rows, columns, [self.targets[target]], True) for rows in parts)
        return functools.reduce(Moments.merge, map(batch_moments, batches))

    def residuals(self, columns: Array, model: Linear, target: int) -> Floats:
        """A row for each of the model's fits of one target. Offsets cost them no digits."""
        found, y = [], self.targets[target]
        for rows in self._row_pieces(len(y), columns):
            batch = self._gathered(rows, columns, [y] * model.n_targets, False)
            found.append(_residuals(batch, model))
        residuals = np.concatenate(found).T
        return np.where(np.isnan(residuals), 0, residuals)

    def about_means(self, fit_intercept: bool) -> Floats:
        """A row for each target, less its mean if there is an intercept."""
        means = self.margins.sums.means[:, self.shape[1] :] * fit_intercept
        models = (Linear(np.zeros((2, 1, 1)), mean[:, None].copy()) for mean in means.T)
        return np.vstack([self.residuals(np.arange(1), each, t) for t, each in enumerate(models)])

    @functools.cached_property
    def _has_gaps(self) -> bool:
        return self.batch.table.drop and not self.weights.all()

    def _row_pieces(self, n_rows: int, columns: Array) -> Iterator[slice]:
        entries = self.batch.table.entries
        width = int(entries.share[columns].sum()) if entries else len(columns)
        return _cut(n_rows, 4 * TILE_VALUES // (width + 8))

    def _part(self, rows: Positions, columns: Positions) -> list[Any]:
        X = self.blocks[0]
        if X.ndim == 1:
            return [self.blocks[j][rows] for j in np.arange(len(self.blocks))[columns]]
        if isinstance(columns, slice):
            return [X[rows, columns]]
        if not isinstance(rows, slice) and rows[-1] - rows[0] == len(rows) - 1:
            rows = slice(rows[0], rows[-1] + 1)
        if is_sparse(X):
            return [X[rows][:, columns]]
        if not isinstance(rows, slice):
            return [X[np.ix_(rows, columns)]]
        # `take` goes along the rows, but would first copy an array that is not laid out so.
        return [X[rows].take(columns, axis=1) if X.flags.c_contiguous else X[rows, columns]]

    def _gathered(self, rows: Positions, columns: Array, y: list[Array], weigh: bool) -> Batch:
        arrays, weights = self._part(rows, columns), self.weights[rows]
        if is_sparse(arrays[0]):
            arrays[0].sum_duplicates()  # which also puts each row's columns in order
            arrays[0] = CsrSlice(arrays[0], 0, len(weights))
        weigh = weigh and not np.isin(self.weights, (0, 1)).all()
        arrays += [*(own[rows] for own in y), *[weights] * weigh]
        names = numbered("x", len(columns)), numbered("y", len(y))
        schema = Schema(*names, False, True, None, "analytic" if weigh else None, "drop")
        given = dict(zip(numbered("", len(arrays)), arrays, strict=True))
        chunk = Chunk(given, len(weights), self.batch.n_threads)
        return PlainDesign(schema, list(given), {}).batch(chunk)

    @functools.cached_property
    def _screened(self) -> Moments:
        """Each dense column's own sums, and the count of dropped rows. Raises for a bad value."""
        batch, table = self.batch, self.batch.table
        if table.entries:
            batch = by_code.narrowed(batch, np.zeros(table.n_features, bool))
        else:
            batch = dataclasses.replace(batch, table=table.all_as_targets())
        sums = batch_sums(batch, exact=True)
        return Moments(batch.schema, sums, np.empty(0), batch.missing_by_column(sums.missing))

    def _add_stored(self, sums: Sums) -> None:
        """Fill in the margins of sparse columns. Their zeros are counted, and not visited."""
        counted = np.flatnonzero(self.weights)
        for _, columns, tile in self.tiles():
            tile, size = tile[counted].tocoo(), tile.shape[1]
            total = functools.partial(np.bincount, tile.col, minlength=size)
            weights, full = self.weights[counted][tile.row], total() == len(counted)
            of_zeros = np.where(full, 0, np.maximum(sums.weight - total(weights), 0))
            least, most = tile.min(axis=0).toarray().ravel(), tile.max(axis=0).toarray().ravel()
            origin = np.clip(total(weights * tile.data) / sums.weight, least, most)
            gaps = tile.data - origin[tile.col]
            offset = (total(weights * gaps) - of_zeros * origin) / sums.weight
            squares = total(weights * (gaps - offset[tile.col]) ** 2) + of_zeros * origin**2
            sums.columns[:2, columns], sums.products[0, 0, columns] = (origin, offset), squares
            sums.minimum[columns], sums.maximum[columns] = least, most


def _cut(length: int, step: int) -> Iterator[slice]:
    return (slice(start, min(start + step, length)) for start in range(0, length, step))


def _floats(*arrays: Any) -> Floats:
    first = arrays[0].toarray() if is_sparse(arrays[0]) else arrays[0]
    if len(arrays) == 1 and type(first) is np.ndarray and first.ndim == 2:
        return first.astype(float, copy=False)
    return _kernels.read(Table([first, *arrays[1:]], 0))


def _residuals(batch: Batch, model: Linear) -> Floats:
    out = np.empty((batch.n_rows, model.n_targets))
    with batch.naming_bad_values():
        _kernels.predict(batch.table, 0, model, out, None, *batch.team())
    return out

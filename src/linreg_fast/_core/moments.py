"""The sufficient statistics of some rows, as an immutable value."""

import dataclasses
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from linreg_fast import _linalg
from linreg_fast._core import guards, indicators
from linreg_fast._core.errors import DataError
from linreg_fast._core.layout import Layout
from linreg_fast._core.schema import Schema, check_unique
from linreg_fast._core.types import Floats
from linreg_fast._kernels import LARGEST_SQUARES, SMALLEST_SQUARES, Sums


@dataclass(frozen=True, eq=False)
class Moments:
    """Counts, means, ranges and centred products of the features and then the targets."""

    schema: Schema
    sums: Sums
    roundoff: Floats  # of each feature's dtype; the coarsest after a merge
    missing: tuple[tuple[str, int], ...] = ()  # the dropped rows, by the first column each lacks

    @property
    def n_features(self) -> int:
        return self.sums.n_features

    @property
    def n_obs(self) -> int:
        return int(self.sums.n_obs)

    @property
    def mean(self) -> Floats:
        return _linalg.means(self.sums)[0]

    @property
    def minimum(self) -> Floats:
        return self.sums.columns[3]

    @property
    def maximum(self) -> Floats:
        return self.sums.columns[4]

    @property
    def squares(self) -> Floats:
        """Each column's centred sum of squares."""
        products, p = self.sums.products[0], self.n_features
        return np.concatenate([products.diagonal()[:p], products[p, p:]])

    @property
    def totals(self) -> Floats:
        """Each column's weighted sum."""
        return _linalg.totals(self.sums)

    @property
    def raw_products(self) -> Floats:
        """The products about zero, laid out like a plane of ``sums.products``."""
        return _linalg.raw_products(self.sums)

    def matrix(self) -> Floats:
        """The centred products of all columns. Those of two different targets are NaN."""
        stored, p = self.sums.products[0], self.n_features
        full = np.full((stored.shape[1],) * 2, np.nan)
        full[:p] = stored[:p]
        np.fill_diagonal(full[p:, p:], stored[p, p:])
        return symmetric(full)

    def select(self, features: Sequence[int], targets: Sequence[int] | None = None) -> "Moments":
        """The moments of the columns at these positions, in this order."""
        p, schema = self.n_features, self.schema
        targets = range(len(schema.targets)) if targets is None else targets
        schema = dataclasses.replace(
            schema,
            features=tuple(schema.features[j] for j in features),
            targets=tuple(schema.targets[t] for t in targets),
        )
        return self._gathered(schema, [*features, *(p + t for t in targets)])

    def laid_out(self, layout: Layout) -> "Moments":
        """The moments of the columns of a layout that has these levels, and perhaps more."""
        own = self.schema.layout
        assert own is not None
        if own == layout:
            return self
        if layout.every_level and not own.every_level:
            return self._with_every_level().laid_out(layout)
        return self._rearranged(layout)

    def _with_every_level(self) -> "Moments":
        """A reference level that was known from the start has no columns, so derive them."""
        assert self.schema.layout is not None
        layout = dataclasses.replace(self.schema.layout, every_level=True)
        moments = self._rearranged(layout)
        indicators.fill_in(moments.sums, moments.roundoff, layout, self.schema.layout.unstored)
        return moments

    def _rearranged(self, layout: Layout) -> "Moments":
        p, position = self.n_features, {key: j for j, key in enumerate(self.schema.products)}
        schema = dataclasses.replace(
            self.schema, features=layout.names, intercept=layout.formula.intercept, layout=layout
        )
        features = [position.get(product, -1) for product in layout.columns]
        return self._gathered(schema, [*features, *range(p, p + len(schema.targets))])

    def settled(self, intercept: bool = True, every_level: bool = False) -> "Moments":
        """The moments of the model's own columns: a formula's reference levels are left out."""
        layout = self.schema.layout
        if layout is None or layout.final:
            return self
        moments = self.laid_out(layout.settled(intercept, every_level))
        check_unique(moments.schema.columns)
        return moments

    def for_fit(self, fit_intercept: bool, *, every_level: bool = False) -> tuple["Moments", bool]:
        """The settled moments, and whether to fit an intercept: a formula may have removed it."""
        if self.schema.layout:
            self.schema.layout.check_complete()
        return self.settled(fit_intercept, every_level), self.schema.has_intercept(fit_intercept)

    def _gathered(self, schema: Schema, positions: Sequence[int]) -> "Moments":
        """The columns at these positions, where -1 is a feature of zeros."""
        p, old = self.n_features, self.sums.products
        zeros, chosen = np.flatnonzero(np.less(positions, 0)), np.maximum(positions, 0)
        rows = chosen[: len(schema.features), None]
        products = np.zeros((2, len(rows) + 1, len(chosen)))
        for start in range(0, len(rows), 256):  # the indices would outweigh the products
            part, later = rows[start : start + 256], chosen[start:]
            block = old[:, np.minimum(part, later), np.maximum(part, later)]
            products[:, start : start + len(part), start:] = np.triu(block)
        products[:, -1, len(rows) :] = old[:, p, chosen[len(rows) :]]
        columns, roundoff = self.sums.columns[:, chosen], np.append(self.roundoff, 0)[rows[:, 0]]
        products[:, zeros] = products[:, :, zeros] = roundoff[zeros] = 0
        if self.n_obs:
            columns[:, zeros] = 0
        sums = Sums.of(self.sums.totals, columns, products, self.sums.n_lost)
        return Moments(schema, sums, roundoff, self.missing)

    def of_target(self, target: int) -> "Moments":
        one = len(self.schema.targets) == 1
        return self if one else self.select(range(self.n_features), [target])

    def with_ridge(self, ridge: Floats) -> "Moments":
        """The moments with ``ridge`` added to the features' squares."""
        sums, j = self.sums.copy(), np.arange(self.n_features)
        sums.products[:, j, j] = _linalg.add(sums.products[:, j, j], np.array([ridge, 0 * ridge]))
        # A penalty settles the coefficients of columns that differ by their rounding alone.
        return Moments(self.schema, sums, np.where(ridge > 0, 0, self.roundoff))

    def merged(self, other: "Moments") -> "Moments":
        """The moments of these rows and ``other``'s together."""
        return dataclasses.replace(self, sums=self.sums.copy()).merge(other)

    def merge(self, other: "Moments") -> "Moments":
        """The same in the memory of these moments, which are not to be used again."""
        first, second = self.schema.layout, other.schema.layout
        if first and second and first != second:
            first.formula.check_mergeable(second.formula)
            # Without rows that count, even the columns' types say nothing.
            both = second if not self.n_obs else first.union(second) if other.n_obs else first
            return self.laid_out(both).merge(other.laid_out(both))
        schema, theirs = self.schema.merged(other.schema), other.schema
        if theirs.named and (theirs.features, theirs.targets) != (schema.features, schema.targets):
            targets = [theirs.targets.index(name) for name in schema.targets]
            other = other.select(theirs.positions(schema.features), targets)
        sums = self.sums.absorb(other.sums)
        missing = (Counter(dict(self.missing)) + Counter(dict(other.missing))).items()
        roundoff = np.maximum(self.roundoff, other.roundoff)
        return Moments(schema, sums, roundoff, tuple(missing)).checked()

    def checked(self) -> "Moments":
        """Return self, unless the sums overflowed."""
        if _linalg.squares_range(self.sums)[1] < LARGEST_SQUARES:
            return self
        with np.errstate(all="ignore"):
            fits = self.squares + self.sums.weight * self.mean**2 < LARGEST_SQUARES
        size = np.maximum(abs(self.minimum), abs(self.maximum))
        raise self._range_error(int(np.argmax(np.where(fits, 0, size))), "large")

    def check_solvable(self) -> None:
        """Raise if there are no rows or too many to count, or if a column's squares underflowed."""
        if not self.n_obs:
            raise guards.no_rows(self.schema, self.sums.n_dropped)
        guards.check_count(self.sums.n_obs)
        if _linalg.squares_range(self.sums)[0] < SMALLEST_SQUARES:
            constant = self.minimum == self.maximum
            size = np.where(constant, self.sums.weight * self.maximum**2, self.squares)
            lost = (size < SMALLEST_SQUARES) & ~(constant & (self.maximum == 0))
            if lost.any():
                raise self._range_error(int(np.argmax(lost)), "small")

    def _range_error(self, column: int, too: str) -> DataError:
        values = f"{self.minimum[column]:.3g} to {self.maximum[column]:.3g}"
        return guards.out_of_range(self.schema, column, too, values)


def symmetric(upper: Floats) -> Floats:
    """The symmetric matrix that has the given upper triangle."""
    return np.where(np.tri(len(upper), dtype=bool), upper.T, upper)

"""The sufficient statistics of some rows, as an immutable value."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from linreg_fast import _linalg
from linreg_fast._core.errors import DataError
from linreg_fast._core.layout import Layout
from linreg_fast._core.schema import Schema, check_unique
from linreg_fast._core.types import Floats
from linreg_fast._kernels import Sums

# Sums of squares keep their 32 digits only this far inside the range of float64.
SMALLEST_SQUARES, LARGEST_SQUARES = 1e-260, 1e280


@dataclass(frozen=True, eq=False)
class Moments:
    """Counts, means, ranges and centred products of the features and then the targets."""

    schema: Schema
    sums: Sums
    roundoff: Floats  # of each feature's dtype; the coarsest after a merge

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
        own, p = self.schema.layout, self.n_features
        assert own is not None
        if own == layout:
            return self
        by_name = {name: j for j, name in enumerate(self.schema.features)}
        position = {product: by_name[name] for product, name in own.columns.items()}
        schema = dataclasses.replace(
            self.schema, features=layout.names, intercept=layout.formula.intercept, layout=layout
        )
        features = [position.get(product, -1) for product in layout.columns]
        return self._gathered(schema, [*features, *range(p, p + len(schema.targets))])

    def settled(self, intercept: bool = True) -> "Moments":
        """The moments of the model's own columns: a formula's reference levels are left out."""
        layout = self.schema.layout
        if layout is None or layout.final:
            return self
        moments = self.laid_out(layout.settled(intercept))
        check_unique(moments.schema.features + moments.schema.targets)
        return moments

    def for_fit(self, fit_intercept: bool, *, every_level: bool = False) -> tuple["Moments", bool]:
        """The settled moments, and whether to fit an intercept: a formula may have removed it."""
        if self.schema.layout:
            self.schema.layout.check_complete()
        intercept = bool(fit_intercept) and self.schema.intercept
        if intercept and "Intercept" in self.schema.features:
            raise DataError(
                "a feature is named 'Intercept'; rename it, or pass fit_intercept=False"
            )
        return self.settled(fit_intercept), intercept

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
        return Moments(schema, sums, roundoff)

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
        first, second = self.schema.layout, other.schema.layout
        if first and second and first != second:
            first.formula.check_mergeable(second.formula)
            # Without rows that count, even the columns' types say nothing.
            both = second if not self.n_obs else first.union(second) if other.n_obs else first
            return self.laid_out(both).merged(other.laid_out(both))
        schema, theirs = self.schema.merged(other.schema), other.schema
        if theirs.named and (theirs.features, theirs.targets) != (schema.features, schema.targets):
            targets = [theirs.targets.index(name) for name in schema.targets]
            other = other.select(theirs.positions(schema.features), targets)
        sums = self.sums.copy().absorb(other.sums)
        return Moments(schema, sums, np.maximum(self.roundoff, other.roundoff)).checked()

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
            dropped = self.sums.n_dropped
            if dropped:
                raise DataError(f"no rows to fit: all {dropped:,} had a missing value or no weight")
            if self.schema.weights_type:
                raise DataError("no rows to fit: the weights are all zero")
            raise DataError("no rows to fit")
        if self.n_obs >= 2**63:
            raise DataError(
                f"the frequency weights add up to {self.sums.n_obs:.3g}, and a count must be under "
                '2**63; weights that are not counts need weights_type="analytic"'
            )
        if _linalg.squares_range(self.sums)[0] < SMALLEST_SQUARES:
            constant = self.minimum == self.maximum
            size = np.where(constant, self.sums.weight * self.maximum**2, self.squares)
            lost = (size < SMALLEST_SQUARES) & ~(constant & (self.maximum == 0))
            if lost.any():
                raise self._range_error(int(np.argmax(lost)), "small")

    def _range_error(self, column: int, too: str) -> DataError:
        name = (self.schema.features + self.schema.targets)[column]
        weights = ", or the weights," if self.schema.weights_type else ""
        return DataError(
            f"column {name!r} ({self.minimum[column]:.3g} to {self.maximum[column]:.3g}) is too "
            f"{too} for its squares to be summed in float64; rescale it{weights} so that its "
            "values lie between about 1e-120 and 1e120"
        )


def symmetric(upper: Floats) -> Floats:
    """The symmetric matrix that has the given upper triangle."""
    return np.where(np.tri(len(upper), dtype=bool), upper.T, upper)

"""The sufficient statistics of some rows, as an immutable value."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from linreg_fast import _linalg
from linreg_fast._core.errors import DataError
from linreg_fast._core.schema import Schema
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
        chosen = np.array([*features, *(p + t for t in targets)], dtype=np.intp)
        rows = chosen[: len(features), None]
        old = self.sums.products
        crossed = np.triu(old[:, np.minimum(rows, chosen), np.maximum(rows, chosen)])
        own = np.where(chosen >= p, old[:, p, chosen], 0)
        products = np.concatenate([crossed, own[:, None]], axis=1)
        schema = dataclasses.replace(
            schema,
            features=tuple(schema.features[j] for j in features),
            targets=tuple(schema.targets[t] for t in targets),
        )
        sums = Sums.of(self.sums.totals, self.sums.columns[:, chosen], products)
        return Moments(schema, sums, self.roundoff[rows[:, 0]])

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
        schema, theirs = self.schema.merged(other.schema), other.schema
        if theirs.named and (theirs.features, theirs.targets) != (schema.features, schema.targets):
            targets = [theirs.targets.index(name) for name in schema.targets]
            other = other.select(theirs.positions(schema.features), targets)
        sums = self.sums.copy().absorb(other.sums)
        return Moments(schema, sums, np.maximum(self.roundoff, other.roundoff)).checked()

    def checked(self) -> "Moments":
        """Return self, unless the sums overflowed."""
        with np.errstate(all="ignore"):
            fits = self.squares + self.sums.weight * self.mean**2 < LARGEST_SQUARES
        if not (fits.all() and self.sums.weight < LARGEST_SQUARES):
            size = np.maximum(abs(self.minimum), abs(self.maximum))
            raise self._range_error(int(np.argmax(np.where(fits, 0, size))), "large")
        return self

    def check_solvable(self) -> None:
        """Raise if there are no rows, or if a column's squares underflowed."""
        if not self.n_obs:
            dropped = self.sums.n_dropped
            if dropped:
                raise DataError(f"no rows to fit: all {dropped:,} had a missing value or no weight")
            if self.schema.weights_type:
                raise DataError("no rows to fit: the weights are all zero")
            raise DataError("no rows to fit")
        squares = self.squares
        if squares.min() < SMALLEST_SQUARES:
            constant = self.minimum == self.maximum
            size = np.where(constant, self.sums.weight * self.maximum**2, squares)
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

"""The sufficient statistics of some rows, as an immutable value."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from linreg_fast._core.errors import DataError, listing
from linreg_fast._core.frozen import frozen
from linreg_fast._core.types import Array, Floats
from linreg_fast._formula.layout import Layout
from linreg_fast._kernels import LARGEST_SQUARES, SMALLEST_SQUARES
from linreg_fast._native.sums import Sums
from linreg_fast._sums import guards, indicators
from linreg_fast._sums.schema import Schema, check_unique

# Squares under this share of a column's own are its rounding in float64.
ROUNDED_SQUARES = 1e-30


@frozen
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
    def counts(self) -> Sums:
        return self.sums

    @property
    def n_values(self) -> int:
        return self.sums.products.size

    @property
    def mean(self) -> Floats:
        return self.sums.mean

    @property
    def squares(self) -> Floats:
        """Each column's centred sum of squares."""
        return self.sums.squares

    @property
    def deviations(self) -> Floats:
        """Each feature's standard deviation, with ddof 0."""
        return np.sqrt(np.maximum(self.squares[: self.n_features], 0) / self.sums.weight)

    def matrix(self) -> Floats:
        """The centred products of all columns. Those of two different targets are NaN."""
        p, squares = self.n_features, self.squares
        full = np.full((len(squares),) * 2, np.nan)
        full[:p] = self.sums.gram()[:p]
        np.fill_diagonal(full, squares)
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
        return self.gathered(schema, [*features, *(p + t for t in targets)])

    def laid_out(self, layout: Layout) -> "Moments":
        """The moments of the columns of a layout that has these levels, and perhaps more."""
        own = self.schema.layout
        assert own is not None
        if own == layout:
            return self
        if layout.every_level and own.unstored and not own.every_level:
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
        if layout.final and features == list(range(p)):  # final sums are never changed in place
            return dataclasses.replace(self, schema=schema)
        return self.gathered(schema, [*features, *range(p, p + len(schema.targets))])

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
        moments = self.completed(fit_intercept, every_level) if self.schema.layout else self
        return moments, self.schema.has_intercept(fit_intercept)

    def completed(
        self, intercept: bool, every_level: bool, totals: Callable[[], Floats] | None = None
    ) -> "Moments":
        """The settled moments, now that no more levels can come.

        ``totals`` gives those of the columns, if these moments are about the means of levels.
        """
        if layout := self.schema.layout:
            layout.check_complete()
            for name, levels in () if layout.final else layout.bare_categories.items():
                if levels.may_be_alone(self.n_obs):
                    sums = totals() if totals else self.sums.totals
                    levels.check_repeated(name, self.n_obs, self._level_counts(name, sums))
        return self.settled(intercept, every_level)

    def _level_counts(self, category: str, totals: Floats) -> list[float] | None:
        """The rows of each level, if the totals of the columns tell them."""
        pairs = zip(self.schema.products, totals.tolist(), strict=False)
        counts = [total for key, total in pairs if len(key) == 1 and key[0][0] == category]
        return counts if counts and self.schema.weights_type != "analytic" else None

    def spelled_like(self, other: Schema) -> "Moments":
        """With a formula's levels in the forms that ``other`` has them in, so that they merge."""
        own, theirs = self.schema.layout, other.layout
        if not (own and theirs) or own.final or own == theirs:
            return self
        if (layout := own.spelled_like(theirs)) == own:
            return self
        schema = dataclasses.replace(self.schema, features=layout.names, layout=layout)
        return dataclasses.replace(self, schema=schema)

    def gathered(self, schema: Schema, positions: list[int]) -> "Moments":
        """The columns at these positions, where -1 is a feature of zeros."""
        p = len(schema.features)
        roundoff = np.append(self.roundoff, 0)[positions[:p]]
        return Moments(schema, self.sums.select(positions, p), roundoff, self.missing)

    def in_columns_of(self, schema: Schema) -> "Moments":
        """The moments of a model's columns. Named ones may be among others, and in any order."""
        own = self.spelled_like(schema)
        moments = (
            own.laid_out(schema.layout) if schema.layout and own.schema.layout else own.settled()
        )
        if schema.named and moments.schema.named:
            moments = moments._by_name(schema)
        schema.check_matches(moments.schema)
        return moments

    def _by_name(self, schema: Schema) -> "Moments":
        own = self.schema
        if not own.named or (own.features, own.targets) == (schema.features, schema.targets):
            return self
        if not set(schema.targets) <= set(own.targets):
            raise DataError(
                f"expected the targets {listing(schema.targets)}, but got {listing(own.targets)}"
            )
        targets = [own.targets.index(name) for name in schema.targets]
        return self.select(own.positions(schema.features), targets)

    def regressing(self, targets: Sequence[int], features: Sequence[int]) -> "Moments":
        """The moments in which any columns are the targets of some features; -1 is zeros."""
        x, y = (tuple(map(self.schema.columns.__getitem__, side)) for side in (features, targets))
        schema = dataclasses.replace(self.schema, features=x, targets=y)
        return self.gathered(schema, [*features, *targets])

    def of_target(self, target: int) -> "Moments":
        one = len(self.schema.targets) == 1
        return self if one else self.select(range(self.n_features), [target])

    def of_targets(self, positions: Array) -> "Moments":
        p = self.n_features
        return self.gathered(self.schema.of_targets(positions), [*range(p), *(p + positions)])

    def with_ridge(self, ridge: Floats) -> "Moments":
        """The moments with ``ridge`` added to the features' squares."""
        # A penalty settles the coefficients of columns that differ by their rounding alone.
        return Moments(
            self.schema, self.sums.with_ridge(ridge), np.where(ridge > 0, 0, self.roundoff)
        )

    def merged(self, other: "Moments") -> "Moments":
        """The moments of these rows and ``other``'s together."""
        return Moments(self.schema, self.sums.copy(), self.roundoff, self.missing).merge(other)

    def merge(self, other: "Moments") -> "Moments":
        """The same in the memory of these moments, which are not to be used again."""
        other = other.spelled_like(self.schema)
        first, second = self.schema.layout, other.schema.layout
        if first and second and first != second:
            first.formula.check_mergeable(second.formula)
            # Without rows that count, even the columns' types say nothing.
            both = second if not self.n_obs else first.union(second) if other.n_obs else first
            return self.laid_out(both).merge(other.laid_out(both))
        schema = self.schema.merged(other.schema)
        other = other._by_name(schema)
        sums = self.sums.merge(other.sums)
        missing = self.missing
        if other.missing:
            missing = tuple((Counter(dict(missing)) + Counter(dict(other.missing))).items())
        roundoff = np.maximum(self.roundoff, other.roundoff)
        return Moments(schema, sums, roundoff, missing).checked()

    def checked(self) -> "Moments":
        """Return self, unless the sums overflowed."""
        if self.sums.squares_range[1] < LARGEST_SQUARES:
            return self
        fits = self.sums.raw_squares < LARGEST_SQUARES
        size = np.maximum(abs(self.sums.minimum), abs(self.sums.maximum))
        raise self._out_of_range(np.where(fits, 0, size), "large")

    def check_solvable(self) -> None:
        """Raise if there are no rows or too many to count, or if a column's squares underflowed."""
        if not self.n_obs:
            raise guards.no_rows(self.schema, self.sums.n_dropped)
        guards.check_count(self.sums.n_obs)
        if self.sums.squares_range[0] < SMALLEST_SQUARES:
            constant = self.sums.minimum == self.sums.maximum
            size = np.where(constant, self.sums.weight * self.sums.maximum**2, self.squares)
            lost = (size < SMALLEST_SQUARES) & ~(constant & (self.sums.maximum == 0))
            if lost.any():
                raise self._out_of_range(lost, "small")

    def _out_of_range(self, worst: Array, too: str) -> DataError:
        j = int(np.argmax(worst))
        values = f"{self.sums.minimum[j]:.3g} to {self.sums.maximum[j]:.3g}"
        return guards.out_of_range(self.schema, j, too, values)


def symmetric(upper: Floats) -> Floats:
    """The symmetric matrix, or stack of them, that has the given upper triangle."""
    return np.where(np.tri(upper.shape[-1], dtype=bool), upper.swapaxes(-1, -2), upper)

"""What a model's columns are called, and how two sets of columns are matched."""

import dataclasses
import functools
import numbers
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from linreg_fast import _kernels
from linreg_fast._core.errors import DataError, listing
from linreg_fast._core.remembering import remembered
from linreg_fast._core.types import Array, Floats, Missing, PerTarget, WeightsType
from linreg_fast._formula.layout import MAX_FEATURES, Layout, Product


@dataclass(frozen=True)
class Schema:
    """The columns behind some sums, and how their rows were read."""

    features: tuple[str, ...]
    targets: tuple[str, ...]
    named: bool = False  # the names came with the data, so they are matched at later calls
    several_targets: bool = False  # y was 2-D, so results keep a last axis
    weights: str | None = None  # the column that holds them
    weights_type: WeightsType | None = None  # None without weights
    missing: Missing = "raise"
    intercept: bool = True  # False if a formula removes it
    layout: Layout | None = None  # how a formula makes the features
    # What the user's columns hold, where that is known: "numbers", "times" or "durations".
    types: tuple[tuple[str, str], ...] = dataclasses.field(default=(), compare=False)
    # The zone of each column of times that has one. Only plots use it.
    zones: tuple[tuple[str, str], ...] = dataclasses.field(default=(), compare=False)
    shape: tuple[int, ...] = ()  # of a row of y, if that has several axes
    vectors: tuple[tuple[str, int], ...] = ()  # the columns of vectors, each with their length
    # All the targets in y, if these are only some of them. It is not saved.
    among: tuple[str, ...] = dataclasses.field(default=(), compare=False)

    @property
    def columns(self) -> tuple[str, ...]:
        return self.features + self.targets

    @property
    def products(self) -> list[Product]:
        """What a formula makes each feature of."""
        assert self.layout is not None
        by_name = {name: product for product, name in self.layout.columns.items()}
        return [by_name[name] for name in self.features]

    @property
    def column_kinds(self) -> Array:
        """For each feature, whether it is made of numbers, of levels or of both."""
        kinds = np.full(len(self.features), _kernels.NUMBERS, np.uint8)
        categories = self.layout.categories if self.layout else {}
        for j, product in enumerate(self.products if categories else ()):
            levels = [name in categories for name, _ in product]
            if any(levels):
                kinds[j] = _kernels.LEVELS if all(levels) else _kernels.LEVELS_AND_NUMBERS
        return kinds

    def of_targets(self, positions: Sequence[int] | Array) -> "Schema":
        targets, types = tuple([self.targets[t] for t in positions]), self.types
        if not self.layout:
            kinds = _kinds(self)
            types = tuple((n, kinds[n]) for n in (*self.features, *targets, "time=") if n in kinds)
        among = self.among or self.targets
        return dataclasses.replace(self, targets=targets, types=types, among=among)

    def target_positions(self, names: Sequence[str]) -> list[int]:
        return list(map(_target_places(self).__getitem__, names))

    def target_index(self, target: str | int | None) -> int:
        """The position of a target given by name or position. None will do if there is one."""
        targets = self.targets
        if target is None and len(targets) > 1:
            raise ValueError(
                f"there are several targets; pick one of {listing(targets)} with target="
            )
        if isinstance(target, str) and target in targets:
            return targets.index(target)
        if target is None or (
            isinstance(target, numbers.Integral) and 0 <= int(target) < len(targets)
        ):
            return int(target or 0)
        raise ValueError(f"no such target: {target!r}; there are {listing(targets)}")

    def has_intercept(self, asked: bool) -> bool:
        """Whether to fit one: a formula may have removed it."""
        intercept = bool(asked) and self.intercept
        if intercept and "Intercept" in self.features:
            raise DataError(
                "a feature is named 'Intercept'; rename it, or pass fit_intercept=False"
            )
        return intercept

    def param_names(self, intercept: bool) -> list[str]:
        return ["Intercept"] * intercept + list(self.features)

    def per_target(self, values: Floats) -> PerTarget:
        """Drop the last axis of a result unless y was 2-D."""
        if self.several_targets:
            return np.array(values)
        return float(values[0]) if values.ndim == 1 else values[..., 0].copy()

    def with_axes(self, values: Any) -> Any:
        """Give the last axis of an array the shape of a row of y. Anything else stays as it is."""
        if self.shape and hasattr(type(values), "reshape"):
            return values.reshape(*values.shape[:-1], *self.shape)
        return values

    def positions(self, features: Sequence[str | int] | str) -> list[int]:
        """Where the given features are, by name, by position or by a formula's term."""
        chosen = [features] if isinstance(features, str) else list(features)
        index: dict[object, int] = {name: j for j, name in enumerate(self.features)}
        index.update((j, j) for j in range(len(self.features)))
        if self.layout:
            terms = {f: self.layout.names_of(str(f)) for f in chosen if f not in index}
            chosen = [name for f in chosen for name in terms.get(f) or (f,)]
        unknown = [f for f in chosen if f not in index or isinstance(f, bool | np.bool_)]
        if unknown:
            raise DataError(
                f"no such feature: {listing(unknown)}; there are {listing(self.features)}"
            )
        positions = [index[feature] for feature in chosen]
        check_unique([self.features[j] for j in positions])
        return positions

    def check_matches(self, other: "Schema") -> None:
        """Raise unless ``other`` has the same columns; named ones may be in another order."""
        for own_layout, rest in (self.layout, other), (other.layout, self):
            if own_layout and not rest.layout and not own_layout.takes_columns(named=rest.named):
                raise DataError(
                    f"the formula {own_layout.formula.text!r} makes its own columns, so its rows "
                    "must come as a table with named columns; pass it alone, as data="
                )
        _check_names("feature", self.features, other.features, self.named and other.named)
        if other.targets:
            self.check_targets(other)

    def check_targets(self, other: "Schema") -> None:
        _check_names("target", self.targets, other.targets, self.named and other.named)
        if self.shape and other.shape and self.shape != other.shape:
            raise DataError(f"expected rows of y of shape {self.shape}, but got {other.shape}")

    def shared_types(self, other: "Schema") -> tuple[tuple[str, str], ...]:
        """The types of these columns and ``other``'s together, unless they differ.

        Times are summed as seconds, so the same column as integer microseconds would not add up.
        """
        if self.types == other.types:
            return self.types
        types, renamed = dict(self.types), {}
        if not (self.named and other.named):  # they are matched by position
            renamed = dict(zip(other.columns, self.columns, strict=False))
        for name, later in ((renamed.get(name, name), kind) for name, kind in other.types):
            if types.setdefault(name, later) != later:
                raise DataError(
                    f"column {name!r} holds {types[name]} in the earlier rows, but {later} in "
                    "these; give it one type throughout"
                )
        return tuple(types.items())

    def merged(self, other: "Schema") -> "Schema":
        """The schema of these rows and ``other``'s together."""
        if self is other:
            return self
        self.check_matches(other)
        kinds = {self.weights_type, other.weights_type} - {None}
        if len(kinds) > 1:
            raise DataError("cannot combine rows that have analytic weights with frequency weights")
        first, second = (other, self) if other.named and not self.named else (self, other)
        return dataclasses.replace(
            first,
            types=first.shared_types(second),
            zones=first.zones or second.zones,
            vectors=first.vectors or second.vectors,
            weights=self.weights or other.weights,
            weights_type=kinds.pop() if kinds else None,
            intercept=self.intercept and other.intercept,
            layout=self.layout or other.layout,
        )


@remembered
def _kinds(schema: Schema) -> dict[str, str]:
    return dict(schema.types)


@remembered
def _target_places(schema: Schema) -> dict[str, int]:
    return {name: t for t, name in enumerate(schema.targets)}


def _check_names(role: str, own: Sequence[str], theirs: Sequence[str], named: bool) -> None:
    if named and set(own) != set(theirs):
        raise DataError(f"expected the {role}s {listing(own)}, but got {listing(theirs)}")
    if len(own) != len(theirs):
        raise DataError(f"expected {len(own)} {role} column(s), but got {len(theirs)}")


@functools.lru_cache(maxsize=16)
def numbered(prefix: str, count: int) -> tuple[str, ...]:
    return tuple(f"{prefix}{j}" for j in range(count))


def check_unique(names: Sequence[str]) -> None:
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise DataError(f"columns are named more than once: {listing(repeated)}")


def check_width(n_features: int, n_targets: int, hint: str = "") -> None:
    """Refuse a width whose sums would not fit in memory, before any is taken."""
    size = (n_features + 1) * (n_features + n_targets)
    # A target also costs the kernels about as much workspace as 512 products.
    if n_features > MAX_FEATURES or size + 512 * n_targets > (MAX_FEATURES + 64) ** 2:
        raise DataError(
            f"{n_features:,} features and {n_targets:,} target(s) are too many: their sums would "
            f"need {16 * (size + 512 * n_targets) / 2**30:,.1f} GiB, and the limit is 1 GiB "
            f"({MAX_FEATURES:,} features){hint}"
        )

"""A parsed formula, as plain values that can be compared, pickled and written as JSON."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from linreg_fast._core.errors import DataError
from linreg_fast._formula.levels import Level, Levels

# ("column", name), ("constant", value), or the name of an operation and then its operands.
Tree = tuple[Any, ...]

# The np.nan in np.where(x > 0, x, np.nan). It is no constant, because JSON has no NaN.
MISSING: Tree = ("missing",)

# The names of the factors whose product a term is.
Term = tuple[str, ...]


@dataclass(frozen=True)
class Factor:
    """One operand of a formula: a column, or an expression in the columns of one row."""

    name: str
    tree: Tree
    suffixes: tuple[str, ...] = ("",)  # one for each column that it gives as a number
    category: bool = False  # it is wrapped in C(); otherwise its values decide
    levels: Levels | None = None  # those that the formula lists
    reference: Level | None = None
    learned: bool = False  # constants in the tree came from the rows, as in center(x)
    awaits_zone: bool = False  # it has dates without an offset, and no row has shown their zone
    # For the g and the x of i(g, x) only: how each is written in the names of the model's columns.
    label: str | None = None

    @property
    def column(self) -> str | None:
        """The column that it is, unless it computes something."""
        return self.tree[1] if self.tree[0] == "column" else None

    @property
    def start(self) -> str | None:
        """The first column of ``sunab(start, period)``, which may have gaps; else None."""
        return self.tree[1][1] if self.tree[0] == "cells" else None

    @property
    def drops_reference(self) -> bool:
        """Whether its reference level is left out whatever the other terms: ``i(g, ref=1)``."""
        return self.label is not None and self.reference is not None


@dataclass(frozen=True)
class Formula:
    text: str = field(compare=False)
    targets: tuple[Factor, ...]
    factors: tuple[Factor, ...]  # of the right-hand side
    terms: tuple[Term, ...]
    intercept: bool

    @property
    def learned(self) -> list[str]:
        """The factors whose meaning depends on the rows that they were first given."""
        return [factor.name for factor in self.targets + self.factors if factor.learned]

    @property
    def written_terms(self) -> dict[str, Term]:
        """Each term by the text that the user wrote, in which ``i(g, x)`` is one name, not two."""
        implied = {f.name for f in self.factors if f.label is not None and not f.category}
        return {":".join(name for name in t if name not in implied): t for t in self.terms}

    def with_each(self, change: Callable[[Factor], Factor]) -> "Formula":
        """The formula with ``change`` applied to its targets and factors."""
        targets, factors = (tuple(map(change, side)) for side in (self.targets, self.factors))
        return replace(self, targets=targets, factors=factors)

    def check_same_model(self, other: "Formula") -> None:
        """Raise unless the two differ in nothing but their order and their learned constants."""
        own, theirs = (
            ({t.name for t in f.targets}, set(map(frozenset, f.terms)), f.intercept)
            for f in (self, other)
        )
        if own != theirs:
            raise DataError(f"expected the formula {self.text!r}, but got {other.text!r}")

    def check_mergeable(self, other: "Formula") -> None:
        self.check_same_model(other)
        theirs = {factor.name: factor for factor in other.targets + other.factors}
        for own in self.targets + self.factors:
            their = theirs[own.name]
            # Statistics that still await a zone have no rows.
            if own == their or own.awaits_zone or their.awaits_zone:
                continue
            reason = (
                f"took its constants from different rows in each; {FIXED_CONSTANTS}"
                if own.learned
                else "read its dates in a different time zone in each; state their offset, as in "
                "'2024-03-01T00:00+09:00', or add the rows with update()"
            )
            raise DataError(f"cannot combine these statistics: {own.name} {reason}")


FIXED_CONSTANTS = (
    "state the constants in the formula, as in I(x - 50), I((x - 50) / 10), "
    "poly(x, 3, raw=True) or bs(x, knots=[40, 60], lower_bound=0, upper_bound=100)"
)

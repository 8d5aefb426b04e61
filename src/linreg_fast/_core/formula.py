"""A parsed formula, as plain values that can be compared, pickled and written as JSON."""

from dataclasses import dataclass, field
from typing import Any

from linreg_fast._core.errors import DataError
from linreg_fast._core.levels import Level, Levels

# ("column", name), ("constant", value), or the name of an operation and then its operands.
Tree = tuple[Any, ...]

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

    @property
    def column(self) -> str | None:
        """The column that it is, unless it computes something."""
        return self.tree[1] if self.tree[0] == "column" else None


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
        differing = set(self.targets + self.factors) - set(other.targets + other.factors)
        if differing:
            name = min(factor.name for factor in differing)
            raise DataError(
                f"cannot combine these statistics: {name} took its constants from different "
                f"rows in each; {FIXED_CONSTANTS}"
            )


FIXED_CONSTANTS = (
    "state the constants in the formula, as in I(x - 50), I((x - 50) / 10), "
    "poly(x, 3, raw=True) or bs(x, knots=[40, 60], lower_bound=0, upper_bound=100)"
)

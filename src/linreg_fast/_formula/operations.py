"""Everything that a formula can compute.

A factor is a tree of the operations listed here, and nothing else is ever evaluated. Each takes
one row to one row, so no value can depend on the chunk that it is in, and a tree read from a
file can do no more than arithmetic.
"""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from linreg_fast._core.errors import DataError
from linreg_fast._core.libraries import require
from linreg_fast._core.remembering import remembered
from linreg_fast._core.spelling import tidy
from linreg_fast._core.time.units import fits_unit, seconds_between
from linreg_fast._core.time.zones import as_instant
from linreg_fast._core.types import Array, Floats
from linreg_fast._formula.formula import MISSING, Factor, Tree
from linreg_fast._formula.slices import Slice
from linreg_fast._native import arithmetic

# NumPy's functions by name, with how many operands each takes.
FUNCTIONS = {
    **dict.fromkeys(("log", "log2", "log10", "log1p", "exp", "exp2", "expm1", "sqrt", "cbrt"), 1),
    **dict.fromkeys(("sin", "cos", "tan", "arcsin", "arccos", "arctan", "deg2rad", "rad2deg"), 1),
    **dict.fromkeys(("sinh", "cosh", "tanh", "arcsinh", "arccosh", "arctanh"), 1),
    **dict.fromkeys(("square", "reciprocal", "sign", "floor", "ceil", "rint", "trunc"), 1),
    **dict.fromkeys(("divide", "power", "hypot", "arctan2", "logaddexp"), 2),
}
# These keep whole numbers whole, and so exact, as long as they fit in 64 bits.
WHOLE = {
    **dict.fromkeys(("positive", "negative", "absolute"), 1),
    **dict.fromkeys(("add", "subtract", "multiply", "floor_divide", "mod"), 2),
    **dict.fromkeys(("minimum", "maximum"), 2),
    "clip": 3,
}
LARGEST_WHOLE = 9.2e18
COMPARISONS = dict.fromkeys(
    ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal", "isin"), 2
)
LOGIC = {"logical_not": 1, "logical_and": 2, "logical_or": 2, "logical_xor": 2}
ROW_WISE = {**FUNCTIONS, **WHOLE, **COMPARISONS, **LOGIC, "where": 3, "as_integer": 1}

# These give several columns from one operand and some constants.
BASES = {"powers": 2, "polynomials": 3, "splines": 4}
SEVERAL_COLUMNS = (*BASES, "poly", "bs")  # the last two become bases once they have their constants


class Evaluation:
    """Evaluates one factor, and notes the rows in which a comparison hid a NaN."""

    def __init__(self, values: Slice, factor: str) -> None:
        self.values, self.factor = values, factor
        self.undefined: Any = False

    def columns(self, tree: Tree, out: Floats | None = None) -> list[Array]:
        """The tree's columns. If it gives one, by float64 arithmetic, that goes into ``out``."""
        with np.errstate(all="ignore"):
            if tree[0] not in BASES:
                return [self._value(tree, out)]
            x = np.atleast_1d(self._number(tree[1])).astype(np.float64, copy=False)
            basis: Any = {"powers": powers, "polynomials": polynomials, "splines": splines}[tree[0]]
            return basis(x, *(constant for _, constant in tree[2:]))

    def missing(self, tree: Tree) -> Any:
        """The rows for which ``np.where`` chooses ``np.nan``, on a condition that is defined."""
        if tree == MISSING or MISSING not in subtrees(tree):
            return np.bool_(tree == MISSING)
        first, *others = map(self.missing, tree[1:])
        if tree[0] != "where" or not any(map(np.any, others)):
            return functools.reduce(np.logical_or, others, first)
        condition = Evaluation(self.values, self.factor)
        with np.errstate(all="ignore"):
            chosen = np.where(condition._truth(tree[1]), *others)
        return first | (chosen & np.logical_not(condition.undefined))

    def _value(self, tree: Tree, out: Floats | None = None) -> Array:
        operation, *operands = tree
        if operation == "column":
            return self.values.anything(operands[0])
        if operation == "constant":
            return np.asarray(operands[0])
        if tree == MISSING:
            return np.asarray(np.nan)
        if operation == "as_integer":
            x = self._number(operands[0])
            return x.astype(np.int64) if (abs(x) < LARGEST_WHOLE).all() else np.trunc(x)
        function = getattr(np, operation)
        if operation == "isin":
            return self._is_in(*map(self._value, operands))
        if operation in COMPARISONS:
            if operation not in ("equal", "not_equal"):
                self._check_sortable(operands)
            return function(*self._comparable(*map(self._value, operands)))
        if operation in LOGIC:
            return function(*map(self._truth, operands))
        if operation == "where":
            return self._where(*operands)
        arrays = list(map(self._time_or_number, operands))
        if operation == "subtract" and arrays[0].dtype.kind == arrays[1].dtype.kind == "M":
            return seconds_between(*arrays)
        arrays = list(map(as_real, arrays))
        floats = [array.astype(np.float64, copy=False) for array in arrays]
        rounded = (
            function(*floats, out=out)
            if operation != "power"
            else _power(floats[0], floats[1], out)
        )
        whole = operation in WHOLE and all(array.dtype.kind == "i" for array in arrays)
        return function(*arrays) if whole and (abs(rounded) < LARGEST_WHOLE).all() else rounded

    def _is_in(self, x: Array, listed: Array) -> Array:
        if x.dtype.kind not in "fiu":  # each time or text has a spelling of its own
            matches = (np.equal(*self._comparable(x, np.asarray(value))) for value in listed)
            return functools.reduce(np.logical_or, matches, np.zeros(x.shape, bool))
        numbers, listed = self._comparable(x, listed)
        return np.isin(numbers, listed.astype(x.dtype) if x.dtype.kind == "f" else listed)

    def _where(self, condition: Tree, first: Tree, second: Tree) -> Array:
        choices = [self._value(first), self._value(second)]
        if MISSING in (first, second) and any(map(_holds_text, choices)):
            choices = [next(filter(_holds_text, choices))] * 2  # text has no NaN; any value will do
        self._check_alike(*choices)
        if any(choice.dtype.kind in "mM" for choice in choices):
            choices = list(map(as_real, choices))
        return np.where(self._truth(condition), *choices)

    def _time_or_number(self, tree: Tree) -> Array:
        value = self.values.numbers(tree[1]) if tree[0] == "column" else self._value(tree)
        if _holds_text(value):
            raise DataError(f"{self.factor} does arithmetic on text")
        return value

    def _number(self, tree: Tree) -> Array:
        return as_real(self._time_or_number(tree))

    def _truth(self, tree: Tree) -> Array:
        value = self._value(tree)
        if value.dtype.kind != "b":
            self.undefined = self.undefined | ~np.isin(self._number(tree), (0, 1))
        return value.astype(bool, copy=False)

    def _comparable(self, left: Array, right: Array) -> tuple[Array, Array]:
        if _holds_text(left) and right.dtype.kind == "M":
            return self._comparable(right, left)[::-1]
        if left.dtype.kind == "M" and _holds_text(right):
            try:
                right = right.astype("M8") if right.ndim else np.asarray(as_instant(str(right)))
            except ValueError as error:
                raise DataError(f"{self.factor} compares a time with text: {error}") from None
        self._check_alike(left, right)
        for side in left, right:
            if side.dtype.kind == "f" and not (present := side == side).all():
                self.undefined = self.undefined | ~present
        if _holds_text(left):
            return _tidy_constant(left), _tidy_constant(right)
        if left.dtype.kind == right.dtype.kind == "M":
            unit = np.result_type(left, right)
            if all(side.dtype == unit or fits_unit(side, unit).all() for side in (left, right)):
                return left, right
            return seconds_between(left, right), np.zeros(())
        if left.dtype.kind == "f" and left.ndim and not right.ndim:
            return left, right.astype(left.dtype)  # so that a float32 can equal 0.1
        return as_real(left), as_real(right)

    def _check_sortable(self, operands: list[Tree]) -> None:
        for kind, name, *_ in operands:
            if kind == "column" and self.values.order(name):
                raise DataError(
                    f"{self.factor} would ignore the order of the categories of {name!r}; "
                    "list the levels that are meant, as in g.isin(['mid', 'high'])"
                )

    def _check_alike(self, left: Array, right: Array) -> None:
        if _holds_text(left) != _holds_text(right):
            raise DataError(f"{self.factor} mixes text with numbers; check the columns' types")


def _holds_text(values: Array) -> bool:
    return values.dtype.kind in "OUST"


def _tidy_constant(text: Array) -> Array:
    """Tidy a constant. The text of a column was tidied when it was read."""
    return text if text.ndim else np.asarray(tidy(str(text)))


def as_real(values: Array) -> Array:
    """int64 or float64, in which nothing overflows as it would in int8. Times are in seconds."""
    kind = values.dtype.kind
    if kind in "mM":
        span = values - np.datetime64(0, "s") if kind == "M" else values
        return np.asarray(span / np.timedelta64(1, "s"))
    whole = kind in "bi" or (kind == "u" and values.max(initial=0) < 2**63)
    return values.astype(np.int64 if whole else np.float64, copy=False)


def _power(x: Floats, exponent: Any, out: Floats | None = None) -> Floats:
    if x.ndim == 1 and not np.ndim(exponent) and exponent in range(3, 9):
        return arithmetic.whole_power(x, int(exponent), out)
    return np.power(x, exponent, out=out)


def powers(x: Floats, degree: int) -> list[Floats]:
    return [_power(x, k) for k in range(1, degree + 1)]


def monic(x: Floats, means: tuple[float, ...], squares: tuple[float, ...]) -> Iterator[Floats]:
    """Orthogonal polynomials from degree 0 to ``len(means)``, by the three-term recurrence."""
    before, current = np.zeros_like(x), np.ones_like(x)
    yield current
    for k, mean in enumerate(means):
        step = squares[k] / squares[k - 1] if k else 0
        before, current = current, (x - mean) * current - step * before
        yield current


def polynomials(x: Floats, means: tuple[float, ...], squares: tuple[float, ...]) -> list[Floats]:
    pairs = zip(monic(x, means, squares), squares, strict=True)
    return [values / np.sqrt(size) for values, size in pairs][1:]


def splines(x: Floats, knots: tuple[float, ...], degree: int, whole: bool) -> list[Floats]:
    """B-splines between the first and the last knot, and their tangents beyond."""
    from scipy.interpolate import BSpline  # slow to import

    basis, low, high = require("formulaic.transforms", "formula").basis_spline, knots[0], knots[-1]
    bounds = {"lower_bound": low, "upper_bound": high, "extrapolation": "zero"}
    inside = np.clip(x, low, high)
    columns = basis(inside, knots=knots[1:-1], degree=degree, include_intercept=whole, **bounds)
    beyond = x - inside
    if not beyond.any():
        return list(columns.values())
    each = BSpline(
        [*[low] * degree, *knots, *[high] * degree], np.eye(len(knots) + degree - 1), degree
    )
    slopes = each([low, np.nextafter(high, low)], nu=1).T[not whole :]
    return [
        column + beyond * np.where(beyond < 0, *slope)
        for column, slope in zip(columns.values(), slopes, strict=True)
    ]


def suffixes(tree: Tree) -> tuple[str, ...]:
    """What tells the names of a factor's columns apart."""
    if tree[0] not in SEVERAL_COLUMNS:
        return ("",)
    match tree[0], *(constant for _, constant in tree[2:]):
        case "splines", knots, degree, whole:
            numbers = range(len(knots) - 2 + degree + whole)
        case "bs", n_quantiles, inner, degree, whole, _, _:
            numbers = range(n_quantiles + len(inner) + degree + whole)
        case "polynomials", means, _:
            numbers = range(1, len(means) + 1)
        case _, degree:
            numbers = range(1, degree + 1)
    return tuple(f"[{k}]" for k in numbers)


def subtrees(tree: Tree) -> Iterator[Tree]:
    yield tree
    if tree[0] not in ("column", "constant"):
        for operand in tree[1:]:
            yield from subtrees(operand)


def inputs(factor: Factor) -> tuple[str, ...]:
    """The columns that a factor reads, each once."""
    return factor.tree[1:] if factor.tree[0] == "column" else _inputs(factor)


@remembered
def _inputs(factor: Factor) -> tuple[str, ...]:
    return tuple({name: None for name, _ in uses(factor.tree)})


def uses(tree: Tree, numeric: bool = False) -> Iterator[tuple[str, bool]]:
    """Each column in the tree, with whether it must be a number there."""
    operation, *operands = tree
    if operation == "column":
        yield operands[0], numeric
    elif operation != "constant":
        for operand in operands:
            yield from uses(operand, operation not in COMPARISONS and operation != "where")

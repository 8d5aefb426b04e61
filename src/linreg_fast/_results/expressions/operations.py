"""A formula's operations, in the few steps that each language has."""

import functools
import itertools
import math
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import eigvalsh_tridiagonal

from linreg_fast._core.errors import DataError
from linreg_fast._core.forms import float_forms
from linreg_fast._core.spelling import tidy
from linreg_fast._core.time.zones import as_instant
from linreg_fast._formula.cohorts import since_start, start_and_period
from linreg_fast._formula.formula import Factor, Tree
from linreg_fast._formula.levels import Levels
from linreg_fast._formula.operations import BASES, COMPARISONS, LOGIC, splines
from linreg_fast._formula.vectors import Widths, spread
from linreg_fast._results.expressions.languages import STEPS, Column, Element, Polars, Sql, Table

# An operand is written out wherever it is used, so nested functions can multiply the length.
MAX_STEPS = 10**6

# From here on, float64 rounds whole numbers.
HUGE = 2**53

# Operations as formulas in their operands a, b and c. Where one uses its own name, that is the
# language's step. A database may raise an error outside a function's domain, so that gives null.
RULES = {
    **{f: f"{f}(where(a > 0, a, None))" for f in ("log", "log2", "log10")},
    **{f: f"{f}(where(abs(a) > 1, None, a))" for f in ("arcsin", "arccos")},
    "sqrt": "sqrt(where(a < 0, None, a))",
    "divide": "a / where(b == 0, None, b)",
    "power": "where(abs(a**b) < 1e308, a**b, None)",
    "floor": f"where(abs(a) < {HUGE}, floor(a), a)",
    "log1p": "where(1 + a == 1, a, log(1 + a) * (a / (1 + a - 1)))",
    "expm1": "tanh(a / 2) * (exp(a) + 1)",
    "exp2": "2**a",
    "cbrt": "sign(a) * abs(a) ** (1 / 3)",
    "deg2rad": "a * (np.pi / 180)",
    "rad2deg": "a * (180 / np.pi)",
    "arcsinh": "sign(a) * log1p(abs(a) + a * a / (1 + sqrt(a * a + 1)))",
    "arccosh": "log(a + sqrt(a - 1) * sqrt(a + 1))",
    "arctanh": "(log1p(a) - log1p(-a)) / 2",
    "square": "a * a",
    "reciprocal": "1 / a",
    "hypot": "sqrt(a * a + b * b)",
    "logaddexp": "maximum(a, b) + log1p(exp(-abs(a - b)))",
    "positive": "a",
    "negative": "-1 * a",
    "ceil": "-floor(-a)",
    **dict.fromkeys(("trunc", "as_integer"), "sign(a) * floor(abs(a))"),
    "rint": "floor(a) + where(a - floor(a) == 0.5, floor(a) % 2, a - floor(a) > 0.5)",
    "mod": f"where((abs(a) < {HUGE}) & (b != 0), a % b + b * (a % b * sign(b) < 0), None)",
    "floor_divide": "floor((a - a % b) / b + 0.5)",
    "minimum": "where(a < b, a, b)",
    "maximum": "where(a < b, b, a)",
    "clip": "minimum(maximum(a, b), c)",
    "not_equal": "1 - (a == b)",
    "greater": "b < a",
    "less_equal": "1 - (b < a)",
    "greater_equal": "1 - (a < b)",
    "logical_not": "1 - a",
    "logical_and": "a * b",
    "logical_or": "sign(a + b)",
    "logical_xor": "abs(a - b)",
}

KNOWN = {"column", "constant", "missing", "isin", "cells", *BASES, *RULES, *STEPS}
TIMES = "times", "durations"


class Value(NamedTuple):
    code: Any
    kind: str = "numbers"  # or "truth", or as a column is read
    n_steps: int = 1
    column: str | None = None
    constant: Any = None


class Piece(NamedTuple):
    start: float
    centre: float
    taylor: Any  # the coefficients about the centre, (powers, columns)


class Writer:
    """Writes trees in a language, and notes the columns that they read."""

    def __init__(self, language: Sql | Polars, types: Mapping[str, str], widths: Widths) -> None:
        self.language, self.types, self.columns = language, types, dict[Column, str]()
        each = (Element(name, k, width) for name, width in widths.items() for k in range(width))
        self.elements = dict(zip(spread(widths, widths), each, strict=True))

    def column(self, name: str, kind: str) -> Value:
        self.columns.setdefault(stored := self.elements.get(name, name), kind)
        return Value(self.language.column(stored, kind), kind, column=name)

    def constant(self, value: Any) -> Value:
        if isinstance(value, Value):
            return value
        kind = "text" if isinstance(value, str) else "numbers"
        written = value if value is None or kind == "text" else float(value)
        return Value(self.language.constant(written), kind, constant=value)

    def value(self, tree: Tree, given: Sequence[Any] = (), rule: str = "") -> Value:
        match tree:
            case "column", name if given:
                return self.constant(given["abc".index(name)])
            case "column", name:
                own = self.column(name, self.types[name])
                return self.step("trim", own) if own.kind == "text" else own
            case "constant", constant:
                return self.constant(constant)
            case ("missing",):
                return self.constant(None)
            case "isin", x, (_, listed):
                subject = self.value(x)
                matches = [self.apply("equal", subject, item) for item in listed]
                return self.apply("greater", self.total(matches), 0)
        operands = [self.value(operand, given, rule) for operand in tree[1:]]
        return (self.step if tree[0] == rule else self.apply)(tree[0], *operands)

    def formula(self, text: str, *operands: Any, rule: str = "") -> Value:
        return self.value(_parsed(text), operands, rule)

    def step(self, name: str, *operands: Any) -> Value:
        values = list(map(self.constant, operands))
        if name in ("add", "multiply") and len(values) == 1:
            return values[0]
        if (n_steps := 1 + sum(value.n_steps for value in values)) > MAX_STEPS:
            raise DataError(f"the expression would have over {MAX_STEPS:,} steps; use predict()")
        seconds = (
            self.step("divide", Value(v.code), 1e6) if v.kind in TIMES else v for v in values
        )
        kind = "text" if any(value.kind == "text" for value in values) else "numbers"
        if kind == "text" and name not in ("where", "trim", *COMPARISONS):
            raise DataError("an expression reads no numbers or times from text; convert the column")
        code = self.language.step(name, *(value.code for value in seconds))
        return Value(code, "truth" if name in COMPARISONS else kind, n_steps)

    def total(self, terms: Sequence[Value]) -> Value:
        while len(terms) > 1:  # in groups, since the depth of an expression is limited
            terms = [self.step("add", *terms[k : k + 16]) for k in range(0, len(terms), 16)]
        return terms[0]

    def apply(self, name: str, *operands: Any) -> Value:
        values = list(map(self.constant, operands))
        a, b = values[0], values[-1]
        if name in LOGIC:  # any number but 0 and 1 is no truth
            values = [v if v.kind == "truth" else self.step("where", v, 1, 0) for v in values]
        if (name == "divide" and b.constant) or (name == "power" and b.constant in range(99)):
            return self.step(name, a, b)
        if name in RULES:
            own = self.formula(RULES[name], *values, rule=name)
            return own._replace(kind="truth") if name in LOGIC or name in COMPARISONS else own
        if name in ("subtract", "equal", "less") and (difference := self._exact_difference(a, b)):
            return difference if name == "subtract" else self.step(name, difference, 0)
        if name in COMPARISONS:
            return self.step(name, self._in_one_form(a, b), self._in_one_form(b, a))
        return self.step(name, *values)

    def _exact_difference(self, a: Value, b: Value) -> Value | None:
        """Times and 64-bit integers can have more digits than float64."""

        def microseconds(v: Value) -> Any:
            if v.constant is not None:
                return _microseconds(v.constant)
            return Value(v.code) if v.kind in TIMES else self.step("multiply", v, 1e6)

        def rest(v: Value) -> Any:
            return (
                self.column(v.column, "rest") if v.column else v.constant - int(float(v.constant))
            )

        if a.kind in TIMES or b.kind in TIMES:
            return self.step("divide", self.step("subtract", *map(microseconds, (a, b))), 1e6)
        if all(v.kind == "numbers" and (v.column or abs(v.constant or 0) >= HUGE) for v in (a, b)):
            rests = self.step("subtract", rest(a), rest(b))
            return self.step("add", self.step("subtract", a, b), rests)
        return None

    def _in_one_form(self, own: Value, other: Value) -> Any:
        """One side of a comparison. It takes the form of a constant that it is another form of."""
        if isinstance(own.constant, str):
            return tidy(own.constant)
        usual = tidy(other.constant) if isinstance(other.constant, str) else other.constant
        for form in _other_forms(usual) if own.column or own.kind == "text" else ():
            own = self.step("where", self.step("equal", own, form), usual, own)
        return own

    def subject(self, tree: Tree, levels: Sequence[Any], kind: str | None = None) -> Value:
        """What to look these levels up by."""
        if tree[0] != "column":
            return self.value(tree)
        if (kind := kind or self.types[tree[1]]) not in TIMES:
            huge = any(type(level) is int and abs(level) >= HUGE for level in levels)
            kind = "text" if isinstance(levels[0], str) else "integers" if huge else "numbers"
        return self.column(tree[1], kind)

    def cohort_level(self, factor: Factor, levels: Levels) -> Value:
        """Of ``sunab()``, as ``read_cells`` finds it. The start is a column that may have gaps."""
        start, period = Value(self.language.column(factor.tree[1][1], "numbers")), factor.tree[2][1]
        cells = {tuple(map(float, start_and_period(level))): level for level in levels.values}
        both, last = (start, self.column(period, "numbers")), max(at for _, at in cells)
        cells = {cell: level for cell, level in cells.items() if cell[0] < math.inf}
        level = Value(self.language.lookup([own.code for own in both], cells, None), "text")
        never = self.step("coalesce", self.formula("a > maximum(b, c)", *both, last), 1)
        return self.step(
            "where", never, min({*levels.values} - {*since_start(factor, levels)}), level
        )

    def lookup(self, by: Sequence[Value], table: Table, default: float | None = 0.0) -> Value:
        """The number that the table has for the row's levels."""
        if not by:
            return self.constant(table[()])
        keys = zip(*map(_keys, by, zip(*table, strict=True)), strict=True)
        found = dict(zip(keys, map(float, table.values()), strict=True))
        if len(found) < len(table):
            raise DataError("an expression cannot tell apart levels that are so close together")
        for key, value in list(found.items()):
            for other in itertools.product(*([own, *_other_forms(own)] for own in key)):
                found.setdefault(other, value)
        code = self.language.lookup([subject.code for subject in by], found, default)
        return Value(code, n_steps=1 + sum(subject.n_steps for subject in by))

    def basis(self, tree: Tree, k: int) -> Value:
        """The k-th of a factor's columns."""
        if tree[0] not in BASES:
            return self.value(tree)
        x, constants = self.value(tree[1]), [constant for _, constant in tree[2:]]
        if tree[0] == "powers":
            return self.apply("power", x, k + 1) if k else x
        if tree[0] == "splines":
            return self._piecewise(x, _pieces(*constants), k)
        # By its roots, as the recurrence would double in length with each degree.
        means, squares = map(np.array, constants)
        x, links = self.step("subtract", x, means[0]), np.sqrt(squares[1:] / squares[:-1])
        roots = eigvalsh_tridiagonal(means[: k + 1] - means[0], links[:k])
        gaps = [self.step("subtract", x, root) for root in roots]
        return self.step("multiply", squares[k + 1] ** -0.5, *gaps)

    def _piecewise(self, x: Value, pieces: list[Piece], k: int) -> Value:
        if (half := len(pieces) // 2) and any(piece.taylor[:, k].any() for piece in pieces):
            sides = (self._piecewise(x, side, k) for side in (pieces[:half], pieces[half:]))
            return self.step("where", self.step("less", x, pieces[half].start), *sides)
        gap, factors = self.step("subtract", x, pieces[0].centre), pieces[0].taylor[:, k]
        factors = np.trim_zeros(factors, "b")
        value = self.constant(factors[-1] if len(factors) else 0)
        for factor in factors[-2::-1]:
            value = self.step("add", self.step("multiply", value, gap), factor)
        return value


@functools.cache
def _parsed(text: str) -> Tree:
    from linreg_fast._formula.parsing.syntax import read_factors  # slow to import

    return read_factors(text, text)[0].tree


@functools.lru_cache(maxsize=1)
def _pieces(knots: tuple[float, ...], degree: int, whole: bool) -> list[Piece]:
    """The splines below the knots, between each two, and above them."""
    from scipy.interpolate import BSpline  # slow to import

    edges, ends = np.unique(knots), np.array([knots[0], knots[-1]], float)
    centres, span = (edges[:-1] + edges[1:]) / 2, ends - ends[::-1]
    each = BSpline(np.pad(knots, degree, "edge"), np.eye(len(knots) + degree - 1), degree)
    taylor = np.stack([each(centres, nu=m) / math.factorial(m) for m in range(degree + 1)], 1)
    at, far = (np.array(splines(x, knots, degree, whole)).T for x in (ends, ends + span))
    below, above = map(Piece, ends, ends, np.stack([at, (far - at) / span[:, None]], 1))
    return [below, *map(Piece, edges, centres, taylor[:, :, not whole :]), above]


def _microseconds(time: Any) -> float:
    if isinstance(time, str):
        return float((as_instant(time) - np.datetime64(0, "us")) / np.timedelta64(1, "us"))
    return float(time * 1e6)


def _keys(subject: Value, levels: Sequence[Any]) -> list[Any]:
    if subject.kind in TIMES:
        return [float(round(_microseconds(level))) for level in levels]
    return list(map({"text": str, "integers": int}.get(subject.kind, float), levels))


def _other_forms(label: Any) -> set[Any]:
    """Text with its accents apart or joined, and a short decimal as float32 or float64."""
    if isinstance(label, str):
        return {unicodedata.normalize(form, label) for form in ("NFC", "NFD")} - {label}
    if isinstance(label, float) and not label.is_integer():
        return {float(form[0]) for form in float_forms(np.array([label]))} - {label}
    return set()

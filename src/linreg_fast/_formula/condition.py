"""The condition of ``where=``: which rows pass it, and where none can.

It is a formula's expression, made of *tests* joined by ``&``, ``|`` and ``~``. A test is unknown in
a row that lacks one of its values. As in SQL, that does not matter if the other tests decide.
"""

import functools
import numbers
import operator
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from linreg_fast._core.chunks import Chunk, Column, Wanted
from linreg_fast._core.coded import Coded, missing_labels
from linreg_fast._core.errors import DataError
from linreg_fast._core.labels import as_coded
from linreg_fast._core.values import masked, typed
from linreg_fast._formula import dates
from linreg_fast._formula.formula import Factor, Formula, Tree
from linreg_fast._formula.operations import COMPARISONS, LOGIC, Evaluation, subtrees, uses
from linreg_fast._formula.parsing.syntax import is_stateful, read_factors
from linreg_fast._formula.parsing.tokens import FormulaError, as_python, split
from linreg_fast._formula.slices import Flags, Slice

Columns = Mapping[str, Column]

LEAVES, JOINING = ("column", "constant"), ("logical_not", "logical_and", "logical_or")

NUMBER = re.compile(r"\s*[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?\s*")


class Condition:
    def __init__(self, text: str) -> None:
        if not isinstance(text, str):
            raise TypeError(f'where= takes text such as "x > 0", not a {type(text).__name__}')
        self.name = f"the condition {text!r}"
        try:
            factor, *_ = read_factors(self.name, as_python(split(text)), condition=True)
        except FormulaError as error:
            raise DataError(f"cannot read {self.name}: {error}") from None
        self.tree = factor.tree
        if factor.category or factor.suffixes != ("",) or is_stateful(self.tree):
            raise DataError(f"{self.name} must be true or false for each row by itself")
        pairs = (
            (node[0], side)
            for node in subtrees(self.tree)
            for side in node[1:]
            if node[0] not in LEAVES
        )
        for kind, side in [("logical_not", self.tree), *pairs]:
            unbracketed = kind in COMPARISONS and side[0] in LOGIC  # a == 1 | b is a == (1 | b)
            misplaced = side[0] == "isna" and (kind not in JOINING or side[1][0] != "column")
            if unbracketed or misplaced or (kind in LOGIC and not any(uses(side))):
                raise DataError(f"{self.name} must join tests of columns, as in (a > 0) | (b == 1)")
        self.words: dict[str, frozenset[str]] = {}  # the text that each column is matched with
        dated, other_uses = dates.dated_columns(self._as_formula(self.tree)), [*uses(self.tree)]
        for test in subtrees(self.tree):
            if (name := _matched(test)) and name not in dated and (words := _words(test)):
                self.words[name] = self.words.get(name, frozenset()) | words
                other_uses.remove(next(use for use in other_uses if use[0] == name))
        # A file's column that is only matched with text is read as text, so that 'NA' can be found.
        self.wanted: Wanted = {**self.words, **{name: "filter" for name, _ in other_uses}}
        self._zones: set[tuple[str, str]] = set()  # so far: a date must be one instant in all rows

    def passing(self, chunk: Chunk) -> Any:
        """Which rows pass. Text in a test of numbers is an error unless the other tests decide."""
        columns, odd = chunk.columns, dict[str, Flags]()
        passes = self._passing(columns, False, odd)
        if odd and (open_rows := self._passing(columns, True, odd) & ~passes).any():
            row = int(np.argmax(open_rows))
            name = next(name for name, flags in odd.items() if flags[row])
            raise DataError(
                f"{self.name} mixes text with numbers: column {name!r} is "
                f"{as_coded(columns[name][row : row + 1]).levels.tolist()[0]!r} in "
                f"{chunk.place.name(row)}; leave such rows out, as in (x != 'n/a') & (x > 0)"
            )
        return passes

    def verdicts(self, columns: Columns) -> tuple[Any, Any]:
        """Which rows may pass, and which surely do, whatever the columns that are not given."""
        return self._passing(columns, True, {}), self._passing(columns, False, {})

    def _passing(self, columns: Columns, assumed: bool, odd: dict[str, Flags]) -> Any:
        """A test that cannot be made is ``assumed``. ``odd`` gets the rows of misplaced text."""

        def judge(test: Tree, answer: bool) -> Any:
            if not all(name in columns for name, _ in uses(test)):
                return assumed
            own, unreadable = _in_types_of(test, columns)
            odd.update(unreadable)
            gives = self._gives(own, test, answer)
            return functools.reduce(operator.or_, unreadable.values() if assumed else (), gives)

        return _decided(judge, self.tree, True)

    def possible(self, bounds: Columns) -> Any:
        """Which ranges of rows may pass, given each one's least value and then its greatest."""

        def judge(test: Tree, answer: bool) -> Any:
            match test:
                case kind, ("column", name) as x, ("constant", value) if name in bounds:
                    if kind in ("equal", "isin", "not_equal") and answer != (kind == "not_equal"):
                        between = (
                            judge(("greater_equal", x, ("constant", v)), True)
                            & judge(("less_equal", x, ("constant", v)), True)
                            for v in (value if kind == "isin" else [value])
                        )
                        return functools.reduce(np.logical_or, between)
                    if kind in COMPARISONS and kind != "isin":  # what both ends give, all give
                        with suppress(DataError):  # it is for the rows to raise
                            return ~self._gives(bounds, test, not answer).reshape(-1, 2).all(axis=1)
            return True

        return _decided(judge, self.tree, True)

    def _gives(self, columns: Columns, test: Tree, answer: bool) -> Flags:
        """The rows in which a test is known to give this answer."""
        own = {name: columns[name] for name, _ in uses(test)}
        (name, first), *others = own.items()
        if test[0] == "isna":
            gone = missing_labels(first)
            return np.full(len(first), not answer) if gone is None else gone == answer
        if isinstance(first, Coded) and not others and len(first.stored) < len(first):
            each = np.arange(len(first.stored))  # test each level once, and not each row
            levels = Coded(each, first.stored, first.ordered, first.ranked)
            return np.append(self._gives({name: levels}, test, answer), False)[first.codes]
        rows = Slice(Chunk(own, len(first), 1), 0, len(first))
        gaps = [flags for n in own if (flags := missing_labels(rows.column(n))) is not None]
        if not len(rows) or any(map(np.all, gaps)):  # the columns' types then mean nothing
            return np.zeros(len(rows), bool)
        if _matched(test) and not isinstance(first, Coded) and first.dtype.kind in "fiu":
            test = _of_numbers(test, answer)
        test, evaluation = self._in_utc(test, rows.chunk), Evaluation(rows, self.name)
        (values,) = evaluation.columns(test)
        gaps += filter(np.any, (evaluation.undefined, evaluation.missing(test)))
        unknown: Any = functools.reduce(operator.or_, gaps, np.False_)
        if values.dtype != bool and not (np.isin(values, (0, 1)) | unknown).all():
            raise DataError(f"{self.name} must be true or false; compare the values, as in x > 0")
        gives = values == answer
        return gives & ~unknown if gaps else gives

    def _as_formula(self, test: Tree) -> Formula:
        return dates.awaiting_zones(Formula("", (), (Factor(self.name, test),), (), False))

    def _in_utc(self, test: Tree, chunk: Chunk) -> Tree:
        formula = self._as_formula(test)
        self._zones.update(dates.zones_in(dates.dated_columns(formula), chunk))
        return dates.pinned(formula, frozenset(self._zones)).factors[0].tree


def _decided(judge: Callable[[Tree, bool], Any], tree: Tree, answer: bool) -> Any:
    """Where the tree gives this answer, if ``judge`` says where each of its tests gives one."""
    if tree[0] == "logical_not":
        return _decided(judge, tree[1], not answer)
    if tree[0] not in ("logical_and", "logical_or"):
        return judge(tree, answer)
    left, right = (_decided(judge, side, answer) for side in tree[1:])
    return left & right if answer == (tree[0] == "logical_and") else left | right


def _constants(test: Tree) -> list[Any]:
    found = (node[1] for node in subtrees(test) if node[0] == "constant")
    return [value for own in found for value in (own if isinstance(own, tuple) else [own])]


def _words(test: Tree) -> frozenset[str]:
    return frozenset(value for value in _constants(test) if isinstance(value, str))


def _matched(test: Tree) -> str | None:
    """The column, if the test only asks whether that is one of some constants."""
    match test:
        case "equal" | "not_equal" | "isin", ("column", name), ("constant", _):
            return str(name)
    return None


def _number(value: Any) -> Any:
    """The number that text spells, or None. Any other value is returned as it is."""
    if not isinstance(value, str):
        return value
    if not NUMBER.fullmatch(value):
        return None
    return int(value) if value.strip().isdigit() and len(value) < 20 else float(value)


def _in_types_of(test: Tree, columns: Columns) -> tuple[Columns, dict[str, Flags]]:
    """The test's columns, and the rows in which text that should spell a number does not.

    Folders such as month=07 are text, but numbers to a test that has numbers and names no text.
    """
    own, texts, unreadable = {name: columns[name] for name, _ in uses(test)}, {}, {}
    arrays = (column for column in own.values() if not isinstance(column, Coded))
    numeric = bool(_constants(test)) or any(array.dtype.kind in "fiu" for array in arrays)
    for name, column in own.items():
        own[name] = column = column if isinstance(column, Coded) else typed(column)
        if not isinstance(column, Coded) and column.dtype.kind in ("OUT" if numeric else "O"):
            own[name] = column = as_coded(column)
        if isinstance(column, Coded) and not _words(test):
            texts[name] = coded = as_coded(column)
            numeric |= any(isinstance(level, numbers.Number) for level in coded.levels.tolist())
    for name, coded in texts.items() if numeric else ():
        if any(isinstance(level, str) for level in coded.levels):
            levels = np.array([*map(_number, coded.levels.tolist()), 0], object)
            if (flags := np.equal(levels, None)[coded.codes]).any():  # type: ignore[call-overload]
                unreadable[name] = flags
            own[name] = masked(typed(levels)[coded.codes], coded.codes < 0)
    return own, unreadable


def _of_numbers(test: Tree, answer: bool) -> Tree:
    """A match for a column of numbers. There '7' is 7, and every number differs from 'n/a'."""
    values = list(map(_number, _constants(test)))
    if not _words(test) or (None in values and answer != (test[0] == "not_equal")):
        return test  # asking for the rows that are 'n/a' is an error, since they were read as gaps
    among = "isin", test[1], ("constant", tuple(v for v in values if v is not None))
    return ("logical_not", among) if test[0] == "not_equal" else among

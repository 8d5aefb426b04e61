"""The condition of ``where=``: which rows pass it, and where none can.

It is a formula's expression, made of *tests* joined by ``&``, ``|`` and ``~``. A test is unknown in
a row that lacks one of its values. As in SQL, that does not matter if the other tests decide.
"""

import functools
import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from linreg_fast._core.chunks import Chunk, Column, Wanted
from linreg_fast._core.errors import DataError
from linreg_fast._core.labels import Coded, missing_labels
from linreg_fast._formula import dates
from linreg_fast._formula.formula import Factor, Formula, Tree
from linreg_fast._formula.operations import COMPARISONS, LOGIC, Evaluation, inputs, subtrees, uses
from linreg_fast._formula.parsing.syntax import is_stateful, read_factors
from linreg_fast._formula.parsing.tokens import FormulaError, as_python, split
from linreg_fast._formula.slices import Flags, Slice

Columns = Mapping[str, Column]


class Condition:
    def __init__(self, text: str) -> None:
        if not isinstance(text, str):
            raise TypeError(f'where= takes text such as "x > 0", not a {type(text).__name__}')
        self.name = f"the condition {text!r}"
        try:
            factor, *_ = read_factors(self.name, as_python(split(text)))
        except FormulaError as error:
            raise DataError(f"cannot read {self.name}: {error}") from None
        self.tree = factor.tree
        if factor.category or factor.suffixes != ("",) or is_stateful(self.tree):
            raise DataError(f"{self.name} must be true or false for each row by itself")
        pairs = ((node[0], side) for node in subtrees(self.tree) for side in node[1:])
        for kind, side in [("logical_not", self.tree), *pairs]:
            unbracketed = kind in COMPARISONS and side[0] in LOGIC  # a == 1 | b is a == (1 | b)
            if unbracketed or (kind in LOGIC and not any(uses(side))):
                raise DataError(f"{self.name} must join tests of columns, as in (a > 0) | (b == 1)")
        self.wanted: Wanted = dict.fromkeys(inputs(factor), "filter")
        self._zones: set[tuple[str, str]] = set()  # so far: a date must be one instant in all rows

    def passing(self, columns: Columns, absent: bool = False) -> Any:
        """Which rows pass. A test of a column that is not given is ``absent`` either way."""

        def judge(test: Tree, answer: bool) -> Any:
            given = all(name in columns for name, _ in uses(test))
            return self._gives(columns, test, answer) if given else absent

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
                        return ~self._gives(bounds, test, not answer).reshape(-1, 2).all(axis=1)
            return True

        return _decided(judge, self.tree, True)

    def _gives(self, columns: Columns, test: Tree, answer: bool) -> Flags:
        """The rows in which a test is known to give this answer."""
        own = {name: columns[name] for name, _ in uses(test)}
        (name, first), *others = own.items()
        if isinstance(first, Coded) and not others and len(first.stored) < len(first):
            each = np.arange(len(first.stored))  # test each level once, and not each row
            levels = Coded(each, first.stored, first.ordered, first.ranked)
            return np.append(self._gives({name: levels}, test, answer), False)[first.codes]
        rows = Slice(Chunk(own, len(first), 1), 0, len(first))
        gaps = [flags for n in own if (flags := missing_labels(rows.column(n))) is not None]
        if not len(rows) or any(map(np.all, gaps)):  # the columns' types then mean nothing
            return np.zeros(len(rows), bool)
        test, evaluation = self._in_utc(test, rows.chunk), Evaluation(rows, self.name)
        (values,) = evaluation.columns(test)
        gaps += filter(np.any, (evaluation.undefined, evaluation.missing(test)))
        unknown: Any = functools.reduce(operator.or_, gaps, np.False_)
        if values.dtype != bool and not (np.isin(values, (0, 1)) | unknown).all():
            raise DataError(f"{self.name} must be true or false; compare the values, as in x > 0")
        gives = values == answer
        return gives & ~unknown if gaps else gives

    def _in_utc(self, test: Tree, chunk: Chunk) -> Tree:
        formula = dates.awaiting_zones(Formula("", (), (Factor(self.name, test),), (), False))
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

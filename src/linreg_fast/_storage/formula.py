"""What a saved formula must obey. A tree may hold nothing but the listed operations."""

import math
from typing import Any

from linreg_fast._formula.formula import MISSING, Factor, Tree
from linreg_fast._formula.layout import Layout
from linreg_fast._formula.levels import Levels
from linreg_fast._formula.operations import BASES, ROW_WISE, suffixes
from linreg_fast._formula.parsing.syntax import MAX_DEGREE
from linreg_fast._formula.parsing.tokens import MAX_DEPTH
from linreg_fast._storage.payloads import CHECKS, READERS, Sizes, check, of_type


def _check_layout(layout: Layout, _: Sizes) -> None:
    formula = layout.formula
    names = [factor.name for factor in formula.factors]
    in_terms = {name for term in formula.terms for name in term}
    check(len(names) == len(in_terms) and set(names) == in_terms, "its terms are impossible")
    check(all(0 < len(t) == len(set(t)) for t in formula.terms), "its terms are impossible")
    check(all(t.suffixes == ("",) for t in formula.targets), "its targets are impossible")
    for factor, own in zip(formula.factors, layout.levels, strict=True):
        fits = own == factor.levels if factor.levels else bool(own) >= factor.category
        check(fits and (not own or factor.suffixes == ("",)), "its levels are impossible")


def _check_levels(levels: Levels, _: Sizes) -> None:
    remade = Levels.of(levels.values, "a factor", declared=levels.declared, order=levels.order)
    same_kind = levels.kind == remade.kind or (levels.kind, remade.kind) == ("float", "integer")
    check(levels.values == remade.values and same_kind, "its levels are impossible")


def _check_factor(factor: Factor, _: Sizes) -> None:
    check(factor.suffixes == suffixes(factor.tree), "its formula miscounts its columns")
    # Column names repeat the label, and the guard against huge names measures only ``name``.
    check(len(factor.label or "") <= 2 * len(factor.name), "a label in its formula is too long")


def _read_tree(record: Any, depth: int) -> Tree:
    check(depth <= MAX_DEPTH, "its formula is nested too deeply")  # to be saved again
    operation, *operands = of_type(record, list)
    if operation == "column" and len(operands) == 1:
        return operation, of_type(operands[0], str)
    if operation == "constant" and len(operands) == 1:
        return operation, _read_scalar(operands[0])
    if (operation, *operands) == MISSING:
        return MISSING
    if operation == "cells" and not depth and [own[0] for own in operands] == ["column"] * 2:
        return operation, *[_read_tree(operand, 1) for operand in operands]
    allowed = ROW_WISE if depth else {**ROW_WISE, **BASES}
    check(allowed.get(operation) == len(operands), f"its formula uses {operation!r}")
    if operation != "isin" and operation not in BASES:
        return operation, *[_read_tree(operand, depth + 1) for operand in operands]
    values = [_read_constant(operand) for operand in operands[1:]]
    check(_are_valid(operation, *values), f"the constants of its {operation} are impossible")
    return operation, _read_tree(operands[0], depth + 1), *(("constant", value) for value in values)


def _are_valid(operation: str, first: Any, *rest: Any) -> bool:
    if operation == "isin":
        return type(first) is tuple
    if operation == "powers":
        return 1 <= of_type(first, int) <= MAX_DEGREE
    if operation == "polynomials":
        floats = all(type(value) is float for value in first + rest[0])
        return floats and 1 <= len(first) == len(rest[0]) - 1 <= MAX_DEGREE and min(rest[0]) > 0
    degree, _ = of_type(rest[0], int), of_type(rest[1], bool)
    ordered = list(first) == sorted(first) and first[-1] - first[0] > 0
    return ordered and 0 <= degree <= MAX_DEGREE


def _read_constant(record: Any) -> Any:
    kind, value = record
    check(kind == "constant", f"its formula has {kind!r} in the place of a constant")
    return tuple(map(_read_scalar, value)) if type(value) is list else _read_scalar(value)


def _read_scalar(value: Any) -> Any:
    of_type(value, bool, int, float, str)
    sound = abs(value) < 2**63 if type(value) is int else type(value) is str or math.isfinite(value)
    check(sound, "a constant in its formula is out of range")
    return value


READERS[Tree] = lambda tree, _: _read_tree(tree, 0)
CHECKS.update({Layout: _check_layout, Levels: _check_levels, Factor: _check_factor})

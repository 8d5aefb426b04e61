"""Rebuild a formula's layout from the JSON of a statistics file, trusting none of it."""

import math
from typing import Any

from linreg_fast._core.formula import MISSING, Factor, Formula, Tree
from linreg_fast._core.layout import Layout
from linreg_fast._core.levels import Levels
from linreg_fast._sources.formula.operations import BASES, ROW_WISE, suffixes
from linreg_fast._sources.formula.syntax import MAX_DEGREE


def layout_from(record: dict[str, Any]) -> Layout:
    """Raises ValueError, or whatever a wrong type leads to, unless the record is sound."""
    fields = record["formula"]
    formula = Formula(
        _of_type(fields["text"], str),
        tuple(map(_factor, fields["targets"])),
        tuple(map(_factor, fields["factors"])),
        tuple(tuple(_of_type(term, list)) for term in fields["terms"]),
        _of_type(fields["intercept"], bool),
    )
    names = [factor.name for factor in formula.factors]
    in_terms = {name for term in formula.terms for name in term}
    _require(len(names) == len(in_terms) and set(names) == in_terms, "its terms are impossible")
    _require(all(0 < len(t) == len(set(t)) for t in formula.terms), "its terms are impossible")
    _require(all(t.suffixes == ("",) for t in formula.targets), "its targets are impossible")
    levels = tuple(map(_levels, record["levels"]))
    for factor, own in zip(formula.factors, levels, strict=True):
        fits = own == factor.levels if factor.levels else bool(own) >= factor.category
        _require(fits and (not own or factor.suffixes == ("",)), "its levels are impossible")
    _require(record["final"] is False, "it holds a fit, not statistics")
    return Layout(formula, levels)


def _factor(fields: dict[str, Any]) -> Factor:
    tree, reference = _tree(fields["tree"], 0), fields["reference"]
    return Factor(
        _of_type(fields["name"], str),
        tree,
        suffixes(tree),
        _of_type(fields["category"], bool),
        _levels(fields["levels"]),
        None if reference is None else _scalar(reference),
        _of_type(fields["learned"], bool),
        _of_type(fields.get("awaits_zone", False), bool),
    )


def _levels(fields: dict[str, Any] | None) -> Levels | None:
    if fields is None:
        return None
    values = tuple(_of_type(value, bool, int, float, str) for value in fields["values"])
    order = tuple(_of_type(value, bool, int, float, str) for value in fields.get("order", ()))
    levels = Levels.of(values, "a factor", declared=_of_type(fields["declared"], bool), order=order)
    same_kind = fields["kind"] == levels.kind or (fields["kind"], levels.kind) == (
        "float",
        "integer",
    )
    _require(levels.values == values and same_kind, "its levels are impossible")
    return Levels(values, fields["kind"], levels.declared, levels.order)


def _tree(record: Any, depth: int) -> Tree:
    _require(depth <= 400, "its formula is nested too deeply")  # to be saved again
    operation, *operands = _of_type(record, list)
    if operation == "column" and len(operands) == 1:
        return operation, _of_type(operands[0], str)
    if operation == "constant" and len(operands) == 1:
        return operation, _scalar(operands[0])
    if (operation, *operands) == MISSING:
        return MISSING
    allowed = ROW_WISE if depth else {**ROW_WISE, **BASES}
    _require(allowed.get(operation) == len(operands), f"its formula uses {operation!r}")
    if operation != "isin" and operation not in BASES:
        return operation, *[_tree(operand, depth + 1) for operand in operands]
    values = [_constant(operand) for operand in operands[1:]]
    _require(_sound(operation, *values), f"the constants of its {operation} are impossible")
    return operation, _tree(operands[0], depth + 1), *(("constant", value) for value in values)


def _sound(operation: str, first: Any, *rest: Any) -> bool:
    if operation == "isin":
        return type(first) is tuple
    if operation == "powers":
        return 1 <= _of_type(first, int) <= MAX_DEGREE
    if operation == "polynomials":
        floats = all(type(value) is float for value in first + rest[0])
        return floats and 1 <= len(first) == len(rest[0]) - 1 <= MAX_DEGREE and min(rest[0]) > 0
    degree, _ = _of_type(rest[0], int), _of_type(rest[1], bool)
    ordered = list(first) == sorted(first) and first[-1] - first[0] > 0
    return ordered and 0 <= degree <= MAX_DEGREE


def _constant(record: Any) -> Any:
    kind, value = record
    _require(kind == "constant", f"its formula has {kind!r} in the place of a constant")
    return tuple(map(_scalar, value)) if type(value) is list else _scalar(value)


def _scalar(value: Any) -> Any:
    _of_type(value, bool, int, float, str)
    sound = abs(value) < 2**63 if type(value) is int else type(value) is str or math.isfinite(value)
    _require(sound, "a constant in its formula is out of range")
    return value


def _of_type(value: Any, *kinds: type) -> Any:
    _require(type(value) in kinds, f"its formula has a {type(value).__name__} out of place")
    return value


def _require(condition: object, otherwise: str) -> None:
    if not condition:
        raise ValueError(otherwise)

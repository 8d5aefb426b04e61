"""From the text of a formula to a tree of its operators. ``terms`` says what they mean."""

import functools
import re
from collections import deque
from dataclasses import dataclass

from linreg_fast._formula.formula import Factor
from linreg_fast._formula.parsing.syntax import read_factors
from linreg_fast._formula.parsing.tokens import (
    MAX_DEPTH,
    NUMBER,
    QUOTED,
    WORD,
    FormulaError,
    as_python,
    check_brackets,
    is_method,
    spaced,
    split,
    too_deep,
)

# Those that bind tighter than + and -, from the loosest to the tightest.
_PRODUCTS = (("*", "/", "%in%"), (":",), ("**", "^"))
_BRACKETS = {"(": ")", "[": "]", "{": "}"}
_SEPARATORS = ("~", "|")
_ATOM = re.compile("|".join(own.pattern for own in (WORD, NUMBER, QUOTED)))
_NAME = re.compile(r"[A-Za-z_]\w*")


@dataclass(frozen=True)
class Sum:
    parts: list[tuple[bool, "Node"]]  # each with whether it is subtracted


@dataclass(frozen=True)
class Operation:
    operator: str
    left: "Node"
    right: "Node"


# Text stands for a number, or for the dot.
Node = Sum | Operation | Factor | str


def read_parts(text: str) -> tuple[list[Sum], list[str]]:
    """The sums between ``~`` and ``|``, and the separators themselves."""
    tokens = deque(split(text))
    check_brackets(tokens)
    parts, separators = [_read_sum(tokens)], []
    while tokens:
        separators.append(_expect(tokens, *_SEPARATORS))
        parts.append(_read_sum(tokens))
    return parts, separators


def _next(tokens: deque[str]) -> str:
    return tokens[0] if tokens else ""


def _expect(tokens: deque[str], *allowed: str) -> str:
    token = _next(tokens)
    if token in allowed:
        return tokens.popleft()
    if token in ("", *_SEPARATORS, *_BRACKETS.values()):
        raise FormulaError("its brackets do not match")
    raise FormulaError(
        f"{token} is no operator on terms; an expression belongs in I(), as in I(x > 0), and an "
        "unusual column name in `backticks`"
    )


def _read_sum(tokens: deque[str]) -> Sum:
    parts: list[tuple[bool, Node]] = []
    if _next(tokens) in ("", *_SEPARATORS):
        return Sum(parts)
    while not parts or _next(tokens) in ("+", "-"):
        subtracted = False
        while _next(tokens) in ("+", "-"):
            subtracted ^= tokens.popleft() == "-"
        alone = len(tokens) > 1 and tokens[1] == "+" and _NAME.fullmatch(tokens[0])  # as most are
        parts.append((subtracted, _column(tokens.popleft()) if alone else _read_product(tokens, 0)))
    return Sum(parts)


def _read_product(tokens: deque[str], level: int) -> Node:
    if level == len(_PRODUCTS):
        return _read_operand(tokens)
    node, depth = _read_product(tokens, level + 1), 0
    while _next(tokens) in _PRODUCTS[level]:
        if (depth := depth + 1) > MAX_DEPTH:
            raise too_deep()
        node = Operation(tokens.popleft(), node, _read_product(tokens, level + 1))
    return node


def _read_operand(tokens: deque[str]) -> Node:
    token = _next(tokens)
    if token in ("+", "-") and len(tokens) > 1 and NUMBER.fullmatch(tokens[1]):
        return tokens.popleft() + tokens.popleft()
    if token == "(":
        tokens.popleft()
        inner = _read_sum(tokens)
        _expect(tokens, ")")
        return inner
    if token == "{":
        return _expression(_bracketed(tokens)[1:-1])
    if not _is_atom(token):
        raise FormulaError("an operator lacks a proper operand")
    node = _read_atom(tokens)
    if _is_atom(_next(tokens)):
        name = node.name if isinstance(node, Factor) else node
        raise FormulaError(f"Missing operator between `{name}` and `{tokens[0]}`")
    return node


def _is_atom(token: str) -> bool:
    return bool(_ATOM.fullmatch(token))


def _read_atom(tokens: deque[str]) -> Node:
    """A number, the dot, a column, or a call with the methods that follow it."""
    token = tokens.popleft()
    if token == "." or NUMBER.fullmatch(token):
        return token
    if token[0] in "'\"":
        raise FormulaError(f"write the column {token} in `backticks`")
    call = [token]
    while _next(tokens) in ("(", "[") or is_method(_next(tokens)):
        call += [tokens.popleft()] if is_method(tokens[0]) else _bracketed(tokens)
    return _expression(call) if len(call) > 1 else _column(token.strip("`"))


@functools.lru_cache(maxsize=1024)
def _column(name: str) -> Factor:
    return Factor(name, ("column", name))


def _bracketed(tokens: deque[str]) -> list[str]:
    """The tokens from an opening bracket to the one that closes it."""
    taken, depth = [tokens.popleft()], 1
    while depth:
        if not tokens:
            raise FormulaError("its brackets do not match")
        taken.append(tokens.popleft())
        depth += (taken[-1] in _BRACKETS) - (taken[-1] in _BRACKETS.values())
    return taken


def _expression(tokens: list[str]) -> Node:
    first, *times = read_factors(spaced(tokens), as_python(tokens))
    return Operation(":", first, *times) if times else first

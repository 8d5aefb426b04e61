"""The words and signs of a formula, and the name and the Python code of an expression."""

import itertools
import keyword
import re
from collections.abc import Iterable, Sequence

NUMBER = re.compile(r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")
WORD = re.compile(r"[\w.]+")  # as in R, a name may hold dots
QUOTED = re.compile(r"""`[^`]*`|'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\"""")
_TOKEN = re.compile(
    rf"{QUOTED.pattern}|{NUMBER.pattern}(?![\w.])|{WORD.pattern}|%in%|\*\*|//|[<>=!]=|\S"
)

_OPERATOR_WORDS = ("and", "or", "not", "in", "is", "if", "else", "for")
_MODULES = ("np", "numpy", "contr")

# Reading, computing and saving a formula all recurse, and these keep them within Python's stack.
MAX_BRACKETS, MAX_DEPTH = 100, 400


class FormulaError(Exception):
    """The reason why a formula cannot be read."""


def too_deep() -> FormulaError:
    return FormulaError(
        f"it is nested too deeply: the limit is {MAX_BRACKETS} brackets, or {MAX_DEPTH} "
        "operations, one inside another; compute a part of it as a column of the data"
    )


def check_brackets(tokens: Iterable[str]) -> None:
    steps = ((token in ("(", "[", "{")) - (token in (")", "]", "}")) for token in tokens)
    if any(depth > MAX_BRACKETS for depth in itertools.accumulate(steps)):
        raise too_deep()


def split(text: str) -> list[str]:
    return _TOKEN.findall(text)


def pieces(text: str, signs: str) -> list[str]:
    """The text, cut before each of these signs that is outside brackets and quotes."""
    depth, starts = 0, [0]
    for token in _TOKEN.finditer(text):
        if token[0] in signs and not depth:
            starts.append(token.start())
        depth += (token[0] in "([{") - (token[0] in ")]}")
    return [text[start:stop] for start, stop in itertools.pairwise([*starts, len(text)])]


def cut_at(text: str, sign: str) -> tuple[str, str | None]:
    """The text before the first such sign outside brackets and quotes, and any after it."""
    first, *others = pieces(text, sign)
    return first, text[len(first) + 1 :] if others else None


def is_method(token: str) -> bool:
    """Whether it is like the ``.astype`` that follows a bracket."""
    return token.startswith(".") and token[1:].isidentifier()


def spaced(tokens: Sequence[str]) -> str:
    """An expression with the spaces that statsmodels gives it, however it was typed."""
    text, after_operand = "", False
    for token in tokens:
        if token == ",":
            text += ", "
        elif after_operand and token not in ("(", ")", "[", "]", "=") and not is_method(token):
            text += f" {token} "
        else:
            text += token
        ends_operand = WORD.fullmatch(token[-1]) or token[-1] in ")]'\"`"
        after_operand = bool(ends_operand) and token not in _OPERATOR_WORDS
    return text


def as_python(tokens: Sequence[str]) -> str:
    """The expression, with ``Q()`` around each name that Python would not take as it stands."""
    return spaced(list(map(_python_token, tokens, [*tokens[1:], ""])))


def _python_token(token: str, following: str) -> str:
    if token.startswith("`") and QUOTED.fullmatch(token):
        return f"Q({token[1:-1]!r})"
    if NUMBER.fullmatch(token) or not WORD.fullmatch(token) or token.split(".")[0] in _MODULES:
        return token
    if following == "(":
        column, dot, function = token.rpartition(".")
        return _python_name(column) + dot + function
    return _python_name(token)


def _python_name(name: str) -> str:
    """Python would split ``Leaf.Width``, refuse ``yield``, and respell ``µg``."""
    reserved = keyword.iskeyword(name) and name.islower() and name not in _OPERATOR_WORDS
    return f"Q({name!r})" if reserved or "." in name or not name.isascii() else name

"""From the text of a formula to its terms.

formulaic splits the text and does the algebra of terms. It sees every factor as a plain
stand-in, because it mangles some quoted names and evaluates parts of expressions.
"""

import functools
import keyword
import re
from collections.abc import Sequence
from typing import Any

from linreg_fast._core.errors import DataError, require
from linreg_fast._core.formula import Factor, Formula, Term
from linreg_fast._sources.formula.operations import BASES, uses
from linreg_fast._sources.formula.syntax import read_factor

_QUOTED = re.compile(r"""`[^`]*`|'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\"""")
_HIDDEN = re.compile(r"_quoted_(\d+)_")
_PYTHON_TOKEN = re.compile(r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?(?!\w)|\w+|\*\*|//|[<>=!]=|\S")
# The row numbers that pandas writes to CSV and to Arrow, which are no feature.
_SAVED_INDEX = re.compile(r"|__index_level_\d+__")

_OPERATOR_WORDS = ("and", "or", "not", "in", "is", "if", "else", "for")


def parse(text: str, available: Sequence[str] | None, reserved: Sequence[str] = ()) -> Formula:
    """``.`` stands for the ``available`` columns that are neither targets nor ``reserved``."""
    errors, parser = require("formulaic.errors", "formula"), _Parser(text)
    try:
        return parser.formula(available, reserved)
    except errors.FormulaicError as error:
        raise parser.reworded(error) from None


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.quoted: list[str] = []
        self.factors: dict[str, Factor] = {}
        self.words: dict[str, str] = {}  # each factor's stand-in
        self.names: dict[str, str] = {}  # the reverse

    def formula(self, available: Sequence[str] | None, reserved: Sequence[str]) -> Formula:
        tokenize = require("formulaic.parser.algos.tokenize", "formula").tokenize
        words = [self._word(token) for token in tokenize(_QUOTED.sub(self._hide, self.text))]
        left, _, right = " ".join(words).partition("~")
        if "~" in right or "|" in left + right:
            remedy = "; for fixed effects, pass absorb=" if "|" in right else ""
            raise self._error(f"it must have the form 'y ~ a + b'{remedy}")
        # Both of these would silently be taken for operations on terms, that change nothing.
        if "-" in left:
            raise self._error("a difference of columns belongs in I(), as in I(y - x)")
        if re.search(r"f\d+ (\*\*|\^)", right):
            raise self._error("a power of a column belongs in I(), as in I(x ** 2)")
        targets = self._terms(left, "~ 0") if left.strip() and "." not in left else []
        if not targets or any(len(term) != 1 for term in targets):
            raise self._error("left of ~ it must name one target, or several joined by +")
        factors = self.factors
        for target in (factors[name] for (name,) in targets):
            if target.category or target.tree[0] in (*BASES, "poly", "bs"):
                raise self._error(f"the target {target.name} must be one column of numbers")
        if "." in right.split():
            if available is None:
                raise self._error("the columns of a stream are not known in advance, so name them")
            used = {name for (target,) in targets for name, _ in uses(factors[target].tree)}
            used.update(reserved)
            others = [n for n in available if n not in used and not _SAVED_INDEX.fullmatch(n)]
            if not others:
                raise self._error("there are no other columns for . to stand for")
            rest = " + ".join(self._stand_in(Factor(name, ("column", name))) for name in others)
            right = " ".join(f"( {rest} )" if word == "." else word for word in right.split())
        terms = self._terms("y ~", right, side="rhs")
        return Formula(
            self.text,
            tuple(factors[name] for (name,) in targets),
            tuple(factors[name] for name in dict.fromkeys(n for term in terms for n in term)),
            tuple(term for term in terms if term),
            intercept=() in terms,
        )

    def _terms(self, *words: str, side: str = "lhs") -> list[Term]:
        """The intercept is the term without factors."""
        try:
            sides = _algebra().get_terms(" ".join(words))
        except (TypeError, ValueError, SyntaxError, StopIteration, RuntimeError):
            raise self._error("an operator lacks a proper operand") from None
        terms = []
        for term in getattr(sides, side):
            codes = [factor.expr for factor in term.factors if factor.expr != "1"]
            if not all(code in self.names for code in codes):
                raise self._error("arithmetic with a number belongs in I(), as in I(2 * x)")
            terms.append(tuple(self.names[code] for code in codes))
        return terms

    def _word(self, token: Any) -> str:
        kind, text = token.kind.value, token.token
        if kind == "python":
            pieces = _PYTHON_TOKEN.findall(text)
            name = _HIDDEN.sub(self._reveal, _spaced(pieces))
            code = _spaced([self._as_python(piece) for piece in pieces])
            return self._stand_in(read_factor(name, code))
        if kind == "name":
            name = _HIDDEN.sub(self._reveal, text)
            if name != text and not (_HIDDEN.fullmatch(text) and name[0] == "`"):
                raise self._error(f"write the column {name} in `backticks`")
            name = name if name == text else name[1:-1]
            return self._stand_in(Factor(name, ("column", name)))
        return f"%{text}%" if kind == "operator" and re.search(r"\w", text) else str(text)

    def _stand_in(self, factor: Factor) -> str:
        if self.factors.setdefault(factor.name, factor) != factor:
            raise self._error(f"{factor.name} is both a column and an expression")
        word = self.words.setdefault(factor.name, f"f{len(self.words)}")
        self.names[word] = factor.name
        return word

    def _hide(self, match: re.Match[str]) -> str:
        self.quoted.append(match[0])
        return f"_quoted_{len(self.quoted) - 1}_"

    def _reveal(self, match: re.Match[str]) -> str:
        return self.quoted[int(match[1])]

    def _as_python(self, piece: str) -> str:
        """Python would refuse a column named ``yield``, and respell one named ``µg``."""
        shown = _HIDDEN.sub(self._reveal, piece)
        if shown != piece:
            return f"Q({shown[1:-1]!r})" if shown[0] == "`" else shown
        reserved = keyword.iskeyword(piece) and piece.islower() and piece not in _OPERATOR_WORDS
        return f"Q({piece!r})" if reserved or not piece.isascii() else piece

    def reworded(self, error: Exception) -> DataError:
        """formulaic's complaint, in the user's own names."""
        reason = re.sub(
            r"f\d+", lambda m: self.names.get(m[0], m[0]), str(error).partition("\n")[0]
        )
        return self._error(_HIDDEN.sub(self._reveal, reason))

    def _error(self, reason: str) -> DataError:
        return DataError(f"cannot read the formula {self.text!r}: {reason}")


def _spaced(pieces: Sequence[str]) -> str:
    """An expression with the spaces that statsmodels gives it, however it was typed."""
    text, after_operand = "", False
    for piece in pieces:
        if piece == ",":
            text += ", "
        elif after_operand and piece not in ("(", ")", "[", "]", ".", "="):
            text += f" {piece} "
        else:
            text += piece
        ends_operand = piece[-1].isalnum() or piece[-1] in "_)]'\"" or piece[0].isdigit()
        after_operand = ends_operand and piece not in _OPERATOR_WORDS
    return text


@functools.cache
def _algebra() -> Any:
    """formulaic's parser, but with the terms of ``(a + b) ** 2`` in statsmodels' order."""
    module = require("formulaic.parser.parser", "formula")

    def by_degree(power: Any) -> Any:
        def to_terms(base: Any, exponent: Any) -> Any:
            terms = [*base, *sorted(power.to_terms(base, exponent), key=lambda t: len(t.factors))]
            return module.OrderedSet(terms)

        return module.Operator(
            power.symbol, arity=2, precedence=500, associativity="right", to_terms=to_terms
        )

    class Resolver(module.DefaultOperatorResolver):  # type: ignore[misc, name-defined]
        @property
        def operators(self) -> list[Any]:
            return [by_degree(op) if op.symbol in ("**", "^") else op for op in super().operators]

    return module.DefaultFormulaParser(operator_resolver=Resolver())

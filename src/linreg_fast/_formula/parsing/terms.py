"""The algebra of terms: what ``+ - : * / **`` mean outside a function.

These look like arithmetic and are not, so ``x * x`` and ``x - z`` would both be just ``x``. One
rule catches such mistakes: an operator must do something. A product must make an interaction that
its operands lack, and a subtraction must remove a term.
"""

import itertools
from collections.abc import Callable, Iterable

from linreg_fast._formula.formula import Factor, Term
from linreg_fast._formula.layout import MAX_FEATURES
from linreg_fast._formula.parsing.grammar import Node, Operation, Sum
from linreg_fast._formula.parsing.tokens import FormulaError

# Each term under the set of its factors, since a:b is b:a. The intercept has no factors.
Terms = dict[frozenset[str], Term]
INTERCEPT: frozenset[str] = frozenset()

POWER = "a power of a column belongs in I(), as in I(x ** 2)"
_ARITHMETIC = "arithmetic with a number belongs in I(), as in I(2 * x)"


class _ArithmeticError(FormulaError):
    """An operator that can only have been meant for the columns' values."""


class Algebra:
    """``dot`` gives the columns that ``.`` stands for, and those that it passes over."""

    def __init__(self, dot: Callable[[], tuple[list[str], set[str]]]) -> None:
        self.factors: dict[str, Factor] = {}
        self.dot_is_empty = False
        self._dot = dot
        self._passed_over: set[str] = set()

    def model(self, node: Sum) -> Terms:
        """The terms right of ``~``, which start with an intercept."""
        terms = self._sum(node, outermost=True)
        _check_term_count(terms)
        staggered = [term for term in terms.values() if any(self.factors[f].start for f in term)]
        if sum(map(len, staggered)) > 1:
            raise FormulaError("it can have one sunab(), as a term by itself")
        return terms

    def _terms(self, node: Node) -> Terms:
        match node:
            case Factor(name):
                if self.factors.setdefault(name, node) != node:
                    raise FormulaError(f"{name} is both a column and an expression")
                return {frozenset([name]): (name,)}
            case Sum():
                return self._sum(node)
            case Operation("**" | "^", base, exponent):
                return self._power(base, exponent)
            case Operation("%in%", inner, outer):
                return _apply_product("/", self._terms(outer), self._terms(inner))
            case Operation(operator, left, right):
                return _apply_product(operator, self._terms(left), self._terms(right))
            case ".":
                names, self._passed_over = self._dot()
                self.dot_is_empty = not names
                return self._sum(Sum([(False, Factor(name, ("column", name))) for name in names]))
            case "1":
                return {INTERCEPT: ()}
        raise _ArithmeticError(_ARITHMETIC)

    def _sum(self, node: Sum, *, outermost: bool = False) -> Terms:
        terms: Terms = {INTERCEPT: ()} if outermost else {}
        for subtracted, part in node.parts:
            if part == "0" and subtracted:
                terms[INTERCEPT] = ()
            elif part == "0" or (part == "1" and subtracted and outermost):
                terms.pop(INTERCEPT, None)
            elif subtracted:
                self._remove(terms, self._terms(part))
            else:
                for key, term in self._terms(part).items():
                    terms.setdefault(key, term)
        return terms

    def _remove(self, terms: Terms, unwanted: Terms) -> None:
        """In ``y ~ . - w`` it is no mistake to name the weights, which the dot has left out."""
        if not any(key in terms or key & self._passed_over for key in unwanted):
            raise _ArithmeticError(
                f"there is no term {_shown(unwanted)} for - to remove; a difference of columns "
                "belongs in I(), as in I(y - x)"
            )
        for key in unwanted:
            terms.pop(key, None)

    def _power(self, base: Node, exponent: Node) -> Terms:
        """The base's terms, and then its interactions by degree, as statsmodels orders them."""
        try:
            terms = self._terms(base)
        except _ArithmeticError as error:
            raise _ArithmeticError(f"{POWER}; as terms, its base is refused too: {error}") from None
        degree = int(exponent) if isinstance(exponent, str) and exponent.isdecimal() else 0
        if degree < 1 or INTERCEPT in terms:
            raise _ArithmeticError(POWER)
        power = terms
        for _ in range(min(degree, len(terms)) - 1):
            power = _crossed(power.values(), terms.values())
        if degree > 1 and len(power) == len(terms):
            raise _ArithmeticError(POWER)
        return _distinct([*terms.values(), *sorted(power.values(), key=len)])


def _apply_product(operator: str, left: Terms, right: Terms) -> Terms:
    if not left or not right:
        raise FormulaError("an operator lacks a proper operand")
    # (1 + x) * g holds g + x:g, as it would in arithmetic, but 1 / x would be x.
    if operator == "/" and (INTERCEPT in left or INTERCEPT in right):
        raise _ArithmeticError(_ARITHMETIC)
    outer = [_interaction(*left.values())] if operator == "/" else left.values()
    crossed = _crossed(outer, right.values())
    if all(key in left or key in right for key in crossed):
        raise _ArithmeticError(
            f"{operator} makes no new term of {_shown(left)} and {_shown(right)}; {POWER}"
        )
    kept = {":": [], "/": [*left.values()], "*": [*left.values(), *right.values()]}[operator]
    return _distinct([*kept, *crossed.values()])


def _crossed(left: Iterable[Term], right: Iterable[Term]) -> Terms:
    return _distinct(itertools.starmap(_interaction, itertools.product(left, right)))


def _interaction(*terms: Term) -> Term:
    return tuple(dict.fromkeys(itertools.chain(*terms)))


def _distinct(terms: Iterable[Term]) -> Terms:
    """Each term once. The limit is checked as they come, since a formula can mean billions."""
    found: Terms = {}
    for term in terms:
        found.setdefault(frozenset(term), term)
        _check_term_count(found)
    return found


def _check_term_count(terms: Terms) -> None:
    if len(terms) - (INTERCEPT in terms) > MAX_FEATURES:
        raise FormulaError(
            f"it has over {MAX_FEATURES:,} terms, and the limit is {MAX_FEATURES:,} columns; "
            "name fewer columns, or fewer interactions"
        )


def _shown(terms: Terms) -> str:
    names = [":".join(term) or "1" for term in terms.values()]
    return " + ".join(names if len(names) <= 4 else [*names[:3], "..."])

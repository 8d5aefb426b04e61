"""fixest's stepwise terms, each of which makes several formulas of one."""

import itertools
import math
import re

from linreg_fast._core.errors import DataError
from linreg_fast._formula.parsing.tokens import cut_at, pieces

MAX_MODELS = 1000

_STEPWISE = re.compile(r"\s*(c?)sw(0?)\s*\((.*)\)\s*", re.DOTALL)


def expanded(texts: list[str]) -> list[str]:
    if not texts or not all(isinstance(text, str) for text in texts):
        raise TypeError("give a formula such as 'y ~ x + csw0(a, b)', or a list of formulas")
    formulas = [formula for text in texts for formula in _steps(text)]
    _check_count(len(formulas))
    return formulas


def _steps(text: str) -> list[str]:
    """In fixest's order: the features change first, then the target, and the effects last."""
    targets, rest = cut_at(text, "~")
    if rest is None:
        raise DataError(f"cannot read the formula {text!r}: it must have the form 'y ~ a + b'")
    features, effects = cut_at(rest, "|")
    sides = [list(map(_choices, pieces(side, "+-"))) for side in (effects or "", targets, features)]
    _check_count(math.prod(len(choices) for side in sides for choices in side))
    ways = ([_joined(terms) for terms in itertools.product(*side)] for side in sides)
    return [f"{y} ~ {x or 1}" + f" | {by}" * bool(by) for by, y, x in itertools.product(*ways)]


def _check_count(n_models: int) -> None:
    if n_models > MAX_MODELS:
        raise DataError(
            f"{n_models:,} models are too many, and the limit is {MAX_MODELS:,}; "
            "lf.scan fits one for each of any number of columns"
        )


def _choices(term: str) -> list[str]:
    """What a term may stand for. It starts with its sign, unless it is the first."""
    found = _STEPWISE.fullmatch(term.removeprefix("+"))
    if not found or len(pieces(found[3], ")")) > 1:  # as in sw(a):f(b), which the parser refuses
        return [term]
    cumulative, with_none, listed = found.groups()
    steps = [step.removeprefix(",").strip() for step in pieces(listed, ",")]
    if not all(steps):
        raise DataError(f"{term.lstrip('+').strip()} has an empty step; sw0() and csw0() add one")
    if cumulative:
        steps = list(itertools.accumulate(steps, "{} + {}".format))
    return [""] * bool(with_none) + [f"+ {step} " for step in steps]


def _joined(terms: tuple[str, ...]) -> str:
    return "".join(terms).strip().removeprefix("+").strip()

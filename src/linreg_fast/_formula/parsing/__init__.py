"""From the text of a formula to its targets and terms."""

import functools
import re
from collections.abc import Iterator, Sequence

from linreg_fast._core.errors import DataError
from linreg_fast._core.spelling import spellings
from linreg_fast._formula.formula import Factor, Formula
from linreg_fast._formula.operations import SEVERAL_COLUMNS, inputs
from linreg_fast._formula.parsing.grammar import Node, Operation, Sum, read_parts
from linreg_fast._formula.parsing.terms import INTERCEPT, POWER, Algebra
from linreg_fast._formula.parsing.tokens import WORD, FormulaError, cut_at, split

# The row numbers that pandas and Dask write to CSV and to Arrow, which are no feature.
_SAVED_INDEX = re.compile(r"|__index_level_\d+__|__null_dask_index__")

# The signs of an effect, in which n stands for a name: a^b[x, z].
_EFFECT = r"n([\^:]n)*(\[+n(,n)*\]+)?"

# The characters of a formula that an error quotes.
SHOWN = 200


def parse(text: str, available: Sequence[str] | None, reserved: Sequence[str] = ()) -> Formula:
    """``.`` stands for the ``available`` columns that are neither targets nor ``reserved``."""
    try:
        return _read_formula(text, None if available is None else tuple(available), tuple(reserved))
    except FormulaError as error:
        reason = str(error)
    except RecursionError:  # within the limits, if the caller's own stack is deep
        reason = "it is nested too deeply"
    shown = text if len(text) <= SHOWN else f"{text[:SHOWN]} ..."
    raise DataError(f"cannot read the formula {shown!r}: {reason}")


def split_effects(text: str) -> tuple[str, list[str]]:
    """The formula up to its bar, and the effects after it, as in ``y ~ x | firm[t] + state^t``."""
    model, rest = cut_at(text, "|")
    if rest is None:
        return text, []
    words = split(rest)
    if "~" in words:
        raise DataError(f"the formula {text!r} has instruments, which only lf.iv takes")
    words = _without_c(words)
    shape = "".join("n" if WORD.fullmatch(w) or re.fullmatch("`.*`", w) else w for w in words)
    if not re.fullmatch(rf"{_EFFECT}(\+{_EFFECT})*", shape):
        raise DataError(
            f"cannot read the formula {text!r}: after | come the columns of labels to absorb, "
            "joined by + or, for each combination of their labels, by ^ or :; columns for slopes "
            "follow in brackets, as in firm[year]"
        )
    terms = [""]
    for word in words:
        if word == "+":
            terms.append("")
        else:
            terms[-1] += {":": "^", ",": ", "}.get(word, word.strip("`"))
    return model.rstrip(), terms


def _without_c(words: list[str]) -> list[str]:
    """An effect is a category anyway, so C(year) is year."""
    kept: list[str] = []
    for word in words:
        kept.append(word)
        if word == ")" and kept[-4:-2] == ["C", "("]:
            kept[-4:] = [kept[-2]]
    return kept


@functools.lru_cache(maxsize=16)
def _read_formula(text: str, available: Sequence[str] | None, reserved: Sequence[str]) -> Formula:
    parts, separators = read_parts(text)
    if separators != ["~"]:
        remedy = (
            "; this model takes no effects after | or as absorb=" if "|" in separators[1:] else ""
        )
        raise FormulaError(f"it must have the form 'y ~ a + b'{remedy}")
    targets = tuple(dict.fromkeys(_targets(parts[0])))
    taken = [*reserved, *(name for target in targets for name in inputs(target))]
    algebra = Algebra(functools.partial(_dot_columns, available, taken))
    terms = algebra.model(parts[1])
    names = dict.fromkeys(name for term in terms.values() for name in term)
    if algebra.dot_is_empty and not names:
        raise FormulaError("there are no other columns for . to stand for")
    return Formula(
        text,
        targets,
        tuple(algebra.factors[name] for name in names),
        tuple(term for term in terms.values() if term),
        intercept=INTERCEPT in terms,
    )


def _targets(node: Node) -> Iterator[Factor]:
    """Left of ``~`` there are no interactions, so + is the only operator."""
    match node:
        case Factor() if node.category or node.tree[0] in SEVERAL_COLUMNS:
            raise FormulaError(f"the target {node.name} must be one column of numbers")
        case Factor():
            yield node
        case Sum(parts) if parts and not any(subtracted for subtracted, _ in parts):
            for _, part in parts:
                yield from _targets(part)
        case Operation("**" | "^"):
            raise FormulaError(POWER)
        case _:
            raise FormulaError(
                "left of ~ it must name one target, or several joined by +; arithmetic belongs "
                "in I(), as in I(y - x)"
            )


def _dot_columns(available: Sequence[str] | None, taken: list[str]) -> tuple[list[str], set[str]]:
    """The columns that ``.`` stands for, and those that it passes over."""
    if available is None:
        raise FormulaError("the columns of a stream are not known in advance, so name them")
    passed_over = {*taken, *spellings(taken, available).values()}
    passed_over.update(filter(_SAVED_INDEX.fullmatch, available))
    return [name for name in available if name not in passed_over], passed_over

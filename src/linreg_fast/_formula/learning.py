"""Settle ``center``, ``scale``, ``poly`` and ``bs`` over all the rows that count.

Each is a generator that asks for summaries of its operand, one per pass over the data, and ends
with the row-wise tree that replaces it. All of a formula's transforms share their passes.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from linreg_fast import _kernels
from linreg_fast._core.chunks import Read
from linreg_fast._core.errors import DataError
from linreg_fast._core.types import Array, Floats
from linreg_fast._formula.formula import Factor, Formula, Tree
from linreg_fast._formula.operations import as_real, monic, subtrees
from linreg_fast._formula.parsing.syntax import STATEFUL, is_stateful
from linreg_fast._formula.reading import Reader, Screen, computed
from linreg_fast._formula.slices import Slice
from linreg_fast._native.sums import Sums
from linreg_fast._native.table import Table
from linreg_fast._native.team import BadBlock

# Quantiles are found by their bits, this many in each pass. More would take more memory.
DIGIT_BITS = 13


@dataclass(frozen=True)
class Question:
    """What a transform needs from one pass over the rows."""

    summarise: Callable[[Array, Floats], Any]  # of the values, and how often each counts
    merge: Callable[[Any, Any], Any]


Learner = Generator[Question, Any, Tree]


def unsettled(formula: Formula) -> list[Factor]:
    return [f for f in formula.factors + formula.targets if is_stateful(f.tree)]


def learn(formula: Formula, reader: Reader, read: Read) -> Formula:
    """The formula with constants in the place of all that depends on other rows."""
    while factors := unsettled(formula):
        names = {tree: factor.name for factor in factors for tree in _innermost(factor.tree)}
        settled = _run_learners(names, reader.for_only(factors), read)
        formula = formula.with_each(functools.partial(_with_settled, settled))
    return formula


def _innermost(tree: Tree) -> list[Tree]:
    """The transforms that have no other inside them, and so can be learned first."""
    transforms = (node for node in subtrees(tree) if node[0] in STATEFUL)
    return [node for node in transforms if not is_stateful(node[1])]


def _with_settled(settled: dict[Tree, Tree], factor: Factor) -> Factor:
    def replaced(tree: Tree) -> Tree:
        if tree[0] in ("column", "constant"):
            return tree
        return settled.get(tree) or (tree[0], *map(replaced, tree[1:]))

    tree = replaced(factor.tree)
    if tree == factor.tree:
        return factor
    return dataclasses.replace(factor, tree=tree, learned=True)


def _run_learners(names: dict[Tree, str], reader: Reader, read: Read) -> dict[Tree, Tree]:
    kinds: dict[str, Any] = {"scale": _fit_scale, "poly": _fit_poly, "bs": _fit_bs}
    learners = {
        tree: kinds[tree[0]](name, tree[1], *(constant for _, constant in tree[2:]))
        for tree, name in names.items()
    }
    questions = {tree: next(learner) for tree, learner in learners.items()}
    settled = {}
    while questions:
        operands = [Factor(names[tree], ("positive", tree[1])) for tree in questions]
        answers = _ask(list(questions.values()), operands, reader, read)
        for tree, answer in zip(list(questions), answers, strict=True):
            try:
                questions[tree] = learners[tree].send(answer)
            except StopIteration as end:
                settled[tree] = end.value
                del questions[tree]
    return settled


def _ask(
    questions: Sequence[Question], operands: Sequence[Factor], reader: Reader, read: Read
) -> list[Any]:
    def answer(rows: Slice, screen: Screen, question: Question, x: Factor) -> Any:
        """A target's transform is of the rows that have that target."""
        own = [target for target in reader.targets if target.name == x.name]
        lacking = screen.absent | reader.lacking(rows, own)
        if not (counted := screen.counted & ~lacking).any():
            return None
        counts = np.ones(np.count_nonzero(counted))
        if reader.weights and reader.frequency:
            counts = rows.numbers(reader.weights)[counted].astype(np.float64)
        return question.summarise(as_real(computed(rows, x, screen, lacking)[0])[counted], counts)

    def of_rows(rows: Slice) -> list[Any]:
        return list(map(functools.partial(answer, rows, reader.screen(rows)), questions, operands))

    def merge(first: list[Any], second: list[Any]) -> list[Any]:
        pairs = zip(questions, first, second, strict=True)
        return [b if a is None else a if b is None else q.merge(a, b) for q, a, b in pairs]

    answers = read(reader.wanted).through(reader.slices).reduce(of_rows, merge)
    if empty := [x.name for x, own in zip(operands, answers, strict=True) if own is None]:
        raise DataError(f"no rows to fit, so {empty[0]} has none to take constants from")
    return answers


def _weighted_sums(x: Array, weights: Floats) -> Sums:
    table = Table([x, weights], 1, weighted=True)
    try:
        return _kernels.gram(table, True)
    except BadBlock:
        raise DataError("a weight is infinite, or poly() overflows; rescale its column") from None


def _fit_scale(name: str, x: Tree, center: bool, rescale: bool, ddof: float) -> Learner:
    sums = yield Question(_weighted_sums, Sums.merge)
    mean, rest = map(float, sums.means[:, 0])
    squares = float((sums.squares if center else sums.raw_squares)[0])
    if center and 2**53 <= abs(mean) < 2**63:  # as integers first, which is exact
        x = "subtract", ("subtract", x, ("constant", int(mean))), ("constant", rest)
    elif center:
        x = "subtract", x, ("constant", mean)
    if not rescale:
        return x
    if not (0 < squares < math.inf and sums.weight > ddof):
        raise DataError(f"{name} needs values that vary, and whose squares fit in float64")
    return "divide", x, ("constant", math.sqrt(squares / (sums.weight - ddof)))


def _fit_poly(name: str, x: Tree, degree: int) -> Learner:
    """Each pass gives the constants of one more orthogonal polynomial."""
    means: tuple[float, ...] = ()
    squares: tuple[float, ...] = ()
    enough = degree + 1  # distinct values

    def summarise(values: Array, counts: Floats) -> tuple[Sums, Array]:
        """The sums of x weighted by the square of the last polynomial, and some distinct values."""
        values = values.astype(np.float64)
        distinct = np.unique(values[:1024])
        with np.errstate(all="ignore"):
            last = next(itertools.islice(monic(values, means, squares), len(means), None))
            sums = _weighted_sums(values, counts * last**2)
        return sums, (distinct if len(distinct) >= enough else np.unique(values))[:enough]

    def merge(first: tuple[Sums, Array], second: tuple[Sums, Array]) -> tuple[Sums, Array]:
        return first[0].merge(second[0]), np.union1d(first[1], second[1])[:enough]

    for _ in range(degree + 1):
        sums, distinct = yield Question(summarise, merge)
        if len(distinct) < enough:
            raise DataError(f"{name} needs more than {degree} distinct value(s)")
        if not 1e-290 < sums.weight < 1e290:
            raise DataError(f"{name} is beyond the range of float64; rescale its column")
        means, squares = (*means, float(sums.mean[0])), (*squares, sums.weight)
    return "polynomials", x, ("constant", means[:-1]), ("constant", squares)


def _fit_bs(
    name: str,
    x: Tree,
    n_quantiles: int,
    inner: tuple[float, ...],
    degree: int,
    whole: bool,
    lower: float | None,
    upper: float | None,
) -> Learner:
    sums = yield Question(_weighted_sums, Sums.merge)
    lower = float(sums.minimum[0]) if lower is None else lower
    upper = float(sums.maximum[0]) if upper is None else upper
    if n_quantiles:
        places = (sums.weight - 1) * np.linspace(0, 1, n_quantiles + 2)[1:-1]
        found = yield from _order_statistics(np.concatenate([np.floor(places), np.ceil(places)]))
        below, above = found.reshape(2, -1)
        inner = tuple((below + (above - below) * (places % 1)).tolist())
    knots = lower, *inner, upper
    if lower >= upper or list(knots) != sorted(knots):
        raise DataError(f"{name} needs values that vary, and knots from {lower} to {upper}")
    return "splines", x, ("constant", knots), ("constant", degree), ("constant", whole)


def _order_statistics(ranks: Floats) -> Generator[Question, Any, Floats]:
    """The values at these places in sorted order, exactly, without holding the values."""
    found, ranks = np.zeros(len(ranks), np.uint64), ranks.copy()
    for shift in range(63 // DIGIT_BITS * DIGIT_BITS, -1, -DIGIT_BITS):
        prefixes, which = np.unique(found, return_inverse=True)
        counts = yield Question(functools.partial(_digit_counts, prefixes, shift), np.add)
        for k, running in enumerate(np.cumsum(counts, axis=1)[which]):
            digit = int(np.searchsorted(running, ranks[k], side="right"))
            ranks[k] -= running[digit - 1] if digit else 0
            found[k] = int(found[k]) << DIGIT_BITS | digit
    return _flipped((found ^ np.uint64(1 << 63)).view(np.int64)).view(np.float64)


def _digit_counts(prefixes: Array, shift: int, x: Array, counts: Floats) -> Floats:
    """For each prefix, how often each next digit occurs in the values' sortable bits."""
    bits = _flipped(x.astype(np.float64).view(np.int64)).view(np.uint64) ^ np.uint64(1 << 63)
    front = (bits := bits >> np.uint64(shift)) >> np.uint64(DIGIT_BITS)
    own = np.flatnonzero(functools.reduce(np.logical_or, (front == p for p in prefixes)))
    digits = (bits[own] & np.uint64((1 << DIGIT_BITS) - 1)).view(np.intp)
    cells = (np.searchsorted(prefixes, front[own]) << DIGIT_BITS) + digits
    total = np.bincount(cells, np.broadcast_to(counts, x.shape)[own], len(prefixes) << DIGIT_BITS)
    return total.astype(np.float64, copy=False).reshape(len(prefixes), -1)


def _flipped(bits: Array) -> Array:
    """From a float's bits to an integer that sorts as it does, and back."""
    return bits ^ ((bits >> 63) & (2**63 - 1))

"""Linear restrictions on the parameters, from text such as "a = 2*b, c = 1"."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np
from scipy import linalg

from linreg_fast._core.errors import listing
from linreg_fast._core.types import Array, Floats

MAX_NESTING = 200  # of parentheses; each level takes two of Python's thousand frames

DIGITS = r"\d+(_\d+)*"
NUMBER = re.compile(rf"({DIGITS}(\.({DIGITS})?)?|\.{DIGITS})([eE][-+]?\d+)?(?![\w.])")
WORD = re.compile(r"[\w.]+")
UNKNOWN = re.compile(r"(?:[\w.:]|\([^()]*\)|\[[^\[\]]*\])+")  # spelled like a parameter
NOT_LINEAR = "it is not linear in the parameters"


def parse(
    hypothesis: Any,
    names: Sequence[str],
    terms: Iterable[str],
    columns_of: Callable[[str], list[str]],
) -> tuple[Floats, Floats]:
    """R and q of R params = q, from text, a list of texts, a matrix R or a pair (R, q).

    One of the ``terms`` by itself stands for each of its columns being zero.
    """
    if isinstance(hypothesis, Mapping):
        raise TypeError('write the hypothesis as text, such as "a = 1, b = 2"')
    parts = [hypothesis] if isinstance(hypothesis, str) else hypothesis
    if all(isinstance(part, str) for part in parts):
        known = {_term_key(term): term for term in set(terms).difference(names)}
        parts, reader = [_spelled_out(text, known, columns_of) for text in parts], _Reader(names)
        rows = np.array([row for text in parts for row in reader.equations(text)], ndmin=2)
        matrix, values = rows[:, :-1], -rows[:, -1:].ravel()
    else:
        pair = isinstance(parts, tuple) and len(parts) == 2 and np.ndim(parts[0]) > 0
        matrix = np.array(parts[0] if pair else parts, dtype=float, ndmin=2)
        values = np.broadcast_to(np.ravel(parts[1]) if pair else 0.0, len(matrix)).astype(float)
    if matrix.shape[1:] != (len(names),):
        raise ValueError(f"each restriction needs {len(names)} numbers, one per parameter")
    if not (np.isfinite(matrix).all() and np.isfinite(values).all()):
        raise ValueError("the restrictions hold a number that is not finite")
    if not matrix.any(axis=1).all():
        raise ValueError("a restriction names no parameter")
    return matrix, values


def check_independent(matrix: Floats) -> None:
    # One that has a parameter to itself, as each of a term's has, cannot follow from the others.
    named = matrix != 0
    rest = matrix[~named[:, named.sum(axis=0) == 1].any(axis=1)]
    rest = rest[:, rest.any(axis=0)]
    if len(rest) and np.linalg.matrix_rank(rest / abs(rest).max(axis=0)) < len(rest):
        raise ValueError("a restriction follows from the others")


def leaving_only(combinations: Floats, kept: Array) -> Floats:
    """The restrictions on the ``kept`` parameters that leave only multiples of these rows."""
    identity, single = np.eye(len(kept)), np.count_nonzero(combinations, axis=1) == 1
    free = combinations[single].any(axis=0)
    combinations, kept = np.where(free, 0, combinations[~single]), kept & ~free
    used = combinations.any(axis=0)
    if not used.any():
        return identity[kept]
    size = abs(combinations[:, used]).max(axis=0)  # so that no column's unit has a say
    within = linalg.null_space(combinations[:, used] / size).T / size
    return np.vstack([identity[kept & ~used], within @ identity[used]])


def _spelled_out(
    text: str, known: Mapping[tuple[str, ...], str], columns_of: Callable[[str], list[str]]
) -> str:
    """Terms are matched between commas, in any order of their factors and with any spacing."""
    pieces = re.findall(r"(?:[^,(\[]|\((?:[^()]|\([^()]*\))*\)|\[[^\[\]]*\]|[(\[])+", text)
    found = [known.get(_term_key(re.sub(r"==?\s*0\s*$", "", piece))) for piece in pieces]
    if not any(found):
        return text
    for term in (term for term in found if term and not columns_of(term)):
        raise ValueError(f"cannot test {term!r}: it has no coefficient that is not aliased")
    pairs = zip(found, pieces, strict=True)
    return ",".join(", ".join(columns_of(term)) if term else piece for term, piece in pairs)


def _term_key(term: str) -> tuple[str, ...]:
    return tuple(sorted("".join(term.replace('"', "'").split()).split(":")))


class _Reader:
    """Reads equations. A value is a vector: the parameters' factors, and then a constant.

    Names may hold any character, and Python's own parser would recurse once for each term of a sum.
    """

    def __init__(self, names: Sequence[str]) -> None:
        if numeric := [name for name in names if re.fullmatch(r"[\d.]+", name)]:
            raise ValueError(
                f"the names {listing(numeric)} read as numbers; pass a matrix or (R, q)"
            )
        self.names, self.positions = names, {name: j for j, name in enumerate(names)}
        self.lengths = sorted(set(map(len, names)) - {0}, reverse=True)
        self.text, self.at = "", 0

    @np.errstate(all="ignore")  # the caller refuses what is not finite
    def equations(self, text: str) -> list[Floats]:
        """Each equation as a value that is zero."""
        self.text, self.at, rows = text, 0, list[Floats]()
        while not rows or self._take(","):
            sides = [self._sum(0)]
            while self._take("==", "="):
                sides.append(self._sum(0))
            rows += [side - sides[-1] for side in sides[:-1]] or sides
        if text[self.at :].strip():
            self._refuse_rest()
        return rows

    def _sum(self, depth: int) -> Floats:
        if depth > MAX_NESTING:
            self._refuse(f"its parentheses are nested more than {MAX_NESTING} deep")
        total, term = np.zeros(len(self.names) + 1), self._operand(depth)
        while operator := self._take("+", "-", "*", "/"):
            other = self._operand(depth)
            if operator in "+-":
                total, term = total + term, other if operator == "+" else -other
            elif operator == "*" and not term[:-1].any():
                term = term[-1] * other
            elif other[:-1].any() or (operator == "/" and not other[-1]):
                self._refuse(NOT_LINEAR)
            else:
                term = term * other[-1] if operator == "*" else term / other[-1]
        return total + term

    def _operand(self, depth: int) -> Floats:
        value, sign = np.zeros(len(self.names) + 1), 1
        while (j := self._name()) is None and (unary := self._take("+", "-")):
            sign = -sign if unary == "-" else sign
        if j is not None:
            value[j] = sign
        elif number := NUMBER.match(self.text, self.at):
            value[-1], self.at = sign * float(number[0]), number.end()
        elif self._take("("):
            value = sign * self._sum(depth + 1)
            if not self._take(")"):
                self._refuse_rest()
        elif word := UNKNOWN.match(self.text, self.at):
            of_call = ", and a function of one is not linear" * word[0].endswith(")")
            self._refuse(f"there is no parameter {_shortened(word[0])!r}{of_call}")
        elif self.text.startswith("**", self.at - 1):
            self._refuse(NOT_LINEAR)
        else:
            self._refuse_rest()
        return value

    def _name(self) -> int | None:
        """Take the longest name that comes next, and return its position among the parameters."""
        text = self.text
        while True:
            for stop in (self.at + n for n in self.lengths if self.at + n <= len(text)):
                j = self.positions.get(text[self.at : stop])
                if j is not None and not WORD.match(text, stop, stop + 1):
                    self.at = stop
                    return j
            if not text[self.at : self.at + 1].isspace():
                return None
            self.at += 1  # one space at a time, since a name may start with one

    def _take(self, *symbols: str) -> str | None:
        """Take one of these, if it comes next."""
        start = self.at
        while self.text[start : start + 1].isspace():
            start += 1
        for symbol in symbols:
            if self.text.startswith(symbol, start):
                self.at = start + len(symbol)
                return symbol
        return None

    def _refuse_rest(self) -> NoReturn:
        rest = self.text[self.at :].strip()
        self._refuse(f"{_shortened(rest)!r} is out of place" if rest else "it ends too soon")

    def _refuse(self, cause: str) -> NoReturn:
        raise ValueError(
            f"cannot read the restriction {_shortened(self.text)!r}: {cause}; write it like "
            f'"a = 2*b, c = 1" with the names {listing(self.names)}'
        )


def _shortened(text: str) -> str:
    return text if len(text) <= 100 else f"{text[:100]}…"

"""Linear restrictions on the parameters, from text such as "a = 2*b, c = 1"."""

import ast
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import linalg

from linreg_fast._core.errors import listing
from linreg_fast._core.types import Array, Floats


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
        parts = [_spelled_out(text, set(terms).difference(names), columns_of) for text in parts]
        rows = np.array([row for text in parts for row in _equations(text, names)], ndmin=2)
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
    scaled = matrix / np.where(matrix.any(axis=0), abs(matrix).max(axis=0), 1)
    if np.linalg.matrix_rank(scaled) < len(matrix):
        raise ValueError("a restriction follows from the others")


def leaving_only(combinations: Floats, kept: Array) -> Floats:
    """The restrictions on the ``kept`` parameters that leave only multiples of these rows."""
    identity, used = np.eye(len(kept)), combinations.any(axis=0)
    if not used.any():
        return identity[kept]
    size = abs(combinations[:, used]).max(axis=0)  # so that no column's unit has a say
    within = linalg.null_space(combinations[:, used] / size).T / size
    return np.vstack([identity[kept & ~used], within @ identity[used]])


def _spelled_out(text: str, terms: set[str], columns_of: Callable[[str], list[str]]) -> str:
    """Terms are matched between commas, in any order of their factors and with any spacing."""
    known = {_normal(term): term for term in terms}
    pieces = re.findall(r"(?:[^,(\[]|\((?:[^()]|\([^()]*\))*\)|\[[^\]]*\]|[(\[])+", text)
    found = [known.get(_normal(re.sub(r"==?\s*0\s*$", "", piece))) for piece in pieces]
    if not any(found):
        return text
    for term in (term for term in found if term and not columns_of(term)):
        raise ValueError(f"cannot test {term!r}: it has no coefficient that is not aliased")
    pairs = zip(found, pieces, strict=True)
    return ", ".join(", ".join(columns_of(term)) if term else piece for term, piece in pairs)


def _normal(term: str) -> tuple[str, ...]:
    return tuple(sorted("".join(term.replace('"', "'").split()).split(":")))


def _equations(text: str, names: Sequence[str]) -> list[Floats]:
    """Each equation as the parameters' factors and a constant, which sum to zero."""
    # Names may hold any character, so they are swapped for identifiers before Python parses.
    numeric = [name for name in names if re.fullmatch(r"[\d.]+", name)]
    if numeric:
        raise ValueError(f"the names {listing(numeric)} read as numbers; pass a matrix or (R, q)")
    position = {name: j for j, name in enumerate(names)}
    spelled = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    plain = re.sub(rf"(?<![\w.])(?:{spelled})(?![\w.])", lambda m: f" _{position[m[0]]} ", text)
    symbols = {f"_{j}": j for j in position.values()}
    rows = []
    try:
        for equation in plain.split(","):
            sides = [
                _linear(ast.parse(side.strip(), mode="eval").body, symbols, len(names))
                for side in re.split("==?", equation)
            ]
            rows += [side - sides[-1] for side in sides[:-1]] or sides
    except (SyntaxError, ValueError) as error:
        cause = "" if isinstance(error, SyntaxError) else f": {error}"
        raise ValueError(
            f'cannot read the restriction {text!r}{cause}; write it like "a = 2*b, c = 1" '
            f"with the names {listing(names)}"
        ) from None
    return rows


def _linear(node: ast.expr, symbols: dict[str, int], n: int) -> Floats:
    result = np.zeros(n + 1)
    match node:
        case ast.Name(id=name) if name in symbols:
            result[symbols[name]] = 1
            return result
        case ast.Name(id=name):
            raise ValueError(f"there is no parameter {name!r}")
        case ast.Constant(value=int(number) | float(number)):
            result[n] = number
            return result
        case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign):
            return _linear(node.operand, symbols, n) * (-1 if isinstance(sign, ast.USub) else 1)
        case ast.BinOp():
            left, right = _linear(node.left, symbols, n), _linear(node.right, symbols, n)
            match node.op:
                case ast.Add():
                    return left + right
                case ast.Sub():
                    return left - right
                case ast.Mult() if not left[:n].any():
                    return left[n] * right
                case ast.Mult() if not right[:n].any():
                    return left * right[n]
                case ast.Div() if right[n] and not right[:n].any():
                    return left / right[n]
    raise ValueError("it is not linear in the parameters")

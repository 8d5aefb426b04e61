"""A float64 Cholesky factor that leaves out the columns which it cannot resolve.

LAPACK stops at the first such column, and nested categories have many. So this takes a panel of
columns at a time: where LAPACK stops in it, that column is left out and the panel tried again.

Let M be the inverse of the factor, for columns scaled to length 1. A column's *gain* is the squared
length of its row of M: how much that row magnifies rounding. It is estimated from a few random
vectors, which are eliminated along with the matrix as further rows.
"""

import numpy as np
from scipy.linalg import blas, lapack

from linreg_fast._core.types import Array, Floats

# A dependent column's gain is that of rounding alone, about 1e15. Up to this one, a step of
# refinement still gains several digits.
MAX_GAIN = 1e11

# With so many vectors, an estimate is as good as never a hundred times too small.
N_PROBES = 16

# Wider panels suit BLAS better, but take longer to try again.
PANEL_COLUMNS = 120


def factor(gram: Floats, squares: Floats) -> tuple[Floats, Array]:
    """The lower factor of the upper triangle of ``gram`` with this diagonal, and the kept columns.

    The others have the rows and columns of the identity.
    """
    p = len(squares)
    probes = np.random.default_rng(0).standard_normal((N_PROBES, p)) * np.sqrt(abs(squares))
    lower, kept = np.zeros((p, p)), np.zeros(p, bool)
    # A panel is in C order, so that any range of its rows goes to BLAS without a copy.
    done: list[tuple[int, Floats]] = []
    for start in range(0, p, PANEL_COLUMNS):
        own = slice(start, min(start + PANEL_COLUMNS, p))
        width = own.stop - start
        panel = np.empty((p - start + N_PROBES, width))
        panel[:-N_PROBES], panel[-N_PROBES:] = gram[own, start:p].T, probes[:, own]
        np.fill_diagonal(panel, squares[own])
        for first, earlier in done:
            rows = earlier[start - first :].T
            blas.dgemm(-1, rows[:, :width], rows, 1, panel.T, trans_a=1, overwrite_c=1)
        block, rest = panel[:width], panel[width:]
        kept[own] = _factor_block(block, panel[-N_PROBES:], squares[own])
        blas.dtrsm(1, block.T, rest.T, trans_a=1, overwrite_b=1)
        rest[:, ~kept[own]] = 0
        lower[start:, own] = panel[:-N_PROBES]
        lower[own, :start][~kept[own]] = 0
        done.append((start, panel))
    return lower, kept


def _factor_block(block: Floats, probes: Floats, squares: Floats) -> Array:
    """Overwrite the lower triangle of ``block`` with its factor, and zero the rest."""
    kept, identity = block.diagonal() * MAX_GAIN > squares, np.eye(len(block))
    while True:
        upper, stopped = lapack.dpotrf(np.where(kept & kept[:, None], block, identity).T)
        with np.errstate(all="ignore"):
            gains = np.mean(blas.dtrsm(1, upper, probes * kept, side=1) ** 2, axis=0)
        failed = ~(gains <= MAX_GAIN)
        failed[stopped - 1] |= stopped > 0
        if not failed.any():
            block[...] = upper.T
            return kept
        kept[np.argmax(failed)] = False

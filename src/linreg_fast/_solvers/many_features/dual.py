"""Ridge from the products of the rows with each other, where those are fewer than the features.

With K = XX', the slopes are X'a, where (K + alpha) a = y, and the residuals are alpha a.
"""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from scipy import linalg
from scipy.linalg import blas, lapack

from linreg_fast._core.types import Array, Floats
from linreg_fast._native import arithmetic
from linreg_fast._solvers import penalised
from linreg_fast._solvers.many_features.matrix import Fitted, Matrix, OutOfReachError
from linreg_fast._solvers.ols import Solution, with_intercepts
from linreg_fast._solvers.penalised import Penalty
from linreg_fast._solvers.ridge import MAX_CONDITION
from linreg_fast._sums.moments import symmetric

EPSILON = 2.0**-53

# What rounding may do to the slopes times their columns' norms, against y's norm.
TOLERANCE = 1e-10

# Up to this condition number, each step of refinement gains three digits or more.
MAX_REFINED_CONDITION, MAX_STEPS = 1e12, 6

# a is about y / K. Further from 1 than this, its digits may not fit in float64.
MAX_DUAL_DECADES = 260

# A column is centred if its mean is this many deviations from zero. Others need no copy.
FAR = 0.25

# With so many for each decade, and a dozen more, the nodes of a path give it ten digits. They are
# not kept if they would hold more than the second number of values.
NODES_PER_DECADE, MAX_NODE_VALUES = 6, 1 << 25

# For a row of right-hand sides and an alpha for each, the solutions.
Solver = Callable[[Floats, Floats], Floats]


@dataclass(frozen=True, eq=False)
class Nodes:
    """One target's slopes at alphas that rise from its own to beyond K's largest eigenvalue.

    The slopes are sums of terms in 1 / (eigenvalue + alpha). So weights that make that function at
    one alpha from those at the nodes, whatever the eigenvalue, make the slopes too.
    """

    alphas: Annotated[Floats, "nodes"]
    slopes: Annotated[Floats, "nodes p"]

    def path(self, penalty: Penalty, alphas: Floats, n_features: int) -> Floats:
        nodes = self.alphas
        values = np.append(0, np.geomspace(nodes[0] / 1e3, nodes[-1] / 10, 5 * len(nodes)))[:, None]
        weights = np.empty((len(alphas), len(nodes)))
        for own, alpha in zip(weights, np.maximum(alphas, nodes[0]), strict=True):
            ratios = (values + alpha) / (values + nodes)
            sizes = ratios.max(axis=0)
            own[:] = np.linalg.lstsq(ratios / sizes, np.ones(len(values)), rcond=1e-15)[0] / sizes
        return weights @ self.slopes


class Dual:
    """The system has only the rows that count, centred, and times the roots of their weights."""

    def __init__(self, matrix: Matrix, penalty: Penalty, whole: "Dual | None" = None) -> None:
        """A fold can share the products of the ``whole``, unless it has its own deviations."""
        self.matrix, self.penalty, margins, p = matrix, penalty, matrix.margins, matrix.shape[1]
        intercept, ridge = penalty.fit_intercept, penalty.per_feature(margins)[0]
        self.squares = penalty.squares(margins)[:p]
        if not ridge[self.squares > 0].all():
            raise OutOfReachError("a constant column has no deviation to be standardised by")
        self.unit: Floats = np.divide(1, ridge, out=np.zeros(p), where=self.squares > 0)
        self.rows = np.flatnonzero(matrix.weights)
        if len(self.rows) < 2:
            raise OutOfReachError("a single row needs the sums")
        self.roots = np.sqrt(matrix.weights[self.rows])
        self.shares = intercept * matrix.weights / margins.sums.weight  # of each row in the means
        self.y = matrix.about_means(intercept)
        self.scale = 1 if penalty.standardize else 1 / ridge.max()  # or else the tiles are scaled
        far = intercept & (abs(margins.mean[:p]) > FAR * margins.deviations)
        self.shift: Floats = np.where(far, margins.mean[:p], 0)
        self.products: Floats
        if whole and not penalty.standardize:
            self.shift, self.products = whole.shift, whole.products
        else:
            self.products = self._row_products()
        self.system, self.top = self._system()
        sizes = np.sqrt(penalty.squares(margins)[p:])
        if (abs(np.log10(sizes[sizes > 0]) - np.log10(self.top)) > MAX_DUAL_DECADES).any():
            raise OutOfReachError("the units of X and y are too far apart; rescale either")

    def _system(self) -> tuple[Floats, float]:
        """K, centred and weighted, and a bound on its eigenvalues and on what centring took."""
        weight = self.matrix.margins.sums.weight
        with_mean = np.einsum("ij,j", self.products, self.shares)
        of_mean, system = self.shares @ with_mean, self.products[self.rows][:, self.rows]
        system -= with_mean[self.rows]
        system -= with_mean[self.rows, None] - of_mean
        system *= self.roots * self.scale
        system *= self.roots[:, None]
        top = blas.dnrm2(system.ravel("K")) + weight * of_mean * self.scale or 1
        # Centring leaves an eigenvalue of zero, which y has no part in.
        if self.penalty.fit_intercept:
            system += np.outer(self.roots * (2 * top / weight), self.roots)
        return system, float(top)

    def _row_products(self) -> Floats:
        products = np.zeros((self.matrix.shape[0],) * 2)
        for _, columns, tile in self.matrix.tiles(self.shift):
            if self.penalty.standardize:
                roots = np.sqrt(self.unit[columns])
                tile = tile * roots if isinstance(tile, np.ndarray) else tile.multiply(roots)
            if not isinstance(tile, np.ndarray):
                products += (tile @ tile.T).toarray()
            elif tile.flags.f_contiguous:
                blas.dsyrk(1, tile, 1, products.T, lower=1, overwrite_c=1)
            else:
                blas.dsyrk(1, tile.T, 1, products.T, trans=1, lower=1, overwrite_c=1)
        return symmetric(products)

    @property
    def pulls(self) -> Floats:
        """Ridge's alphas do not depend on X'y."""
        return np.empty((len(self.y), 0))

    @property
    def least_alpha(self) -> float:
        """Down to which a search keeps its digits, in the folds too."""
        return max(4 * self.top / MAX_CONDITION - self._tridiagonal[1], 0)

    def fit(self, alphas: Floats, *, keep_paths: bool = False) -> Fitted:
        margins, column = self.matrix.margins, alphas[:, None]
        several = keep_paths or np.ptp(alphas)
        solve, least = self._tridiagonal if several else self._factored(alphas[0])
        condition = self._condition(least, alphas, MAX_REFINED_CONDITION)
        y = self.y[:, self.rows] * self.roots
        duals = step = solve(y, alphas)
        slopes, norm = self._slopes(duals), arithmetic.row_lengths
        for _ in range(MAX_STEPS):
            if (EPSILON * condition**1.5 * norm(step) <= 10 * TOLERANCE * norm(duals)).all():
                break
            fitted = self.matrix.times(slopes, self.shift)
            fitted = (fitted - fitted @ self.shares[:, None])[:, self.rows] * self.roots
            step = solve(y - fitted - column * duals, alphas)
            duals, slopes = duals + step, slopes + self._slopes(step)
        # Refinement cannot see the part of X'a's rounding that leaves the fitted values alone.
        lost = EPSILON * norm((self.squares * self.unit)[None]) * norm(duals)
        if (lost > TOLERANCE * norm(y)).any():
            raise _too_faint()
        coef = arithmetic.double_double(slopes)
        model = with_intercepts(margins.sums.means, coef, self.penalty.fit_intercept)
        residuals, fitted = column * duals, self._fitted(duals)[:, self.rows] * self.roots
        ssr, explained = np.sum(residuals**2, axis=1), np.sum(fitted * (y + residuals), axis=1)
        if not self.penalty.fit_intercept:
            explained -= margins.sums.weight * margins.mean[self.matrix.shape[1] :] ** 2
        solution = Solution(model, self.penalty.fit_intercept, True, ssr, explained)
        return Fitted(solution, self._nodes(alphas) if keep_paths else (), [])

    def _nodes(self, alphas: Floats) -> tuple[Nodes, ...]:
        """For each target; or none, if they would be too large or too rough."""
        solve, least = self._tridiagonal
        alphas = np.maximum(alphas, 1e-13 * least)  # any smaller one gives the same slopes
        ends = 10 * np.maximum(self.top / alphas, 1)
        count = int(NODES_PER_DECADE * np.log10(ends.max())) + 12
        too_large = count * len(alphas) * len(self.unit) > MAX_NODE_VALUES
        if too_large or self.top / MAX_CONDITION > least + alphas.min():
            return ()
        places = np.hypot(np.arange(count), 8) - 8  # closer near the first, which has none below it
        nodes = alphas[:, None] * ends[:, None] ** (places / places[-1])
        y = (self.y[:, self.rows] * self.roots).repeat(count, axis=0)
        slopes = self._slopes(solve(y, nodes.ravel()))
        return tuple(map(Nodes, nodes, slopes.reshape(*nodes.shape, -1)))

    def errors(
        self, test: Floats, targets: Array, grids: Floats, slopes: Floats | None = None
    ) -> Floats:
        """Mean squared errors under the weights ``test``. ``slopes`` is filled in."""
        (solve, least), errors = self._tridiagonal, np.empty(grids.shape)
        self._condition(least, grids, MAX_CONDITION)
        for pairs in penalised.pieces(np.ones(grids.shape, bool), len(test)):
            y = self.y[targets[pairs[0]]]
            duals = solve(y[:, self.rows] * self.roots, grids[pairs])
            residuals = y - self._fitted(duals)
            errors[pairs] = np.average(residuals**2, axis=1, weights=test)
            if slopes is not None:
                slopes[pairs] = self._slopes(duals)
        return errors

    def leave_one_out(self, alphas: Floats) -> Iterator[Floats]:
        """For each alpha, (n_rows, n_targets): a over the diagonal of the system's inverse."""
        values, vectors = np.linalg.eigh(self.system)
        self._condition(values[0], alphas, MAX_CONDITION)
        if self.penalty.fit_intercept:
            values, vectors = values[:-1], vectors[:, :-1]
        along, squares = self.y[:, self.rows] * self.roots @ vectors, vectors**2
        for inverse in 1 / (values + alphas[:, None]):
            duals = along * inverse @ vectors.T
            errors = self.y - self._fitted(duals)  # which is right for a row that does not count
            errors[:, self.rows] = duals / (squares @ inverse * self.roots)
            yield errors.T

    def _slopes(self, duals: Floats) -> Floats:
        slopes = self.matrix.pulls(self._of_rows(duals), self.shift)
        return np.multiply(slopes, self.unit, out=slopes)

    def _fitted(self, duals: Floats) -> Floats:
        """For all rows, less the mean."""
        fitted = arithmetic.product(self._of_rows(duals), self.products) * self.scale
        return fitted - np.einsum("ki,i", fitted, self.shares)[:, None]

    def _of_rows(self, duals: Floats) -> Floats:
        """Each row's factor in the slopes. They add up to zero, so any shift of X will do."""
        factors = np.zeros((len(duals), len(self.shares)))
        factors[:, self.rows] = duals * self.roots
        return factors - factors.sum(axis=1, keepdims=True) * self.shares

    def _condition(self, least: float, alphas: Floats, limit: float) -> Floats:
        if not ((self.top + alphas) / limit < least + alphas).all():
            raise _too_faint()
        return (self.top + alphas) / (least + alphas)

    def _factored(self, alpha: float) -> tuple[Solver, float]:
        """The solver for one alpha, and about the system's least eigenvalue."""
        factor, failed = lapack.dpotrf(self.system + alpha * np.eye(len(self.rows)), overwrite_a=1)
        if failed:
            raise _too_faint()
        least = max(lapack.dpocon(factor, 1.0)[0] - alpha, 0)
        return lambda rows, _: lapack.dpotrs(factor, rows.T)[0].T, least

    @functools.cached_property
    def _tridiagonal(self) -> tuple[Solver, float]:
        """The same for any alphas, by a tridiagonal form: a quarter of the work of ``eigh``."""
        n = len(self.rows)
        packed, diagonal, beside, factors, _ = lapack.dsytrd(self.system.T, lower=1, lwork=64 * n)
        reflectors = np.asfortranarray(packed[1:, :-1])

        def turned(rows: Floats, transposed: str) -> Floats:
            work = 64 * (len(rows) + 65) if len(rows) > 8 else len(rows)  # blocks pay only for many
            rest = lapack.dormqr("L", transposed, reflectors, factors, rows.T[1:], work)[0]
            return np.hstack([rows[:, :1], rest.T])

        def solve(rows: Floats, alphas: Floats) -> Floats:
            # End to end, the systems of all the alphas are one.
            diagonals, besides = diagonal + alphas[:, None], np.tile([*beside, 0], len(rows))[:-1]
            found = lapack.dptsv(diagonals.ravel(), besides, turned(rows, "T").ravel())[2]
            return turned(found.reshape(rows.shape), "N")

        scaled = diagonal / self.top, beside / self.top  # bisection squares them
        return solve, self.top * linalg.eigvalsh_tridiagonal(*scaled, "i", (0, 0))[0]


def _too_faint() -> OutOfReachError:
    return OutOfReachError(
        "this penalty is too faint for such nearly dependent rows, or such unequal columns; "
        "raise alpha, or pass standardize=True"
    )

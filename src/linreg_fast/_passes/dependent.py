"""A few dependent columns need not send all the others to the exact kernel.

A total beside its parts, or y in a nearly perfect fit, fails the fast kernel's check because what
the other columns leave of it is lost in its rounding. So it is regressed on them in a sample, and
its residual is formed without rounding as each block is packed, at p steps for a row. The fast
kernel sums the residual as one more feature, and the column's own sums are rebuilt from those in
double-double. The sample decides only the speed: whatever its slopes, that change is exact.
"""

import numpy as np

from linreg_fast._core.frozen import frozen
from linreg_fast._core.types import Array, Floats
from linreg_fast._native.solving import algebra, factors
from linreg_fast._native.solving.gain import MAX_ERROR_GAIN, Gains, error_gain
from linreg_fast._native.sums import Sums
from linreg_fast._native.table import Table

# A column is dependent if it alone would use up this much of the gain that is allowed.
DEPENDENT_GAIN = MAX_ERROR_GAIN / 10

# A column of this gain may be aliased. Those after it then have large gains by chance.
ALIASED_GAIN = 1e10

# A residual costs as much as several columns do, so it needs this many to pay for itself.
FEATURES_PER_RESIDUAL = 8

# Finding them takes several eliminations, which fewer rows than this would not repay.
ROWS_PER_FEATURE = 100

# Residuals stay exact for rows up to this many times as far from zero as the sample's. More room
# needs a larger bias, which costs digits.
ROOM = 256

# A residual's error is 1e-31 of its bias, and ssr needs that under 1e-20 of the spread of its
# terms. So the bias may be at most this many times that spread.
MAX_BIAS = 1e11

# A feature's term under this share of them all is left in the residual. It is mostly chance.
LEAST_SHARE = 1e-4


def may_be_few(table: Table, check: Gains) -> bool:
    """Whether residuals might serve, as far as the failed check of a sample tells."""
    if not table.is_plain or table.n_rows < ROWS_PER_FEATURE * table.n_features:
        return False
    n_dependent = 1
    if check.factor is not None:
        gains = np.sum(check.scaled_factor**2, axis=1)
        telling = np.maximum.accumulate(gains) < ALIASED_GAIN
        n_dependent = int(np.sum(gains[telling] > DEPENDENT_GAIN)) or 1
    return n_dependent * FEATURES_PER_RESIDUAL <= table.n_features


@frozen
class Dependence:
    """Each residual is its row of ``terms`` times the features and targets, plus its constant."""

    columns: Array
    terms: Floats  # 1 for the column itself
    constant: Floats
    bias: Floats  # see `lf_residuals`

    @classmethod
    def find(cls, sample: Sums, roundoff: Floats) -> "Dependence | None":
        """From the exact sums of a sample. None if no columns depend on others, or too many."""
        p, squares = sample.n_features, sample.squares
        limits, _ = factors.alias_limits(sample, roundoff)
        gains = np.einsum("ij,j", factors.eliminate(sample, True, limits)[1] ** 2, squares[:p])
        is_free = (squares[:p] == 0) | ((gains > 0) & (gains < DEPENDENT_GAIN))
        if (p - is_free.sum()) * FEATURES_PER_RESIDUAL > p:
            return None
        free, others = np.flatnonzero(is_free), np.flatnonzero(~is_free)
        others = np.append(others, np.arange(p, len(squares)))
        regressions = sample.select([*free, *others], len(free))
        slopes = factors.eliminate(regressions, True, limits.take(free, axis=1))[0]
        ssr = algebra.evaluate(regressions, True, slopes)[1][0]
        sizes = np.einsum("kj,j", slopes[0] ** 2, squares[free]) + squares[others]
        dependent = (others < p) | (sizes > DEPENDENT_GAIN * ssr)
        columns = others[dependent]
        if not 0 < len(columns) * FEATURES_PER_RESIDUAL <= p:
            return None
        terms = np.zeros((len(columns), len(squares)))
        terms[:, free] = -slopes[0, dependent]
        slight = _term_shares(terms, squares, sizes[dependent]) < LEAST_SHARE
        terms[slight & (columns < p)[:, None]] = 0
        terms[np.arange(len(columns)), columns] = 1
        constant = -np.einsum("kj,j", terms, sample.mean)
        return cls(columns, terms, constant, 3 * ROOM * largest_sum(terms, constant, sample))

    def added_to(self, table: Table) -> Table:
        """The table with the residuals as its last features."""
        terms = np.insert(self.terms, [table.n_features] * len(self.columns), 0, axis=1)
        return table.with_residuals(np.ascontiguousarray(terms), self.constant, self.bias)

    def rebuilt(self, sums: Sums, roundoff: Floats) -> Sums | None:
        """The table's own sums, from the fast ones of that table; None unless they will do.

        ``sums`` is used up.
        """
        p, squares = len(roundoff), sums.squares
        residuals = np.arange(p, sums.n_features)
        own = np.delete(np.arange(len(squares)), residuals)  # where the table's columns are
        sizes, left = np.einsum("kj,j", self.terms**2, squares[own]), squares[residuals]
        # The errors of a residual that is itself under the sums' resolution cannot matter.
        unresolved = residuals[left <= factors.UNRESOLVED**2 * sizes]
        gain, norm = _gain_and_norm(sums, [*own[self.columns], *unresolved])
        if not (gain <= MAX_ERROR_GAIN and np.isfinite(squares).all()):
            return None
        self._undo(sums, own, p)
        result = sums.select(list(own), p)
        result.missing = None if sums.missing is None else np.delete(sums.missing, residuals)
        stable = norm <= MAX_ERROR_GAIN * self._least_share(result, roundoff, sizes, left)
        return result if stable and self._were_exact(result, sizes) else None

    def _undo(self, sums: Sums, own: Array, p: int) -> None:
        """Make each dependent column its residual less the other terms."""
        for k, column in enumerate(self.columns):
            others = np.zeros((2, sums.n_features))
            others[0, :p] = np.where(np.arange(p) == column, 0, -self.terms[k, :p])
            others[0, p + k] = 1
            sums.combine_into(own[column], others, np.array([-self.constant[k], 0]))

    def _were_exact(self, sums: Sums, sizes: Floats) -> bool:
        """Whether each bias was large enough for all the rows, and small enough for the digits."""
        least = 3 * largest_sum(self.terms, self.constant, sums)
        most = MAX_BIAS * np.sqrt(sizes / sums.weight)
        return bool(((least <= self.bias) & (self.bias <= most)).all())

    def _least_share(self, sums: Sums, roundoff: Floats, sizes: Floats, left: Floats) -> float:
        """The smallest share of a dependent feature that can set it apart from others in a fit.

        Errors in the slopes grow by its inverse. Usually it is the feature's residual. An aliased
        feature can be fitted only if one of its terms is left out, so there it is the smallest
        term. If two aliased features share a term, there is no bound, and the result is 0.
        """
        p = sums.n_features
        features = self.columns < p
        terms, sizes, left = self.terms[features, :p], sizes[features], left[features]
        limits, _ = factors.alias_limits(sums, roundoff)
        aliased = factors.are_aliased(sums, True, np.array([terms, 0 * terms]), limits)
        if (np.count_nonzero(terms[aliased], axis=0) > 1).any():
            return 0
        shares = _term_shares(terms, sums.squares[:p], sizes)[aliased]
        return np.min([*shares[shares > 0], *np.sqrt(left / sizes)[~aliased]], initial=1)


def _gain_and_norm(sums: Sums, left_out: list[int]) -> tuple[float, float]:
    """The error gain of the other columns, and a bound on the norm of their features' inverse."""
    kept = np.delete(np.arange(len(sums.mean)), left_out)
    features = list(kept[kept < sums.n_features])
    trace = error_gain(sums.select(features, len(features)))
    # Every other eigenvalue of the inverse takes about 1 of its trace.
    return error_gain(sums.select(list(kept), len(features))), max(trace - len(features), 0) + 2


def _term_shares(terms: Floats, squares: Floats, sizes: Floats) -> Floats:
    return abs(terms) * np.sqrt(squares / sizes[:, None])


def largest_sum(terms: Floats, constant: Floats, sums: Sums) -> Floats:
    return np.einsum("kj,j", abs(terms), np.maximum(-sums.minimum, sums.maximum)) + abs(constant)

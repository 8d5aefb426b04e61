"""Ridge's leave-one-out errors: each residual over one less its row's leverage."""

import dataclasses
import functools
from collections.abc import Iterator

import numpy as np

from linreg_fast import _kernels
from linreg_fast._core.errors import DataError
from linreg_fast._core.types import Array, Floats
from linreg_fast._passes.projection import project
from linreg_fast._solvers import ols
from linreg_fast._solvers.cv import MAX_CANCELLATION
from linreg_fast._solvers.ridge import MAX_CONDITION, MILD_CONDITION, Spectrum, within
from linreg_fast._sums.batch import PIECE_VALUES, Batch
from linreg_fast._sums.model import Linear
from linreg_fast._sums.moments import Moments
from linreg_fast.sklearn._least_squares import ridge_model
from linreg_fast.sklearn._minimum_norm import minimum_norm
from linreg_fast.sklearn._rows import Samples

# One less the leverage is a row's freedom, which float64 gives to within about 1e-14. Below the
# first of these, as on wide data or for the only row of a category, that leaves too few digits.
# Below the second, double-double has too few as well.
LEAST_FREEDOM, LEAST_EXACT_FREEDOM = 1e-3, 1e-18

# A leverage from an eigendecomposition may be off by this share of the row's freedom.
LEVERAGE_TOLERANCE = 1e-10

# With fewer alphas times columns, or times targets, a pass of the kernels for each is quicker.
MIN_SHARED, MIN_FITS = 64, 7

# Values in the errors of all rows that are held at a time, if they are asked for.
KEPT_VALUES = 1 << 23


def leave_one_out(
    rows: Samples, moments: Moments, fit_intercept: bool, alphas: Floats, *, per_row: bool
) -> Iterator[tuple[Floats, Floats]]:
    """By alpha, each target's weighted sum of squared errors, and the errors, (n_rows, n_targets).

    The second has no rows, and so takes no memory, unless ``per_row``.
    """
    moments.check_solvable()
    if moments.n_obs < 2:
        raise DataError("leave-one-out needs at least two rows, but there is 1 sample")
    spectrum = Spectrum(moments.sums, fit_intercept, np.ones(rows.n_features))
    n_targets = rows.targets.shape[1]
    step = KEPT_VALUES // rows.targets.size + 1 if per_row else len(alphas)
    for some in (alphas[start : start + step] for start in range(0, len(alphas), step)):
        many = len(some) * len(moments.mean) >= MIN_SHARED and len(some) * n_targets >= MIN_FITS
        easy = _suit_float64(spectrum, some) & many
        together = iter(_together(rows, spectrum, some[easy], per_row) if easy.any() else ())
        for alpha, shared in zip(some, easy, strict=True):
            found = shared and next(together)
            found = found or _by_itself(rows, moments, spectrum, alpha, per_row)
            if found.alone:
                errors = _errors_of_lone_rows(rows, found.alone, fit_intercept, alpha)
                weights = np.ones(len(rows)) if rows.weights is None else rows.weights
                found.squares += weights[found.alone] @ errors**2
                if per_row:
                    found.by_row[found.alone] = errors
            yield found.squares, found.by_row


@dataclasses.dataclass
class _Errors:
    """Those of one alpha, without the rows of too little freedom, which it lists."""

    squares: Floats
    by_row: Floats
    alone: list[int]

    @classmethod
    def empty(cls, rows: Samples, per_row: bool) -> "_Errors":
        n_targets = rows.targets.shape[1]
        return cls(np.zeros(n_targets), np.empty((len(rows) * per_row, n_targets)), [])

    def of_piece(
        self, first: int, residuals: Floats, leverage: Floats, weight: Floats
    ) -> "_Errors":
        """The errors of the rows from ``first`` on. They share ``by_row`` with these."""
        freedom = 1 - weight * leverage
        alone = np.flatnonzero(freedom < LEAST_FREEDOM)
        freedom[alone] = np.inf
        if len(self.by_row):
            self.by_row[first : first + len(weight)] = residuals / freedom[:, None]
        squares = np.einsum("i,it,it->t", weight / freedom**2, residuals, residuals)
        return _Errors(squares, self.by_row, (first + alone).tolist())

    def merge(self, other: "_Errors") -> "_Errors":
        return _Errors(self.squares + other.squares, self.by_row, self.alone + other.alone)


def _suit_float64(spectrum: Spectrum, alphas: Floats) -> Array:
    """Which alphas leave the system well conditioned, and no target fitted almost perfectly."""
    sums, easy = spectrum.sums, within(MAX_CONDITION, spectrum.values, alphas)
    shifted = spectrum.values + alphas[easy, None]
    total = (sums.squares if spectrum.fit_intercept else sums.raw_squares)[sums.n_features :]
    ssr = total - ((shifted + alphas[easy, None]) / shifted**2) @ (spectrum.along**2).T
    easy[easy] = (total <= MAX_CANCELLATION * ssr).all(axis=1)
    return easy & (max(-sums.minimum.min(), sums.maximum.max()) < 2**53)  # or integers would round


def _together(
    rows: Samples, spectrum: Spectrum, alphas: Floats, per_row: bool
) -> list[_Errors | None]:
    """In one pass. Along the eigenvectors, an alpha only weighs each of a row's coordinates.

    None is for an alpha under which the eigenvectors' rounding could spoil some row's leverage.
    """
    p, sums, found = rows.n_features, spectrum.sums, [_Errors.empty(rows, per_row) for _ in alphas]
    inverses, along = 1 / (spectrum.values + alphas[:, None]), spectrum.along.T.copy()
    targets, sound = np.arange(along.shape[1]), np.ones(len(alphas), bool)
    refined = {
        k: (spectrum.refined(np.full(len(targets), alphas[k]), targets)[0] @ spectrum.vectors).T
        for k in np.flatnonzero(~within(MILD_CONDITION, spectrum.values, alphas))
    }
    (high, low), q = sums.means * spectrum.fit_intercept, len(sums.mean)
    for batch in rows.source():
        for piece in batch.cut(PIECE_VALUES // (4 * (q + 2 * len(alphas))) + 512):
            values = _kernels.read(piece.table)
            weight = values[:, q] if piece.table.weighted else np.ones(piece.n_rows)
            values[weight == 0] = np.nan_to_num(values[weight == 0])  # which the sums skipped
            z, y = (values[:, own] - high[own] - low[own] for own in (slice(p), slice(p, q)))
            z = z @ spectrum.vectors
            leverages, gains = np.split(np.vstack([inverses, inverses**2]) @ (z * z).T, 2)
            leverages += spectrum.fit_intercept / sums.weight
            freedom, doubt = 1 - weight * leverages, 1e-16 * spectrum.values[-1] * weight * gains
            sound &= (doubt <= LEVERAGE_TOLERANCE * np.maximum(freedom, LEAST_FREEDOM)).all(axis=1)
            for k in np.flatnonzero(sound):
                fitted = z @ (refined[k] if k in refined else inverses[k, :, None] * along)
                own = piece.place.row, np.subtract(y, fitted, out=fitted), leverages[k], weight
                found[k] = found[k].merge(found[k].of_piece(*own))
    return [own if kept else None for own, kept in zip(found, sound, strict=True)]


def _by_itself(
    rows: Samples, moments: Moments, spectrum: Spectrum, alpha: float, per_row: bool
) -> _Errors:
    """In a pass of its own, with residuals in double-double."""
    fit = minimum_norm(moments.with_ridge(alpha * spectrum.ridge), spectrum.fit_intercept)
    model = ols.with_intercepts(moments.sums.means, fit.coef, spectrum.fit_intercept)
    empty = _Errors.empty(rows, per_row)

    def of_piece(batch: Batch, start: int, stop: int) -> _Errors:
        piece = project(batch, start, stop, model, fit.whitening)
        return empty.of_piece(batch.place.row + start, piece.values.T, piece.leverage, piece.weight)

    def of_batch(batch: Batch) -> _Errors:
        return batch.reduce_pieces(functools.partial(of_piece, batch), _Errors.merge)

    found = rows.source().reduce(of_batch, _Errors.merge)
    if per_row and rows.weights is not None and moments.n_obs < len(rows):
        # The pass skips rows of weight zero. Leaving one out changes nothing.
        weightless = rows.weights == 0
        found.by_row[weightless] = (rows.targets - rows.predictions(model))[weightless]
    return found


def _errors_of_lone_rows(
    rows: Samples, alone: list[int], fit_intercept: bool, alpha: float
) -> Floats:
    """The same errors for rows with too little freedom, which is found here in double-double.

    A row's freedom is the residual sum of squares of a target that is 1 in that row and 0 in all
    others, over the row's weight. If even that is too small, the model is fitted without the row.
    """
    n_targets, lone = rows.targets.shape[1], rows.taken(alone)
    marks = np.eye(len(alone), dtype=lone.targets.dtype)
    marked = dataclasses.replace(lone, y=np.hstack([lone.targets, marks])).moments()
    others = rows.moments(np.delete(np.arange(len(rows)), alone))
    unmarked = [*range(rows.n_features + n_targets), *[-1] * len(alone)]
    sums = others.sums.select(unmarked, rows.n_features).merge(marked.sums)
    marked = Moments(marked.schema, sums, np.zeros(rows.n_features))
    marked = marked.with_ridge(np.full(rows.n_features, alpha))
    coef = ols.factor(marked, fit_intercept)[0]
    solution = ols.assess(marked, coef, fit_intercept, fit_intercept)
    freedom = solution.ssr[n_targets:] / (1 if lone.weights is None else lone.weights)
    model = Linear(coef[:, :n_targets].copy(), solution.model.intercept[:, :n_targets].copy())

    errors = lone.residuals(model) / np.maximum(freedom, LEAST_EXACT_FREEDOM)[:, None]
    for k in np.flatnonzero(freedom <= LEAST_EXACT_FREEDOM):
        train = others.merged(lone.moments(np.delete(np.arange(len(alone)), k)))
        errors[k] = lone.residuals(ridge_model(train, fit_intercept, alpha))[k]
    return errors

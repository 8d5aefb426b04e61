"""Ridge's leave-one-out errors: each residual over one less its row's leverage."""

import dataclasses

import numpy as np

from linreg_fast._core.types import Floats
from linreg_fast._passes.projection import project
from linreg_fast._solvers import ols
from linreg_fast._sums.batch import Batch
from linreg_fast._sums.model import Linear
from linreg_fast._sums.moments import Moments
from linreg_fast.sklearn._least_squares import ridge_model, with_intercepts
from linreg_fast.sklearn._minimum_norm import minimum_norm
from linreg_fast.sklearn._rows import Samples

# One less the leverage is a row's freedom, which float64 gives to within about 1e-14. Below the
# first of these, as on wide data or for the only row of a category, that leaves too few digits.
# Below the second, double-double has too few as well.
LEAST_FREEDOM, LEAST_EXACT_FREEDOM = 1e-3, 1e-18

Errors = tuple[Floats, list[int]]  # squared errors by target, and the rows of too little freedom


def leave_one_out(
    rows: Samples, moments: Moments, fit_intercept: bool, alpha: float, *, per_row: bool
) -> tuple[Floats, Floats]:
    """Each target's weighted sum of squared errors, and the errors, (n_rows, n_targets).

    The second has no rows, and so takes no memory, unless ``per_row``.
    """
    n_targets = rows.targets.shape[1]
    fit = minimum_norm(moments.with_ridge(np.full(rows.n_features, alpha)), fit_intercept)
    model = with_intercepts(moments, fit.coef, fit_intercept)
    kept = np.empty((len(rows) if per_row else 0, n_targets))

    def of_batch(batch: Batch) -> Errors:
        def of_piece(start: int, stop: int) -> Errors:
            piece = project(batch, start, stop, model, fit.whitening)
            first = batch.place.row + start
            freedom = 1 - piece.weight * piece.leverage
            alone = np.flatnonzero(freedom < LEAST_FREEDOM)
            freedom[alone] = np.inf
            errors = piece.values / freedom
            if per_row:
                kept[first : first + stop - start] = errors.T
            return np.einsum("ti,ti,i->t", errors, errors, piece.weight), (first + alone).tolist()

        return batch.reduce_pieces(of_piece, _add_errors)

    squares, alone = rows.source().reduce(of_batch, _add_errors)
    if alone:
        errors = _errors_of_lone_rows(rows, alone, fit_intercept, alpha)
        weights = np.ones(len(alone)) if rows.weights is None else rows.weights[alone]
        squares += weights @ errors**2
        if per_row:
            kept[alone] = errors
    if per_row and rows.weights is not None and moments.n_obs < len(rows):
        # The pass skips rows of weight zero. Leaving one out changes nothing.
        weightless = rows.weights == 0
        kept[weightless] = (rows.targets - rows.predictions(model))[weightless]
    return squares, kept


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


def _add_errors(first: Errors, second: Errors) -> Errors:
    return first[0] + second[0], first[1] + second[1]

"""Ridge's leave-one-out errors: each residual over one less its row's leverage."""

import dataclasses

import numpy as np

from linreg_fast import _linalg
from linreg_fast._core.batch import Batch
from linreg_fast._core.model import Linear
from linreg_fast._core.moments import Moments
from linreg_fast._core.schema import numbered
from linreg_fast._core.types import Floats
from linreg_fast._kernels import Sums
from linreg_fast._passes.projection import project
from linreg_fast._solvers import ols
from linreg_fast.sklearn._least_squares import ridge_model, with_intercepts
from linreg_fast.sklearn._minimum_norm import minimum_norm
from linreg_fast.sklearn._rows import Rows
from linreg_fast.sklearn._splits import each_left_out

# One less the leverage is a row's freedom. Below the first of these, as for the only row of a
# category under a faint penalty, float64 has too few digits of it. Below the second,
# double-double has too.
LEAST_FREEDOM, LEAST_EXACT_FREEDOM = 1e-8, 1e-18

Partial = tuple[Floats, list[int]]  # squared errors by target, and the rows of too little freedom


def leave_one_out(
    rows: Rows, moments: Moments, fit_intercept: bool, alpha: float, *, per_row: bool
) -> tuple[Floats, Floats]:
    """Each target's weighted sum of squared errors, and the errors, (n_rows, n_targets).

    The second has no rows, and so takes no memory, unless ``per_row``.
    """
    n_targets = rows.targets.shape[1]
    fit = minimum_norm(moments.with_ridge(np.full(rows.n_features, alpha)), fit_intercept)
    model = with_intercepts(moments, fit.coef, fit_intercept)
    kept = np.empty((len(rows) if per_row else 0, n_targets))

    def of_batch(batch: Batch) -> Partial:
        def of_piece(start: int, stop: int) -> Partial:
            piece, first = (
                project(batch, start, stop, model, fit.whitening),
                batch.first_row + start,
            )
            freedom = 1 - piece.weight * piece.leverage
            alone = np.flatnonzero(freedom < LEAST_FREEDOM)
            freedom[alone] = np.inf
            errors = piece.values / freedom
            if per_row:
                kept[first : first + stop - start] = errors.T
            return np.einsum("ti,ti,i->t", errors, errors, piece.weight), (first + alone).tolist()

        return batch.reduce_pieces(of_piece, _merged)

    squares, alone = rows.source().reduce(of_batch, _merged)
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


def mean_residuals(moments: Moments, model: Linear) -> Floats:
    """The mean of y less the model's values on the rows behind ``moments``, by target."""
    own = ols.assess(moments, model.coef, True, True).model.intercept
    return _linalg.add(own, -model.intercept)[0]


def _errors_of_lone_rows(rows: Rows, alone: list[int], fit_intercept: bool, alpha: float) -> Floats:
    """A row's freedom is what the fit leaves unexplained of a target that marks that row."""
    n_targets, marks = rows.targets.shape[1], np.eye(len(alone))
    others = np.ones(len(rows), bool)
    others[alone] = False
    sums = _with_constant_targets(rows.moments(np.flatnonzero(others)), 0 * marks[0])
    for row, mark in zip(alone, marks, strict=True):
        sums.absorb(_with_constant_targets(rows.moments(slice(row, row + 1)), mark))
    schema = dataclasses.replace(rows.schema, targets=numbered("y", n_targets + len(alone)))
    marked = Moments(schema, sums, np.zeros(rows.n_features))
    marked = marked.with_ridge(np.full(rows.n_features, alpha))
    coef = ols.factor(marked, fit_intercept)[0]
    unexplained = ols.assess(marked, coef, fit_intercept, fit_intercept).ssr[n_targets:]
    real = marked.select(range(rows.n_features), range(n_targets))
    model = with_intercepts(real, coef[:, :n_targets].copy(), fit_intercept)

    errors = np.empty((len(alone), n_targets))
    for k, row in enumerate(alone):
        own = rows.moments(slice(row, row + 1))
        freedom = unexplained[k] / own.sums.weight
        if freedom > LEAST_EXACT_FREEDOM:
            errors[k] = mean_residuals(own, model) / freedom
        else:
            rest = next(each_left_out(rows, [slice(row, row + 1)])).train
            refit = ridge_model(rest, fit_intercept, np.full(n_targets, alpha))
            errors[k] = mean_residuals(own, refit)
    return errors


def _with_constant_targets(moments: Moments, values: Floats) -> Sums:
    sums, zeros = moments.sums, np.zeros_like(values)
    columns = np.hstack([sums.columns, [values, zeros, zeros, values, values, zeros]])
    return Sums.of(sums.totals, columns, np.pad(sums.products, [(0, 0), (0, 0), (0, len(values))]))


def _merged(first: Partial, second: Partial) -> Partial:
    return first[0] + second[0], first[1] + second[1]

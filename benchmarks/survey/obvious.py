"""What a user who knows NumPy would write instead, in float64 and with no checks."""

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse

from survey.draws import names


def floats(values):
    return np.asarray(values, float)


def taken(frame, X, y):
    """The columns that ``Draw.table`` made of these arrays."""
    options = {} if isinstance(frame, pl.DataFrame) else {"dtype": float}
    chosen = names(X, "x"), names(y, "y") if y.ndim > 1 else "y"
    return [floats(frame[own].to_numpy(**options)) for own in chosen]


def codes(labels):
    """In the order of first appearance."""
    if isinstance(labels, pl.Series):
        labels = labels.cast(pl.Categorical) if labels.dtype == pl.String else labels
        labels = labels.to_physical().to_numpy()
    return pd.factorize(labels)[0]


def indicator(codes):
    """A row for each level, which sums that level's rows."""
    n = len(codes)
    return sparse.csc_array((np.ones(n), codes, np.arange(n + 1)), (codes.max() + 1, n))


def random_sparse(rng, n, p, stored):
    entries = rng.normal(size=n * stored), rng.integers(0, p, n * stored)
    X = sparse.csr_array((*entries, np.arange(n + 1) * stored), (n, p))
    X.sum_duplicates()
    return X


def gram(X, Y):
    """The products of (1, X) with Y."""
    return np.concatenate([Y.sum(axis=0)[None], X.T @ Y])


def normal_equations(X, y, weights=None):
    """The parameters, and X'X with the constant."""
    weighted = X if weights is None else X * weights[:, None]
    top = gram(X, np.ones(len(X)) if weights is None else weights)
    products = np.column_stack([top, np.vstack([top[1:], X.T @ weighted])])
    return np.linalg.solve(products, gram(X, y if weights is None else (y.T * weights).T)), products


def residuals(X, y, params):
    return y - (X @ params[1:] + params[0])


def classical(X, y, weights=None):
    """The parameters, and then their standard errors."""
    params, products = normal_equations(X, y, weights)
    squares = residuals(X, y, params) ** 2
    ssr = squares.sum(axis=0) if weights is None else weights @ squares
    variances = np.multiply.outer(np.linalg.inv(products).diagonal(), ssr / (len(X) - len(params)))
    return params, np.sqrt(variances)


def sandwich(X, y, meat):
    """``meat`` takes the design, its inverse products and one target's residuals."""
    A = np.column_stack([np.ones(len(X)), X])
    bread = np.linalg.inv(A.T @ A)
    params = bread @ (A.T @ y)
    each = (meat(A, bread, own) for own in np.atleast_2d((y - A @ params).T))
    errors = np.column_stack([np.sqrt((bread @ own @ bread).diagonal()) for own in each])
    return params, errors.reshape(params.shape)


def demeaned(values, codes):
    means = indicator(codes) @ values
    return values - (means.T / np.bincount(codes)).T[codes]


def by_group(X, y, codes):
    """(n_groups, 1 + p), or with the targets last."""
    order, counts = np.argsort(codes, kind="stable"), np.bincount(codes)
    A, y = np.column_stack([np.ones(len(X)), X])[order], y[order].reshape(len(y), -1)
    ends = np.cumsum(counts)
    if len(A) > 30 * len(ends) * A.shape[1] ** -0.5:  # a loop is quicker for long groups
        parts = list(zip(np.split(A, ends[:-1]), np.split(y, ends[:-1]), strict=True))
        return np.linalg.solve([a.T @ a for a, _ in parts], [a.T @ own for a, own in parts])
    products = (np.add.reduceat(A[:, :, None] * own[:, None], ends - counts) for own in (A, y))
    return np.linalg.solve(*products)


def in_windows(X, y, window):
    """(n_windows, 1 + p, n_targets), from differences of running sums."""
    A, y = np.column_stack([np.ones(len(X)), X]), y.reshape(len(y), -1)
    running = (np.cumsum(A[:, :, None] * own[:, None], axis=0) for own in (A, y))
    return np.linalg.solve(*(own[window:] - own[:-window] for own in running))

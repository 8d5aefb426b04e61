"""The methods of results. Each fit is made before the timing."""

import numpy as np
import pandas as pd
from scipy import stats

import linreg_fast as lf
from survey import obvious
from survey.draws import FRAMES, formula
from survey.fits import problem


def predictions(draw):
    _, _, given, read = problem(draw)
    fit, method = lf.ols(**given), draw.one_of("predict", "predict", "residuals", "score")
    rows = ["data"] if "data" in given else ["X"] if method == "predict" else ["X", "y"]
    coef, intercept = np.asarray(fit.coef), fit.intercept

    def theirs():
        X, y, _ = read()
        values = X @ coef + intercept
        if method == "score":
            return 1 - ((y - values) ** 2).mean(axis=0) / y.var(axis=0)
        return values if method == "predict" else y - values

    return lambda: getattr(fit, method)(**{name: given[name] for name in rows}), theirs


def intervals(draw):
    X, y = draw.arrays(*draw.shape(targets=100, cost=3))
    fit = lf.ols(X, y)
    inverse = np.linalg.inv(obvious.normal_equations(obvious.floats(X), y)[1])
    params, width = np.asarray(fit.params), stats.t.ppf(0.975, fit.df_resid) * np.sqrt(fit.scale)

    def theirs():
        A = np.column_stack([np.ones(len(X)), X])
        half = np.multiply.outer(np.sqrt(1 + np.einsum("ij,ij->i", A @ inverse, A)), width)
        return (values := A @ params) - half, values + half

    return lambda: fit.predict_interval(X), theirs


def predictions_by_label(draw):
    kind, how = draw.one_of(*FRAMES), draw.one_of("effects", "dummies", "groups")
    n, p, _ = draw.shape(features=20, targets=1, cost=3, rows_per_feature=10)
    X, y = draw.numbers(n, p)
    labels = draw.labels(n, draw.between(2, min(n // (4 * p + 8), 1000 if how == "dummies" else n)))
    table, codes = draw.table(kind, X, y, g=labels), obvious.codes(labels)
    if how == "groups":
        fit = lf.ols_by(formula(X, y), data=table.given, by="g")
        params = obvious.by_group(X, y, codes)[:, :, 0]
    else:
        text = formula(X, y) + (" | g" if how == "effects" else " + C(g)")
        fit = lf.ols(text, data=table.given)
        slopes = np.asarray(fit.coef)[-p:]
        params = np.bincount(codes, y - X @ slopes) / np.bincount(codes)

    def theirs():
        own = obvious.taken(frame := table.read(), X, y)[0]
        found = params[obvious.codes(frame["g"])]
        if how == "groups":
            return np.einsum("ij,ij->i", own, found[:, 1:]) + found[:, 0]
        return own @ slopes + found

    return lambda: fit.predict(data=table.given), theirs


def inference(draw):
    """From statistics, since a fit remembers what it has been asked."""
    n, p, k = draw.shape(targets=20_000, cost=4)
    X, y = draw.arrays(n, p, k)
    sums, wanted = lf.accumulate(X, y), draw.one_of("pvalues", "conf_int", "vif", "rsquared")
    products = obvious.normal_equations(X := obvious.floats(X), y)[1]
    pulls, squares = obvious.gram(X, y), (y**2).sum(axis=0)

    def ours():
        found = getattr(sums.ols(), wanted)
        return found() if callable(found) else found

    def theirs():
        params = (inverse := np.linalg.inv(products)) @ pulls
        ssr, df = squares - (params * pulls).sum(axis=0), n - p - 1
        if wanted == "vif":
            return (inverse.diagonal() * (products.diagonal() - products[0] ** 2 / n))[1:]
        if wanted == "rsquared":
            return 1 - ssr / (squares - pulls[0] ** 2 / n)
        errors = np.sqrt(np.multiply.outer(inverse.diagonal(), ssr / df))
        if wanted == "pvalues":
            return 2 * stats.t.sf(abs(params / errors), df)
        half = stats.t.ppf(0.975, df) * errors
        return np.stack([params - half, params + half], axis=1)

    return ours, theirs


def sparse_predictions(draw):
    n, p, k = draw.shape(features=3000, targets=30, cost=0.1, rows_per_feature=30)
    stored = draw.between(1, min(p / 3, 30))
    n = min(n, int(1e7 * draw.scale) // max(stored, k))
    X = obvious.random_sparse(draw.rng, n, p, stored)
    fit = lf.ridge(X, draw.rng.standard_normal((n, k)))
    coef, intercept = np.asarray(fit.coef), fit.intercept
    return lambda: fit.predict(X), lambda: X @ coef + intercept


def saved_statistics(draw):
    """A nightly job: each day's are saved, and then loaded, added and solved."""
    n, p, k = draw.shape(targets=100, cost=4, rows_per_feature=10)
    X, y = draw.arrays(n, p, k)
    draw.notes.append(f"{(count := draw.between(1, min(30, 3000 // p))):,} days")
    days = list(zip(np.array_split(X, count), np.array_split(y, count), strict=True))
    sums = [lf.accumulate(*day) for day in days]
    designs = [(np.column_stack([np.ones(len(own)), own]), target) for own, target in days]
    products = [(A.T @ A, A.T @ target) for A, target in designs]
    paths = [draw.folder / f"{day}.npz" for day in range(count)]

    def ours():
        for own, path in zip(sums, paths, strict=True):
            own.save(path)
        return sum(map(lf.load, paths)).ols().params

    def theirs():
        for own, path in zip(products, paths, strict=True):
            np.savez(path, *own)
        loaded = []
        for path in paths:
            with np.load(path) as file:
                loaded.append(list(file.values()))
        return np.linalg.solve(*map(sum, zip(*loaded, strict=True)))

    return ours, theirs


def tables_of_results(draw):
    n, p, _ = draw.shape(features=20, targets=1, cost=10, rows_per_feature=10)
    X, y = draw.numbers(n, p)
    labels = draw.labels(n, draw.between(2, n // (4 * p + 8)), "groups")
    fits = lf.ols_by(X, y, by=labels) if draw.sometimes("by group", 0.6) else lf.rolling_ols(X, y)
    parts = ["params", "bse", "rsquared", "nobs"]
    arrays, index = [np.array(getattr(fits, name)) for name in parts], getattr(fits, "keys", None)

    def theirs():
        frames = [pd.DataFrame(own, index=index) for own in arrays]
        return pd.concat(frames, axis=1, keys=parts)["params"].iloc[-1]

    return lambda: fits.to_frame()["params"].iloc[-1], theirs


JOBS = [
    *(predictions, predictions, intervals, predictions_by_label, inference),
    *(sparse_predictions, saved_statistics, tables_of_results),
]

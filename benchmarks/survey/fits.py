"""The entry points. A job draws a problem, and gives our call and the other's."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
from scipy import signal, sparse

import linreg_fast as lf
from survey import obvious
from survey.draws import FRAMES, MAX_VALUES, TABLES, formula, names


def problem(draw, labels=None, *, arrays=True, kinds=TABLES, cost=1, **limits):
    """X and y; our keywords for them; and the other's way to them and to any labels.

    ``labels`` gives each keyword's labels or weights, for so many rows.
    """
    kind, own_cost = draw.kind_of_table(["arrays"] * len(kinds) * arrays + list(kinds))
    n, p, k = draw.shape(cost=cost * own_cost, **limits)
    more = labels(n, p) if labels else {}
    if kind == "arrays":
        X, y = draw.arrays(n, p, k)
        return X, y, {"X": X, "y": y, **more}, lambda: (*map(obvious.floats, (X, y)), more)
    X, y = draw.numbers(n, p, k)
    table, given = draw.table(kind, X, y, **more), {name: name for name in more}
    if p + k < 300 and draw.sometimes("formula", 0.5):
        given["X"] = formula(X, y)
    else:
        given |= {"X": names(X, "x"), "y": names(y, "y") if k > 1 else "y"}
    return (
        X,
        y,
        {"data": table.given, **given},
        lambda: (*obvious.taken(f := table.read(), X, y), f),
    )


def estimates(fit):
    return fit.params, fit.bse


def ols(draw):
    weighted = draw.sometimes("weights")
    weights = (lambda n, _: {"weights": draw.rng.uniform(0.5, 2, n)}) if weighted else None
    _, _, given, read = problem(draw, weights)

    def theirs():
        X, y, more = read()
        return obvious.normal_equations(
            X, y, obvious.floats(more["weights"]) if weighted else None
        )[0]

    return lambda: lf.ols(**given).params, theirs


def standard_errors(draw):
    _, _, given, read = problem(draw)
    return lambda: estimates(lf.ols(**given)), lambda: obvious.classical(*read()[:2])


def low_rank(draw):
    """More features than rows, or features that are combinations of a few."""
    n, p, _ = draw.shape(features=3000, targets=1, cost=4, rows_per_feature=0)
    draw.notes.append(f"rank {(rank := draw.between(1, min(p, n // 2))):,}")
    X = draw.rng.standard_normal((n, rank)) @ draw.rng.standard_normal((rank, p))
    y = draw.rng.standard_normal(n)
    return (
        lambda: lf.ols(X, y, fit_intercept=False).ssr,
        lambda: np.sum((y - X @ np.linalg.lstsq(X, y, None)[0]) ** 2),
    )


def missing_rows(draw):
    n, p, k = draw.shape()
    X, y = draw.arrays(n, p, k)
    X = X.astype(np.promote_types(X.dtype, "f4"))
    X[draw.rng.random(n) < 0.05, draw.rng.integers(p)] = np.nan

    def theirs():
        kept = ~np.isnan(X).any(axis=1)
        return obvious.normal_equations(obvious.floats(X[kept]), y[kept])[0]

    return lambda: lf.ols(X, y, missing="drop").params, theirs


def targets_with_gaps(draw):
    n, p, _ = draw.shape(features=30, targets=1, cost=300, rows_per_feature=10)
    draw.notes.append(f"{(k := draw.between(2, 300 * draw.scale)):,} targets")
    X, y = draw.arrays(n, p, k)
    y[draw.rng.random(y.shape) < 0.05] = np.nan
    wanted = draw.one_of("params", "rmse")

    def theirs():
        A, there = np.column_stack([np.ones(n), X]), ~np.isnan(y)
        products = there.T @ (A[:, :, None] * A[:, None]).reshape(n, -1)
        pulls = (np.where(there, y, 0).T @ A)[:, :, None]
        params = np.linalg.solve(products.reshape(k, p + 1, -1), pulls)[:, :, 0].T
        return params if wanted == "params" else np.sqrt(np.nanmean((y - A @ params) ** 2, axis=0))

    return lambda: getattr(lf.ols(X, y, missing="drop"), wanted), theirs


def robust_errors(draw):
    kind, lags = draw.one_of("HC0", "HC3", "HAC"), draw.between(1, 20)
    _, _, given, read = problem(draw, features=300, targets=30, cost=8)

    def meat(A, bread, residuals):
        if kind == "HC3":
            residuals = residuals / (1 - np.einsum("ij,ij->i", A @ bread, A))
        total = (scores := A * residuals[:, None]).T @ scores
        for lag in range(1, lags + 1) if kind == "HAC" else ():
            lagged = scores[lag:].T @ scores[:-lag]
            total += (1 - lag / (lags + 1)) * (lagged + lagged.T)
        return total

    options = {"cov_type": kind, "maxlags": lags if kind == "HAC" else None}
    return (
        lambda: estimates(lf.ols(**given, **options)),
        lambda: obvious.sandwich(*read()[:2], meat),
    )


def clustered_errors(draw):
    """The default corrects for few clusters, so only its coefficients are compared."""
    kind = draw.one_of(None, "CRV1")

    def labels(n, _):
        return {"cluster": draw.labels(n, draw.between(20, n // 3), "clusters")}

    _, _, given, read = problem(draw, labels, features=200, targets=30, cost=4)

    def theirs():
        X, y, more = read()
        by_cluster, (n, p) = obvious.indicator(obvious.codes(more["cluster"])), X.shape
        factor = (n - 1) / (n - p - 1) / (1 - 1 / by_cluster.shape[0])

        def meat(A, _, residuals):
            return factor * (scores := by_cluster @ (A * residuals[:, None])).T @ scores

        return obvious.sandwich(X, y, meat)[: 2 if kind else 1]

    return lambda: estimates(lf.ols(**given, cov_type=kind))[: 2 if kind else 1], theirs


def two_way_errors(draw):
    n, p, _ = draw.shape(features=50, targets=1, cost=8, rows_per_feature=100)
    (X, y), kind = draw.arrays(n, p), draw.one_of("CRV1", "DK")
    units, times = (draw.rng.integers(0, draw.between(20, n // 5), n) for _ in "ut")

    def meat(A, _, residuals):
        def of(labels):
            return obvious.indicator(obvious.codes(labels)) @ (A * residuals[:, None])

        totals = map(of, [units, times, units * n + times] if kind == "CRV1" else [times])
        return sum(sign * own.T @ own for sign, own in zip((1, 1, -1), totals, strict=False))

    options = {"cluster": (units, times)} if kind == "CRV1" else {"time": times, "maxlags": 0}
    return (
        lambda: estimates(lf.ols(X, y, cov_type=kind, **options))[0],
        lambda: obvious.sandwich(X, y, meat)[0],
    )


def diagnostics(draw):
    X, y = draw.arrays(*draw.shape(features=300, targets=1, cost=4))

    def ours():
        found = lf.ols(X, y, diagnostics=True).diagnostics
        return found.durbin_watson, found.kurtosis, found.breusch_pagan, found.cooks_distance

    def theirs():
        A = np.column_stack([np.ones(len(X)), X])
        bread = np.linalg.inv(A.T @ A)
        squares = (e := y - A @ (bread @ (A.T @ y))) * e
        ssr, h = squares.sum(), np.einsum("ij,ij->i", A @ bread, A)
        cook = squares * h / (1 - h) ** 2 * (len(A) / len(bread) - 1) / ssr
        pulls = A.T @ (squares - squares.mean())
        pagan, kurtosis = pulls @ bread @ pulls / squares.var(), len(A) * squares @ squares / ssr**2
        return (np.diff(e) ** 2).sum() / ssr, kurtosis, pagan, -np.sort(np.partition(-cook, 5)[:5])

    return ours, theirs


def one_effect(draw):
    def labels(n, _):
        return {"absorb": draw.labels(n, draw.between(2, n // 3))}

    _, _, given, read = problem(draw, labels, features=200, targets=100, cost=2)

    def theirs():
        X, y, more = read()
        codes = obvious.codes(more["absorb"])
        X, y = obvious.demeaned(X, codes), obvious.demeaned(y, codes)
        return np.linalg.solve(X.T @ X, X.T @ y)

    return lambda: lf.ols(**given).params, theirs


def two_effects(draw):
    from fereg import feols

    n, p, _ = draw.shape(features=30, targets=1, cost=4, rows_per_feature=20)
    X, y = draw.numbers(n, p)
    labels = {
        "a": draw.labels(n, draw.between(2, n // 5)),
        "b": draw.labels(n, draw.between(2, n // 20)),
    }
    frame, text = draw.table("pandas", X, y, **labels).given, formula(X, y) + " | a + b"

    def theirs():
        with warnings.catch_warnings(action="ignore"):
            return feols(text, frame, vcov="iid").coef()

    return lambda: lf.ols(text, data=frame).params, theirs


def categories(draw):
    kind, cost = draw.kind_of_table()
    n, p, _ = draw.shape(features=30, targets=1, cost=3 * cost, rows_per_feature=30)
    X, y = draw.numbers(n, p)
    slopes = draw.sometimes("slopes by level")
    table = draw.table(kind, X, y, g=draw.labels(n, draw.between(2, min(n // 30, 1000))))
    text = formula(X, y, "C(g) * x0" if slopes else "C(g)")

    def theirs():
        own, target = obvious.taken(frame := table.read(), X, y)
        dummies = obvious.indicator(obvious.codes(frame["g"])).T
        if slopes:
            dummies, own = sparse.hstack([dummies, dummies * own[:, :1]]).tocsr(), own[:, 1:]
        cross = dummies.T @ own
        products = np.block([[(dummies.T @ dummies).toarray(), cross], [cross.T, own.T @ own]])
        pulls = np.append(dummies.T @ target, own.T @ target)
        return target @ target - pulls @ np.linalg.solve(products, pulls)

    return lambda: lf.ols(text, data=table.given).ssr, theirs


def transforms(draw):
    kind, cost = draw.kind_of_table()
    n, p, _ = draw.shape(features=20, targets=1, cost=3 * cost)
    X, y = draw.numbers(n, p + 1)
    table = draw.table(kind, X := obvious.floats(X), y)
    terms = {
        "x0:x1": lambda x, z: [x * z],
        "I(x0**2) + I(x0**3)": lambda x, _: [x**2, x * x * x],
        "np.log(np.abs(x0) + 1)": lambda x, _: [np.log(abs(x) + 1)],
        "I(x0 > 0):x1": lambda x, z: [(x > 0) * z],
        "poly(x0, 4) - x0": lambda x, _: [x * x, x * x * x, (x * x) ** 2],
    }
    text = formula(X, y, term := draw.one_of(*terms))

    def theirs():
        own, target = obvious.taken(table.read(), X, y)
        own = np.column_stack([own, *terms[term](own[:, 0], own[:, 1])])
        return target @ target - obvious.normal_equations(own, target)[0] @ obvious.gram(
            own, target
        )

    return lambda: lf.ols(text, data=table.given).ssr, theirs


def sparse_features(draw):
    n, p, _ = draw.shape(features=3000, targets=1, cost=0.1, rows_per_feature=30)
    draw.notes.append(f"{(stored := draw.between(1, min(p / 3, 30))):,} values a row")
    n = min(n, int(1e7 * draw.scale) // stored)
    X = obvious.random_sparse(draw.rng, n, p, stored)
    y = X @ draw.rng.normal(size=p) + draw.rng.normal(size=n)

    def theirs():
        return np.linalg.solve((X.T @ X).toarray(), X.T @ y)

    return lambda: lf.ols(X, y, fit_intercept=False).params, theirs


def instruments(draw):
    n, p, _ = draw.shape(features=100, targets=1, cost=3, rows_per_feature=10)
    X, y = draw.arrays(n, p)
    Z = draw.rng.standard_normal((n, m := draw.between(1, 10)))
    d, robust = Z.sum(axis=1) + draw.rng.standard_normal(n), draw.sometimes("HC0", 0.5)
    draw.notes.append(f"{m} instruments")

    def theirs():
        first = np.column_stack([X, Z])
        fitted = d - obvious.residuals(first, d, obvious.normal_equations(first, d)[0])
        A = np.column_stack([np.ones(n), X, fitted])
        params = (bread := np.linalg.inv(A.T @ A)) @ (A.T @ y)
        left = y - A @ params - (d - fitted) * params[-1]
        if not robust:
            return params, np.sqrt(bread.diagonal() * (left @ left) / (n - p - 2))
        return params, np.sqrt((bread @ ((s := A * left[:, None]).T @ s) @ bread).diagonal())

    options = {"endog": d, "instruments": Z, "cov_type": "HC0" if robust else None}
    return lambda: estimates(lf.iv(X, y, **options)), theirs


def groups(draw):
    def labels(n, p):
        return {"by": draw.labels(n, draw.between(2, n // (4 * p + 8)), "groups")}

    _, _, given, read = problem(draw, labels, features=50, targets=30, cost=10, rows_per_feature=10)

    def theirs():
        X, y, more = read()
        return obvious.by_group(X, y, obvious.codes(more["by"])).sum(axis=0)

    return lambda: lf.ols_by(**given).params.sum(axis=0), theirs


def windows(draw):
    X, y, given, read = problem(draw, kinds=FRAMES, features=20, targets=30, cost=40)
    window = draw.between(4 * X.shape[1] + 8, len(y) // 2)
    draw.notes.append(f"window of {window:,}")
    return (
        lambda: lf.rolling_ols(**given, window=window).params[window:],
        lambda: obvious.in_windows(*read()[:2], window),
    )


def other_windows(draw):
    n, p, _ = draw.shape(features=10, targets=1, cost=40, rows_per_feature=40)
    (X, y), kind = draw.arrays(n, p), draw.one_of("expanding", "halflife", "by time")
    size, times = draw.between(8 * p + 16, n // 2), np.cumsum(draw.rng.uniform(0.5, 1.5, n))
    options = {"halflife": {"halflife": size}, "by time": {"window": float(size), "time": times}}
    first = np.searchsorted(times, times[0] + size) + 1

    def theirs():
        A = np.column_stack([np.ones(n), X, y])
        products = A[:, :-1, None] * A[:, None]
        if kind == "halflife":
            sums = signal.lfilter([1], [1, -(0.5 ** (1 / size))], products, axis=0)[first:]
        else:
            sums = (running := np.cumsum(products, axis=0))[first:]
        if kind == "by time":
            sums = sums - running[np.searchsorted(times, times[first:] - size, "right") - 1]
        return np.linalg.solve(sums[:, :, :-1], sums[:, :, -1:])

    return lambda: lf.rolling_ols(X, y, **options.get(kind, {})).params[first:], theirs


def updates(draw):
    n, p, k = draw.shape(features=300, targets=100)
    X, y = draw.arrays(n, p, k)
    draw.notes.append(f"{(count := draw.between(2, min(n // 10, 1000))):,} batches")
    parts = list(zip(np.array_split(X, count), np.array_split(y, count), strict=True))

    def ours():
        stats = lf.SufficientStats()
        for part in parts:
            stats.update(*part)
        return stats.ols().params

    def theirs():
        products = pulls = 0
        for own, target in parts:
            A = np.column_stack([np.ones(len(own)), own])
            products, pulls = products + A.T @ A, pulls + A.T @ target
        return np.linalg.solve(products, pulls)

    return ours, theirs


def filtered(draw):
    kind, cost = draw.kind_of_table()
    n, p, _ = draw.shape(features=100, targets=1, cost=cost, rows_per_feature=40)
    X, y = draw.numbers(n, p)
    table, share = draw.table(kind, X, y, u=draw.rng.random(n)), draw.one_of(0.2, 0.5, 0.9)

    def theirs():
        frame = table.read()
        mask = frame["u"] < share
        kept = frame.filter(mask) if isinstance(frame, pl.DataFrame) else frame[mask]
        return obvious.normal_equations(*obvious.taken(kept, X, y))[0]

    return lambda: lf.ols(formula(X, y), data=table.given, where=f"u < {share}").params, theirs


def nested_models(draw):
    kind, cost = draw.kind_of_table()
    n, p, _ = draw.shape(features=50, targets=1, cost=cost)
    X, y = draw.numbers(n, p)
    table, text = draw.table(kind, X, y), f"y ~ csw({', '.join(names(X, 'x'))})"

    def theirs():
        own, target = obvious.taken(table.read(), X, y)
        products, pulls = obvious.normal_equations(own, target)[1], obvious.gram(own, target)
        return [np.linalg.solve(products[:j, :j], pulls[:j])[-1] for j in range(2, p + 2)]

    return lambda: [fit.params[-1] for fit in lf.ols_many(text, data=table.given)], theirs


def scan(draw):
    n, p, k = draw.shape(features=20, targets=30, cost=10)
    draw.notes.append(f"{(m := draw.between(1, MAX_VALUES * draw.scale // n)):,} candidates")
    G = draw.rng.integers(0, 3, (n, m), np.int8).astype(draw.one_of("int8", "float32", "float64"))
    C, y = draw.rng.standard_normal((n, p)), draw.rng.standard_normal((n, k))

    def theirs():
        basis, own = np.linalg.qr(np.column_stack([np.ones(n), C]))[0], obvious.floats(G)
        squares = np.einsum("ij,ij->j", own, own) - ((basis.T @ own) ** 2).sum(axis=0)
        return own.T @ (y - basis @ (basis.T @ y)) / squares[:, None]

    return lambda: lf.scan(G, y, covariates=C).coef, theirs


def wide_frame(draw):
    """As pixels, sensors and embeddings come: one block of a pandas frame."""
    n, p, k = draw.shape(features=2000, targets=20_000)
    X, y = map(pd.DataFrame, draw.arrays(n, p, k))
    X, y = X.add_prefix("x"), y.add_prefix("y")
    return (
        lambda: lf.ols(X, y).params,
        lambda: obvious.normal_equations(obvious.floats(X), obvious.floats(y))[0],
    )


JOBS = [
    *(ols, ols, standard_errors, missing_rows, targets_with_gaps, robust_errors, clustered_errors),
    *(one_effect, two_effects, categories, transforms, sparse_features, instruments, groups),
    *(windows, updates, filtered, nested_models, scan, wide_frame),
    *(two_way_errors, diagnostics, other_windows, low_rank),
]

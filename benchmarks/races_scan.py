"""A regression for each of many candidates."""

import numpy as np

import linreg_fast as lf
from race import Race

N_ROWS, N_CANDIDATES, N_COVARIATES = 2_000, 20_000, 10


def genotypes():
    rng = np.random.default_rng(0)
    G = rng.binomial(2, rng.uniform(0.05, 0.5, N_CANDIDATES), (N_ROWS, N_CANDIDATES))
    C = rng.standard_normal((N_ROWS, N_COVARIATES))
    return G.astype(np.int8), C[:, 0] + G[:, 0] / 4 + rng.standard_normal(N_ROWS), C


def ours(G, y, C):
    def call():
        found = lf.scan(G, y, covariates=C)
        return np.ravel([found.coef, found.bse])

    return call


def partialling_out(step):
    """So many candidates are converted at a time. Their residuals are never formed."""

    def contender(G, y, C):
        def call():
            Q = np.linalg.qr(np.column_stack([np.ones(len(C)), C]))[0]
            residual = y - Q @ (Q.T @ y)
            basis, (xx, xy) = np.vstack([Q.T, residual]), np.empty((2, G.shape[1]))
            for own in (slice(start, start + step) for start in range(0, G.shape[1], step)):
                X = G[:, own].astype(float)
                products = basis @ X
                xx[own] = np.einsum("ij,ij->j", X, X) - np.sum(products[:-1] ** 2, axis=0)
                xy[own] = products[-1]
            ssr = residual @ residual - xy * xy / xx
            return np.ravel([xy / xx, np.sqrt(ssr / (len(y) - len(basis)) / xx)])

        return call

    return contender


RACES = [
    Race(
        "models",
        "A scan of 20,000 int8 candidates, 2,000 rows, 10 covariates",
        genotypes,
        {
            "linreg_fast": ours,
            "NumPy, partialling out / at once": partialling_out(N_CANDIDATES),
            "NumPy, partialling out / in blocks": partialling_out(256),
        },
    )
]

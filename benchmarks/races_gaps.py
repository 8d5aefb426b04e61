"""Many targets, each with gaps of its own."""

import numpy as np

import linreg_fast as lf
from race import Race

N_MONTHS, GRID, GAPS = 480, (100, 160), 0.05


def grid_of_series():
    rng, t = np.random.default_rng(0), np.arange(N_MONTHS) / 12
    cube = rng.standard_normal((N_MONTHS, *GRID)) + t[:, None, None] * rng.uniform(-1, 1, GRID)
    cube[rng.random(cube.shape) < GAPS] = np.nan
    return t, cube


def ours(t, cube):
    def call():
        fit = lf.ols(t, cube, missing="drop")
        return np.ravel([fit.params, fit.bse])

    return call


def masked_sums(t, cube):
    def call():
        Y = cube.reshape(len(t), -1)
        present = ~np.isnan(Y)
        Y, powers = np.where(present, Y, 0), np.vander(t, 3, increasing=True).T
        (n, sx, sxx), (sy, sxy) = powers @ present.astype(float), powers[:2] @ Y
        syy, determinant = np.einsum("ij,ij->j", Y, Y), n * sxx - sx * sx
        slope = (n * sxy - sx * sy) / determinant
        intercept = (sy - slope * sx) / n
        scale = (syy - intercept * sy - slope * sxy) / (n - 2) / determinant
        return np.ravel([intercept, slope, np.sqrt(scale * sxx), np.sqrt(scale * n)])

    return call


RACES = [
    Race(
        "wide",
        "Trends of 16,000 targets with 5% gaps, 480 rows",
        grid_of_series,
        {"linreg_fast": ours, "NumPy, masked sums": masked_sums},
    )
]

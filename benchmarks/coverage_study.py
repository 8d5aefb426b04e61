"""How often 95% intervals cover, by default and with the textbook's clustered errors.

Prints the table in docs/accuracy.md. Each draw of the errors is a target of one fit, and the true
coefficients are zero. Tests run the same designs with fewer draws.
"""

import dataclasses
import functools
from collections.abc import Callable

import numpy as np

import linreg_fast as lf

N_DRAWS = 4000


@dataclasses.dataclass
class Design:
    X: np.ndarray  # the first column is tested, or the first `n_tested` together
    errors: np.ndarray  # (n_rows, n_draws)
    options: dict
    n_tested: int = 1
    fit: Callable = lf.ols
    at: np.ndarray | None = None  # a row, to test the prediction there instead

    def pvalues(self, **more):
        """Of each draw; for a prediction, 1 if its interval covers and else 0."""
        fit = self.fit(self.X, self.errors, **self.options, **more)
        if self.at is not None:
            lower, upper = fit.predict_interval(self.at[None], "confidence")
            return np.where(np.isnan(lower[0]), np.nan, lower[0] * upper[0] < 0)
        first = int("absorb" not in self.options)
        return fit.wald_test(np.eye(len(fit.names))[first : first + self.n_tested]).pvalue


def autoregressive(rng, n_units, n_periods, draws):
    errors = rng.normal(size=(n_units, n_periods, draws))
    for t in range(1, n_periods):
        errors[:, t] = 0.7 * errors[:, t - 1] + 0.51**0.5 * errors[:, t]
    return errors.reshape(-1, draws)


def treated(rng, draws, count, noisier=1, n_units=50, leads=0, repeats=1, gaps=0, two_way=False):
    """A treatment from the seventh of twelve periods on, with effects for both."""
    unit, period = np.divmod(np.arange(n_units * 12).repeat(repeats), 12)
    errors = autoregressive(rng, n_units, 12, draws).repeat(repeats, axis=0)
    errors *= np.where(unit < count, noisier, 1)[:, None]
    periods = [period == t for t in range(12) if t != 5] if leads else [period > 5]
    X = np.column_stack(periods) * (unit < count)[:, None]
    kept = rng.random(len(unit)) >= gaps
    effects = unit[kept], period[kept]
    options = {"absorb": effects, "cluster": effects if two_way else effects[0]}
    return Design(X[kept], errors[kept], options, leads or 1)


def paired(rng, draws, n_pairs, dummies=False):
    """One unit of each pair is treated, and the pairs have effects or dummies."""
    design = treated(rng, draws, 0, n_units=2 * n_pairs)
    unit = design.options["cluster"]
    if dummies:
        X = np.column_stack([unit % 2, np.eye(n_pairs)[unit // 2, 1:]])
        return Design(X, design.errors[:, :500], {"cluster": unit})
    return Design(unit[:, None] % 2, design.errors, {"cluster": unit, "absorb": unit // 2})


def sized(rng, draws, sizes, shock=1.0, n_features=1, n_tested=1, within=1.0):
    """Clusters of these sizes, each with a shock to y and to the features."""
    cluster = np.repeat(np.arange(len(sizes)), sizes)
    X = rng.normal(size=(len(sizes), n_features))[cluster]
    X += within * rng.normal(size=X.shape)
    errors = shock * rng.normal(size=(len(sizes), draws))[cluster]
    return Design(X, errors + rng.normal(size=errors.shape), {"cluster": cluster}, n_tested)


def mean_of(rng, draws, sizes):
    """The mean of y: its prediction at the mean of x."""
    design = sized(rng, draws, sizes)
    return dataclasses.replace(design, at=design.X.mean(axis=0))


def lognormal(rng, draws):
    return sized(rng, draws, np.ceil(rng.lognormal(2, 1.5, 50)).astype(int))


def weighted(rng, draws):
    design = treated(rng, draws, 20)
    design.options["weights"] = rng.lognormal(0, 1.5, 50)[design.options["cluster"]]
    return design


def predicted(rng, draws):
    """The mean of a group that has three clusters."""
    design = sized(rng, draws, [20] * 50)
    design.X[:, 0] = design.options["cluster"] < 3
    return dataclasses.replace(design, at=np.ones(1))


def instrumented(rng, draws):
    design = treated(rng, draws, 3)
    design.options["instruments"] = design.X
    design.X = 10 * design.X + design.errors[:, :1]
    return dataclasses.replace(design, fit=lambda X, y, **o: lf.iv(None, y, endog=X, **o))


def crossed(rng, draws, rows, columns, shock, n_features=1):
    first, second = np.divmod(np.arange(rows * columns).repeat(2), columns)

    def drawn(width):
        shocks = rng.normal(size=(rows, width))[first] + rng.normal(size=(columns, width))[second]
        return shock * shocks + rng.normal(size=shocks.shape)

    return Design(drawn(n_features), drawn(draws), {"cluster": (first, second)}, n_features)


def _row(function, *arguments, **options):
    return functools.partial(lambda rng, draws: function(rng, draws, *arguments, **options))


DESIGNS = {
    **{
        f"{count} of 50 units treated{', and twice as noisy' * (noisier > 1)}": _row(
            treated, count, noisier
        )
        for count in (1, 2, 3, 5, 10, 25)
        for noisier in (1, 2)
    },
    "5 treated, five leads tested together": _row(treated, 5, leads=5),
    "5 treated and twice as noisy, five leads": _row(treated, 5, 2, leads=5),
    "3 treated, five leads": _row(treated, 3, leads=5),
    "1 of 8 treated, with half the rows missing": _row(treated, 1, n_units=8, gaps=0.5),
    "2 of 5 treated, with ten rows in each cell": _row(treated, 2, n_units=5, repeats=10),
    "One treated in each of 100 pairs, with effects for the pairs": _row(paired, 100),
    "The same with dummies for them (500 draws)": _row(paired, 100, True),
    "20 of 50 treated, with lognormal weights": weighted,
    "3 of 50 treated by an instrument": instrumented,
    "3 of 50 treated, clustered by unit and period": _row(treated, 3, two_way=True),
    "One cluster has two thirds of the rows": _row(mean_of, [980] + [10] * 49),
    "Two clusters have a fifth each": _row(mean_of, [200] * 2 + [3] * 200),
    "Three have 15% each": _row(mean_of, [150] * 3 + [2] * 275),
    "Five have a tenth each": _row(mean_of, [100] * 5 + [2] * 250),
    "50 clusters of lognormal sizes": lognormal,
    "The predicted mean of 3 clusters in 50": predicted,
    "20 clusters, and 8 features that are constant in each": _row(
        sized, [10] * 20, n_features=8, within=0
    ),
    "6 equal clusters": _row(sized, [50] * 6),
    "30 equal clusters, ten slopes tested together": _row(
        sized, [30] * 30, n_features=10, n_tested=10
    ),
    "5 × 5 crossed clusters, with no shocks": _row(crossed, 5, 5, 0),
    "5 × 5, with shocks": _row(crossed, 5, 5, 1),
    "12 × 14, with no shocks": _row(crossed, 12, 14, 0),
    "12 × 14, with shocks": _row(crossed, 12, 14, 1),
    "25 × 40, with no shocks, five slopes tested together": _row(crossed, 25, 40, 0, 5),
}


def coverage(pvalues):
    """Among the draws that have a test."""
    known = pvalues[~np.isnan(pvalues)]
    return np.mean(known > 0.05) if len(known) else np.nan


def main():
    print("| Design | Textbook | Default |\n| --- | ---: | ---: |")
    for name, make in DESIGNS.items():
        design = make(np.random.default_rng(0), N_DRAWS)
        found = (coverage(design.pvalues(cov_type=kind)) for kind in ("CRV1", None))
        print(f"| {name} | {' | '.join('NaN' if np.isnan(c) else f'{c:.0%}' for c in found)} |")


if __name__ == "__main__":
    main()

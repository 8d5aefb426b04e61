"""Which features to keep: by forward selection, or the best of all subsets."""

import math

from linreg_fast._core.cpus import thread_count
from linreg_fast._core.errors import DataError
from linreg_fast._native.solving import factors
from linreg_fast._native.solving.subsets import Search
from linreg_fast._solvers.effects.absorbed import absorb
from linreg_fast._sums.effect_sums import EffectSums
from linreg_fast._sums.guards import check_memory
from linreg_fast._sums.summed import AnySums

# Where all features matter alike, the bounds rule out little, and this many can take minutes.
MAX_SUBSETS = 10**9


def selected(sums: AnySums, intercept: bool, k: int, best: bool) -> list[list[int]]:
    """The positions of the chosen features, for each size up to k."""
    if (layout := sums.schema.layout) and any(factor.start for factor in layout.formula.factors):
        raise DataError(
            "sunab() needs all its cohorts and periods, so subsets() cannot choose among them; "
            "compare models with ols_many"
        )
    k = min(k, p := len(sums.schema.features))
    if best and math.comb(p, min(k, p // 2)) > MAX_SUBSETS:
        raise DataError(
            f"{p:,} features have over {MAX_SUBSETS:,} subsets of {min(k, p // 2)}, which is the "
            'limit of method="best"; lower k, or use method="forward"'
        )
    check_memory(p if best and k > 2 else k, 2 * p * (len(sums.schema.targets) + 6), "search steps")
    if isinstance(sums, EffectSums):
        moments, absorbed = absorb(sums, thread_count(None))
        raw = absorbed.overall.sums
    else:
        moments, raw = sums, sums.sums
    moments.check_solvable()
    limits = factors.alias_limits(raw, moments.roundoff)[0]
    if not intercept:  # the means are then added to the products, which rounds those
        limits[0] += 1e-15 * raw.raw_squares[:p] ** 0.5
    return Search(moments.sums, intercept, limits, k, best).run() if k else []

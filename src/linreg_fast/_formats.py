"""What each result is saved as. ``docs/file-format.md`` explains the fields.

The names and the keys here are a promise. A change to them needs a new version, and a reader for
the old one. In shapes, p counts the features, k the targets, q both, m the parameters, and n the
levels, groups or rows.
"""

import dataclasses
from typing import Any

import numpy as np

from linreg_fast._models.statistics import SufficientStats
from linreg_fast._native import grouping
from linreg_fast._passes.effects import Absorbed
from linreg_fast._passes.groups import GroupSums
from linreg_fast._results.absorbed import AbsorbedFit
from linreg_fast._results.fit import Fit
from linreg_fast._results.many import GroupFits, RollingFits
from linreg_fast._results.ols import OLSFit
from linreg_fast._results.penalised import PenalisedFit
from linreg_fast._results.sections import Summary
from linreg_fast._solvers.covariance import Covariance, FTest
from linreg_fast._solvers.diagnostics import Diagnostics
from linreg_fast._solvers.ols import Solution
from linreg_fast._solvers.penalised import Penalty
from linreg_fast._storage.fields import (
    FLAG,
    FLOAT,
    INTEGER,
    TEXT,
    Field,
    Sizes,
    array,
    bind,
    check,
    many,
    of_type,
    optional,
    record,
    row,
)
from linreg_fast._storage.labels import COLUMN, GROUPS, INDEX
from linreg_fast._storage.saved import FORMATS, Format
from linreg_fast._storage.sums import MOMENTS, SCHEMA
from linreg_fast._sums.model import Linear, Whitening
from linreg_fast._sums.small_fits import Estimates, SmallFit


def _write_statistics(stats: SufficientStats) -> dict[str, Any]:
    return MOMENTS.write(stats._moments) if stats._moments else {"schema": None}


def _read_statistics(tree: Any, sizes: Sizes) -> SufficientStats:
    moments = None if tree["schema"] is None else MOMENTS.read(tree, sizes)
    layout = moments and moments.schema.layout
    check(not (layout and (layout.final or layout.every_level)), "it holds a fit, not statistics")
    return SufficientStats._of(moments)


def _check_fit(fit: Fit, _: Sizes) -> None:
    layout = fit._schema.layout
    check(fit.nobs and (not layout or layout.final), "it holds no fit")


def _check_whitening(whitening: Whitening, sizes: Sizes) -> None:
    bind(sizes, aliased=int(np.sum(~whitening.kept)))
    check(whitening.null is not None or not sizes["aliased"], "its aliased columns are impossible")


def _check_absorbed(absorbed: Absorbed, sizes: Sizes) -> None:
    bind(sizes, n=len(absorbed.levels))
    check(absorbed.model.effects is not None, "it has no effects")


def _check_group_sums(sums: GroupSums, sizes: Sizes) -> None:
    bind(sizes, n=len(sums.groups), record=grouping.record_size(sizes["p"]))


def _trimmed(sums: GroupSums) -> GroupSums:
    return dataclasses.replace(sums, records=sums.records[: len(sums.groups)])


def _numbers(values: Any, _: Sizes) -> Any:
    """A number, or lists of them."""
    return [_numbers(v, _) for v in values] if type(values) is list else of_type(values, int, float)


# A float, or with several targets an array.
PER_TARGET = Field(
    lambda value: np.asarray(value, float).tolist(),
    lambda value, _: value if type(value) is float else np.array(value, float),
)
LISTS = Field(list, _numbers)

LINEAR = record(
    Linear, coef=array("2 k p"), intercept=array("2 k"), effects=optional(array("n k 2"))
)
SOLUTION = record(
    Solution, model=LINEAR, fit_intercept=FLAG, centred=FLAG, ssr=array("k"), explained=array("k")
)
WHITENING = record(
    Whitening,
    _check_whitening,
    matrix=array("p p"),
    mean=array("2 q"),
    of_mean=array("p"),
    constant=FLOAT,
    level_weights=optional(array("n")),
    null=optional(array("2 aliased p")),
)
COVARIANCE = record(
    Covariance,
    kind=TEXT,
    whitening=WHITENING,
    scale=array("k"),
    df=INTEGER,
    middle=optional(array("k p+1 p+1")),
    n_clusters=many(INTEGER),
)
DIAGNOSTICS = record(
    Diagnostics,
    **dict.fromkeys(("durbin_watson", "jarque_bera", "jarque_bera_pvalue", "skew"), PER_TARGET),
    **dict.fromkeys(("kurtosis", "breusch_pagan", "breusch_pagan_pvalue"), PER_TARGET),
    influential_rows=LISTS,
    cooks_distance=LISTS,
)
ABSORBED = record(
    Absorbed,
    _check_absorbed,
    levels=GROUPS,
    means=array("2 n q"),
    weight=array("n"),
    count=array("n"),
    overall=MOMENTS,
    model=LINEAR,
    idle=optional(GROUPS),
)
PENALTY = record(
    Penalty, l1_ratio=optional(FLOAT), fit_intercept=FLAG, standardize=FLAG, positive=FLAG
)
SMALL_FIT = record(
    SmallFit,
    lambda fit, sizes: bind(sizes, m=fit.n_params),
    roundoff=array("p"),
    fit_intercept=FLAG,
    min_nobs=INTEGER,
    kinds=optional(array("p", np.uint8)),
    fading=FLAG,
)
ESTIMATES = record(
    Estimates,
    **dict.fromkeys(("params", "bse"), array("k n m")),
    rsquared=array("k n"),
    nobs=array("k n", np.int64),
    **dict.fromkeys(("forecast", "df_resid"), optional(array("k n"))),
)
GROUP_SUMS = record(
    GroupSums,
    _check_group_sums,
    _trimmed,
    schema=SCHEMA,
    roundoff=array("p"),
    groups=GROUPS,
    records=array("n k record"),
    peak=array("peaks"),
)

NAMES = optional(many(TEXT))
_FIT = {"_moments": MOMENTS, "_solution": SOLUTION}
_OLS = {
    **_FIT,
    "_covariance": COVARIANCE,
    "diagnostics": optional(DIAGNOSTICS),
    "_unknown": many(INTEGER),
}
_MANY = {"_schema": SCHEMA, "_fit": SMALL_FIT, "_estimates": ESTIMATES}


def declare(cls: type, name: str, then: Any = lambda *_: None, /, **fields: Field) -> None:
    FORMATS[cls] = Format(f"linreg_fast {name}", 1, record(cls, then, **fields))


FORMATS[SufficientStats] = Format(
    "linreg_fast statistics", 1, Field(_write_statistics, _read_statistics)
)
FORMATS[Diagnostics] = Format("linreg_fast diagnostics", 1, DIAGNOSTICS)
declare(OLSFit, "least squares", _check_fit, **_OLS)
declare(AbsorbedFit, "absorbed fit", _check_fit, **_OLS, _absorbed=ABSORBED, _absorb=NAMES)
declare(
    PenalisedFit,
    "penalised fit",
    _check_fit,
    **_FIT,
    _penalty=PENALTY,
    _alpha=array("k"),
    _paths=optional(row(array("alphas k"), array("alphas p k"), array("alphas folds k"))),
    _range_searched=FLAG,
)
declare(GroupFits, "group fits", **_MANY, _sums=GROUP_SUMS, _order=array("n", np.int64), _by=NAMES)
declare(
    RollingFits,
    "rolling fits",
    **_MANY,
    _groups=optional(GROUPS),
    _codes=optional(array("n", np.int32)),
    _times=optional(COLUMN),
    _index=optional(INDEX),
)
declare(FTest, "F test", statistic=PER_TARGET, pvalue=PER_TARGET, df_num=INTEGER, df_denom=INTEGER)
declare(Summary, "summary", _text=TEXT, _html=TEXT)

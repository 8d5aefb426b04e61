"""What the parts of a saved result must obey together, beyond their types and shapes.

A file may have been edited. Its numbers cannot be checked, but whatever loads must work.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from linreg_fast._core.labels import LabelIndex
from linreg_fast._core.time.zones import zone_of
from linreg_fast._core.types import Array
from linreg_fast._native.records import grouping
from linreg_fast._passes.effects import Absorbed
from linreg_fast._results.absorbed import WithEffects
from linreg_fast._results.fit import Fit
from linreg_fast._results.iv import IVFit
from linreg_fast._results.many import GroupFits, ManyFits, RollingFits
from linreg_fast._results.ols import OLSFit
from linreg_fast._results.penalised import PenalisedFit
from linreg_fast._results.targets.fits import TargetFits
from linreg_fast._results.wording import AUTHORS
from linreg_fast._solvers.covariance import Covariance, FTest, TTest
from linreg_fast._solvers.diagnostics import Diagnostics
from linreg_fast._standard_errors import CLUSTERED, KINDS
from linreg_fast._storage.payloads import CHECKS, Sizes, check, of_type, shaped
from linreg_fast._sums.model import Whitening
from linreg_fast._sums.schema import Schema, check_unique


def _finite(*arrays: Any) -> bool:
    return all(np.isfinite(array).all() for array in arrays)


def _check_model(schema: Schema, fit_intercept: bool) -> None:
    check(schema.has_intercept(fit_intercept) == fit_intercept, "its formula has no intercept")
    layout = schema.layout
    check(not layout or not layout.has_spares, "it holds statistics")


def _check_fit(fit: Fit, _: Sizes) -> None:
    solution, model = fit._solution, fit._solution.model
    _check_model(fit._schema, solution.fit_intercept)
    check(0 < fit.nobs == fit._raw_moments.n_obs < 2**63, "its counts are impossible")
    possible = _finite(model.coef, model.intercept, solution.ssr) and (solution.ssr >= 0).all()
    check(possible and model.effects is None, "its solution is impossible")


def _check_whitening(whitening: Whitening, _: Sizes) -> None:
    finite = _finite(whitening.matrix, whitening.mean, whitening.of_mean, whitening.constant)
    check(finite, "its covariance is not finite")


def _check_covariance(covariance: Covariance, sizes: Sizes) -> None:
    check(len(covariance.ways) <= 2 * (covariance.middle is not None), "it has too many ways")
    check(covariance.middle is None or _finite(covariance.middle), "its covariance is not finite")
    check(sizes.get("p+1") in (None, sizes["p"] + 1), "the shapes of its arrays do not agree")
    for way in covariance.ways:
        own = dict(sizes)
        for values, shape in (way.directions, "r p+1"), (way.shares, "r"), (way.lefts, "r"):
            shaped(values, own, shape)
        for middle in way.jackknife, way.textbook:
            shaped(covariance.middle if middle is None else middle, own, "k p+1 p+1")
        if way.spared is not None:
            shaped(way.spared, own, "p+1 p+1")
        shaped(way.weights, own, "heavy")
        shaped(way.starts if way.periods is None else way.periods, own, "heavy", np.int64)
        ends = np.append(shaped(way.starts, own, "heavy", np.int64), own["r"])
        check(ends[0] == 0 and (np.diff(ends) > 0).all(), "its clusters do not match their shares")
        parts = way.shares, way.lefts, way.weights, way.factor, way.left
        check(all(np.all((part > 0) & (part < 1e19)) for part in parts), "a share is impossible")
        middles = (
            middle for middle in (way.jackknife, way.textbook, way.spared) if middle is not None
        )
        check(_finite(way.directions, *middles), "its covariance is not finite")
        check(max(own["heavy"], 2) <= way.n_clusters < 2**63, "it has too few clusters")
        check(0 <= way.lags < way.n_clusters, "it has impossible lags")
        check((way.textbook is None) == (len(covariance.ways) == 1), "a way has no variance")


def _check_least_squares(fit: OLSFit, _: Sizes) -> None:
    own, schema = fit._whitening, fit._schema
    for whitening in own, fit._column_whitening:
        check(bool(whitening.constant) == fit._solution.fit_intercept, "its intercepts disagree")
    n_aliased = 0 if own.null is None else own.null.shape[1]
    check(n_aliased == np.sum(~own.kept), "its aliased columns disagree")
    check(own.level_weights is None or isinstance(fit, WithEffects), "it has no effects")
    check(fit.maxlags is None or fit.cov_type in AUTHORS, "its errors can have no lags")
    if fit.diagnostics:
        shape = (len(schema.targets),) if schema.several_targets else ()
        check(np.shape(fit.diagnostics.skew) == shape, "its diagnostics are of other targets")


def _check_targets(fits: TargetFits, sizes: Sizes) -> None:
    schema, parts = fits._schema, fits._parts
    check(bool(parts) != (fits._stacked is not None), "it has no fits")
    check(all(isinstance(own, Fit) and type(own) is type(parts[0]) for own in parts), "it is mixed")
    if not parts:
        whole = sizes["n"] == 1 and sizes["record"] == grouping.record_size(sizes["p"])
        check(whole, "its sums are not those of its targets")
    check(not schema.shape or np.prod(schema.shape) == len(schema.targets), "its y is impossible")
    check(fits._counts.min() >= 0, "its counts are impossible")
    check_unique([name for own in parts for name in own.targets])
    for own in parts:
        schema.target_positions(own.targets)
        check(own._schema.several_targets, "its targets are impossible")


def _check_instrumented(fit: IVFit, _: Sizes) -> None:
    check(0 < len(fit._first_stage_f) <= len(fit.coef), "its endogenous columns are impossible")
    if fit._reduced:
        whole, covariance = fit._reduced.whole, fit._reduced.covariance
        m, k, features = len(fit.endog), len(fit.targets), list(fit._schema.features)
        own = *features[:-m], *fit._instruments, *features[-m:], *fit.targets
        same = whole.moments.schema.columns == own and whole.moments.n_obs == fit.nobs
        same &= whole.fit_intercept == fit._solution.fit_intercept
        check(same and bool(whole.absorbed) == isinstance(fit, WithEffects), "its stages disagree")
        n_forms = (2 * m if m > 1 else 1) + (covariance.middle is not None) * (
            k if m > 1 else 3 * k
        )
        shape = n_forms, len(own) - m - k
        check(
            (len(covariance.scale), len(covariance.whitening.matrix)) == shape,
            "its stages disagree",
        )


def _check_penalised(fit: PenalisedFit, _: Sizes) -> None:
    check(fit._penalty.fit_intercept == fit._solution.fit_intercept, "its intercepts disagree")
    check(_finite(fit._alpha) and (fit._alpha >= 0).all(), "its alpha is impossible")
    if (deviations := fit._penalty.deviations) is not None:
        check(np.allclose(deviations, fit._raw_moments.deviations, atol=0), "its scales disagree")
    if fit._paths:
        alphas, errors = fit._paths[0], fit._paths[2]
        possible = alphas.min() > 0 if fit._range_searched else alphas.min() >= 0
        check(possible and _finite(alphas), "its alphas are impossible")
        possible = errors.shape[1] > 1 and np.asarray(fit.fold_weights).min() >= 0
        check(possible, "its folds are impossible")


def _check_absorbed(absorbed: Absorbed, _: Sizes) -> None:
    effects, lengths = absorbed.effects, [len(effect.levels) for effect in absorbed.effects]
    check(absorbed.means.shape[1] == absorbed.starts[-1], "its effects do not match its levels")
    check(len(absorbed.n_sets) == len(lengths), "its sets do not match its effects")
    for probe in absorbed.probe, absorbed.probe_low:
        check(probe is None or _finite(probe), "a set is impossible")
    for effect, length in zip(effects, lengths, strict=True):
        weights = shaped(effect.weights, {}, str(length))
        check(_finite(weights) and weights.min() >= 0 < weights.max(), "a weight is impossible")
        check(len(effect.centres) == len(effect.sloped), "a slope has no centre")
        for flags in effect.kept, *effect.sloped:
            shaped(flags, {}, str(length), np.bool_)
    for link in absorbed.links:
        check(0 <= min(link.effects) < max(link.effects), "a set is impossible")
        counts = []
        for k, sets in zip(link.effects, link.sets, strict=True):
            shaped(sets, {}, str(lengths[k]), np.int32)
            check(sets.min() >= -1 and sets.max() < lengths[k], "a set is impossible")
            counts.append(np.bincount(sets[effects[k].observed], minlength=sets.max() + 1))
        check(len(counts[0]) == len(counts[1]) and np.all(counts), "a set has no levels")


def _check_diagnostics(found: Diagnostics, _: Sizes) -> None:
    *tests, rows, distances = vars(found).values()
    (shape,) = set(map(np.shape, tests))
    pairs = list(zip(rows, distances, strict=True)) if shape else [(rows, distances)]
    check(not shape or len(pairs) == np.prod(shape), "its diagnostics are of other targets")
    for own, theirs in pairs:
        for row, distance in zip(of_type(own, list), of_type(theirs, list), strict=True):
            of_type(distance, float)
            check(0 <= of_type(row, int) < 2**63, "an influential row is impossible")


def _check_t_test(test: TTest, _: Sizes) -> None:
    sizes: Sizes = {}
    for array in test.effect, test.sd, test.tvalue:
        shaped(array, sizes, " ".join(f"axis{j}" for j in range(max(test.effect.ndim, 1))))
    _check_degrees(test.df_denom, test.effect)


def _check_degrees(df: Any, statistic: Any) -> None:
    if isinstance(df, np.ndarray):
        check(df.dtype == float and df.shape == np.shape(statistic), "its degrees are impossible")


def _check_many(fits: ManyFits, sizes: Sizes) -> None:
    _check_model(fits._schema, fits._fit.fit_intercept)
    check(sizes["m"] == len(fits.names), "its estimates are of other columns")
    check(0 <= fits._fit.alpha < np.inf, "its alpha is impossible")


def _check_groups(fits: GroupFits, sizes: Sizes) -> None:
    sums, n_groups = fits._sums, len(fits._sums.groups)
    check(sums.schema == fits._schema, "its schemas differ")
    check(np.array_equal(np.sort(fits._order), np.arange(n_groups)), "its order is impossible")
    check(fits._by is None or len(fits._by) == sums.groups.width, "its labels lack their names")
    whole = sizes["room"] >= n_groups and sizes["record"] == grouping.record_size(sizes["p"])
    check(whole, "its sums are not those of its groups")
    counts = sums.records[:n_groups, :, 0]  # a record starts with its observations
    check(((counts >= 0) & (counts < 2**63)).all(), "its counts are impossible")
    if errors := fits._errors:
        kinds = CLUSTERED if errors.clustered_by is not None else KINDS
        check(errors.kind in kinds and errors.counts.min() >= 0, "its errors are impossible")
        check(
            sizes["p+1"] == sizes["p"] + 1 and _finite(errors.middle), "its errors are impossible"
        )
        if heavy := errors.heavy:
            whole = _finite(heavy.products, heavy.scores) and sizes["set"] in (1, sizes["k"])
            check(whole, "its clusters are impossible")


def _check_windows(fits: RollingFits, _: Sizes) -> None:
    groups, codes, times = fits._groups, fits._codes, fits._times
    check(fits._estimates.forecast is not None, "its forecasts are missing")
    check((groups is None) == (codes is None), "its groups lack their rows")
    if groups is not None and codes is not None:
        check(codes.min() >= -1 and codes.max() < len(groups), "a row has no group")
    for labels in times, fits._index:
        check(labels is None or len(labels) == len(fits), "its rows lack their labels")
    if times is not None:
        check(times.dtype.kind in "ifmM", "its times are impossible")
        _check_labels([times])


def _check_labels(columns: Iterable[Array]) -> None:
    for column in columns:
        zoned = column.dtype.kind == "M" and type(zone_of(column)) is str
        check(column.ndim == 1 and (zoned or not zone_of(column)), "its labels are impossible")


CHECKS.update(
    {
        Fit: _check_fit,
        Whitening: _check_whitening,
        Covariance: _check_covariance,
        OLSFit: _check_least_squares,
        TargetFits: _check_targets,
        IVFit: _check_instrumented,
        PenalisedFit: _check_penalised,
        Absorbed: _check_absorbed,
        Diagnostics: _check_diagnostics,
        TTest: _check_t_test,
        FTest: lambda test, _: _check_degrees(test.df_denom, test.statistic),
        ManyFits: _check_many,
        GroupFits: _check_groups,
        RollingFits: _check_windows,
        LabelIndex: lambda groups, _: _check_labels(groups.labels),
    }
)

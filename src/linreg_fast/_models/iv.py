"""Instrumental variables."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, Unpack

import numpy as np

from linreg_fast._core.errors import DataError
from linreg_fast._formula.vectors import spread
from linreg_fast._models.gaps import fit_each
from linreg_fast._models.second_pass import open_for_two_passes, second_pass_of_stages
from linreg_fast._models.summing import first_pass
from linreg_fast._results.iv import AbsorbedIVFit, IVFit
from linreg_fast._results.iv.reduced_forms import ReducedForms
from linreg_fast._solvers.covariance import Covariance
from linreg_fast._solvers.effects.absorbed import absorb as taken_out
from linreg_fast._solvers.effects.references import without_reference
from linreg_fast._solvers.instruments import Columns, TwoStages
from linreg_fast._sources.arguments import width_of
from linreg_fast._sources.frames.series import frame_names, frame_series, is_frame, is_mapping
from linreg_fast._sources.recognise import open_source
from linreg_fast._sources.request import Options, Request, names_in
from linreg_fast._standard_errors import CLASSICAL, choose_errors
from linreg_fast._standard_errors.kind import Classical
from linreg_fast._sums.moments import Moments
from linreg_fast._sums.schema import Schema, check_unique
from linreg_fast._sums.summed import AnySums

# Where the features, the instruments and the endogenous columns are among a schema's.
Roles = Callable[[Schema], Sequence[Sequence[int]]]


def iv(
    X: Any,
    y: Any = None,
    *,
    endog: Any = None,
    instruments: Any = None,
    fit_intercept: bool = True,
    absorb: Any = None,
    cov_type: str | None = None,
    cluster: Any = None,
    maxlags: int | None = None,
    time: Any = None,
    panel: Any = None,
    **options: Unpack[Options],
) -> IVFit:
    """Fit two-stage least squares in one pass.

    Parameters
    ----------
    X : array, sparse matrix, column names, None, or a formula
        The exogenous features. A formula has the form ``"y ~ x | d ~ z1 + z2"``, or with effects
        ``"y ~ x | firm + year | d ~ z"``.
    endog, instruments : arrays, or column names
        The endogenous columns, and at least as many instruments that are not features.

    The other arguments are those of :func:`ols`, but without HC2, HC3 and ``diagnostics``.

    Returns
    -------
    IVFit
        Its ``params`` are the intercept, the features and then the endogenous columns.

    Examples
    --------
    >>> data = {"z": [0, 0, 1, 1], "d": [0, 2, 2, 4], "y": [0, 8, 6, 14]}
    >>> lf.iv("y ~ 1 | d ~ z", data=data).coef.round(6).tolist()  # z adds 2 to d, and 6 to y
    [3.0]
    """
    if cov_type in ("HC2", "HC3"):
        raise ValueError(f'{cov_type} needs leverages, which two stages do not have; use "HC1"')
    request = Request.of(X, y, options, keys={"cluster": cluster, "time": time, "panel": panel})
    request, roles = _with_all_columns(request, endog, instruments)
    request = request.with_effects(absorb)
    errors = choose_errors(request, cov_type, maxlags)

    # The tests of the instruments need up to three more residuals for each target.
    source = open_source(request) if errors is CLASSICAL else open_for_two_passes(request, 4)
    fit = functools.partial(_two_stages, request, roles, errors, fit_intercept)
    return fit_each(fit, first_pass(source, request))


def _two_stages(
    request: Request, roles: Roles, errors: Classical, fit_intercept: bool, _: Any, sums: AnySums
) -> IVFit:
    if isinstance(sums, Moments):
        columns = Columns(*sums.for_fit(fit_intercept))
    else:
        within, absorbed = taken_out(sums.for_fit(), request.threads)
        columns = Columns(within, False, absorbed)
    features, excluded, endogenous = roles(columns.moments.schema)
    whole = columns.select([*features, *excluded, *endogenous])
    instruments = range(len(features), len(features) + len(excluded))
    stages = TwoStages.of(whole, instruments, robust=errors is not CLASSICAL)
    stages.warn_of_aliasing()

    reduced, second = stages.reduced.classical, stages.second.classical
    if stages.robust:
        known = None if request.data is None else whole.moments.schema
        only = sums.schema.targets if sums.schema.among else ()
        again = open_source(dataclasses.replace(request, known=known, only=only))
        reduced, second = second_pass_of_stages(again, stages, errors, request.threads)
    return _wrapped(stages, reduced, second)


def _with_all_columns(request: Request, endog: Any, instruments: Any) -> tuple[Request, Roles]:
    """The request that reads all three kinds of column as features."""
    X, given = request.X, [value is not None for value in (endog, instruments)]
    if any(given) if request.has_formula else not all(given):
        raise TypeError("give either a formula such as 'y ~ x | d ~ z', or endog= and instruments=")
    if request.has_formula:
        from linreg_fast._formula.parsing.instruments import Instrumented  # slow to import

        parts = Instrumented.of(X)
        request = dataclasses.replace(request, X=parts.whole_formula, reserved=parts.reserved)
        return request, lambda schema: parts.roles(schema.layout, dict(schema.vectors))

    if request.data is None:
        if request.y is None:
            raise TypeError("iv needs y; pass a stream of tables as data=, and name its columns")
        X = np.empty((len(request.y), 0)) if X is None else X
        instruments = _without_features(instruments, X)
        request = dataclasses.replace(
            request, X=X, beside={"instruments": instruments, "endog": endog}
        )
        widths = width_of(instruments), width_of(endog)
    else:
        features, endog = names_in([] if X is None else X, "X"), names_in(endog, "endog")
        excluded = [name for name in names_in(instruments, "instruments") if name not in features]
        request = dataclasses.replace(request, X=[*features, *excluded, *endog])
        widths = len(excluded), len(endog)
    if not widths[1]:
        raise DataError("endog has no columns")

    def roles(schema: Schema) -> list[range]:
        p, own = len(schema.features), widths
        if vectors := dict(schema.vectors):
            own = len(spread(excluded, vectors)), len(spread(endog, vectors))
        return [range(p - sum(own)), range(p - sum(own), p - own[1]), range(p - own[1], p)]

    return request, roles


def _without_features(instruments: Any, X: Any) -> Any:
    """Features are their own instruments, so a frame of those may list them."""
    if not (is_frame(instruments) or is_mapping(instruments)):
        return instruments
    features = frame_names(X) if is_frame(X) or is_mapping(X) else [getattr(X, "name", None)]
    if set(features).isdisjoint(names := frame_names(instruments)):
        return instruments
    check_unique(names)
    excluded = (j for j, name in enumerate(names) if name not in features)
    return {names[j]: frame_series(instruments, j) for j in excluded} or np.empty((len(X), 0))


def _wrapped(stages: TwoStages, reduced: Covariance, second: Covariance) -> IVFit:
    fitted, names = stages.second, stages.whole.moments.schema.features
    found = fitted.moments, fitted.solution, second
    own: dict[str, Any] = {
        "_instruments": tuple(names[j] for j in stages.instruments),
        "_first_stage_f": stages.first_stage_f(reduced),
        "_of_columns": stages.plain.classical.whitening,
        "_reduced": ReducedForms(stages.whole, reduced),
    }
    if fitted.absorbed:
        own["_unknown"] = without_reference(fitted)
        return AbsorbedIVFit(*found, **own, _absorbed=fitted.absorbed)
    return IVFit(*found, **own)

"""Many formulas on one table.

Formulas with the same effects make a family, which is summed as one formula that has all their
terms. Its effects are solved once, and each model is a selection of its columns. All families share
the first read of the rows, and all models the second.
"""

import dataclasses
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Unpack

from linreg_fast._core.errors import DataError, quietly, warn
from linreg_fast._core.parts import reducing
from linreg_fast._formula import families
from linreg_fast._formula.formula import Formula
from linreg_fast._models.ols import ols
from linreg_fast._models.second_pass import first_pass_guard, merged_sums, second_pass_steps
from linreg_fast._models.summing import as_ols_fit, summing_for
from linreg_fast._results.fit_list import FitList
from linreg_fast._results.ols import OLSFit
from linreg_fast._solvers.ols import Fitted
from linreg_fast._solvers.selections import selections
from linreg_fast._sources.request import Options, Request
from linreg_fast._standard_errors import CLASSICAL, choose_errors
from linreg_fast._standard_errors.clustered import TwoWay
from linreg_fast._standard_errors.kind import Classical
from linreg_fast._sums.effect_sums import EffectSums
from linreg_fast._sums.patterns import merge

if TYPE_CHECKING:
    from linreg_fast._sources.shared import Job, SharedTable


@dataclass(frozen=True, eq=False)
class Model:
    text: str
    request: Request
    errors: Classical

    @property
    def formula(self) -> Formula:
        assert self.request.formula is not None
        return self.request.formula


@dataclass
class Family:
    formula: Formula  # with the terms of all
    models: list[Model]


def ols_many(
    formulas: str | Iterable[str],
    *,
    fit_intercept: bool = True,
    absorb: Any = None,
    cov_type: str | None = None,
    cluster: Any = None,
    maxlags: int | None = None,
    time: Any = None,
    panel: Any = None,
    diagnostics: bool = False,
    **options: Unpack[Options],
) -> FitList:
    """Fit many formulas on one table, sharing the passes over its rows.

    Parameters
    ----------
    formulas : str, or several
        Each may have fixest's stepwise terms, among its targets, features or effects. ``sw(a, b)``
        is a, then b. ``csw(a, b)`` is a, then a + b. ``sw0`` and ``csw0`` start with neither.

    The other arguments are those of :func:`ols`, and ``data`` is required.

    Returns
    -------
    FitList
        A list that prints as one table. Each fit is what :func:`ols` gives for its formula alone,
        with its own missing rows.

    Examples
    --------
    >>> data = {"a": [0, 1, 0, 1], "b": [0, 0, 1, 1], "y": [1, 3, 6, 8]}
    >>> [fit.coef.round(6).tolist() for fit in lf.ols_many("y ~ csw(a, b)", data=data)]
    [[2.0], [2.0, 5.0]]
    """
    from linreg_fast._formula.parsing.stepwise import expanded  # slow to import
    from linreg_fast._sources.shared import SharedTable

    if options.get("data") is None:
        raise TypeError("ols_many takes its table by keyword: (formulas, data=table)")
    keys = {"cluster": cluster, "time": time, "panel": panel}
    texts = expanded([formulas] if isinstance(formulas, str) else list(formulas))
    table, models = SharedTable(Request.of(None, None, options)), []
    for text in texts:
        with _naming(text):
            request = Request.of(text, None, options, keys=keys).with_effects(absorb)
            errors = choose_errors(request, cov_type, maxlags)
            request = dataclasses.replace(
                request, reads_twice=diagnostics or errors is not CLASSICAL
            )
            models.append(Model(text, table.parsed(request), errors))

    reads_twice = any(model.request.reads_twice for model in models)
    fitted = _first_passes(table, models, fit_intercept, reads_twice)
    if reads_twice:
        fits = _second_passes(table, fitted, diagnostics)
    else:
        fits = {model: as_ols_fit(own) for model, own in fitted.items()}
    common = {"fit_intercept": fit_intercept, "absorb": absorb, "diagnostics": diagnostics, **keys}
    for model in (model for model in models if model not in fits):
        with _naming(model.text):
            fits[model] = ols(model.text, cov_type=cov_type, maxlags=maxlags, **common, **options)
    return FitList(fits[model] for model in models)


def _first_passes(
    table: "SharedTable", models: list[Model], fit_intercept: bool, reads_twice: bool
) -> dict[Model, Fitted]:
    """Without the models that have to be fitted alone."""
    fitted, waiting = {}, _families(models, table.data.rereadable)
    bare = {f.name for model in models for f in model.formula.factors if f.column == f.name}
    while waiting:
        try:
            jobs = [_first_job(table, family, bare, reads_twice) for family in waiting]
            pairs, waiting = zip(waiting, table.reduce(jobs, merge), strict=True), []
        except DataError:
            if not table.data.rereadable:
                raise
            break  # alone, either each fits, or the error can name its model
        for family, sums in pairs:
            if sums.counts.n_lost:
                if table.data.rereadable:
                    continue
                raise DataError(
                    f"the targets of {family.formula.text!r} have different gaps, and this "
                    "source can be read only once; give each target a model, as in 'sw(y1, y2) ~ x'"
                )
            served, *others = _by_gaps(family, sums)
            waiting += (smaller for own in others for smaller in _families(own, True))
            solvers = selections(sums, [m.formula for m in served], fit_intercept, table.n_threads)
            for model in served:
                with _naming(model.text):
                    fitted[model] = next(solvers)
    return fitted


def _families(models: list[Model], rereadable: bool) -> list[Family]:
    found: dict[Any, list[Family]] = defaultdict(list)
    for model in models:
        request, formula = model.request, model.formula
        # With gaps, other targets mostly mean other rows, and a stream gives no second chance.
        rows = (formula.targets if rereadable else model) if request.drops_missing else None
        kin = found[tuple(request.terms("absorb")), rows]
        for family in reversed(kin):
            if union := families.union(family.formula, formula, request.common_columns):
                family.formula = union
                family.models.append(model)
                break
        else:
            kin.append(Family(formula, [model]))
    return [family for kin in found.values() for family in kin]


def _first_job(
    table: "SharedTable", family: Family, bare: set[str], reads_twice: bool
) -> "Job[Any]":
    request = dataclasses.replace(family.models[0].request, formula=family.formula)
    design, task = table.design(request, sorted(bare)), summing_for(request)
    if reads_twice:
        task = reducing(first_pass_guard(table.source(design)), task, merge)
    return design, task


def _by_gaps(family: Family, sums: Any) -> list[list[Model]]:
    """The models that have the rows of these sums, and then the others, by their gaps."""
    moments = sums.within if isinstance(sums, EffectSums) else sums
    causes = [cause for cause, _ in moments.missing]
    gappy = families.gappy(family.formula, causes, family.models[0].request.common_columns)
    found: dict[frozenset[str], list[Model]] = {frozenset(gappy): []}
    for model in family.models:
        found.setdefault(frozenset(gappy & families.needs(model.formula)), []).append(model)
    return list(found.values())


def _second_passes(
    table: "SharedTable", fitted: dict[Model, Fitted], diagnostics: bool
) -> dict[Model, OLSFit]:
    jobs, finishes, fits, two_ways = [], [], {}, dict[Any, Classical]()
    for model, own in fitted.items():
        with _naming(model.text):
            known = dataclasses.replace(model.request, X=None, known=own.moments.schema)
            source = table.source(design := table.design(known))
            if isinstance(errors := model.errors, TwoWay):  # it keeps the pairs of labels it finds
                ways = known.key_columns()
                roles = tuple(design.wanted[name] for name in ways["cluster"] + ways["cluster 2"])
                errors = two_ways.setdefault(roles, errors)
            task, finish = second_pass_steps(source, own, errors, diagnostics, known.threads)
        jobs.append((design, task))
        finishes.append(finish)
    for model, finish, sums in zip(fitted, finishes, table.reduce(jobs, merged_sums), strict=True):
        with _naming(model.text):
            fits[model] = as_ols_fit(fitted[model], *finish(sums))
    return fits


@contextmanager
def _naming(text: str) -> Iterator[None]:
    try:
        with quietly() as warnings:
            yield
    except DataError as error:
        raise type(error)(f"in the model {text!r}: {error}") from None
    for message, category in warnings:
        warn(f"in the model {text!r}: {message}", category)

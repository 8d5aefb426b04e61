"""The fits of targets that have different gaps, or several axes, as one result."""

import dataclasses
import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from linreg_fast._core.errors import DataError, listing, quietly
from linreg_fast._core.types import Array, Floats
from linreg_fast._native.records import grouping
from linreg_fast._native.sums import Sums
from linreg_fast._passes.groups import TargetRecords
from linreg_fast._passes.predicting.group_predictor import GroupPredictor
from linreg_fast._passes.predicting.predictor import HalfWidth, Predictor, Predictors
from linreg_fast._results.cohorts import CohortFit
from linreg_fast._results.fit import Fit
from linreg_fast._results.hints import ByPosition, no_attribute
from linreg_fast._results.many import ManyFits
from linreg_fast._results.ols import OLSFit
from linreg_fast._results.reports import MAX_TARGETS, only_the_first
from linreg_fast._results.sections import Heading, Notes, Summary, in_sequence, laid_out
from linreg_fast._results.tables import TableColumn
from linreg_fast._results.targets.stacking import Names, stacked
from linreg_fast._results.wording import count_range, labels
from linreg_fast._solvers.ols import least_squares
from linreg_fast._storage.archive import Payload
from linreg_fast._storage.payloads import READERS, read
from linreg_fast._storage.saved import Saved, _restore
from linreg_fast._sums.model import Linear, ratio
from linreg_fast._sums.moments import Moments
from linreg_fast._sums.schema import Schema

AnyFit = Annotated[Any, "a fit, with its own format"]
READERS[AnyFit] = lambda tree, _: _restore(tree)

SAME_FOR_ALL = "cov_type", "endog", "instruments", "l1_ratio"
OF_RECORDS = "params", "bse", "tvalues", "pvalues", "conf_int", "rsquared"
OF_SSR = "ssr", "rmse", "scale"

# Above this, 1 - R² has twelve digits.
LEAST_UNEXPLAINED = 1e-4


@dataclass(frozen=True, eq=False, repr=False)
class TargetFits(Saved, format="target fits"):
    """The fit of targets that lack different rows, or of a y with more than two axes.

    It has the attributes and methods of the ordinary fit, and each target's numbers are those of
    its fit alone. Whatever depends on the rows, such as ``nobs``, has the targets' axes too.
    A target with too few rows is NaN.

    Examples
    --------
    >>> fits = lf.ols([0, 1, 2], [[1, 1], [3, 2], [5, np.nan]], missing="drop")
    >>> fits.coef.round(6).tolist(), fits.nobs.tolist()
    ([[2.0, 1.0]], [3, 2])
    """

    _schema: Schema
    _counts: Annotated[Array, "2 k", np.int64]  # nobs and n_dropped
    _parts: tuple[AnyFit, ...] = ()  # an ordinary fit for each pattern of gaps
    # Or else a record for each target, from which those are made, and the records' estimates.
    _records: TargetRecords | None = None
    _stacked: ManyFits | None = None

    _shortcut = None
    predict, residuals, score = Fit.predict, Fit.residuals, Fit.score
    to_dict, to_frame, to_polars = Fit.to_dict, Fit.to_frame, Fit.to_polars
    to_sql, to_expr = Fit.to_sql, Fit.to_expr

    def _contents(self) -> Payload:
        parts = [part.__reduce__()[1][0] for part in self._parts]
        return {**Saved._contents(dataclasses.replace(self, _parts=())), "parts": parts}

    @classmethod
    def _from_contents(cls, payload: Payload) -> Any:
        return read(payload, cls, {"no products": 1})  # each part has the limits of its own kind

    def _of_records(self, targets: Iterable[int]) -> list[Fit]:
        assert self._stacked is not None
        assert self._records is not None
        model = self._stacked._fit
        enough = (t for t in targets if self._counts[0, t] >= model.min_nobs)
        return [_fit_of_sums(self._records.moments(t), model.fit_intercept) for t in enough]

    @functools.cached_property
    def _fits(self) -> list[Any]:
        return list(self._parts) or self._of_records(range(len(self._schema.targets)))

    @functools.cached_property
    def _aliased_fits(self) -> list[Any]:
        """Records give NaN for an aliased column, where an ordinary fit gives 0."""
        assert self._stacked is not None
        return self._of_records(np.flatnonzero(np.isnan(self._stacked.params[0]).any(axis=0)))

    @functools.cached_property
    def _first(self) -> Any:
        return (self._parts or self._of_records([int(self._counts[0].argmax())]))[0]

    def _fit_of(self, t: int) -> Fit | None:
        name = self._schema.targets[t]
        fits = self._parts or self._of_records([t])
        return next((fit for fit in fits if name in fit._schema.targets), None)

    def _holding(self, target: str | int | None) -> tuple[Any, int]:
        """The ordinary fit that has this target, and its position there. It takes all of y."""
        name = self.targets[t := self._schema.target_index(target)]
        if (fit := self._fit_of(t)) is None:
            raise DataError(f"the target {name!r} has too few rows to be fitted")
        schema = dataclasses.replace(fit._schema, among=self._schema.targets)
        moments = dataclasses.replace(fit._moments, schema=schema)
        return dataclasses.replace(fit, _moments=moments), fit.targets.index(name)

    @functools.cached_property
    def _names(self) -> Names:
        first = ["Intercept"] * self._first._solution.fit_intercept
        features = dict.fromkeys(
            () if isinstance(self._first, CohortFit) else self._schema.features
        )
        features.update((name, None) for fit in self._parts for name in fit.names[len(first) :])
        return {"m": [*first, *features], "p": list(features)}

    def _stack(self, name: str, value: Callable[[Any], Any], fits: list[Any]) -> Any:
        schema, pieces = self._schema, []
        for fit in fits:
            names = {"m": fit.names, "p": fit.names[fit._solution.fit_intercept :]}
            pieces.append((schema.target_positions(fit.targets), value(fit), names))
        return stacked(name, pieces, self._names, len(schema.targets))

    def _result(self, name: str, value: Callable[[Any], Any]) -> Any:
        if self._stacked is None or name not in OF_RECORDS:
            result = self._stack(name, value, self._fits)
        else:
            result = value(self._stacked)[0].copy()
            if fits := self._aliased_fits:
                own = self._schema.target_positions([fit.targets[0] for fit in fits])
                result[..., own] = self._stack(name, value, fits)[..., own]
        result = self._with_axes(result)
        return result.view(ByPosition) if name in OF_RECORDS[:4] else result

    def _with_axes(self, result: Any) -> Any:
        if isinstance(result, dict):
            return type(result)({key: self._with_axes(own) for key, own in result.items()})
        if dataclasses.is_dataclass(result) and not isinstance(result, type):
            return type(result)(**self._with_axes(vars(result)))
        return self._schema.with_axes(result)

    @property
    def targets(self) -> list[str]:
        """The name of each target, in C's order if they have several axes."""
        return list(self._schema.targets)

    @property
    def names(self) -> list[str]:
        """The name of each of ``params``. A target that lacks a level has NaN for its dummy."""
        return list(self._names["m"])

    @property
    def nobs(self) -> Any:
        """Each target's number of observations."""
        return self._schema.with_axes(self._counts[0].copy())

    @property
    def n_dropped(self) -> Any:
        """Each target's number of rows left out for a missing value."""
        return self._schema.with_axes(self._counts[1].copy())

    @property
    def coef(self) -> Floats:
        """The slopes."""
        return np.asarray(self._attribute("params"))[int(self._first._solution.fit_intercept) :]

    @functools.cached_property
    def _weights_and_ssr(self) -> tuple[Floats, Floats]:
        """From the records' R², wherever that leaves digits enough."""
        assert self._stacked is not None
        assert self._records is not None
        weights, squares = grouping.spreads(len(self._schema.features), self._records.records)
        unexplained = 1 - self._stacked.rsquared[0]
        ssr = squares * unexplained
        for fit in self._of_records(np.flatnonzero(~(unexplained > LEAST_UNEXPLAINED))):
            ssr[self._schema.target_positions(fit.targets)] = fit.ssr
        return weights, ssr

    def _attribute(self, name: str) -> Any:
        if name in SAME_FOR_ALL:
            return getattr(self._first, name)
        if name == "intercept" and self._first._solution.fit_intercept:
            return self._attribute("params")[0]
        if name in ("rank", "df_resid") and self._stacked is not None:
            rank = np.isfinite(self._stacked.params[0]).sum(axis=0)
            df_resid = np.where(rank > 0, self._counts[0] - rank, 0)
            return self._schema.with_axes(rank if name == "rank" else df_resid)
        if name in OF_SSR and self._records and self._first._solution.fit_intercept:
            weights, ssr = self._weights_and_ssr
            if name == "scale":
                return ratio(self._schema.with_axes(ssr), self._attribute("df_resid"))
            return self._schema.with_axes(ssr.copy() if name == "ssr" else np.sqrt(ssr / weights))
        if not callable(method := getattr(type(self._first), name)):
            return self._result(name, lambda fit: getattr(fit, name))
        if name == "predict_interval":
            return functools.partial(method, dataclasses.replace(self, _parts=tuple(self._fits)))
        return getattr(self, f"_{name}", None) or (
            lambda *given, **more: self._result(name, lambda f: getattr(f, name)(*given, **more))
        )

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *(n for n in dir(self._first) if n[0] != "_")})

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(type(self._first), name):
            raise no_attribute(self, name)
        return self._attribute(name)

    def _compare(self, smaller: Any) -> Any:
        theirs = {name: fit for fit in getattr(smaller, "_fits", ()) for name in fit.targets}

        def compared(fit: Any) -> Any:
            found = [theirs.get(name) for name in fit.targets]
            if not all(found) or len({own.nobs for own in found if own}) > 1:
                raise ValueError("compare() needs two fits of the same targets, with the same gaps")
            return fit.compare(_regrouped(fit._schema.targets, found))

        return self._result("compare", compared)

    def _path(self, alphas: Any = 100) -> tuple[Floats, Floats]:
        path = functools.cache(lambda fit: fit.path(alphas))
        grids = self._result("alphas", lambda fit: path(fit)[0])
        return grids, self._result("coef_path", lambda fit: path(fit)[1])

    @functools.cached_property
    def _predictor(self) -> Predictors:
        parts = tuple(fit._predictor for fit in self._parts) or self._predictors_of_records()
        return Predictors(self._schema, parts[0].model, absorbed=parts[0].absorbed, parts=parts)

    def _predictors_of_records(self) -> tuple[Predictor, ...]:
        """Targets share one, unless they have aliased columns or are unlike in their ranges."""
        assert self._stacked is not None
        assert self._records is not None
        whole = np.isfinite(self._stacked.params[0]).all(axis=0)
        ranges = grouping.ranges(self._records.records, len(self._schema.features))
        least, most = ranges[first := int(np.argmax(whole * self._counts[0]))]
        alike = whole & (abs(ranges - ranges[first]) <= (most - least) / 4).all(axis=(1, 2))
        others = tuple(fit._predictor for fit in self._of_records(np.flatnonzero(~alike)))
        if not alike.any():
            return others
        shared = [first, *(t for t in np.flatnonzero(alike).tolist() if t != first)]
        models = GroupPredictor.of(self._records.as_groups, self._stacked._fit, 1).models
        lines = models[shared, :, :, 0, 0].transpose(2, 0, 1)
        model = Linear(lines[..., :-1].copy(), lines[..., -1].copy())
        scope = self._of_records([first])[0]._predictor.scope
        return Predictor(self._schema.of_targets(shared), model, scope), *others

    def _half_width(self, kind: str, alpha: float) -> list[HalfWidth]:
        return [fit._half_width(kind, alpha) for fit in self._fits]

    def summary(self, alpha: float = 0.05, *, target: str | int | None = None) -> Summary:
        """The report of each of the first ten targets, or of the one that is asked for.

        >>> fits = lf.ols([0, 1, 2], [[1, 1], [3, 2], [5, np.nan]], missing="drop")
        >>> "y1 = 1 + 1·x0" in str(fits.summary(target="y1"))
        True
        """
        names, reports = self.targets, []
        chosen = range(len(names)) if target is None else [self._schema.target_index(target)]
        for t in chosen[:MAX_TARGETS]:
            if fit := self._fit_of(t):
                reports.append(fit.summary(alpha, target=names[t]))
            else:
                note = f"Its rows are too few to be fitted: {self._counts[0, t]:,}."
                reports.append(laid_out([Heading(f"No fit of {labels(names)[t]}"), Notes([note])]))
        if len(chosen) > MAX_TARGETS:
            reports.append(laid_out([Notes([only_the_first(len(names))])]))
        return in_sequence(reports)

    def to_list(self) -> list[TableColumn]:
        """A column for each target that has a fit. ``maketables.ETable([fit])`` calls this."""
        columns = {own.fit.targets[own.target]: own for fit in self._fits for own in fit.to_list()}
        return [columns[name] for name in self.targets if name in columns]

    def __repr__(self) -> str:
        rows, names = count_range(self._counts[0]), listing(self.names)
        return f"Fits of {names} for {len(self.targets):,} targets, each on {rows} rows"


def _regrouped(targets: tuple[str, ...], fits: list[Any]) -> Any:
    """One fit of these targets, given each one's. Records part even targets with the same gaps."""
    if (first := fits[0])._schema.targets == targets or type(first) is not OLSFit:
        return first
    sums = Sums(first._moments.n_features, len(targets))
    for t, (name, fit) in enumerate(zip(targets, fits, strict=True)):
        sums.put_targets(t, fit._moments.of_target(fit.targets.index(name)).sums)
    schema = dataclasses.replace(first._schema, targets=targets)
    return _fit_of_sums(
        Moments(schema, sums, first._moments.roundoff), first._solution.fit_intercept
    )


def _fit_of_sums(moments: Moments, fit_intercept: bool) -> OLSFit:
    with quietly():
        own = least_squares(moments, fit_intercept)
    return OLSFit(own.moments, own.solution, own.classical)

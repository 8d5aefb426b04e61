"""Many fits at once: one for each group, or for each row's window."""

import dataclasses
import functools
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Unpack

import numpy as np

from linreg_fast._core.errors import check_choice, listing
from linreg_fast._core.labels import LabelIndex, label_list
from linreg_fast._core.libraries import require
from linreg_fast._core.time.zones import as_given, for_pandas
from linreg_fast._core.types import Array, Floats
from linreg_fast._passes.groups import GroupSums, by_target
from linreg_fast._passes.predicting.group_predictor import GroupPredictor
from linreg_fast._results import wording
from linreg_fast._results.export import polars_frame
from linreg_fast._results.ols import OLSFit
from linreg_fast._results.penalised import PenalisedFit
from linreg_fast._results.sections import Figures, Heading, Notes, laid_out
from linreg_fast._solvers import penalised
from linreg_fast._solvers.covariance import critical_values, t_pvalue
from linreg_fast._solvers.ols import least_squares
from linreg_fast._sources.recognise import open_source, with_data_in_place
from linreg_fast._sources.request import Reading, Request
from linreg_fast._standard_errors.by_group import GroupErrors
from linreg_fast._storage.archive import Payload
from linreg_fast._storage.labels import PandasIndex, write_index
from linreg_fast._storage.saved import Saved
from linreg_fast._sums.aliasing import Aliasing
from linreg_fast._sums.schema import Schema
from linreg_fast._sums.small_fits import Estimates, SmallFit

# A notebook shows so many groups, parameters and targets.
SHOWN_GROUPS, SHOWN_PARAMS, SHOWN_TARGETS = 10, 6, 3


@dataclass(frozen=True, eq=False, repr=False)
class ManyFits(Saved):
    """Read-only arrays with a row for each fit, and a last axis for the targets if y was 2-D.

    What a fit cannot identify is NaN: everything with fewer than ``min_nobs`` observations, and
    otherwise the coefficient of an aliased column. Without rows of a category's reference level,
    so is every coefficient that is measured against that level.
    """

    _schema: Schema
    _fit: SmallFit
    _estimates: Estimates
    _latest_version = 2

    def _contents(self) -> Payload:
        """Version 0.2 would take ridge for least squares, and robust errors for classical ones."""
        plain = not self._fit.alpha and self.cov_type == "nonrobust"
        return {**super()._contents(), "version": 1 if plain else 2}

    def _shaped(self, values: Array) -> Array:
        view = np.moveaxis(values, 0, -1) if self._schema.several_targets else values[0]
        view.flags.writeable = False
        return view

    def __len__(self) -> int:
        return int(self._estimates.nobs.shape[1])

    @property
    def names(self) -> list[str]:
        """The name of each column of ``params``."""
        return self._schema.param_names(self._fit.fit_intercept)

    @property
    def targets(self) -> list[str]:
        """The names of the targets."""
        return list(self._schema.targets)

    @property
    def params(self) -> Floats:
        """The intercept, if there is one, then the slopes."""
        return self._shaped(self._estimates.params)

    @property
    def bse(self) -> Floats:
        """Their standard errors; NaN for ridge."""
        return self._shaped(self._estimates.bse)

    @property
    def cov_type(self) -> str:
        """The kind of those errors."""
        return "nonrobust"

    @property
    def rsquared(self) -> Floats:
        """R², centred if the columns span a constant."""
        return self._shaped(self._estimates.rsquared)

    @property
    def nobs(self) -> Array:
        """The number of usable rows; with frequency weights, their sum."""
        return self._shaped(self._estimates.nobs)

    @property
    def _df(self) -> Array:
        return self._estimates.degrees[:, :, None] * (np.nan if self._fit.alpha else 1)

    @property
    def df_resid_inference(self) -> Array:
        """The degrees of freedom of t, for each of ``params``."""
        return self._shaped(np.broadcast_to(self._df, self._estimates.params.shape))

    @property
    def _tvalues(self) -> Floats:
        with np.errstate(divide="ignore", invalid="ignore"):
            return self._estimates.params / self._estimates.bse

    @functools.cached_property
    def tvalues(self) -> Floats:
        """``params / bse``."""
        return self._shaped(self._tvalues)

    @functools.cached_property
    def pvalues(self) -> Floats:
        """Two-sided, from the t distribution."""
        return self._shaped(t_pvalue(self._tvalues, self._df))

    def conf_int(self, alpha: float = 0.05) -> Floats:
        """The lower and upper confidence limits, along a third axis.

        >>> lf.ols_by([0, 0, 1, 1], [0, 2, 2, 4], by=["a"] * 4).conf_int().round(1).tolist()
        [[[-3.3, 5.3], [-4.1, 8.1]]]
        """
        # The quantile is slow to compute, and few of the degrees of freedom differ.
        estimates, df = self._estimates, self._df.round(6 if self.cov_type == "nonrobust" else 12)
        distinct, positions = np.unique(df, return_inverse=True)
        width = critical_values(alpha, distinct)[positions].reshape(df.shape) * estimates.bse
        return self._shaped(np.stack([estimates.params - width, estimates.params + width], axis=3))

    def _table(self) -> dict[tuple[str, ...], Array]:
        """The columns of a frame, by target if there are several, by field and by name."""
        estimates = self._estimates
        columns: dict[tuple[str, ...], Array] = {}
        for t, target in enumerate(self.targets):
            prefix = (target,) if self._schema.several_targets else ()
            for field in "params", "bse":
                values = getattr(estimates, field)[t]
                columns |= {(*prefix, field, n): values[:, j] for j, n in enumerate(self.names)}
            for field in "rsquared", "nobs", "forecast":
                if getattr(estimates, field) is not None:
                    columns[(*prefix, field, "")] = getattr(estimates, field)[t]
        return columns

    def _polars(self, labels: list[tuple[str, Array]]) -> Any:
        flat = [(".".join(filter(None, path)), values) for path, values in self._table().items()]
        return polars_frame(labels + flat)

    def _frame(self, index: Any) -> Any:
        pandas, columns = require("pandas", "formula"), self._table()
        # With levels in order of appearance, pandas takes the columns as sorted, and looks them
        # up without a warning.
        levels = (np.array(level, object) for level in zip(*columns, strict=True))
        codes, labels = zip(*map(pandas.factorize, levels), strict=True)
        frame = pandas.DataFrame(dict(enumerate(columns.values())), index=index)
        return frame.set_axis(pandas.MultiIndex(labels, codes), axis=1)


@dataclass(frozen=True, eq=False, repr=False)
class GroupFits(ManyFits, format="group fits"):
    """The result of :func:`ols_by`, with a row for each of the sorted ``keys``.

    Examples
    --------
    >>> fits = lf.ols_by([0, 1, 0, 1, 2], [1, 3, 5, 4, 3], by=["b", "b", "a", "a", "a"])
    >>> fits.keys.tolist(), fits.nobs.tolist()
    (['a', 'b'], [3, 2])
    """

    _sums: GroupSums
    _order: Annotated[Array, "n", np.int64]
    _by: tuple[str, ...] | None  # the columns that hold the labels
    _errors: GroupErrors | None = None  # unless they are classical
    _degrees: Annotated[Floats, "k n m"] | None = None  # of those errors

    @property
    def cov_type(self) -> str:
        """The kind of the standard errors."""
        return self._errors.kind if self._errors else "nonrobust"

    @property
    def _df(self) -> Array:
        return super()._df if self._degrees is None else self._degrees

    def _contents(self) -> Payload:
        records = by_target(self._sums.records, len(self._sums.roundoff), len(self.targets))
        sums = dataclasses.replace(self._sums, records=records)
        return ManyFits._contents(dataclasses.replace(self, _sums=sums))

    @property
    def _columns(self) -> list[Array]:
        return [column[self._order] for column in self._sums.groups.columns]

    @property
    def keys(self) -> Array:
        """The groups' labels; records, if they are in several columns."""
        columns = list(map(as_given, self._columns))
        names = self._by or [f"f{j}" for j in range(len(columns))]
        fields = [(name, column.dtype) for name, column in zip(names, columns, strict=True)]
        return columns[0] if len(columns) == 1 else np.rec.fromarrays(columns, fields)

    def fit(self, key: Any, target: str | int | None = None) -> Any:
        """One group's full fit, with no row read again. ``fits[key]`` is short for it.

        It is an :class:`OLSFit` with the same kind of errors, or for ridge a :class:`PenalisedFit`.

        >>> fits = lf.ols_by([0, 1, 0, 1], [1, 3, 5, 4], by=["a", "a", "b", "b"])
        >>> fits.fit("b").params.round(6).tolist()
        [5.0, -1.0]
        """
        sums, intercept, alphas = self._sums, self._fit.fit_intercept, np.array([self._fit.alpha])
        t, code = self._schema.target_index(target), sums.groups.code_of(key)
        if code < 0:
            raise KeyError(key)
        moments, ridge = sums.moments(code, t), penalised.Penalty(None, intercept)
        if self._fit.alpha:
            return PenalisedFit(moments, penalised.solve(moments, ridge, alphas)[0], ridge, alphas)
        fitted = least_squares(moments, intercept)
        covariance = fitted.classical
        if self._errors:
            covariance = self._errors.covariance(sums, code, slice(t, t + 1), covariance)
        aliasing = Aliasing.of(fitted.moments, fitted.classical.whitening)
        unknown = aliasing.unanchored() if aliasing else ()
        return OLSFit(fitted.moments, fitted.solution, covariance, _unknown=unknown)

    __getitem__ = fit
    __iter__ = None  # or else Python would iterate by asking for the keys 0, 1, 2, ...

    def __contains__(self, key: Any) -> bool:
        return self._sums.groups.code_of(key) >= 0

    def predict(
        self,
        X: Any = None,
        *,
        by: Any = None,
        keep: Any = None,
        unseen: Literal["raise", "nan"] = "raise",
        **reading: Unpack[Reading],
    ) -> Any:
        """Predict each row's y by the fit of its own group, in the order of the rows.

        A row gives NaN if its group had fewer than ``min_nobs`` rows, or if it breaks the relation
        for which a column was aliased in its group, as a level that the group lacked does.

        >>> fits = lf.ols_by([0, 1, 0, 1], [1, 3, 5, 4], by=["a", "a", "b", "b"])
        >>> fits.predict([0.5, 0.5], by=["a", "b"]).round(6).tolist()
        [2.0, 4.5]

        Parameters
        ----------
        by : labels of shape (n_rows,), a column name, or several of either, optional
            Each row's group. By default, the columns that the fits were made by.
        unseen : {"raise", "nan"}
            What a row gives if its label is not among the ``keys``, or no group had its level.

        The other arguments and the result are those of :meth:`OLSFit.predict`.
        """
        request = Request.of(X, None, reading, weighted=False, needs_y=False)
        return self._per_row(request, by, keep, unseen)

    def residuals(
        self,
        X: Any = None,
        y: Any = None,
        *,
        by: Any = None,
        keep: Any = None,
        unseen: Literal["raise", "nan"] = "raise",
        **reading: Unpack[Reading],
    ) -> Any:
        """``y - predict(X)`` for each row, unweighted, with no digits lost to the subtraction.

        >>> fits = lf.ols_by([0, 1, 0, 1], [1, 3, 5, 4], by=["a", "a", "b", "b"])
        >>> fits.residuals([0, 0], [2, 2], by=["a", "b"]).round(6).tolist()
        [1.0, -3.0]
        """
        return self._per_row(Request.of(X, y, reading, weighted=False), by, keep, unseen)

    def _per_row(self, request: Request, by: Any, keep: Any, unseen: str) -> Any:
        check_choice("unseen", unseen, ("raise", "nan"))
        request = dataclasses.replace(
            request,
            known=dataclasses.replace(self._schema, weights=None),
            keys={} if by is None else {"by": by},
            fixed_columns=True,
            takes_unseen=unseen == "nan",
        )
        request = with_data_in_place(request)
        if request.data is not None and self._by:
            given = request.key_columns().get("by", self._by)
            if sorted(given) == sorted(self._by):  # in any order
                request = dataclasses.replace(request, keys={"by": self._by})
        width = self._sums.groups.width
        if len(request.key_columns().get("by", ())) != width:
            raise TypeError(f"these fits need each row's group: pass by= with {width} column(s)")
        source, cache = open_source(request, keep=keep), vars(self)
        if "_predictor" not in cache:  # not a cached property, which could not obey n_threads
            cache["_predictor"] = GroupPredictor.of(self._sums, self._fit, request.threads)
        name = "residual" if request.needs_y else "prediction"
        return cache["_predictor"].per_row(source, name, allow_unseen=request.takes_unseen)

    def to_polars(self) -> Any:
        """A Polars frame of the keys, and then of columns such as "params.x" and "nobs".

        >>> lf.ols_by([0, 1], [1, 3], by=["a", "a"]).to_polars().columns
        ['by', 'params.Intercept', 'params.x0', 'bse.Intercept', 'bse.x0', 'rsquared', 'nobs']
        """
        names = self._by or _label_names(len(self._columns))
        columns = (column[self._order] for column in self._sums.groups.given_columns())
        return self._polars(list(zip(names, columns, strict=True)))

    def to_frame(self) -> Any:
        """A pandas frame indexed by key, in which ``frame["params"]`` has a column per name.

        >>> fits = lf.ols_by([0, 1, 0, 1], [1, 3, 5, 4], by=["a", "a", "b", "b"])
        >>> fits.to_frame()["params"]["x0"].round(6).to_dict()
        {'a': 2.0, 'b': -1.0}
        """
        pandas = require("pandas", "formula")
        index = pandas.MultiIndex.from_arrays(list(map(for_pandas, self._columns)), names=self._by)
        return self._frame(index if index.nlevels > 1 else index.get_level_values(0))

    def __repr__(self) -> str:
        keys = listing(label_list([column[:9] for column in self._columns])[:3])
        more = ", …" if len(self) > 3 else ""
        return f"Fits of {listing(self.names)} for {len(self):,} group(s): {keys}{more}"

    def _repr_html_(self) -> str:
        found, names = self._estimates[:, :SHOWN_GROUPS], wording.labels(self.names[:SHOWN_PARAMS])
        keys = zip(*(label_list([own[:SHOWN_GROUPS]]) for own in self._columns), strict=True)
        rows = wording.labels([", ".join(map(str, key)) for key in keys])
        by, sections = ", ".join(wording.labels(self._by or ["group"])), list[Any]()
        for t, target in enumerate(wording.labels(self.targets[:SHOWN_TARGETS])):
            columns = {}
            for j, name in enumerate(names):  # spaces keep apart titles that would be the same
                columns[name] = list(map(wording.number, found.params[t, :, j]))
                if not self._fit.alpha:
                    errors = found.bse[t, :, j]
                    columns[" " * j + " ±"] = [wording.number(error, 3) for error in errors]
            columns["R² "] = [wording.number(value, 3) for value in found.rsquared[t]]
            columns["rows "] = [f"{count:,}" for count in found.nobs[t]]
            sections += [Heading(f"{target} by {by}"), Figures(rows, columns)]
        sizes = {"group": len(self), "parameter": len(self.names), "target": len(self.targets)}
        whole = ", ".join(wording.counted(count, noun) for noun, count in sizes.items())
        kind = f"Ridge, with alpha {self._fit.alpha:g}" if self._fit.alpha else ""
        kind = kind or f"± is the standard error ({self.cov_type})"
        return laid_out([*sections, Notes([f"{kind}. to_frame() has all: {whole}."])])._repr_html_()


@dataclass(frozen=True, eq=False, repr=False)
class RollingFits(ManyFits, format="rolling fits"):
    """The result of :func:`rolling_ols`, with a row for each input row.

    Examples
    --------
    >>> fits = lf.rolling_ols([0, 1, 2, 3], [0, 1, 4, 9], window=2)
    >>> fits.forecast.round(6).tolist()  # by the line through the two rows before
    [nan, nan, 2.0, 7.0]
    """

    _groups: LabelIndex | None
    _codes: Annotated[Array, "n", np.int32] | None
    _times: Array | None
    _index: PandasIndex | None  # of the input, if it had one

    def _contents(self) -> Payload:
        return {**super()._contents(), "index": write_index(self._index)}

    @functools.cached_property
    def time(self) -> Array | None:
        """Each row's time, masked where missing, if ``time=`` was given."""
        return None if self._times is None else as_given(self._times)

    @property
    def forecast(self) -> Floats:
        """Each row's prediction by the fit of the row before it, which has not seen it."""
        assert self._estimates.forecast is not None
        return self._shaped(self._estimates.forecast)

    @property
    def by(self) -> tuple[Array, ...] | None:
        """Each row's labels, masked where missing, if ``by=`` was given."""
        if self._groups is None:
            return None
        return tuple(self._of_rows(as_given(column)) for column in self._groups.columns)

    def _of_rows(self, labels: Array) -> Array:
        """From a label for each group to a label for each row."""
        assert self._codes is not None
        missing = self._codes < 0
        column = (labels if len(labels) else np.zeros(1, labels.dtype))[self._codes]
        return np.ma.MaskedArray(column, missing) if missing.any() else column

    def to_frame(self) -> Any:
        """A pandas frame, with the input's index. ``frame["params"]`` has a column per name.

        >>> fits = lf.rolling_ols([0, 1, 2, 3], [0, 1, 4, 9], window=2)
        >>> fits.to_frame()["params"]["x0"].round(6).tolist()
        [nan, 1.0, 3.0, 5.0]
        """
        return self._frame(self._index)

    def to_polars(self) -> Any:
        """A Polars frame of "by" and "time", if given, and of columns such as "params.x".

        >>> fits = lf.rolling_ols([0, 1, 2, 3], [0, 1, 4, 9], window=2)
        >>> fits.to_polars()["params.x0"].round(6).to_list()
        [None, 1.0, 3.0, 5.0]
        """
        labels = list(map(self._of_rows, self._groups.given_columns() if self._groups else ()))
        columns = list(zip(_label_names(len(labels)), labels, strict=True))
        return self._polars(columns + ([] if self._times is None else [("time", self._times)]))

    def __repr__(self) -> str:
        return f"Rolling fits of {listing(self.names)} for {len(self):,} row(s)"


def _label_names(count: int) -> list[str]:
    """For columns of labels whose own names are not known."""
    return ["by"] if count == 1 else [f"by{j}" for j in range(count)]

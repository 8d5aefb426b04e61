"""What every fitted model offers."""

import dataclasses
import functools
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Unpack

import numpy as np

from linreg_fast._core.errors import TooFewRows
from linreg_fast._core.types import Floats, PerTarget, Unseen
from linreg_fast._passes.predicting.predictor import Predictor, Predictors
from linreg_fast._passes.predicting.scope import Scope
from linreg_fast._passes.predicting.shortcut import Shortcut
from linreg_fast._results import export
from linreg_fast._results.expressions import Prediction
from linreg_fast._results.expressions.languages import Polars, Sql
from linreg_fast._results.hints import ByPosition, no_attribute
from linreg_fast._results.reports import Report
from linreg_fast._results.sections import Summary
from linreg_fast._results.tables import TableColumn
from linreg_fast._results.wording import equation, printable
from linreg_fast._solvers import cv, held_out
from linreg_fast._solvers.ols import Solution
from linreg_fast._sources.request import Options, Reading, Request
from linreg_fast._storage.saved import Saved
from linreg_fast._sums.aliasing import Aliasing
from linreg_fast._sums.model import ratio
from linreg_fast._sums.moments import Moments
from linreg_fast._sums.patterns import ByPattern, aligned
from linreg_fast._sums.schema import Schema
from linreg_fast._sums.summed import AllSums, overall, statistics_in


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Saved):
    """A fitted linear model. It is immutable, can be saved or pickled, and holds none of the rows.

    With a 2-D ``y``, every result has one more axis, last, for the targets.

    Examples
    --------
    >>> fit = lf.ols([0, 1, 2], [1, 3, 5])
    >>> fit.names, fit.params.round(6).tolist(), fit.nobs
    (['Intercept', 'x0'], [1.0, 2.0], 3)
    """

    _moments: Moments
    _solution: Solution
    _report: ClassVar[type[Report]]
    _title: ClassVar[Any] = "Least-squares fit"

    @property
    def _schema(self) -> Schema:
        return self._moments.schema

    @property
    def _raw_moments(self) -> Moments:
        """The moments of the columns as given, before any effects were absorbed."""
        return self._moments

    @property
    def _params(self) -> Floats:
        """(n_params, n_targets)"""
        model = self._solution.model
        slopes = model.coef[0].T
        with_intercept = self._solution.fit_intercept
        return np.concatenate([model.intercept[:1], slopes]) if with_intercept else slopes

    @property
    def _slopes(self) -> Floats:
        return self._params[int(self._solution.fit_intercept) :]

    def _per_slope(self, values: Floats) -> Floats:
        """From a value for each feature. Only ``sunab()`` has other slopes than its features'."""
        return values

    @property
    def _tss(self) -> Floats:
        return self._solution.total_squares(self._moments)

    @property
    def _overall_tss(self) -> Floats:
        """About y's overall mean, whatever intercept or effects the model has."""
        return self._raw_moments.squares[self._moments.n_features :]

    @functools.cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self._schema, self._solution.model, Scope(self._moments, self._aliasing))

    @functools.cached_property
    def _shortcut(self) -> Shortcut | None:
        return Shortcut(self._predictor)

    @property
    def _aliasing(self) -> Aliasing | None:
        return None

    def _holding(self, target: str | int | None) -> tuple[Any, int]:
        """The ordinary fit that has this target, and its position there."""
        return self, self._schema.target_index(target)

    def _of_target(self, values: Any, t: int) -> Any:
        """One target's part of a public result."""
        return np.take(values, t, axis=-1) if self._schema.several_targets else values

    @property
    def targets(self) -> list[str]:
        """The name of each target."""
        return list(self._schema.targets)

    @property
    def names(self) -> list[str]:
        """The name of each of ``params``."""
        return self._schema.param_names(self._solution.fit_intercept)

    @property
    def params(self) -> Floats:
        """The intercept, if there is one, then the slopes."""
        return self._schema.per_target(self._params).view(ByPosition)

    @property
    def coef(self) -> Floats:
        """The slopes."""
        return self._schema.per_target(self._slopes)

    @property
    def intercept(self) -> PerTarget:
        """The intercept; 0 if none was fitted."""
        return self._schema.per_target(
            self._params[0] if self._solution.fit_intercept else self._solution.model.intercept[0]
        )

    @property
    def coef_standardized(self) -> Floats:
        """The change in y per standard deviation (ddof 0) of each feature."""
        deviations = self._per_slope(self._raw_moments.deviations)
        return self._schema.per_target(self._slopes * deviations[:, None])

    @property
    def nobs(self) -> int:
        """The number of rows with positive weight; with frequency weights, their sum."""
        return self._moments.n_obs

    @property
    def n_dropped(self) -> int:
        """The number of rows left out for a missing value."""
        return self._moments.sums.n_dropped

    @property
    def ssr(self) -> PerTarget:
        """The weighted sum of squared residuals."""
        return self._schema.per_target(self._solution.ssr)

    @property
    def rsquared(self) -> PerTarget:
        """R²: centred if the model spans a constant, and else uncentred. NaN for a constant y."""
        return self._schema.per_target(ratio(self._solution.explained, self._tss))

    @property
    def rmse(self) -> PerTarget:
        """The root of the weighted mean of the squared residuals, in the unit of y."""
        return self._schema.per_target(np.sqrt(self._solution.ssr / self._moments.sums.weight))

    def predict(
        self,
        X: Any = None,
        *,
        keep: Any = None,
        absorb: Any = None,
        unseen: Unseen = "raise",
        **reading: Unpack[Reading],
    ) -> Any:
        """Predict y for new rows.

        >>> lf.ols([0, 1, 2], [1, 3, 5]).predict([0.5, 1.5]).round(6).tolist()
        [2.0, 4.0]

        Parameters
        ----------
        X : array of shape (n_rows, n_features), or a table with the fit's named columns
            Also one record such as ``{"x": 1.5, "g": "north"}``, a list of records, or the one
            number that a model of one column needs.
        data : table, optional
            The same as passing it for ``X``.
        keep : column name or list of them, optional
            Give an Arrow stream of these columns of the table, and then "prediction". The rows
            are read as the stream is, so memory does not grow with them.
        absorb : labels of shape (n_rows,), or a column name, optional
            Each row's level, if the fit absorbed effects; by default, the fit's own column.
        unseen : {"raise", "nan", "mean"}
            For a level, or a combination of levels, that the fit has no rows of: an error, NaN,
            or the mean over the levels of the training rows.
        missing : {"raise", "drop"}, optional
            With "drop", a row with a missing value gives NaN. By default, as in the fit.
        n_threads, progress, na_values, encoding, decimal, date_order, keep_default_na
            As in :func:`ols`.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_targets)
            With ``keep``, a ``pyarrow.RecordBatchReader``, which has null for NaN.

        Warns
        -----
        ExtrapolationWarning
            If over 5% of the rows lie beyond the training range by more than half its width, or
            if a row breaks the relation for which a column was aliased.
        """
        if not reading and absorb is None and keep is None and unseen == "raise":
            predictions = shortcut.predictions(X) if (shortcut := self._shortcut) else None
            if predictions is not None:
                return predictions
        request = Request.of(X, None, reading, weighted=False, known=self._schema, needs_y=False)
        predictor = self._predictor.taking(unseen)
        return predictor.predictions(predictor.open(request, absorb, keep))

    def residuals(
        self,
        X: Any = None,
        y: Any = None,
        *,
        keep: Any = None,
        absorb: Any = None,
        unseen: Unseen = "raise",
        **reading: Unpack[Reading],
    ) -> Any:
        """``y - predict(X)`` for each row, unweighted, with no digits lost to the subtraction.

        >>> lf.ols([0, 1, 2], [1, 3, 5]).residuals([1, 2], [4, 3]).round(6).tolist()
        [1.0, -2.0]
        """
        known = dataclasses.replace(self._schema, weights=None)
        request = Request.of(X, y, reading, weighted=False, known=known)
        predictor = self._predictor.taking(unseen)
        return predictor.residuals(predictor.open(request, absorb, keep))

    def score(
        self,
        X: Any = None,
        y: Any = None,
        *,
        absorb: Any = None,
        unseen: Unseen = "raise",
        **options: Unpack[Options],
    ) -> PerTarget:
        """R² on the given rows, about the mean of their own y. NaN if that y is constant.

        ``X`` may be the :class:`SufficientStats` of those rows, or a list of such.
        With ``unseen="nan"``, rows of unseen levels are left out.

        >>> round(lf.ols([0, 1, 2], [1, 3, 5]).score([0, 1], [0, 4]), 6)  # 1 - 2 / 8
        0.75
        """
        known, predictor = self._schema, self._predictor.taking(unseen)
        others = {"y": y, "absorb": absorb, "unseen": None if unseen == "raise" else unseen}
        if parts := statistics_in(X, {**others, **options}):
            if predictor.absorbed:
                raise TypeError("a fit with absorbed effects is scored on rows, not on statistics")
            scores = _scores_on_sums(predictor, [part._stored for part in parts])
            return known.with_axes(known.per_target(scores))
        request = Request.of(
            X, y, options, known=known, weights_type="analytic", extra_columns=True
        )
        return known.with_axes(known.per_target(predictor.score(predictor.open(request, absorb))))

    def summary(self, alpha: float = 0.05, *, target: str | int | None = None) -> Summary:
        """A report that prints as text, and shows as HTML in a notebook.

        >>> print(lf.ols([0, 0, 1, 1], [0, 2, 2, 4]).summary())
        Least-squares fit
        ...
        y = 1 + 2·x0
        ...

        Parameters
        ----------
        alpha : float
            The confidence intervals have level ``1 - alpha``. A penalised fit has none.
        target : name or position, optional
            The one target to report on. By default, the first ten.
        """
        return self._report(self, alpha).summary(target)

    def to_dict(self) -> dict[str, Any]:
        """The results by attribute name, as strict JSON: None stands for NaN and infinity.

        >>> lf.ols([0, 1, 2], [1, 3, 5]).to_dict()["names"]
        ['Intercept', 'x0']
        """
        return export.to_dict(self)

    def to_frame(self, alpha: float = 0.05) -> Any:
        """The coefficient table as a pandas DataFrame, with intervals of level ``1 - alpha``.

        It is indexed by name, or with a 2-D ``y`` by target and name.

        >>> lf.ols([0, 1, 2], [1, 3, 5]).to_frame()["params"].round(6).to_dict()
        {'Intercept': 1.0, 'x0': 2.0}
        """
        return export.to_frame(self, alpha)

    def to_polars(self, alpha: float = 0.05) -> Any:
        """The table of :meth:`to_frame` for Polars, with its index as columns and null for NaN.

        >>> lf.ols([0, 0, 1, 1], [0, 2, 2, 4]).to_polars().columns
        ['name', 'params', 'bse', 'tvalues', 'pvalues', 'lower', 'upper']
        """
        return export.to_polars(self, alpha)

    def to_sql(self, dialect: str = "duckdb", *, target: str | int | None = None) -> str:
        """The prediction as an SQL expression, which is null for a missing value or unseen level.

        >>> import sqlite3
        >>> sql = lf.ols([0, 1, 2], [1, 3, 5]).to_sql("sqlite")
        >>> db = sqlite3.connect(":memory:")
        >>> db.execute(f"SELECT ROUND({sql}, 6) FROM (SELECT 1.5 AS x0)").fetchall()
        [(4.0,)]
        >>> db.close()

        Parameters
        ----------
        dialect : {"duckdb", "sqlite", "spark"}
            The default's SQL runs in all three, unless the model has times, vectors or text that
            they quote differently. The wrong database then gives an error.
        target : name or position, optional
            Needed if there are several.
        """
        return Prediction(Sql(dialect), *self._holding(target)).written()

    def to_expr(self, *, target: str | int | None = None) -> Any:
        """The same as :meth:`to_sql`, as a Polars expression named "prediction".

        >>> import polars as pl
        >>> prediction = lf.ols([0, 1, 2], [1, 3, 5]).to_expr()
        >>> pl.DataFrame({"x0": [1.5]}).select(prediction.round(6)).to_dicts()
        [{'prediction': 4.0}]
        """
        return Prediction(Polars(), *self._holding(target)).written().alias("prediction")

    def to_list(self) -> list[TableColumn]:
        """A column for each target. ``maketables.ETable([fit, ...])`` calls this."""
        return [TableColumn(self, t) for t in range(len(self.targets))]

    if not TYPE_CHECKING:  # a type checker would take every misspelling for an attribute

        def __getattr__(self, name):
            raise no_attribute(self, name)

    def __repr__(self) -> str:
        rsquared = np.atleast_1d(self.rsquared)
        lines = [f"{self._title} on {self.nobs:,} rows"]
        for t, target in enumerate(self._schema.targets[:5]):
            terms = equation(self.names, self._params[:, t], self._solution.fit_intercept)
            lines.append(f"  {printable(target)} = {terms}   (R² {rsquared[t]:.6g})")
        if len(rsquared) > 5:
            lines.append(f"  and {len(rsquared) - 5:,} more targets")
        return "\n".join(lines)


def _scores_on_sums(predictor: Predictor, sums: list[AllSums]) -> Floats:
    def rsquared(own: Predictor, *parts: Any) -> Floats:
        moments = cv.total(map(overall, parts))
        return held_out.rsquared(moments, own.schema, own.model, own.scope.aliasing)

    schema = predictor.schema
    if not (isinstance(predictor, Predictors) or any(isinstance(own, ByPattern) for own in sums)):
        return rsquared(predictor, *sums)
    scores = np.full(len(schema.targets), np.nan)
    models = ByPattern(schema.targets, getattr(predictor, "parts", (predictor,)))
    for positions, parts in aligned(models, *sums):
        with suppress(TooFewRows):
            scores[positions] = rsquared(*parts)
    return scores

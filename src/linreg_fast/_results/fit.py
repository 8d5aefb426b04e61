"""What every fitted model offers."""

import dataclasses
import functools
import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np

from linreg_fast._core.aliasing import Aliasing
from linreg_fast._core.errors import listing
from linreg_fast._core.model import Linear, ratio
from linreg_fast._core.moments import Moments
from linreg_fast._core.schema import Schema
from linreg_fast._core.types import Floats, PerTarget
from linreg_fast._passes import rows
from linreg_fast._passes.scope import Scope
from linreg_fast._results import export
from linreg_fast._results.layout import Summary
from linreg_fast._results.wording import equation, printable
from linreg_fast._solvers.ols import Solution
from linreg_fast._sources import Options, Reading, Request, Source, open_source


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A fitted linear model. It is immutable, can be pickled, and holds none of the rows.

    With a 2-D ``y``, every result has one more axis, last, for the targets.
    """

    _moments: Moments
    _solution: Solution

    @property
    def _schema(self) -> Schema:
        return self._moments.schema

    @property
    def _raw_moments(self) -> Moments:
        """Of the columns as they were given, before any effects were absorbed."""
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

    @property
    def _tss(self) -> Floats:
        return self._solution.total_squares(self._moments)

    @property
    def _model(self) -> Linear:
        """What predicts."""
        return self._solution.model

    @property
    def _aliasing(self) -> Aliasing | None:
        return None

    @functools.cached_property
    def _scope(self) -> Scope:
        return Scope(self._raw_moments, self._aliasing)

    def _target_index(self, target: str | int | None) -> int:
        return target_index(self.targets, target)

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
        return self._schema.per_target(self._params)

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
        moments = self._raw_moments
        deviations = np.sqrt(moments.squares[: moments.n_features] / moments.sums.weight)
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
        """The root of ``ssr / nobs``."""
        return self._schema.per_target(np.sqrt(self._solution.ssr / self.nobs))

    def predict(self, X: Any = None, **reading: Unpack[Reading]) -> Any:
        """Predict y for new rows.

        Parameters
        ----------
        X : array of shape (n_rows, n_features), or a table with the fit's named columns
        data : table, optional
            The same as passing it for ``X``.
        missing : {"raise", "drop"}, optional
            With "drop", a row with a missing value gives NaN. By default, as in the fit.
        n_threads, progress, na_values, encoding, decimal, date_order, keep_default_na
            As in :func:`ols`.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_targets)

        Warns
        -----
        ExtrapolationWarning
            If over 5% of the rows lie beyond the training range by more than half its width, or
            if a row breaks the relation for which a column was aliased.
        """
        return self._predict(X, reading)

    def residuals(self, X: Any = None, y: Any = None, **reading: Unpack[Reading]) -> Any:
        """``y - predict(X)`` for each row, unweighted, with no digits lost to the subtraction."""
        return self._residuals(X, y, reading)

    def score(self, X: Any = None, y: Any = None, **options: Unpack[Options]) -> PerTarget:
        """R² on the given rows, about the mean of their own y. NaN if that y is constant."""
        return self._score(X, y, options)

    def _open(self, request: Request) -> Source:
        return open_source(request)

    def _predict(self, X: Any, reading: Reading, **keys: Any) -> Any:
        known = self._schema
        request = Request.of(
            X, None, reading, weighted=False, known=known, needs_y=False, keys=keys
        )
        return rows.evaluate(self._open(request), self._model, known, "prediction", self._scope)

    def _residuals(self, X: Any, y: Any, reading: Reading, **keys: Any) -> Any:
        known = dataclasses.replace(self._schema, weights=None)
        source = self._open(Request.of(X, y, reading, weighted=False, known=known, keys=keys))
        return rows.evaluate(source, self._model, known, "residual", Scope(None, self._aliasing))

    def _score(self, X: Any, y: Any, options: Options, **keys: Any) -> PerTarget:
        known, scope = self._schema, Scope(None, self._aliasing)
        request = Request.of(
            X, y, options, known=known, weights_type="analytic", extra_columns=True, keys=keys
        )
        return known.per_target(rows.score(self._open(request), self._model, scope))

    def summary(self, alpha: float = 0.05, *, target: str | int | None = None) -> Summary:
        """A report that prints as text, and shows as HTML in a notebook.

        Parameters
        ----------
        alpha : float
            The confidence intervals have level ``1 - alpha``. A penalised fit has none.
        target : name or position, optional
            The one target to report on. By default, the first ten.
        """
        from linreg_fast._results.summary import summarise  # which imports the subclasses

        return summarise(self, alpha, target)

    def to_dict(self) -> dict[str, Any]:
        """The results by attribute name, as strict JSON: None stands for NaN and infinity."""
        return export.to_dict(self)

    def to_frame(self, alpha: float = 0.05) -> Any:
        """The coefficient table as a pandas DataFrame, with intervals of level ``1 - alpha``.

        It is indexed by name, or with a 2-D ``y`` by target and name.
        """
        return export.to_frame(self, alpha)

    @property
    def _title(self) -> str:
        return "Least-squares fit"

    def __repr__(self) -> str:
        rsquared = np.atleast_1d(self.rsquared)
        lines = [f"{self._title} on {self.nobs:,} rows"]
        for t, target in enumerate(self._schema.targets[:5]):
            terms = equation(self.names, self._params[:, t], self._solution.fit_intercept)
            lines.append(f"  {printable(target)} = {terms}   (R² {rsquared[t]:.6g})")
        if len(rsquared) > 5:
            lines.append(f"  and {len(rsquared) - 5:,} more targets")
        return "\n".join(lines)


def target_index(targets: Sequence[str], target: str | int | None) -> int:
    """The position of a target given by name or position. None will do if there is only one."""
    if target is None and len(targets) == 1:
        return 0
    if target is None:
        raise ValueError(f"there are several targets; pick one of {listing(targets)} with target=")
    if isinstance(target, str) and target in targets:
        return targets.index(target)
    if isinstance(target, numbers.Integral) and 0 <= int(target) < len(targets):
        return int(target)
    raise ValueError(f"no such target: {target!r}; there are {listing(targets)}")

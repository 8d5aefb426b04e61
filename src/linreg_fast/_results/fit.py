"""What every fitted model offers."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np

from linreg_fast._core.model import ratio
from linreg_fast._core.moments import Moments
from linreg_fast._core.schema import Schema
from linreg_fast._core.types import Floats, PerTarget
from linreg_fast._passes import rows
from linreg_fast._solvers.ols import Solution
from linreg_fast._sources import Options, Reading, Request, open_source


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
    def _params(self) -> Floats:
        """(n_params, n_targets)"""
        model = self._solution.model
        slopes = model.coef[0].T
        return np.vstack([model.intercept[0], slopes]) if self._solution.fit_intercept else slopes

    @property
    def _tss(self) -> Floats:
        """About the mean if the model spans a constant, and else about zero."""
        moments, p = self._moments, self._moments.n_features
        about_zero = 0 if self._solution.centred else moments.sums.weight * moments.mean[p:] ** 2
        return moments.squares[p:] + about_zero

    @property
    def names(self) -> list[str]:
        """The name of each of ``params``."""
        return ["Intercept"] * self._solution.fit_intercept + list(self._schema.features)

    @property
    def params(self) -> Floats:
        """The intercept, if there is one, then the slopes."""
        return self._schema.per_target(self._params)

    @property
    def coef(self) -> Floats:
        """The slopes."""
        return self._schema.per_target(self._solution.model.coef[0].T)

    @property
    def intercept(self) -> PerTarget:
        """The intercept; 0 if none was fitted."""
        return self._schema.per_target(self._solution.model.intercept[0])

    @property
    def coef_standardized(self) -> Floats:
        """The change in y per standard deviation (ddof 0) of each feature."""
        moments = self._moments
        deviations = np.sqrt(moments.squares[: moments.n_features] / moments.sums.weight)
        return self._schema.per_target((self._solution.model.coef[0] * deviations).T)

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
        n_threads : int, optional

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_targets)

        Warns
        -----
        ExtrapolationWarning
            If over 5% of the rows lie beyond the training range by more than half its width.
        """
        request = Request.of(X, None, reading, weighted=False, known=self._schema, needs_y=False)
        model = self._solution.model
        return rows.evaluate(open_source(request), model, self._schema, "prediction", self._moments)

    def residuals(self, X: Any = None, y: Any = None, **reading: Unpack[Reading]) -> Any:
        """``y - predict(X)`` for each row, unweighted, with no digits lost to the subtraction."""
        schema = dataclasses.replace(self._schema, weights=None)
        source = open_source(Request.of(X, y, reading, weighted=False, known=schema))
        return rows.evaluate(source, self._solution.model, schema, "residual")

    def score(self, X: Any = None, y: Any = None, **options: Unpack[Options]) -> PerTarget:
        """R² on the given rows, about the mean of their own y. NaN if that y is constant."""
        request = Request.of(X, y, options, known=self._schema, weights_type="analytic")
        return self._schema.per_target(rows.score(open_source(request), self._solution.model))

    @property
    def _title(self) -> str:
        return "Least-squares fit"

    def __repr__(self) -> str:
        rsquared = ratio(self._solution.explained, self._tss)
        lines = [f"{self._title} on {self.nobs:,} rows"]
        for t, target in enumerate(self._schema.targets[:5]):
            terms = equation(self.names, self._params[:, t], self._solution.fit_intercept)
            lines.append(f"  {target} = {terms}   (R² {rsquared[t]:.6g})")
        if len(rsquared) > 5:
            lines.append(f"  and {len(rsquared) - 5:,} more targets")
        return "\n".join(lines)


def equation(names: list[str], params: Floats, fit_intercept: bool, most: int = 8) -> str:
    """The right-hand side of the fitted equation, cut short after ``most`` terms."""
    text = ""
    for j, (name, value) in enumerate(zip(names[:most], params, strict=False)):
        sign = ("-" if value < 0 else "") if j == 0 else (" - " if value < 0 else " + ")
        text += f"{sign}{abs(value):.6g}" + ("" if fit_intercept and j == 0 else f"·{name}")
    return f"{text} + … ({len(names) - most:,} more)" if len(names) > most else text or "0"

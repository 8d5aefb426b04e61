"""Predictions for levels that a fit has not seen, as the mean over those that it has.

For such a row, the category's dummies are replaced by each level's share of the training rows. The
result is a weighted mean of predictions, so it does not depend on the reference level. If a share
or one of those predictions is unknown, the factors that interact with it are averaged too.
"""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from linreg_fast import _kernels
from linreg_fast._core.types import Floats
from linreg_fast._formula.layout import Product
from linreg_fast._formula.operations import as_real
from linreg_fast._formula.reading import Category, Values
from linreg_fast._sums.aliasing import Aliasing
from linreg_fast._sums.model import Linear
from linreg_fast._sums.moments import Moments

Factors = frozenset[str]


@dataclass(frozen=True, eq=False)
class Averaging:
    moments: Moments
    aliasing: Aliasing | None

    @functools.cached_property
    def _means(self) -> dict[Product, float]:
        return dict(zip(self.moments.schema.products, self.moments.mean.tolist(), strict=False))

    @functools.cached_property
    def _shares(self) -> dict[Product, float]:
        """The columns' means, and the share of each reference level, which has no column."""
        layout, shares = self.moments.schema.layout, dict(self._means)
        for name, levels in layout.categories.items() if layout else ():
            keys = [((name, level),) for level in levels.values]
            if len(lacking := [key for key in keys if key not in shares]) == 1:
                shares[lacking[0]] = 1 - sum(shares.get(key, 0) for key in keys)
        return shares

    def candidates(self, unseen: Factors) -> list[Factors]:
        """What to average over for a row, from the fewest factors to the most."""
        cells = self._aliased_categories
        found = [unseen, *(unseen | cell for cell in cells), unseen.union(*cells)]
        found += map(self._tied_to, found[:])
        return [
            factors for factors in dict.fromkeys(found) if factors and self._has_shares(factors)
        ]

    @functools.cached_property
    def _aliased_categories(self) -> list[Factors]:
        """For each aliased dummy, the factors of the columns in its relation; the fewest first."""
        if not self.aliasing:
            return []
        schema = self.moments.schema
        nulls = self.aliasing.null[0][schema.column_kinds[self.aliasing.columns] == _kernels.LEVELS]
        factors = [[name for name, _ in product] for product in self._means]
        involved = (np.flatnonzero(abs(null) > _kernels.INVOLVED) for null in nulls)
        found = dict.fromkeys(
            frozenset(name for j in own for name in factors[j]) for own in involved
        )
        return sorted(found, key=len)

    def _tied_to(self, factors: Factors) -> Factors:
        terms = {frozenset(name for name, _ in product) for product in self._means}
        while (more := factors.union(*(term for term in terms if term & factors))) != factors:
            factors = more
        return factors

    def _has_shares(self, factors: Factors) -> bool:
        parts = (_with_and_without(product, factors)[0] for product in self._means)
        return all(part in self._shares for part in parts if part)

    def split(self, model: Linear, factors: Factors) -> tuple[Linear, dict[Product, Floats]]:
        """The model without the columns that have these factors, and stand-ins for those columns.

        Averaged over g, the column g:x becomes x times g's share. So a stand-in is a product of
        the remaining factors, here x, with its coefficients.
        """
        coef, rests = model.coef.copy(), dict[Product, Floats]()
        for j, product in enumerate(self._means):
            averaged, rest = _with_and_without(product, factors)
            if averaged:
                rests[rest] = rests.get(rest, 0) + coef[0, :, j] * self._shares[averaged]
                coef[:, :, j] = 0
        return Linear(coef, model.intercept, model.effects), rests


def stand_in_values(rests: dict[Product, Floats], values: Values, rows: slice) -> Floats | float:
    """What the stand-ins of :meth:`Averaging.split` add to the predictions of some rows."""
    total: Any = 0.0
    for product, coef in rests.items():
        column: Any = 1.0
        for name, level in product:
            if isinstance(factor := values[name], Category):
                column = column * (factor.codes[rows] == factor.levels.values.index(level))
            else:
                column = column * as_real(np.ma.getdata(factor[int(level)][rows]))
        total = total + np.multiply.outer(column, coef)
    return total


def _with_and_without(product: Product, factors: Factors) -> tuple[Product, Product]:
    return (
        tuple(part for part in product if part[0] in factors),
        tuple(part for part in product if part[0] not in factors),
    )

"""A fit's prediction as an expression: one walk of the model, for SQL and for Polars.

A term is a number for each combination of its levels, times the product of its other factors.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import Any

import numpy as np

from linreg_fast import _kernels
from linreg_fast._core.errors import DataError
from linreg_fast._core.values import kind_of
from linreg_fast._formula.levels import as_level
from linreg_fast._formula.operations import subtrees
from linreg_fast._passes.effects import Effect
from linreg_fast._results.expressions.languages import Polars, Sql
from linreg_fast._results.expressions.operations import KNOWN, Value, Writer
from linreg_fast._sources.request import columns_of_term
from linreg_fast._sums.model import Linear

# Terms may be this many times the size of their sum before we take care that they cancel exactly.
MOST_CANCELLED = 1000


class Prediction(Writer):
    def __init__(self, language: Sql | Polars, fit: Any, target: int) -> None:
        self.predictor, self.sums, self.target = fit._predictor, fit._raw_moments.sums, target
        schema, absorbed = self.predictor.schema, self.predictor.absorbed
        effects, starts = (absorbed.effects, absorbed.starts) if absorbed else ((), [0])
        if getattr(schema, "vectors", ()) or len(starts) > len(effects) + 1:
            raise DataError("vectors and slopes by level have no expression; use predict()")
        if schema.layout and not schema.types:
            raise DataError("version 0.1 did not save the types of the columns; fit it again")
        if starts[-1] > language.most_levels:
            raise DataError(
                f"the effects have {starts[-1]:,} levels, and the limit is "
                f"{language.most_levels:,}; use predict(), or join the rows to fit.effects"
            )
        if layout := schema.layout:
            for factor in layout.formula.factors:
                if any(node[0] not in KNOWN for node in subtrees(factor.tree)):
                    raise DataError(f"{factor.name} has no expression; use predict()")
            super().__init__(language, defaultdict(lambda: "text", schema.types))
            self.trees = {factor.name: factor.tree for factor in layout.formula.factors}
            self.products, self.levels = schema.products, layout.categories
            if len(schema.features) < len(layout.columns):  # predict() then reads only their own
                used = {name for product in self.products for name, _ in product}
                self.levels = {name: own for name, own in self.levels.items() if name in used}
        else:
            super().__init__(language, defaultdict(lambda: "numbers", schema.types))
            self.trees = {name: ("column", name) for name in schema.features}
            self.products, self.levels = [((name, 0),) for name in schema.features], {}
        self.by = {n: self.subject(self.trees[n], own.values) for n, own in self.levels.items()}
        self.effects = list(map(self._effect, effects))

    def _effect(self, effect: Effect) -> tuple[list[Value], dict[tuple[Any, ...], int]]:
        """What to look its levels up by, and the code of each."""
        columns, codes = effect.levels.columns, np.flatnonzero(effect.observed)
        whole = len(columns) == 1 and not effect.name.startswith("C(")
        trees = [("column", name) for name in columns_of_term(effect.name, [effect.name] * whole)]
        if len(trees) != len(columns):
            raise DataError(f"cannot tell the columns of the effect {effect.name!r} by its name")
        labels = [list(map(as_level, own[codes])) for own in columns]
        by = list(map(self.subject, trees, labels, map(kind_of, columns)))
        return by, dict(zip(zip(*labels, strict=True), codes.tolist(), strict=True))

    def written(self) -> Any:
        """The expression, which is null where ``predict`` would give NaN."""
        p = len(self.products)
        size = max(-self.sums.minimum[p + self.target], self.sums.maximum[p + self.target])
        value = self._linear(self.predictor.model, self.target, range(p), size)
        for probe in self._probes():
            value = self.formula("where(abs(a) > 1, None, b)", probe, value)
        return self.language.given(self.columns, value.code)

    def _probes(self) -> Iterator[Value]:
        """Each is beyond ±1 in a row whose levels, together, the fit cannot speak for."""
        aliasing, absorbed = self.predictor.scope.aliasing, self.predictor.absorbed

        def of_effect(k: int, values: Any) -> Value:
            by, codes = self.effects[k]
            return self.lookup(by, {label: values[code] for label, code in codes.items()})

        for kind in (_kernels.LEVELS, _kernels.LEVELS_AND_NUMBERS) if aliasing else ():
            if features := np.flatnonzero(aliasing.probes.coef[0, kind]).tolist():
                yield self._linear(aliasing.probes, kind, features, math.inf)
        for link in absorbed.links if absorbed else ():
            yield self.formula("2 * (a - b)", *map(of_effect, link.effects, link.sets))
        if absorbed and absorbed.probe is not None:
            starts = enumerate(absorbed.starts[:-1])
            yield self.total([of_effect(k, absorbed.probe[start:]) for k, start in starts])

    def _linear(self, model: Linear, t: int, features: Iterable[int], size: float) -> Value:
        """A target of the model, whose values have about this size."""
        # A feature that is far from zero, wherever it is not zero, is taken about its extreme.
        sums = self.sums
        far = np.where(sums.maximum > -sums.minimum, sums.maximum, sums.minimum)
        far *= MOST_CANCELLED * abs(far * sums.totals - sums.raw_squares) < sums.raw_squares
        far = np.where(abs(far) > 1e6, far.round(), far)  # so that it is exact in microseconds

        slopes, centres, constants = (defaultdict[Any, Any](dict) for _ in range(3))
        constants[()][()] = _exact(model.intercept[:, t])
        for name, levels in self.levels.items():
            constants[name,] = {(level,): 0 for level in levels.values}
        for j in features:
            cell = {name: level for name, level in self.products[j] if name in self.levels}
            numbers = tuple(part for part in self.products[j] if part[0] not in cell)
            names, key, coef = tuple(cell), tuple(cell.values()), model.coef[:, t, j]
            at_centre = _exact(coef) * Fraction(far[j] if numbers else 1)
            constants[names][key] = constants[names].get(key, 0) + at_centre
            if numbers:
                slopes[names, numbers][key], centres[names, numbers][key] = coef[0], far[j]

        terms = []
        for (names, numbers), table in slopes.items():
            by, centre = [self.by[name] for name in names], centres[names, numbers]
            x = self.step("multiply", *(self.basis(self.trees[name], k) for name, k in numbers))
            x = self.apply("subtract", x, self.lookup(by, centre)) if any(centre.values()) else x
            terms.append(self.step("multiply", self.lookup(by, table), x))
        # The tables of one category and of an effect have every level, and give null for others.
        tables = [
            ([self.by[name] for name in names], table, 0.0 if names[1:] else None)
            for names, table in constants.items()
        ]
        for k, (by, codes) in enumerate(self.effects if model.effects is not None else ()):
            values: Any = model.effects
            values = values[self.predictor.absorbed.starts[k] :, t].tolist()
            tables.append((by, {key: _exact(values[code]) for key, code in codes.items()}, None))
        return self.total(terms + self._constants(tables, size))

    def _constants(self, tables: list[Any], size: float) -> list[Value]:
        """If they cancel, each is split into a part that adds with no rounding, and a small one."""
        large = 4 * sum(max(abs(float(c)) for c in table.values()) for _, table, _ in tables)
        if large <= MOST_CANCELLED * size:
            return [self.lookup(*table) for table in tables]
        exact, small = [], []
        for by, table, default in tables:
            rounded = {key: Fraction(float(c) + large - large) for key, c in table.items()}
            exact.append(self.lookup(by, rounded, default))
            small.append(self.lookup(by, {key: c - rounded[key] for key, c in table.items()}))
        return [self.total(exact), *small]


def _exact(parts: Any) -> Fraction:
    return Fraction(parts[0]) + Fraction(parts[1])

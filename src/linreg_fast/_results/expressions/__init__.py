"""A fit's prediction as an expression: one walk of the model, for SQL and for Polars.

A term is a number for each combination of its levels, times the product of its other factors.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from linreg_fast import _kernels
from linreg_fast._core.errors import DataError
from linreg_fast._core.values import kind_of
from linreg_fast._formula.formula import Factor
from linreg_fast._formula.levels import as_level
from linreg_fast._formula.operations import subtrees
from linreg_fast._passes.effects import Effect
from linreg_fast._results.expressions.languages import Polars, Sql
from linreg_fast._results.expressions.operations import KNOWN, Value, Writer
from linreg_fast._sources.request import columns_of_term, split_slopes
from linreg_fast._sums.model import Linear

# Terms may be this many times the size of their sum before we take care that they cancel exactly.
MOST_CANCELLED = 1000


class Prediction(Writer):
    def __init__(self, language: Sql | Polars, fit: Any, target: int) -> None:
        self.predictor, self.sums, self.target = fit._predictor, fit._raw_moments.sums, target
        schema, absorbed = self.predictor.schema, self.predictor.absorbed
        effects, starts = (absorbed.effects, absorbed.starts) if absorbed else ((), [0])
        if schema.layout and not schema.types:
            raise DataError("version 0.1 did not save the types of the columns; fit it again")
        if starts[-1] > language.most_levels:
            raise DataError(
                f"the effects have {starts[-1]:,} levels, and the limit is "
                f"{language.most_levels:,}; use predict(), or join the rows to fit.effects"
            )
        types = defaultdict(lambda: "text" if schema.layout else "numbers", schema.types)
        super().__init__(language, types, dict(schema.vectors))
        if layout := schema.layout:
            self.factors = {factor.name: factor for factor in layout.formula.factors}
            for factor in layout.formula.factors:
                if any(node[0] not in KNOWN for node in subtrees(factor.tree)):
                    raise DataError(f"{factor.name} has no expression; use predict()")
            self.products, self.levels = schema.products, layout.categories
            if len(schema.features) < len(layout.columns):  # predict() then reads only their own
                used = {name for product in self.products for name, _ in product}
                self.levels = {name: own for name, own in self.levels.items() if name in used}
        else:
            self.factors = {name: Factor(name, ("column", name)) for name in schema.features}
            self.products, self.levels = [((name, 0),) for name in schema.features], {}
        self.by = {
            name: self.cohort_level(f, own) if f.start else self.subject(f.tree, own.values)
            for name, own in self.levels.items()
            for f in [self.factors[name]]
        }
        self.effects = list(map(self._effect, effects))

    def _effect(self, effect: Effect) -> tuple[list[Value], dict[tuple[Any, ...], int], list[Any]]:
        """What to look its levels up by, their codes, and each slope's variable and centre."""
        columns, codes = effect.levels.columns, np.flatnonzero(effect.observed)
        term, variables = split_slopes(effect.name) if effect.sloped else (effect.name, [])
        whole = len(columns) == 1 and not term.startswith("C(")
        trees = [("column", name) for name in columns_of_term(term, [term] * whole)]
        if len(trees) != len(columns):
            raise DataError(f"cannot tell the columns of the effect {effect.name!r} by its name")
        labels = [list(map(as_level, own[codes])) for own in columns]
        by = list(map(self.subject, trees, labels, map(kind_of, columns)))
        slopes = list(zip(variables, _whole_if_large(effect.centres).tolist(), strict=True))
        return by, dict(zip(zip(*labels, strict=True), codes.tolist(), strict=True)), slopes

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
            by, codes, _ = self.effects[k]
            return self.lookup(by, {label: values[code] for label, code in codes.items()})

        for kind in (_kernels.LEVELS, _kernels.LEVELS_AND_NUMBERS) if aliasing else ():
            if features := np.flatnonzero(aliasing.probes.coef[0, kind]).tolist():
                yield self._linear(aliasing.probes, kind, features, math.inf)
        for link in absorbed.links if absorbed else ():
            yield self.formula("2 * (a - b)", *map(of_effect, link.effects, link.sets))
        if absorbed and np.any(absorbed.probe):
            yield self._linear(absorbed._probe, 0, (), math.inf)

    def _linear(self, model: Linear, t: int, features: Sequence[int], size: float) -> Value:
        """A target of the model, whose values have about this size."""
        # A feature that is far from zero, wherever it is not zero, is taken about its extreme.
        sums = self.sums
        far = np.where(sums.maximum > -sums.minimum, sums.maximum, sums.minimum)
        far *= MOST_CANCELLED * abs(far * sums.totals - sums.raw_squares) < sums.raw_squares
        far = _whole_if_large(far)

        slopes, centres, constants = (defaultdict[Any, Any](dict) for _ in range(3))
        constants[()][()] = _exact(model.intercept[:, t])
        for name, levels in self.levels.items() if features else ():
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
            x = self.step("multiply", *(self.basis(self.factors[n].tree, k) for n, k in numbers))
            x = self.apply("subtract", x, self.lookup(by, centre)) if any(centre.values()) else x
            terms.append(self.step("multiply", self.lookup(by, table), x))
        # The tables of one category and of an effect have every level, and give null for others.
        tables = [
            ([self.by[name] for name in names], table, 0.0 if names[1:] else None)
            for names, table in constants.items()
        ]
        if model.effects is not None:
            values = np.split(model.effects[:, t], self.predictor.absorbed.starts[1:])
            of_slopes = iter(values[len(self.effects) :])
            for (by, codes, variables), own in zip(self.effects, values, strict=False):
                table = {key: _exact(own[code]) for key, code in codes.items()}
                for (name, centre), of_slope in zip(variables, of_slopes, strict=False):
                    slope = {key: _exact(of_slope[code]) for key, code in codes.items()}
                    table = {key: c + slope[key] * Fraction(centre) for key, c in table.items()}
                    x = self.apply("subtract", self.value(("column", name)), centre)
                    terms.append(self.step("multiply", self.lookup(by, slope), x))
                tables.append((by, table, None))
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


def _whole_if_large(centres: Any) -> Any:
    """So that a time is exact in microseconds."""
    return np.where(np.abs(centres) > 1e6, np.round(centres), centres)


def _exact(parts: Any) -> Fraction:
    return Fraction(parts[0]) + Fraction(parts[1])

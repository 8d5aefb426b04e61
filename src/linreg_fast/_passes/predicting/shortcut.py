"""Predictions for a few plain rows or one record, which a service asks for many times a second.

Opening a source takes far longer than such a prediction. So these go straight to the same kernel,
and anything that would need a closer look, an error or a warning is left to the full route.
"""

import math
from typing import Any

import numpy as np

from linreg_fast import _kernels
from linreg_fast._core.types import Floats
from linreg_fast._core.values import is_plain
from linreg_fast._native.table import Table
from linreg_fast._native.team import BadBlock
from linreg_fast._passes.predicting.predictor import Predictor
from linreg_fast._sources.arrays import ALONE_VALUES
from linreg_fast._sums.schema import Schema

# By a term's fields, (categories, numbers): the position of its feature for each tuple of levels.
RecordTerms = dict[tuple[tuple[str, ...], tuple[str, ...]], dict[tuple[Any, ...], int]]


class Shortcut:
    def __init__(self, predictor: Predictor) -> None:
        schema, self.model, self.bounds = predictor.schema, predictor.model, predictor.scope.bounds
        self.per_row = (self.model.n_targets,) * schema.several_targets
        self.n_features = len(schema.features)
        timed = any(kind in ("times", "durations") for _, kind in schema.types)
        simple = not (timed or predictor.absorbed or predictor.scope.aliasing)
        self.row_shape = (self.n_features,) if simple and not schema.layout else None
        self.terms, self.levels = _record_terms(schema) if simple and schema.named else ({}, {})

    def predictions(self, X: Any) -> Floats | None:
        if type(X) is dict:
            if (X := self._row_of(X)) is None:
                return None
        elif not (is_plain(X) and X.shape[1:] == self.row_shape and X.size < ALONE_VALUES):
            return None
        out = np.empty((len(X), *self.per_row))
        try:
            beyond = _kernels.predict(Table([X], 0), 0, self.model, out, self.bounds)
        except BadBlock:
            return None
        return None if beyond[-1] else out

    def _row_of(self, record: dict[Any, Any]) -> Floats | None:
        for name, levels in self.levels.items():
            value = record.get(name)
            if type(value) not in (str, int, bool) or (type(value), value) not in levels:
                return None
        row = np.zeros((1, self.n_features))
        for (categories, numbers), features in self.terms.items():
            values: list[Any] = [record.get(name) for name in numbers]
            if not all(type(value) in (float, int) and abs(value) < 2**53 for value in values):
                return None
            feature = features.get(tuple([record[name] for name in categories]))
            if feature is not None:
                row[0, feature] = math.prod(values, start=1.0)
        return row if self.terms else None


def _record_terms(schema: Schema) -> tuple[RecordTerms, dict[str, set[tuple[type, Any]]]]:
    """The terms and the levels, by a record's field names. Empty if any factor is computed."""
    if not (layout := schema.layout):
        return {((), (name,)): {(): j} for j, name in enumerate(schema.features)}, {}
    fields = {factor.name: factor.column or "" for factor in layout.formula.factors}
    if not all(fields.values()) or len(set(fields.values())) < len(fields):
        return {}, {}
    categories = layout.categories
    terms: RecordTerms = {}
    for feature, product in enumerate(schema.products):
        cell = {fields[name]: level for name, level in product if name in categories}
        numbers = tuple(fields[name] for name, _ in product if name not in categories)
        terms.setdefault((tuple(cell), numbers), {})[tuple(cell.values())] = feature
    levels = {fields[name]: {(type(v), v) for v in own.values} for name, own in categories.items()}
    return terms, levels

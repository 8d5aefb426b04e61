"""Choose a design: a formula's, or that of features that are columns as they stand."""

import dataclasses
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from linreg_fast._core.batch import Batch
from linreg_fast._core.errors import DataError, listing
from linreg_fast._core.schema import Schema, check_unique, check_width
from linreg_fast._sources.arrays import make_batch, split
from linreg_fast._sources.local import positions
from linreg_fast._sources.request import Request, names_in
from linreg_fast._sources.tables import Chunk, Data, Design, Wanted
from linreg_fast._sources.values import as_numbers


@dataclass(frozen=True)
class NamedDesign:
    schema: Schema
    keys: Mapping[str, list[str]]

    @property
    def numbers(self) -> tuple[str, ...]:
        schema = self.schema
        return schema.features + schema.targets + ((schema.weights,) if schema.weights else ())

    @property
    def wanted(self) -> Wanted:
        labels: Wanted = {name: "label" for names in self.keys.values() for name in names}
        return {**labels, **dict.fromkeys(self.numbers, "number")}

    def batches(self, chunk: Chunk) -> Iterator[Batch]:
        columns = chunk.columns
        arrays = [as_numbers(columns[name], f"column {name!r}", 1) for name in self.numbers]
        keys = {role: tuple(columns[name] for name in names) for role, names in self.keys.items()}
        place = chunk.first_row, chunk.partition, chunk.origin, chunk.origin_row
        arrays = arrays or [np.empty((chunk.n_rows, 0))]
        return split(make_batch(arrays, keys, self.schema, chunk.n_threads, *place))


def choose_design(request: Request, data: Data) -> Design:
    X, y, known = request.X, request.y, request.known
    if known and known.named and request.weights is None and request.needs_y:
        request = dataclasses.replace(request, weights=known.weights)
    if request.weights is not None:
        names_in([request.weights], "weights")
    if known and known.layout and X is None:
        if y is not None and set(names_in(y, "y")) != set(known.targets):
            raise DataError(f"expected the targets {listing(known.targets)}, but got {y!r}")
        return _formula_design(request, data)
    if y is None and isinstance(X, str) and "~" in X:
        return _formula_design(request, data)
    if known and known.named:
        X = known.features if X is None else X
        y = (known.targets if known.several_targets else known.targets[0]) if y is None else y
    features = names_in(X, "X")
    targets = names_in(y, "y") if request.needs_y else ()
    if request.needs_y and not targets:
        raise DataError("y names no columns")
    check_unique(features + targets)
    check_width(len(features), len(targets))
    schema = request.schema(features, targets, named=True, several_targets=not isinstance(y, str))
    if known and known.named:
        schema = dataclasses.replace(
            schema, features=known.features, targets=known.targets if targets else ()
        )
    design = NamedDesign(schema, request.key_columns())
    check_present(design.wanted, data)
    return design


def _formula_design(request: Request, data: Data) -> Design:
    from linreg_fast._sources.formula.planning import formula_design  # slow to import

    return formula_design(request, data, check_present)


def check_present(wanted: Wanted, data: Data) -> None:
    available = data.names_for(wanted)
    if available is not None:  # a one-shot stream shows its columns only when it is read
        positions(sorted(wanted), available)

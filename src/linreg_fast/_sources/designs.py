"""A design turns chunks into batches. The one here takes columns as they are, with no formula."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from linreg_fast._core.chunks import Chunk, Column, Wanted, roles_of
from linreg_fast._core.coded import Coded
from linreg_fast._core.errors import DataError
from linreg_fast._core.frozen import frozen
from linreg_fast._core.metadata import metadata_of
from linreg_fast._core.time.zones import zone_of
from linreg_fast._core.time_order import sortable_times
from linreg_fast._core.types import Array
from linreg_fast._core.values import as_numbers, kind_of
from linreg_fast._formula.vectors import spread
from linreg_fast._native.entries import Entries
from linreg_fast._native.table import Table
from linreg_fast._sources.frames.sparse import CsrSlice
from linreg_fast._sources.request import Request, names_in
from linreg_fast._sources.tables import Data
from linreg_fast._sums.batch import Batch
from linreg_fast._sums.schema import Schema, check_unique, check_width


class Design(Protocol):
    """Which columns a model reads, and how. It travels to workers, so it holds no rows."""

    @property
    def wanted(self) -> Wanted: ...

    def batches(self, chunk: Chunk) -> Iterable[Batch]:
        """The chunk's rows as one or more batches."""


@frozen
class PlainDesign:
    schema: Schema
    numbers: Sequence[str]  # the features (or their one vector), then the targets, then the weights
    keys: Mapping[str, Sequence[str]]  # the columns of labels, by argument

    @property
    def wanted(self) -> Wanted:
        labels: Wanted = roles_of(self.keys)
        widths = dict(self.schema.vectors)
        return {**labels, **{name: widths.get(name, "number") for name in self.numbers}}

    def batches(self, chunk: Chunk) -> Iterator[Batch]:
        batch = self.batch(chunk)
        # A sparse batch is not split, since its zeros take no memory.
        return iter([batch]) if batch.table.entries else batch.split()

    def batch(self, chunk: Chunk) -> Batch:
        columns: list[Any] = [chunk.columns[name] for name in self.numbers]
        entries = None
        if columns and isinstance(columns[0], CsrSlice):
            columns[0], entries = columns[0].for_kernels(len(self.schema.features))
        pairs = zip(columns, self.numbers, strict=True)
        arrays = [as_numbers(column, f"column {name!r}") for column, name in pairs]
        return make_batch(arrays, self.keys, self.schema, chunk, entries).with_keys_screened()


def named_design(request: Request, data: Data) -> PlainDesign:
    """The design of X and y that name columns of the data."""
    X, y, known = request.X, request.y, request.known
    if known and known.named:
        X = known.features if X is None else X
        y = (known.targets if known.several_targets else known.targets[0]) if y is None else y
    features = names_in(X, "X")
    widths = data.widths if known and X is known.features else data.find_vectors(features)
    features = spread(features, widths)
    targets = names_in(y, "y") if request.needs_y else ()
    if request.needs_y and not targets:
        raise DataError("y names no columns")
    check_unique(features + targets)
    if not (request.any_width or (known and len(known.features) == len(features))):
        check_width(len(features), len(targets))
    schema = request.schema(
        features,
        targets,
        named=True,
        several_targets=not isinstance(y, str),
        vectors=(*widths.items(),),
    )
    if known and known.named:
        schema = dataclasses.replace(
            schema, features=known.features, targets=known.targets if targets else ()
        )
    weights = [schema.weights] if schema.weights else []
    whole = [
        n for n in widths if schema.features == spread([n], widths) and n in (data.names or ())
    ]
    numbers = [*(whole or schema.features), *schema.targets, *weights]
    design = PlainDesign(schema, numbers, request.key_columns())
    check_unique([*widths, *{*targets, *weights}.union(*design.keys.values())])
    data.check_present(design.wanted)
    return design


def make_batch(
    arrays: Sequence[Array],
    labels: Mapping[str, Sequence[str]],
    schema: Schema,
    chunk: Chunk,
    entries: Entries | None = None,
) -> Batch:
    """``arrays`` hold the features, the targets and the weights. The labels are in the chunk."""
    if schema.layout is None:  # a formula's design records the types of its inputs itself
        schema = _with_array_types(
            schema, tuple((kind_of(array), array[:1].size) for array in arrays)
        )
        if any(map(metadata_of, arrays)):
            spread = (array for array in arrays for _ in range(array[:1].size))
            schema = with_zones(schema, zip(schema.columns, spread, strict=False))
    keys = {role: tuple(chunk.columns[name] for name in names) for role, names in labels.items()}
    if len(keys.get("time", ())) == 1:
        times, categories = sortable_times(keys["time"][0])
        keys["time"] = (times,)
        if kind_of(times):  # recorded as a type, so batches with other categories cannot merge
            kind = "time=", categories or "numbers or dates"
            schema = dataclasses.replace(schema, types=(*schema.types, kind))
    for role in (role for role in keys if role.startswith("slopes")):
        keys[role] = tuple(_slope_variable(chunk, name) for name in labels[role])
        kinds = [(name, own) for name in labels[role] if (own := kind_of(chunk.columns[name]))]
        schema = dataclasses.replace(schema, types=(*schema.types, *kinds))
    table = Table(
        arrays or [np.empty((chunk.n_rows, 0))],
        len(schema.targets),
        weighted=schema.weights_type is not None,
        frequency=schema.weights_type == "frequency",
        drop=schema.missing == "drop",
    )
    return Batch(
        table.with_entries(entries) if entries else table,
        schema,
        chunk.n_threads,
        keys,
        chunk.place,
    )


def _slope_variable(chunk: Chunk, name: str) -> Array:
    values = as_numbers(chunk.columns[name], f"column {name!r}", 1)
    if values.dtype.kind == "f":
        present = np.ma.filled(values, 0)
        size = float(max(np.fmax.reduce(present, initial=0), -np.fmin.reduce(present, initial=0)))
        if size > 1e100 or 0 < size < 1e-100:
            raise DataError(
                f"column {name!r} has values of size {size:.3g}, but a variable of slopes must lie "
                "between 1e-100 and 1e100; rescale it"
            )
    return values


@functools.lru_cache(maxsize=16)
def _with_array_types(schema: Schema, arrays: tuple[tuple[str | None, int], ...]) -> Schema:
    """Given each array's kind and width. Cached, since short chunks ask for the same each time."""
    kinds = (kind for kind, width in arrays for _ in range(width))
    return with_types(schema, zip(schema.columns, kinds, strict=False))


def with_types(schema: Schema, kinds: Iterable[tuple[str, str | None]]) -> Schema:
    types = tuple((name, kind) for name, kind in kinds if kind and kind != "text")
    return dataclasses.replace(schema, types=types)


def with_zones(schema: Schema, columns: Iterable[tuple[str, Column]]) -> Schema:
    found = ((name, zone_of(c.levels if isinstance(c, Coded) else c)) for name, c in columns)
    zones = tuple((name, zone) for name, zone in found if zone)
    return dataclasses.replace(schema, zones=zones) if zones else schema

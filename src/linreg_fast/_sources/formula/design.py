"""The design of a formula: from the factors' values to the columns that the kernels read."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from linreg_fast._core.chunks import Chunk, Wanted
from linreg_fast._core.labels import missing_labels
from linreg_fast._core.types import Array
from linreg_fast._core.values import kind_of
from linreg_fast._formula.layout import Layout, Product
from linreg_fast._formula.levels import Level
from linreg_fast._formula.operations import as_real, uses
from linreg_fast._formula.reading import Category, Reader, even_spans, is_number
from linreg_fast._formula.slices import Flags, Slice
from linreg_fast._sources.designs import make_batch, with_types
from linreg_fast._sums.batch import Batch
from linreg_fast._sums.schema import Schema, check_width

# Indicators and products made at a time: this many bytes, or twice the size of the sums.
BATCH_BYTES = 1 << 24

Values = Mapping[str, list[Array] | Category]


@dataclass(frozen=True)
class FormulaDesign:
    """With a final layout, every batch has the columns that ``schema`` names.

    Otherwise each has the open layout of the levels in its own rows.
    """

    reader: Reader
    layout: Layout
    schema: Schema

    @property
    def wanted(self) -> Wanted:
        return self.reader.wanted

    def batches(self, chunk: Chunk) -> Iterator[Batch]:
        reader = self.reader
        if self._is_plain(chunk):
            rows = Slice(chunk, 0, chunk.n_rows)
            schema, products = self._columns({})
            arrays = [rows.for_kernels(name) for ((name, _),) in products]
            arrays += [rows.for_kernels(target.name) for target in reader.targets]
            yield from self._batch(rows, arrays, schema, None).split()
            return
        for rows in reader.slices(chunk):
            screen = reader.screen(rows)
            values = {factor.name: reader.read(rows, factor, screen) for factor in reader.factors}
            targets = [reader.target(rows, target, screen) for target in reader.targets]
            schema, products = self._columns(values)
            row_bytes = sum(_bytes_per_row(product, values) for product in products)
            most = max(BATCH_BYTES, 32 * len(products) ** 2) // max(row_bytes, 1)
            for start, stop in even_spans(len(rows), most):
                span = slice(start, stop)
                arrays = [*_Products(values, span).all(products), *(t[span] for t in targets)]
                yield self._batch(
                    Slice(rows.chunk, start, stop), arrays, schema, screen.absent[span]
                )

    def _is_plain(self, chunk: Chunk) -> bool:
        """Whether there is nothing to compute, and so no reason to slice the chunk."""
        reader = self.reader
        return all(
            factor.name in reader.plain
            and not reader.known.get(factor.name)
            and is_number(chunk.columns[factor.name])
            for factor in reader.factors + reader.targets
        )

    def _columns(self, values: Values) -> tuple[Schema, list[Product]]:
        layout = self.layout
        if layout.final:
            return self.schema, self.schema.products
        found = [values.get(factor.name) for factor in layout.formula.factors]
        levels = tuple(value.levels if isinstance(value, Category) else None for value in found)
        layout = Layout(layout.formula, levels)
        check_width(len(layout.columns), len(self.schema.targets))
        schema = dataclasses.replace(self.schema, features=layout.names, layout=layout)
        return schema, list(layout.columns)

    def _batch(
        self, rows: Slice, arrays: list[Array], schema: Schema, absent: Flags | None
    ) -> Batch:
        chunk = rows.chunk
        arrays = [*arrays, rows.for_kernels(schema.weights)] if schema.weights else arrays
        factors = self.reader.factors + self.reader.targets
        read = dict.fromkeys(name for factor in factors for name, _ in uses(factor.tree))
        schema = with_types(schema, ((name, kind_of(rows.column(name))) for name in read))
        if absent is None or schema.missing != "drop" or not absent.any():
            return make_batch(arrays, self.reader.keys, schema, chunk).with_keys_screened()
        # The flags cover the rows that lack a label too.
        batch = make_batch(arrays, self.reader.keys, schema, chunk)
        missing = {name: missing_labels(chunk.columns[name]) for name in [*read, *self.wanted]}
        lacking = {name: flags & absent for name, flags in missing.items() if flags is not None}
        return batch.without({**lacking, "the formula": absent})


def _bytes_per_row(product: Product, values: Values) -> int:
    n_numbers = sum(isinstance(values[name], list) for name, _ in product)
    return 1 if not n_numbers else 0 if len(product) == 1 else 8


class _Products:
    """The columns of some rows. One number times indicators keeps its dtype, and stays exact."""

    def __init__(self, values: Values, span: slice) -> None:
        self.numbers: dict[Product, Array] = {}
        self.indicators: dict[tuple[str, Level], Flags] = {}
        for name, value in values.items():
            if isinstance(value, Category):
                codes = value.codes[span]
                for k, level in enumerate(value.levels.values):
                    self.indicators[name, level] = codes == k
            else:
                self.numbers.update({((name, k),): column[span] for k, column in enumerate(value)})

    def all(self, products: Sequence[Product]) -> list[Array]:
        with np.errstate(all="ignore"):  # the kernels report an overflow
            return [self._column(product) for product in products]

    def _column(self, product: Product) -> Array:
        flags = [self.indicators[part] for part in product if part in self.indicators]
        numeric = tuple(part for part in product if part not in self.indicators)
        if not numeric:
            return functools.reduce(np.logical_and, flags)
        if numeric not in self.numbers:
            parts = (as_real(self.numbers[part,]).astype(float, copy=False) for part in numeric)
            self.numbers[numeric] = functools.reduce(np.multiply, parts)
        number = self.numbers[numeric]
        if not flags:
            return number
        inside = functools.reduce(np.logical_and, flags)
        if number.dtype.kind in "mM":
            return np.where(inside, number, np.zeros((), number.dtype))
        return number * inside

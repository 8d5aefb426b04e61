"""The design of a formula: from the factors' values to the columns that the kernels read."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass

from linreg_fast._core.chunks import Chunk, Wanted
from linreg_fast._core.labels import missing_labels
from linreg_fast._core.types import Array
from linreg_fast._core.values import kind_of
from linreg_fast._formula.layout import Layout, Product
from linreg_fast._formula.operations import uses
from linreg_fast._formula.reading import Category, Reader, Values, even_spans, is_number
from linreg_fast._formula.slices import Flags, Slice
from linreg_fast._native.entries import Entries
from linreg_fast._sources.designs import make_batch, with_types
from linreg_fast._sources.formula.products import features_of, terms_of
from linreg_fast._sums.batch import Batch
from linreg_fast._sums.schema import Schema, check_width

# Codes and products made at a time: this many bytes, or twice the size of the sums.
BATCH_BYTES = 1 << 24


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
            yield from self._batch(rows, arrays, schema).split()
            return
        for rows in reader.slices(chunk):
            screen = reader.screen(rows)
            values = {factor.name: reader.read(rows, factor, screen) for factor in reader.factors}
            targets = [reader.target(rows, target, screen) for target in reader.targets]
            schema, products = self._columns(values)
            assert schema.layout is not None
            terms = terms_of(schema.layout, tuple(products))
            row_bytes = sum(term.bytes_per_row for term in terms)
            most = max(BATCH_BYTES, 32 * len(products) ** 2) // max(row_bytes, 1)
            for start, stop in even_spans(len(rows), most):
                span = slice(start, stop)
                arrays, entries = features_of(terms, values, span)
                arrays += [target[span] for target in targets]
                some = Slice(rows.chunk, start, stop)
                batch = self._batch(some, arrays, schema, entries, screen.absent[span])
                yield _with_factors(batch, values, span) if reader.takes_unseen else batch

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
        self,
        rows: Slice,
        arrays: list[Array],
        schema: Schema,
        entries: Entries | None = None,
        absent: Flags | None = None,
    ) -> Batch:
        chunk = rows.chunk
        arrays = [*arrays, rows.for_kernels(schema.weights)] if schema.weights else arrays
        factors = self.reader.factors + self.reader.targets
        read = dict.fromkeys(name for factor in factors for name, _ in uses(factor.tree))
        schema = with_types(schema, ((name, kind_of(rows.column(name))) for name in read))
        batch = make_batch(arrays, self.reader.keys, schema, chunk, entries)
        if absent is None or schema.missing != "drop" or not absent.any():
            return batch.with_keys_screened()
        # The flags cover the rows that lack a label too.
        missing = {name: missing_labels(chunk.columns[name]) for name in [*read, *self.wanted]}
        lacking = {name: flags & absent for name, flags in missing.items() if flags is not None}
        return batch.without({**lacking, "the formula": absent})


def _with_factors(batch: Batch, values: Values, span: slice) -> Batch:
    factors = {
        name: Category(own.codes[span], own.levels)
        if isinstance(own, Category)
        else [column[span] for column in own]
        for name, own in values.items()
    }
    return dataclasses.replace(batch, factors=factors)

"""The design of a formula: from the factors' values to the columns that the kernels read."""

import functools
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass, replace

from linreg_fast._core.chunks import Chunk, Wanted
from linreg_fast._core.coded import Coded, missing_labels
from linreg_fast._core.remembering import remembered
from linreg_fast._core.types import Array
from linreg_fast._core.values import kind_of
from linreg_fast._formula.layout import Layout
from linreg_fast._formula.operations import inputs
from linreg_fast._formula.reading import (
    FEWEST_ROWS,
    Category,
    Reader,
    Values,
    even_spans,
    in_rows,
    is_number,
)
from linreg_fast._formula.slices import Flags, Slice
from linreg_fast._native.entries import Entries
from linreg_fast._sources.designs import make_batch, with_types, with_zones
from linreg_fast._sources.formula.products import TermColumns, features_of, terms_of
from linreg_fast._sources.plans import MAX_SIDE_BY_SIDE_WIDTH, Plan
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

    def batches(self, chunk: Chunk) -> Iterable[Batch]:
        if self._is_plain(chunk):
            rows = Slice(chunk, 0, chunk.n_rows)
            schema, terms = self._columns({})
            arrays = [rows.for_kernels(term.numbers[0][0]) for term in terms]
            arrays += [rows.for_kernels(target.name) for target in self.reader.targets]
            return self._batch(rows, arrays, schema).split()
        if chunk.n_rows <= FEWEST_ROWS or not self._is_arithmetic(chunk):
            return (batch for rows in self.reader.slices(chunk) for batch in self._batches(rows))

        def run(start: int, stop: int, n_threads: int) -> Generator[Batch, None, None]:
            yield from self._batches(Slice(replace(chunk, n_threads=n_threads), start, stop))

        runs = [functools.partial(run, *span) for span in self.reader.spans(chunk)]
        return Plan(runs, chunk.n_threads, side_by_side=True, native=True)

    def _batches(self, rows: Slice) -> Iterator[Batch]:
        """What is made here is freed on return, so the next slice can have the same memory."""
        reader = self.reader
        screen = reader.screen(rows)
        values = reader.values(rows, screen)
        targets = [reader.target(rows, target, screen) for target in reader.targets]
        schema, terms = self._columns(values)
        has_levels = schema.layout and schema.layout.categories
        row_bytes = sum([term.bytes_per_row for term in terms])
        most = max(BATCH_BYTES, 32 * len(schema.features) ** 2) // max(row_bytes, 1)
        for start, stop in even_spans(len(rows), most):
            span = slice(start, stop)
            arrays, entries = features_of(terms, values, span)
            arrays += [target[span] for target in targets]
            some = rows if stop - start == len(rows) else Slice(rows.chunk, start, stop)
            batch = self._batch(some, arrays, schema, entries, screen.absent[span])
            if schema.several_targets and (has_levels or self.layout.formula.learned):
                batch = replace(batch, remade=functools.partial(self._remade, some))
            yield replace(batch, factors=in_rows(values, span)) if reader.takes_unseen else batch

    def _remade(self, rows: Slice, model: Schema) -> Iterator[Batch]:
        """The rows with only the targets of ``model``, and in its columns if those are final."""
        layout = model.layout if model.layout and model.layout.final else self.layout
        by_name = {target.name: target for target in layout.formula.targets}
        names = model.targets if self.schema.targets else ()
        reader = replace(self.reader, targets=tuple(by_name[name] for name in names))
        schema = replace(self.schema, targets=names)
        if layout.final:
            reader = reader.for_final(layout, model.features)
            schema = replace(schema, features=model.features, layout=layout)
        return FormulaDesign(reader, layout, schema)._batches(rows)

    @property
    @remembered
    def _inputs(self) -> tuple[str, ...]:
        factors = self.reader.factors + self.reader.targets
        return tuple({name: None for factor in factors for name in inputs(factor)})

    @property
    @remembered
    def _final_terms(self) -> list[TermColumns]:
        return terms_of(self.layout, tuple(self.schema.products))

    def _is_plain(self, chunk: Chunk) -> bool:
        """Whether there is nothing to compute, and so no reason to slice the chunk."""
        reader = self.reader
        return all(
            factor.name in reader.plain
            and not reader.known.get(factor.name)
            and is_number(chunk.columns[factor.name])
            for factor in reader.factors + reader.targets
        )

    def _is_arithmetic(self, chunk: Chunk) -> bool:
        """Whether a few columns are made by NumPy alone, so that threads can take a slice each."""
        columns = (chunk.columns[name] for name in self._inputs)
        return (
            all(isinstance(own, Coded) or own.dtype.kind not in "OUST" for own in columns)
            and not any(f.tree[0] == "splines" for f in self.reader.factors)
            and len(self.layout.columns) <= MAX_SIDE_BY_SIDE_WIDTH
        )

    def _columns(self, values: Values) -> tuple[Schema, list[TermColumns]]:
        layout = self.layout
        if layout.final:
            return self.schema, self._final_terms
        found = [values.get(factor.name) for factor in layout.formula.factors]
        levels = tuple(value.levels if isinstance(value, Category) else None for value in found)
        layout = Layout(layout.formula, levels)
        check_width(len(layout.columns), len(self.schema.targets))
        schema = replace(self.schema, features=layout.names, layout=layout)
        return schema, terms_of(layout, tuple(layout.columns))

    def _batch(
        self,
        rows: Slice,
        arrays: list[Array],
        schema: Schema,
        entries: Entries | None = None,
        absent: Flags | None = None,
    ) -> Batch:
        chunk, keys = rows.chunk, self.reader.keys
        arrays = [*arrays, rows.for_kernels(schema.weights)] if schema.weights else arrays
        read = self._inputs
        kinds = tuple([(name, kind_of(rows.column(name))) for name in read])
        last = _last_typed(schema)
        if (typed := last.get(kinds)) is None:
            last.clear()
            typed = last[kinds] = with_types(schema, kinds)
        if times := [(name, rows.column(name)) for name, kind in kinds if kind == "times"]:
            typed = with_zones(typed, times)
        batch = make_batch(arrays, keys, typed, chunk, entries)
        if absent is None or not (batch.table.drop or self.reader.forecasts) or not absent.any():
            return batch.with_keys_screened()
        if not batch.table.drop:  # unless labels are missing, the flags are for rows of no weight
            batch.with_keys_screened()
            batch = make_batch(arrays, keys, replace(typed, missing="drop"), chunk, entries)
        # The flags cover the rows that lack a label too.
        starts = [factor.start for factor in self.reader.factors]  # whose gaps drop no row
        needed = (name for name in [*read, *self.wanted] if name not in starts)
        missing = {name: missing_labels(chunk.columns[name]) for name in needed}
        lacking = {name: flags & absent for name, flags in missing.items() if flags is not None}
        return batch.without({**lacking, "the formula": absent})


@remembered
def _last_typed(schema: Schema) -> dict[tuple[tuple[str, str | None], ...], Schema]:
    """The schema with the kinds of columns that it last met, which the next rows mostly have."""
    return {}

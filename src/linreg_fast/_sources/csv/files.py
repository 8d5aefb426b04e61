"""CSV files as a table."""

import functools
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from linreg_fast._core.threads import read_ahead
from linreg_fast._sources.csv.blocks import Block, Splitter
from linreg_fast._sources.csv.header import Layout, find_layout
from linreg_fast._sources.csv.totals import refuse_total
from linreg_fast._sources.csv.values import ColumnReader, CsvOptions
from linreg_fast._sources.files import Files, folder_keys, repeated
from linreg_fast._sources.local import Chunks, Plan, no_rows, positions
from linreg_fast._sources.tables import Chunk, Wanted


@dataclass(frozen=True)
class CsvFiles(Files):
    options: CsvOptions

    @property
    def names(self) -> list[str]:
        return self.names_for({})

    @property
    def saved_index(self) -> list[str]:
        """pandas' index and R's row names are written under an empty name."""
        return [""]

    def names_for(self, wanted: Wanted) -> list[str]:
        return self.with_folder_keys(self._layout(self.paths[0], wanted).names, self.paths[0])

    def plan(self, wanted: Wanted) -> Plan:
        return Plan([functools.partial(self._read, wanted)])

    def _layout(self, path: str, wanted: Wanted) -> Layout:
        """A name that the header has only in another letter case is spelled as it is wanted."""
        own = wanted.keys() - folder_keys(path).keys()
        layout = find_layout(path, self.options.encoding, own)
        lacking = {name.casefold(): name for name in sorted(own.difference(layout.names))}
        names = [n if n in wanted else lacking.get(n.casefold(), n) for n in layout.names]
        return replace(layout, names=names)

    def _layouts(self, wanted: Wanted) -> Iterator[tuple[Layout, dict[str, int]]]:
        """Each file, and where it has the wanted columns that are not in its folders' names."""
        for path in self.paths:
            layout = self._layout(path, wanted)
            chosen = positions(wanted, self.with_folder_keys(layout.names, path), path)
            yield layout, {name: j for name, j in chosen.items() if j < len(layout.names)}

    def _cells(self, wanted: Wanted, name: str, n_threads: int) -> Iterator[Any]:
        """The text of one column, a block at a time."""
        for layout, own in self._layouts(wanted):
            if name in own:
                blocks = Splitter(layout, [own[name]], n_threads).blocks()
                yield from (block.column(own[name]) for block in blocks)

    def _read(self, wanted: Wanted, n_threads: int) -> Chunks:
        readers = {}
        for name, role in wanted.items():
            all_cells = functools.partial(self._cells, wanted, name, n_threads)
            readers[name] = ColumnReader(name, role, self.options, all_cells)
        partitions, first_row = self.partitions(wanted), 0
        for number, (layout, own) in enumerate(self._layouts(wanted)):
            origin_row = first_row
            for columns, n_rows in self._read_file(layout, own, readers, n_threads):
                for name in wanted.keys() - own.keys():
                    columns[name] = repeated(partitions[name], number, n_rows)
                yield Chunk(columns, n_rows, n_threads, first_row, 0, layout.path, origin_row)
                first_row += n_rows
        if not first_row:
            yield from no_rows(wanted, n_threads)

    def _read_file(
        self, layout: Layout, own: dict[str, int], readers: dict[str, ColumnReader], n_threads: int
    ) -> Iterator[tuple[dict[str, Any], int]]:
        numeric = {j: types for name, j in own.items() if (types := readers[name].start(layout, j))}
        splitter = Splitter(layout, list(own.values()), n_threads, numeric, self.options.nulls)
        sums: dict[str, float] = defaultdict(float)
        block: Block | None = None
        with closing(read_ahead(splitter.blocks(), n_threads)) as blocks:
            for block in blocks:
                columns: dict[str, Any] = {
                    name: readers[name].read(block.column(j), block) for name, j in own.items()
                }
                numbers = {name: columns[name] for name in own if readers[name].is_quantity}
                for name, column in numbers.items():
                    sums[name] += _sum(column)
                yield columns, len(block.table)
        if block:
            refuse_total(block, numbers, sums)


def _sum(column: Any) -> float:
    with np.errstate(all="ignore"):
        return float(np.nansum(np.ma.filled(column, 0), dtype=float))

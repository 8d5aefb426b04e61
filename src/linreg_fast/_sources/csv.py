"""CSV files, read a block of lines at a time."""

import functools
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

from linreg_fast._core.threads import read_ahead
from linreg_fast._sources.csv_cells import Layout, find_layout, read_cells
from linreg_fast._sources.csv_times import find_day_first
from linreg_fast._sources.csv_values import LABEL_KINDS, ColumnReader, Kind, Nulls, label_kinds
from linreg_fast._sources.files import Files, folder_keys, repeated
from linreg_fast._sources.local import Chunks, Plan, no_rows, positions
from linreg_fast._sources.tables import Chunk, Wanted


@dataclass(frozen=True)
class CsvFiles(Files):
    nulls: Nulls
    encoding: str
    decimal: str | None
    date_order: str | None

    @property
    def names(self) -> list[str]:
        return self.names_for({})

    def names_for(self, wanted: Wanted) -> list[str]:
        return self.with_folder_keys(self._layout(self.paths[0], wanted).names, self.paths[0])

    def plan(self, wanted: Wanted) -> Plan:
        return Plan([functools.partial(self._read, wanted)])

    def _layout(self, path: str, wanted: Wanted) -> Layout:
        """A name that the header has only in another letter case is spelled as it is wanted."""
        own = wanted.keys() - folder_keys(path).keys()
        layout = find_layout(path, self.encoding, own)
        lacking = {name.casefold(): name for name in sorted(own.difference(layout.names))}
        names = [n if n in wanted else lacking.get(n.casefold(), n) for n in layout.names]
        return replace(layout, names=names)

    def _layouts(self, wanted: Wanted) -> Iterator[tuple[Layout, dict[str, int]]]:
        """Each file, and where it has the wanted columns that are not in its folders' names."""
        for path in self.paths:
            layout = self._layout(path, wanted)
            chosen = positions(wanted, self.with_folder_keys(layout.names, path), path)
            yield layout, {name: j for name, j in chosen.items() if j < len(layout.names)}

    def _read(self, wanted: Wanted, n_threads: int) -> Chunks:
        day_first = functools.cache(self._day_first)
        readers = {
            name: ColumnReader(
                name, role, self.nulls, self.decimal, functools.partial(day_first, name)
            )
            for name, role in wanted.items()
        }
        for name, kind in self._label_kinds(readers, n_threads).items():
            readers[name].kind = kind
        partitions, first_row = self.partitions(wanted), 0
        for number, (layout, own) in enumerate(self._layouts(wanted)):
            origin_row = first_row
            for reader in readers.values():
                reader.start_file()
            blocks = read_cells(layout, list(own.values()), self.nulls.texts, n_threads)
            with closing(read_ahead(blocks, n_threads)) as ahead:
                for cells in ahead:
                    n_rows = len(cells.lines)
                    columns = {
                        name: readers[name].read(texts, layout, cells.where)
                        for name, texts in zip(own, cells.columns, strict=True)
                    }
                    for name in wanted.keys() - own.keys():
                        columns[name] = repeated(partitions[name], number, n_rows)
                    yield Chunk(columns, n_rows, n_threads, first_row, 0, layout.path, origin_row)
                    first_row += n_rows
        if not first_row:
            yield from no_rows(wanted, n_threads)

    def _day_first(self, name: str) -> bool | None:
        """The date that tells may be anywhere, so the column is read as far as that."""
        if self.date_order:
            return self.date_order == "dmy"

        def blocks() -> Generator[Any, None, None]:
            for layout, own in self._layouts({name: frozenset()}):
                with closing(read_cells(layout, list(own.values()), self.nulls.texts, 1)) as read:
                    yield from (self.nulls.cleaned(c) for cells in read for c in cells.columns)

        with closing(blocks()) as texts:
            return find_day_first(texts)

    def _label_kinds(self, readers: dict[str, ColumnReader], n_threads: int) -> dict[str, Kind]:
        """One label such as A17 makes text of them all, so they are read through beforehand."""
        labels: Wanted = {name: "label" for name in readers if readers[name].role == "label"}
        possible = {name: set(LABEL_KINDS) for name in labels}
        for layout, own in self._layouts(labels) if labels else ():
            if not any(len(possible[name]) > 1 for name in own):
                continue
            blocks = read_cells(layout, list(own.values()), self.nulls.texts, n_threads)
            with closing(blocks):
                for cells in blocks:
                    for name, texts in zip(own, cells.columns, strict=True):
                        possible[name] &= label_kinds(texts, self.nulls, readers[name].day_first)
                    if all(len(possible[name]) == 1 for name in own):
                        break
        return {name: min(kinds, key=LABEL_KINDS.index) for name, kinds in possible.items()}

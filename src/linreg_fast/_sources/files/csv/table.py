"""CSV files as a table."""

import functools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from linreg_fast._core.chunks import Chunk, Column, Place, Wanted
from linreg_fast._core.errors import DataError
from linreg_fast._core.spelling import positions
from linreg_fast._core.threads import read_ahead
from linreg_fast._sources.files.csv.blocks import Lines, Splitter
from linreg_fast._sources.files.csv.header import Header, find_header
from linreg_fast._sources.files.csv.kept import KeptReader
from linreg_fast._sources.files.csv.totals import refuse_total
from linreg_fast._sources.files.csv.values import ColumnReader, CsvOptions
from linreg_fast._sources.files.partitions import Files, folder_keys, repeated
from linreg_fast._sources.frames.kept import alone
from linreg_fast._sources.plans import Chunks, Plan, empty_chunk


class CsvFiles(Files):
    takes_csv_options = True
    _last_header: Header | None = None

    @functools.cached_property
    def options(self) -> CsvOptions:
        return CsvOptions(self.request.drops_missing, **self.request.csv)

    @property
    def saved_index(self) -> list[str]:
        """pandas' index and R's row names are written under an empty name."""
        return [""]

    def own_names(self, wanted: Wanted) -> list[str]:
        return self._header(self.paths[0], wanted).names

    def stored_keys(self, keys: set[str]) -> dict[str, Column | None]:
        found, wanted = set(), self.where.wanted if self.where else {}
        for path in self.paths:
            with suppress(DataError):
                found |= keys.intersection(self._header(path, wanted).names)
        return dict.fromkeys(found)

    def read_files(self, wanted: Wanted, keep: Sequence[str]) -> Plan[Chunk]:
        run, request = functools.partial(self._read, wanted, keep), self.request
        return Plan([run], request.threads, request.progress, order_error=self.order_error)

    def _header(self, path: str, wanted: Wanted) -> Header:
        """A name that the header has only in another letter case is spelled as it is wanted."""
        own = wanted.keys() - folder_keys(path).keys()
        header = self._last_header  # names are asked for, and then rows, perhaps by many models
        if not (header and header.path == path and own.issubset(header.names)):
            header = self._last_header = find_header(path, self.options.encoding, own)
        lacking = {name.casefold(): name for name in sorted(own.difference(header.names))}
        names = [n if n in wanted else lacking.get(n.casefold(), n) for n in header.names]
        return replace(header, names=names)

    def _headers(self, wanted: Wanted) -> Iterator[tuple[Header, dict[str, int]]]:
        """Each file, and where it has the wanted columns that are not in its folders' names."""
        for path in self.chosen.values():
            header = self._header(path, wanted)
            chosen = positions(wanted, self.with_folder_keys(header.names, path), path)
            yield header, {name: j for name, j in chosen.items() if j < len(header.names)}

    def _cells(self, wanted: Wanted, name: str, n_threads: int) -> Iterator[Any]:
        """The text of one column, a block at a time."""
        for header, own in self._headers(wanted):
            if name in own:
                blocks = Splitter(header, [own[name]], n_threads).blocks()
                yield from (block.column(own[name]) for block in blocks)

    def _surveyed(
        self, named: Wanted, keep: Sequence[str], n_threads: int
    ) -> dict[str, KeptReader]:
        """A reader for each kept column that is in the files, and not in their folders' names."""
        readers: dict[str, KeptReader] = {}
        for header, own in self._headers(named) if keep else ():
            for name in own.keys() & keep:
                all_cells = functools.partial(self._cells, named, name, n_threads)
                readers.setdefault(name, KeptReader(name, "number", self.options, all_cells))
                readers[name].start(header, own[name])
            unsettled = {
                j: readers[n] for n, j in own.items() if n in keep and not readers[n].is_text
            }
            blocks = read_ahead(Splitter(header, list(unsettled), n_threads).blocks(), n_threads)
            with closing(blocks):
                while unsettled and (block := next(blocks, None)):
                    for j, reader in unsettled.items():
                        reader.survey(block.column(j), block)
                    unsettled = {j: reader for j, reader in unsettled.items() if not reader.is_text}
        return readers

    def _read(self, wanted: Wanted, keep: Sequence[str], n_threads: int) -> Chunks:
        named: Wanted = {**dict.fromkeys(keep, "label"), **wanted}
        readers = {}
        for name, role in wanted.items():
            all_cells = functools.partial(self._cells, named, name, n_threads)
            options = self.options
            if self.where and name not in self.where.wanted:  # an NA may be in a row that fails
                options = replace(options, drops_missing=True)
            role = "any" if role == "filter" else role
            words = self.where.words.get(name, frozenset()) if self.where else frozenset()
            readers[name] = ColumnReader(name, role, options, all_cells, words)
        keepers = self._surveyed(named, keep, n_threads)
        kept_partitions = self.kept_partitions(keep)
        partitions, first_row = self.partitions(wanted), 0
        for number, (header, own) in zip(self.chosen, self._headers(named), strict=True):
            origin_row = first_row
            for columns, block in self._read_file(header, own, readers, keepers, n_threads):
                n_rows = len(block.table)
                for name in wanted.keys() - own.keys():
                    columns[name] = repeated(partitions[name], number, n_rows)
                kept = {
                    name: alone(
                        keepers[name].values(block.column(own[name]), block)
                        if name in own
                        else pa.repeat(kept_partitions[name][number], n_rows)
                    )
                    for name in keep
                }
                place = Place(first_row, 0, header.path, origin_row)
                yield Chunk(columns, n_rows, n_threads, place, kept)
                first_row += n_rows
        if not first_row:
            kept = dict.fromkeys(keep, alone(pa.array([], pa.string())))
            yield from empty_chunk(wanted, n_threads, kept)

    def _read_file(
        self,
        header: Header,
        chosen: dict[str, int],
        readers: dict[str, ColumnReader],
        keepers: Mapping[str, KeptReader],
        n_threads: int,
    ) -> Iterator[tuple[dict[str, Any], Lines]]:
        own = {name: j for name, j in chosen.items() if name in readers}
        numeric = {j: types for name, j in own.items() if (types := readers[name].start(header, j))}
        for name in chosen.keys() & keepers.keys():
            keepers[name].start(header, chosen[name])
            numeric.pop(chosen[name], None)  # it is kept from its text
        splitter = Splitter(header, list(chosen.values()), n_threads, numeric, self.options.nulls)
        sums: dict[str, float] = defaultdict(float)
        block: Lines | None = None
        with closing(read_ahead(splitter.blocks(), splitter.n_threads)) as blocks:
            for block in blocks:
                columns: dict[str, Any] = {
                    name: readers[name].read(block.column(j), block) for name, j in own.items()
                }
                numbers = {name: columns[name] for name in own if readers[name].is_quantity}
                with np.errstate(all="ignore"):
                    for name, column in numbers.items():
                        total = (values := np.ma.filled(column, 0)).sum(dtype=float)
                        sums[name] += np.nansum(values) if np.isnan(total) else total
                yield columns, block
        if block:
            refuse_total(block, numbers, sums)

"""Other libraries' tables that know their columns, and make their rows on demand."""

from collections.abc import Callable, Generator
from typing import Any, NamedTuple

from linreg_fast._core.errors import DataError
from linreg_fast._core.libraries import check_version, is_a, require
from linreg_fast._core.threads import read_ahead
from linreg_fast._sources.files.paths import refuse_table_formats

Tables = Generator[Any, None, None]


class Query(NamedTuple):
    """How to ask one kind of query."""

    schema: Callable[[Any], tuple[list[str], list[Any]]]  # the columns' names and types
    # Given the query, the wanted names with their positions, and numbers of rows and of threads.
    tables: Callable[[Any, dict[str, int], int, int], Tables]
    empty: Callable[[Any], Any]  # a table of its columns, with no rows
    arrow_schema: Callable[[Any], Any] = lambda _: None
    shares_connection: bool = False  # another query would cut this one short, or be refused


def query_kind(value: Any) -> Query | None:
    return next((query for kind, query in QUERIES.items() if is_a(value, *kind)), None)


def _lazy_frame_schema(query: Any) -> tuple[list[str], list[Any]]:
    check_version("polars")
    return (schema := query.collect_schema()).names(), schema.dtypes()


def _from_lazy_frame(query: Any, chosen: dict[str, int], step: int, n_threads: int) -> Tables:
    import polars as pl

    # By position, since Polars reads "*" and "^...$" as patterns.
    selected = query.select(pl.nth(list(chosen.values())))
    for frame in selected.collect_batches(chunk_size=step, lazy=True):
        yield frame.rechunk()  # or else the sums would depend on Polars' thread count


def _from_relation(relation: Any, chosen: dict[str, int], step: int, n_threads: int) -> Tables:
    require("pyarrow", "files")
    # By position, so that no name becomes SQL, and "a" cannot be taken for "A".
    selected = relation.project(", ".join(f"#{j + 1}" for j in chosen.values()))
    open_reader = getattr(selected, "to_arrow_reader", None) or selected.fetch_arrow_reader
    with open_reader(step) as reader:
        yield from read_ahead((batch.rename_columns(list(chosen)) for batch in reader), n_threads)


def _from_dataset(dataset: Any, chosen: dict[str, int], step: int, n_threads: int) -> Tables:
    from pyarrow import dataset as ds

    options = {"batch_readahead": 1, "fragment_readahead": 1, "use_threads": n_threads > 1}
    spelled = {name: dataset.schema.names[j] for name, j in chosen.items()}
    if isinstance(dataset, ds.FileSystemDataset):
        _check_files(dataset, list(spelled.values()))
    # By name, since in Feather and ORC a position is looked up in each file's own columns.
    columns = {name: ds.field(own) for name, own in spelled.items()}
    yield from dataset.to_batches(columns=columns, batch_size=step, **options)


def _check_files(dataset: Any, names: list[str]) -> None:
    """A dataset casts every file to its own schema, and fills an absent column with nulls."""
    from pyarrow import types

    from linreg_fast._sources.frames import arrow

    if dataset.filesystem.type_name == "local":
        refuse_table_formats(dataset.files)
    schemas = {path: dataset.format.inspect(path, dataset.filesystem) for path in dataset.files}
    for name in names:
        having = {path: s.field(name).type for path, s in schemas.items() if name in s.names}
        if having and (lacking := [path for path in schemas if path not in having]):
            raise DataError(f"{lacking[0]} has no column {name!r}, unlike {next(iter(having))}")
        common = dataset.schema.field(name).type
        for path, own in having.items():
            floats = types.is_floating(own) and types.is_floating(common)
            rounded = floats and own.bit_width > common.bit_width
            if rounded or {arrow.kind_of_type(own), arrow.kind_of_type(common)} == {
                "times",
                "numbers",
            }:
                raise DataError(
                    f"column {name!r} is {own} in {path}, but the dataset would cast it to "
                    f"{common}; give the dataset a schema that fits, or pass the paths as data="
                )


QUERIES = {
    ("polars", "LazyFrame"): Query(
        _lazy_frame_schema, _from_lazy_frame, lambda query: query.clear().collect()
    ),
    ("duckdb", "DuckDBPyRelation"): Query(
        lambda relation: (relation.columns, relation.types),
        _from_relation,
        lambda relation: require("pyarrow", "files").table(relation.limit(0)),
        shares_connection=True,
    ),
    ("pyarrow.dataset", "Dataset"): Query(
        lambda dataset: (dataset.schema.names, dataset.schema.types),
        _from_dataset,
        lambda dataset: dataset.schema.empty_table(),
        lambda dataset: dataset.schema,
    ),
    ("pyarrow.dataset", "Scanner"): Query(
        lambda scanner: (scanner.projected_schema.names, scanner.projected_schema.types),
        lambda scanner, *_: (batch for batch in scanner.to_batches()),
        lambda scanner: scanner.projected_schema.empty_table(),
        lambda scanner: scanner.dataset_schema,
    ),
    ("pyarrow", "RecordBatchReader"): Query(
        lambda reader: (reader.schema.names, reader.schema.types),
        lambda reader, *_: (batch for batch in reader),
        lambda reader: reader.schema.empty_table(),
        lambda reader: reader.schema,
    ),
}

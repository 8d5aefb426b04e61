"""The format of labels: those of groups, the times of rows, and a pandas index.

What a file cannot hold stays in the payload as it is. A pickle takes it, and ``save`` refuses it.
"""

import datetime
import decimal
import uuid
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any

import numpy as np

from linreg_fast._core.labels import LabelIndex
from linreg_fast._core.libraries import require
from linreg_fast._core.time.zones import for_pandas, with_zone, zone_name, zone_of
from linreg_fast._core.types import Array
from linreg_fast._core.values import masked
from linreg_fast._storage.archive import Payload
from linreg_fast._storage.payloads import READERS, WRITERS, Sizes, check, write

PandasIndex = Annotated[Any, "a pandas index"]


def _pandas() -> Any:
    return require("pandas", "formula")


# Labels that JSON has no value for, by their type's name: how to spell one, and how to read it.
SPELLINGS: dict[str, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    "bytes": (bytes.hex, bytes.fromhex),
    "Decimal": (str, decimal.Decimal),
    "UUID": (str, uuid.UUID),
    "date": (str, datetime.date.fromisoformat),
    "time": (str, datetime.time.fromisoformat),
    "datetime": (str, datetime.datetime.fromisoformat),
    "timedelta": (lambda t: [t.days, t.seconds, t.microseconds], lambda t: datetime.timedelta(*t)),
    "datetime64": (str, np.datetime64),
    "timedelta64": (
        lambda t: [int(t.view("i8")), np.datetime_data(t.dtype)[0]],
        lambda t: np.timedelta64(*t),
    ),
    "tuple": (lambda t: list(map(_spelled, t)), lambda t: tuple(map(_label, t))),
    "Timestamp": (str, lambda text: _pandas().Timestamp(text)),
    "Timedelta": (str, lambda text: _pandas().Timedelta(text)),
    "Period": (lambda p: [str(p), p.freqstr], lambda p: _pandas().Period(*p)),
    "Interval": (
        lambda i: [_spelled(i.left), _spelled(i.right), i.closed],
        lambda i: _pandas().Interval(*map(_label, i)),
    ),
}


def _spelled(label: Any) -> Any:
    if isinstance(label, np.generic) and label.dtype.kind not in "mM":
        label = label.item()
    name = "tuple" if isinstance(label, tuple) else type(label).__name__
    with suppress(KeyError, AttributeError, TypeError, ValueError):
        if _label(spelled := [name, SPELLINGS[name][0](label)]) == label:
            return spelled
    return label


def _label(spelled: Any) -> Any:
    return SPELLINGS[spelled[0]][1](spelled[1]) if type(spelled) is list else spelled


def _write_array(array: Array) -> Any:
    values, missing = np.ma.getdata(array), np.ma.getmask(array)
    if values.dtype.kind not in "biufmM":
        return {"objects": list(map(_spelled, values.tolist()))}
    plain = np.ascontiguousarray(values).view(values.dtype.str)
    if not (zone_of(values) or missing.any()):
        return plain
    return {"values": plain, "zone": zone_of(values), "missing": np.ma.getmaskarray(array)}


def _read_array(tree: Any, sizes: Sizes) -> Array:
    if isinstance(tree, np.ndarray):
        return tree
    if "objects" in tree:
        return np.fromiter(map(_label, tree["objects"]), object)
    return masked(with_zone(tree["values"], tree["zone"]), tree["missing"])


def _read_groups(tree: Any, sizes: Sizes) -> LabelIndex:
    columns = [_read_array(column, sizes) for column in tree]
    groups, codes = LabelIndex.of(columns)
    # Up to version 0.2, each form of a label had a level of its own. Those stay apart.
    if not all(map(np.array_equal, groups.columns, columns)):
        groups, codes = LabelIndex.of(columns, as_written=True)
    check(np.array_equal(codes, np.arange(len(codes))), "a label is missing or repeated")
    return groups


def write_index(index: Any) -> Any:
    with suppress(TypeError, ValueError, AttributeError):
        if index is not None and _read_index(tree := _index_tree(index), {}).equals(index):
            return tree
    return index


def _index_tree(index: Any) -> Payload:
    pandas, tree = _pandas(), {"names": list(map(_spelled, index.names))}
    if isinstance(index, pandas.RangeIndex):
        return {**tree, "range": [index.start, index.stop, index.step]}
    if isinstance(index, pandas.MultiIndex):
        return {**tree, "levels": list(map(_index_tree, index.levels)), "codes": list(index.codes)}
    if isinstance(index, pandas.CategoricalIndex):
        categories = _index_tree(index.categories)
        return {**tree, "categories": categories, "codes": index.codes, "ordered": index.ordered}
    if isinstance(index, pandas.DatetimeIndex):
        utc = (index.tz_convert(None) if index.tz else index).to_numpy()
        times = _write_array(with_zone(utc, index.tz and zone_name(index.tz)))
        return {**tree, "values": times, "regular": index.freq is not None}
    values = index.to_numpy(object, na_value=None) if index.dtype.kind == "O" else index.to_numpy()
    return {**tree, "values": _write_array(values), "dtype": str(index.dtype)}


def _read_index(tree: Any, sizes: Sizes) -> Any:
    pandas = _pandas()
    if isinstance(tree, pandas.Index):
        return tree
    if "range" in tree:
        index = pandas.RangeIndex(*tree["range"])
    elif "levels" in tree:
        index = pandas.MultiIndex(
            [_read_index(own, sizes) for own in tree["levels"]], tree["codes"]
        )
    elif "categories" in tree:
        kind = pandas.CategoricalDtype(_read_index(tree["categories"], sizes), tree["ordered"])
        index = pandas.Index(pandas.Categorical.from_codes(tree["codes"], dtype=kind))
    else:
        values = for_pandas(_read_array(tree["values"], sizes))
        index = pandas.Index(values, dtype=tree.get("dtype"), tupleize_cols=False)
        index = pandas.DatetimeIndex(index, freq="infer") if tree.get("regular") else index
    return index.set_names(list(map(_label, tree["names"])))


WRITERS.update({np.ndarray: _write_array, LabelIndex: lambda groups: write(groups.given_columns())})
READERS.update({Array: _read_array, LabelIndex: _read_groups, PandasIndex: _read_index})

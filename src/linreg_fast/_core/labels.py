"""Labels of rows (clusters, folds, groups), and their numbering."""

import datetime
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from linreg_fast._core.coded import Coded, CodedText, Key, missing_labels
from linreg_fast._core.errors import listing
from linreg_fast._core.forms import float_forms, lookalikes, usual_form, warn_of_lookalikes
from linreg_fast._core.threads import Checkpoint, nothing, ordered_reduce
from linreg_fast._core.time.periods import is_period
from linreg_fast._core.time.units import fits_unit, nanoseconds, unit_free
from linreg_fast._core.time.zones import as_given, as_instant, common_zone, with_zone, zone_of
from linreg_fast._core.types import Array, Floats
from linreg_fast._native.labels.numbering import IntIndex, encode_objects, looked_up, present
from linreg_fast._native.labels.texts import TextIndex, Texts, texts_of
from linreg_fast._native.team import task_size

Codes = NDArray[np.int32]

# Labels that are Python objects at a time, at some sixty bytes each.
OBJECT_ROWS = 1 << 16

# Fewer rows are numbered too quickly to be worth threads.
SHARED_ROWS = 1 << 18


class ColumnIndex:
    """Numbers the distinct labels of one column, in order of first appearance.

    Numbers, booleans and times are hashed natively by their bits, and text by its bytes. Anything
    else, or a column whose batches have no type in common, goes through a dict.

    The forms of a label (see ``usual_form``) share a number, and the first to come is kept.
    Labels that are taken ``as_written`` do not.
    """

    _zone: str | None = None
    _texts: TextIndex | None = None
    _lookup: dict[Any, int] | None = None  # the labels in ``_bits``, to look up other dtypes
    as_written = True  # in the pickles of version 0.1, which have no such attribute

    def __init__(self, *, as_written: bool = False) -> None:
        self.as_written = as_written
        self._forms: dict[Any, int] = {}  # for the labels in a dict that are not in their usual one
        self._dtype: np.dtype[Any] | None = None
        self._given = np.dtype(object)  # before it was widened
        self._bits = IntIndex()
        self._objects: dict[Any, int] | None = None

    def __len__(self) -> int:
        return (self._texts or self._bits).size if self._objects is None else len(self._objects)

    @property
    def values(self) -> Array:
        """The labels, in the order of their numbers."""
        return np.asanyarray(self.stored)

    @property
    def stored(self) -> Array | Texts:
        """The same, but text stays bytes."""
        if self._texts:
            return self._texts.texts
        if self._objects is not None:
            return np.fromiter(self._objects, object, len(self._objects))
        if self._dtype is None or self._dtype.kind == "b":
            return self._bits.keys.astype(self._dtype)
        return with_zone(self._bits.keys.view(self._dtype), self._zone)

    def as_key(self, label: Any) -> Array:
        """One label as a column. A time may be spelled as :func:`as_instant` reads it."""
        example = next(iter(self._objects or ()), None)
        kind = getattr(example, "dtype", self._given).kind
        spelled = isinstance(label, str | datetime.date | np.datetime64)
        if kind == "M" and (spelled or is_period(label)):
            return np.array([as_instant(label, self._zone)])
        if kind == "m" and isinstance(label, datetime.timedelta | np.timedelta64):
            return np.array([np.timedelta64(getattr(label, "asm8", label))])
        key = np.fromiter([label], object, 1)
        if self._objects is not None or self._dtype is None:
            return key
        return key.astype(self._given) if kind in "fmM" else np.array([label])

    def encode(self, key: Key | Texts, *, add: bool = True) -> Codes:
        """The number of each label; -1 for a missing one, and for a new one unless ``add``."""
        takes_text = self._texts or not len(self)
        if takes_text and type(key) is np.ndarray and key.dtype == object:
            texts = texts_of(np.asarray(key).tolist())
            key = CodedText(texts) if texts else key
        texts = key.texts if isinstance(key, CodedText) else key if isinstance(key, Texts) else None
        # Only the dict can note that a label has several forms.
        if texts and takes_text and (self.as_written or texts.is_ascii()):
            return self._encode_texts(texts, add)
        if isinstance(key, Texts) and len(key):
            if takes_text and key.are_composed():
                return self._encode_texts(key, add)
            return self._encode_objects(np.asarray(key), add)
        missing = missing_labels(key)
        if missing is not None:
            codes = np.full(len(key), -1, np.int32)
            codes[~missing] = self.encode(key[~missing], add=add)
            return codes
        if isinstance(key, Texts) or not len(key):
            return np.empty(0, np.int32)
        if isinstance(key, Coded):
            used = ColumnIndex()
            positions = used.encode(key.codes)
            return looked_up(positions, self.encode(key.stored[used.values], add=add))
        values = np.ma.getdata(key)
        if values.dtype.kind in "US" and values.itemsize:  # so that only distinct ones are objects
            index, ends = TextIndex(), np.arange(len(values) + 1) * values.itemsize
            codes = index.encode(
                Texts(np.ascontiguousarray(values).view(np.uint8), ends[:-1], ends[1:])
            )
            distinct = np.frombuffer(index.texts.data, values.dtype).astype(object)
            return looked_up(codes, self.encode(distinct, add=add))
        if add:
            self._zone = common_zone([self._zone, zone_of(values)])
        more_times = values.dtype.kind in "mM" and values.dtype.kind == self._given.kind
        if more_times and self._objects is None and len(self):
            values = self._in_own_unit(values, add)
        dtype = _hashed_dtype(values.dtype)
        if self._objects is None and dtype is not None and (not len(self) or dtype == self._dtype):
            if not len(self):
                self._dtype, self._given = dtype, np.dtype(values.dtype.str)
            wide = np.ascontiguousarray(values, np.int64 if dtype.kind == "b" else dtype)
            if dtype.kind != "f":
                return self._bits.encode(wide.view(np.int64), add)
            if add and values.dtype.itemsize > self._given.itemsize:
                with np.errstate(over="ignore"):
                    self._given = self._given if (wide.astype(self._given) == wide).all() else dtype
            return self._encode_floats(wide + 0.0, add)
        return self._encode_objects(values, add)

    def _encode_texts(self, texts: Texts, add: bool) -> Codes:
        index = self._texts or TextIndex()
        if add:
            self._texts, self._objects, self._dtype = index, None, None
        return index.encode(texts, add)

    def _encode_objects(self, values: Array, add: bool) -> Codes:
        objects = self._as_dict()
        if add:
            self._objects, self._texts = objects, None
        starts = range(0, len(values), OBJECT_ROWS)
        parts = (values[start : start + OBJECT_ROWS] for start in starts)
        rule = () if self.as_written else (self._forms, usual_form)
        return np.concatenate(
            [encode_objects(objects, _objects(part), add, *rule) for part in parts]
        )

    def _encode_floats(self, values: Floats, add: bool) -> Codes:
        if self.as_written or (values == np.rint(values)).all():
            return self._bits.encode(values.view(np.int64), add)
        found = IntIndex()
        positions, own = found.encode(values.view(np.int64)), found.keys
        short, narrow = (form.view(np.int64) for form in float_forms(own.view(np.float64)))
        other = np.where(own == short, narrow, short)
        place = found.encode(other, False)
        came_first = (place >= 0) & (place < np.arange(len(own)))
        came_first &= self._bits.encode(own, False) < 0
        forms = np.where(came_first | (self._bits.encode(other, False) >= 0), other, own)
        return looked_up(positions, self._bits.encode(forms, add))

    def _in_own_unit(self, times: Array, add: bool) -> Array:
        """The times in the unit of the known ones, which may first change to suit both."""
        assert self._dtype is not None
        if times.dtype == self._dtype or fits_unit(times, self._dtype).all():
            return times.astype(self._dtype, copy=False)
        for dtype in (times.dtype.str[1:], f"{times.dtype.kind}8[us]") if add else ():
            if fits_unit(times, dtype).all() and fits_unit(known := self.values, dtype).all():
                self._dtype = self._given = np.dtype(dtype)
                self._bits = IntIndex()
                self._bits.encode(known.astype(dtype).view(np.int64))
                return times.astype(dtype)
        return times

    def _as_dict(self) -> dict[Any, int]:
        if self._objects is not None:
            return self._objects
        if self._lookup is None or len(self._lookup) != len(self):
            labels = _objects(values := self.values)
            if values.dtype.kind == "f":
                self._forms = {form: k for k, form in enumerate(float_forms(values)[0].tolist())}
            self._lookup = {label: k for k, label in enumerate(labels)}
        return self._lookup


def as_coded(key: Key, n_threads: int = 1) -> Coded:
    """The column with only the levels that its rows have, each once, in no particular order."""
    if type(key) is not Coded or key.codes.dtype.kind != "i":
        groups, codes = LabelIndex.of([key], n_threads, as_written=True)
        return Coded(codes, groups.labels[0])
    labels = ColumnIndex(as_written=True)
    used, renumbered = present(key.codes, len(key.stored)), np.full(len(key.stored), -1)
    renumbered[used] = labels.encode(key.stored[used])
    same = np.array_equal(renumbered, np.arange(len(renumbered)))
    return Coded(key.codes if same else looked_up(key.codes, renumbered), labels.values)


def is_text(labels: list[Any]) -> bool:
    """Whether there are labels and each is a plain str, so that none can be missing."""
    return bool(labels) and type(labels[0]) is str and set(map(type, labels)) == {str}


def coded_text(objects: Array) -> Coded | None:
    """:func:`as_coded` in fewer steps, if all the objects are text."""
    if not is_text(texts := objects.tolist()):
        return None
    numbers: dict[str, int] = {}
    codes = encode_objects(numbers, texts)
    return Coded(codes, np.fromiter(numbers, object, len(numbers)))


def _is_hashed(key: Key | Texts) -> bool:
    """Whether each row is looked up natively."""
    return isinstance(key, CodedText) or (
        isinstance(key, np.ndarray) and key.dtype.kind in "biufmM"
    )


def _hashed_dtype(dtype: np.dtype[Any]) -> np.dtype[Any] | None:
    if dtype.kind in "bmM" or (dtype.kind == "u" and dtype.itemsize == 8):
        return np.dtype(dtype.str[1:])  # in our byte order, and without a zone
    if dtype.kind in "iuf" and dtype.itemsize <= 8:
        return np.dtype(np.float64 if dtype.kind == "f" else np.int64)
    return None


def _objects(values: Array) -> list[Any]:
    return unit_free(values) if values.dtype.kind in "mM" else values.tolist()


class LabelIndex:
    """Numbers the distinct combinations of labels in one or more columns."""

    def __init__(self, n_columns: int, *, as_written: bool = False) -> None:
        self._labels = [ColumnIndex(as_written=as_written) for _ in range(n_columns)]
        self._pairs = [IntIndex() for _ in range(n_columns - 1)]

    @classmethod
    def of(
        cls, keys: Sequence[Key | Texts], n_threads: int = 1, *, as_written: bool = False
    ) -> "tuple[LabelIndex, Codes]":
        """The groups that these rows have, and the number of each row's."""
        groups = cls(len(keys), as_written=as_written)
        return groups, groups.encode(keys, n_threads)

    def __len__(self) -> int:
        return self._pairs[-1].size if self._pairs else len(self._labels[0])

    @property
    def width(self) -> int:
        return len(self._labels)

    @property
    def as_written(self) -> bool:
        return self._labels[0].as_written

    @property
    def labels(self) -> list[Array]:
        """Each column's distinct labels."""
        return [labels.values for labels in self._labels]

    @property
    def columns(self) -> tuple[Array, ...]:
        """Each column's label for each group."""
        pairs = zip(self._labels, self._codes(), strict=True)
        return tuple(labels.values[codes] for labels, codes in pairs)

    def keys(self, chosen: Array | slice = slice(None)) -> list[Array | Texts]:
        """The same for some of the groups, as :meth:`encode` takes them quickest."""
        pairs = zip(self._labels, self._codes(), strict=True)
        return [labels.stored[codes[chosen]] for labels, codes in pairs]

    def _codes(self) -> list[Array]:
        """The number of each group's label, in each column."""
        columns = [np.arange(len(self))]
        for pairs in self._pairs[::-1]:
            both = pairs.keys[columns[0]]
            columns[:1] = both >> 32, both & 0xFFFFFFFF
        return columns

    def encode(self, keys: Sequence[Key | Texts], n_threads: int = 1, *, add: bool = True) -> Codes:
        """The number of each row's group, like :meth:`ColumnIndex.encode`.

        Threads can only look groups up. So they take over once the first rows have shown most.
        """
        n_rows = len(keys[0])
        if n_threads == 1 or n_rows < SHARED_ROWS or not all(map(_is_hashed, keys)):
            return self._encode(keys, add)

        def some(rows: Array | slice, add: bool) -> Codes:
            return self._encode([key[rows] for key in keys], add)

        def look_up(k: int, _: Checkpoint) -> None:
            rows = slice(head + k * step, head + (k + 1) * step)
            codes[rows] = some(rows, False)

        head, codes = n_rows // 16 * add, np.empty(n_rows, np.int32)
        codes[:head] = some(slice(head), add)
        if add and np.mean(some(slice(head, None, head // 16), False) < 0) > 1 / 8:
            return self._encode(keys, add)
        step = task_size(n_rows - head, 4 * len(keys))
        ordered_reduce(look_up, -((head - n_rows) // step), nothing, n_threads, native=True)
        if add and codes.min() < 0:
            codes[codes < 0] = some(np.flatnonzero(codes < 0), add)
        return codes

    def _encode(self, keys: Sequence[Key | Texts], add: bool) -> Codes:
        codes = self._labels[0].encode(keys[0], add=add)
        for labels, pairs, key in zip(self._labels[1:], self._pairs, keys[1:], strict=True):
            both = codes.astype(np.int64) << 32 | labels.encode(key, add=add)
            known = slice(None) if both.min(initial=0) >= 0 else both >= 0
            codes = np.full(len(both), -1, np.int32)
            codes[known] = pairs.encode(both[known], add)
        return codes

    def merge(self, other: "LabelIndex") -> Codes:
        """Gain the groups that only ``other`` has. Returns each of its groups' number here."""
        return self.encode(other.keys())

    def code_of(self, label: Any) -> int:
        """The number of the group with this label, or tuple of labels; -1 if there is none."""
        parts = tuple(label) if len(self._labels) > 1 and np.iterable(label) else (label,)
        try:
            keys = [own.as_key(part) for own, part in zip(self._labels, parts, strict=True)]
        except (TypeError, ValueError, OverflowError):
            return -1
        return int(self.encode(keys, add=False)[0]) if all(key.ndim == 1 for key in keys) else -1

    def given_columns(self) -> list[Array]:
        """``columns``, with floats as narrow as they came, so that 0.1 still finds its float32."""
        pairs = zip(self.columns, self._labels, strict=True)
        return [
            c.astype(own._given) if c.dtype.kind == own._given.kind == "f" else c
            for c, own in pairs
        ]

    def warn_of_lookalikes(self, name: str, observed: Array | None = None) -> None:
        """Name the labels that differ only in letter case or spaces, in the groups with rows."""
        pairs = []
        for k, labels in enumerate(self._labels):
            texts = labels._texts.texts if labels._texts else list(labels._objects or ())
            found = lookalikes(texts)
            if found and observed is not None:
                found = lookalikes(list(set(self.columns[k][observed[: len(self)] > 0])))
            pairs += found
        advice = "They are kept apart; spell them alike, or number them if they do differ"
        warn_of_lookalikes(pairs, name, advice)

    def sorted_order(self) -> Array:
        """The groups' numbers, in the order of their labels."""
        pairs = zip(self._labels, self._codes(), strict=True)
        ranks = [_ranks(labels.stored)[codes] for labels, codes in pairs]
        order = np.lexsort(ranks[::-1]) if len(ranks) > 1 else np.argsort(ranks[0])
        return order.astype(np.int64)


def _ranks(labels: Array | Texts) -> Array:
    """Numbers that sort as the labels do. Text sorts after anything else."""
    if isinstance(labels, Texts):
        ranks = np.empty(len(labels), np.int64)
        ranks[labels.sorted_order()] = np.arange(len(labels))
        return ranks
    if labels.dtype != object:
        return labels
    distinct = sorted(set(labels), key=_sort_key)
    return encode_objects({label: k for k, label in enumerate(distinct)}, labels.tolist())


def _sort_key(label: Any) -> tuple[bool, Any]:
    if isinstance(label, datetime.date) or is_period(label):  # which compare only with their like
        label = as_instant(label)
    if isinstance(label, np.datetime64 | np.timedelta64):
        return False, nanoseconds(label)
    return isinstance(label, str), label


def label_list(columns: Sequence[Array]) -> list[Any]:
    """Labels as the user gave them, or tuples of them. Times without a zone stay NumPy's."""
    lists = [list(c) if c.dtype.kind in "mM" else c.tolist() for c in map(as_given, columns)]
    return lists[0] if len(lists) == 1 else list(zip(*lists, strict=True))


def unknown_labels(keys: Sequence[Key], codes: Codes) -> NDArray[np.bool_]:
    """Which rows have no number although none of their labels is missing."""
    unknown = codes < 0
    for missing in map(missing_labels, keys):
        unknown &= True if missing is None else ~missing
    return unknown


def shown_label(keys: Sequence[Key], row: int) -> str:
    return listing(label_list(LabelIndex.of([key[row : row + 1] for key in keys])[0].columns))


def as_labels(codes: Codes) -> tuple[LabelIndex, Codes]:
    """Codes as labels, without hashing them unless the rows have few of those that there are."""
    if (count := int(codes.max(initial=-1)) + 1) > len(codes):
        return LabelIndex.of([np.ma.MaskedArray(codes, codes < 0)])
    return LabelIndex.of([np.arange(count)])[0], np.ascontiguousarray(codes)

"""The statistics file: an uncompressed ``.npz`` of float64 arrays and one JSON header.

Nothing in it is unpickled or run as code: a formula is a tree of listed arithmetic operations.
``docs/file-format.md`` describes the members.
"""

import dataclasses
import io
import json
import math
import os
import secrets
import shutil
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from linreg_fast._core.errors import DataError
from linreg_fast._core.moments import Moments
from linreg_fast._core.schema import Schema, check_unique, check_width
from linreg_fast._core.types import Array
from linreg_fast._kernels import Sums
from linreg_fast._sources.formula.records import layout_from

FORMAT, VERSION = "linreg_fast statistics", 1


class _NewerError(Exception):
    pass


def save(moments: Moments | None, path: str | os.PathLike[str]) -> None:
    """Write to a temporary file beside ``path``, then rename it: a failure loses nothing."""
    header: dict[str, Any] = {"format": FORMAT, "version": VERSION, "schema": None}
    arrays: dict[str, Any] = {}
    if moments is not None:
        header["schema"] = dataclasses.asdict(moments.schema)
        # Beside the schema, where a reader that does not know them passes over them.
        header.update(types=header["schema"].pop("types"), missing=moments.missing)
        sums = moments.sums
        arrays = {
            "totals": np.array(sums.totals, dtype=np.float64),
            "columns": sums.columns[:5],
            "products": sums.products,
            "roundoff": moments.roundoff,
        }
    target = Path(os.path.realpath(path))
    temporary = target.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with temporary.open("xb") as file:
            if target.exists():
                shutil.copymode(target, temporary)
            np.savez(file, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    except OSError as error:
        raise type(error)(error.errno, error.strerror or str(error), os.fspath(path)) from error
    finally:
        temporary.unlink(missing_ok=True)


def load(path: str | os.PathLike[str]) -> Moments | None:
    with Path(path).open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                return _parse(archive, os.fstat(file.fileno()).st_size)
        except _NewerError as error:
            raise DataError(
                f"{os.fspath(path)!r} has format version {error}, and this linreg_fast reads up "
                f"to version {VERSION}; upgrade linreg_fast"
            ) from None
        except Exception as error:  # zipfile and NumPy raise many kinds on arbitrary bytes
            raise DataError(
                f"{os.fspath(path)!r} is damaged, or is not a linreg_fast statistics file: {error}"
            ) from error


def _parse(archive: zipfile.ZipFile, file_size: int) -> Moments | None:
    def member(name: str, shape: tuple[int, ...] | None) -> Array:
        """Sizes are checked first, so a file cannot ask for more memory than its own length."""
        info = archive.getinfo(f"{name}.npy")
        _require(info.compress_type == zipfile.ZIP_STORED, f"{name} is compressed")
        _require(info.file_size == info.compress_size <= file_size, f"{name} has a wrong size")
        stream = io.BytesIO(archive.read(info))  # checks the CRC
        _require(np.lib.format.read_magic(stream) == (1, 0), f"{name} has an unknown layout")
        found, fortran, dtype = np.lib.format.read_array_header_1_0(stream)
        _require(dtype.str in (("<f8", ">f8") if shape else ("|u1",)), f"{name} has a wrong dtype")
        _require(not fortran and found == (shape or found), f"{name} has a wrong shape")
        return np.frombuffer(stream.getbuffer()[stream.tell() :], dtype).reshape(found)

    header = json.loads(member("header", None).tobytes())
    _require(header["format"] == FORMAT, "it names another format")
    version = header["version"]
    _require(type(version) is int and version >= 1, "it has no version")
    if version > VERSION:
        raise _NewerError(version)
    if header["schema"] is None:
        return None
    schema = _schema({**header["schema"], "types": header.get("types", [])})
    p, q = len(schema.features), len(schema.features) + len(schema.targets)
    totals, columns = member("totals", (5,)), member("columns", (5, q))
    products, roundoff = member("products", (2, p + 1, q)), member("roundoff", (p,))
    n_obs, n_dropped, _, weight, _ = totals
    finite = totals, columns if n_obs else columns[:3], products
    _require(all(np.isfinite(array).all() for array in finite), "a sum is not finite")
    counts = all(count >= 0 and count == math.floor(count) for count in (n_obs, n_dropped))
    _require(counts and weight >= 0 and (weight > 0) == (n_obs > 0), "its counts are impossible")
    _require(((roundoff >= 0) & (roundoff < 1)).all(), "its roundoffs are impossible")
    sums = Sums.of(totals.tolist(), np.vstack([columns, np.zeros(q)]), products)
    missing = _pairs(header.get("missing", []), int)
    moments = Moments(schema, sums, roundoff.astype(np.float64), missing)
    _require((moments.squares >= -1e-300).all(), "a sum of squares is negative")
    return moments.checked()


def _schema(fields: dict[str, Any]) -> Schema:
    names = {role: fields[role] for role in ("features", "targets")}
    for role, value in names.items():
        _require(type(value) is list and all(type(n) is str for n in value), f"bad {role}")
    layout = None if fields["layout"] is None else layout_from(fields["layout"])
    columns: dict[str, Any] = {role: tuple(value) for role, value in names.items()}
    schema = Schema(
        **{**fields, **columns, "layout": layout, "types": _pairs(fields["types"], str)}
    )
    _require(
        type(schema.named) is type(schema.several_targets) is type(schema.intercept) is bool
        and (len(schema.targets) == 1 or (len(schema.targets) > 1 and schema.several_targets))
        and isinstance(schema.weights, str | None)
        and schema.weights_type in (None, "analytic", "frequency")
        and schema.missing in ("raise", "drop"),
        "its options are impossible",
    )
    if layout:
        formula = layout.formula
        # A term's name is part of each of its columns' names, which the file has to spell out.
        counts = {name: max(len(own.values) - 1, 0) for name, own in layout.categories.items()}
        spelled = sum(map(len, schema.features))
        for term in (*formula.terms, *zip(counts)):
            least = sum(map(len, term)) * math.prod(counts.get(name, 1) for name in term)
            _require(least <= spelled, "its columns are not those of its formula")
        _require(
            sorted(schema.features) == sorted(layout.names)
            and (schema.features == layout.names or not layout.has_spares)
            and sorted(schema.targets) == sorted(target.name for target in formula.targets)
            and schema.named
            and schema.intercept == formula.intercept,
            "its columns are not those of its formula",
        )
    check_unique(schema.features + (() if layout and layout.has_spares else schema.targets))
    check_width(len(schema.features), len(schema.targets))
    return schema


def _pairs(record: Any, kind: type) -> tuple[tuple[str, Any], ...]:
    pairs = tuple((name, value) for name, value in record)
    _require(all((type(n), type(v)) == (str, kind) for n, v in pairs), "a column's entry is wrong")
    return pairs


def _require(condition: object, otherwise: str) -> None:
    if not condition:
        raise ValueError(otherwise)

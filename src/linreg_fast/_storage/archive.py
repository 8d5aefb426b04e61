"""A payload as an uncompressed ``.npz`` file: one JSON header, and a member for each array.

A payload is a tree of dicts and lists, whose leaves are JSON's own values and NumPy arrays. An
array's member is named by its path in the tree, such as ``solution.model.coef``.
"""

import errno
import functools
import io
import json
import operator
import os
import secrets
import shutil
import zipfile
from pathlib import Path
from typing import Any, BinaryIO, NoReturn

import numpy as np

from linreg_fast._core.types import Array
from linreg_fast._storage.payloads import check

Payload = dict[str, Any]


def write(payload: Payload, path: str | os.PathLike[str]) -> None:
    """Write to a temporary file beside ``path``, then rename it: a failure loses nothing."""
    arrays: dict[str, Any] = {}
    header = json.dumps(_without_arrays(payload, (), arrays), default=_refuse).encode()
    target = Path(os.path.realpath(path))
    temporary = target.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        # Renaming would replace a pipe or device with a file. For a folder, it fails by itself.
        if os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path)):
            raise OSError(errno.EINVAL, "cannot save to a pipe, socket or device; name a file")
        with temporary.open("xb") as file:
            # Windows has only a read-only flag, with which the temporary could not be deleted.
            if os.name == "posix" and target.exists():
                shutil.copymode(target, temporary)
            np.savez(file, header=np.frombuffer(header, np.uint8), **arrays)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    except OSError as error:
        raise type(error)(error.errno, error.strerror or str(error), os.fspath(path)) from error
    finally:
        temporary.unlink(missing_ok=True)


def _without_arrays(tree: Any, path: tuple[object, ...], arrays: dict[str, Array]) -> Any:
    """The tree with null in the place of each array, which goes into ``arrays``."""
    if isinstance(tree, np.ndarray):
        arrays[".".join(map(str, path))] = tree
        return None
    if isinstance(tree, dict):
        return {key: _without_arrays(item, (*path, key), arrays) for key, item in tree.items()}
    if isinstance(tree, list) and tree and isinstance(tree[0], dict | np.ndarray):
        return [_without_arrays(item, (*path, k), arrays) for k, item in enumerate(tree)]
    return tree


def _refuse(value: object) -> NoReturn:
    raise TypeError(
        f"a file cannot hold labels of the type {type(value).__name__}; "
        "fit with numbers, text or times as labels, or use pickle"
    )


def read(file: BinaryIO) -> Payload:
    """A damaged file raises errors of many kinds, but takes no more memory than its size."""
    with zipfile.ZipFile(file) as archive:
        members = {info.filename.removesuffix(".npy"): info for info in archive.infolist()}
        for name, info in members.items():
            check(info.compress_type == zipfile.ZIP_STORED, f"{name} is compressed")
        size = sum(max(info.file_size, info.compress_size) for info in members.values())
        check(size <= os.fstat(file.fileno()).st_size, "its members have wrong sizes")
        payload = json.loads(_array(archive, members.pop("header")).tobytes())
        for name, info in members.items():
            *path, last = (int(key) if key.isdecimal() else key for key in name.split("."))
            functools.reduce(operator.getitem, path, payload)[last] = _array(archive, info)
    return payload


def _array(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> Array:
    """NumPy's own reader would first take as much memory as the member's header asks for."""
    stream = io.BytesIO(contents := archive.read(info))  # which checks the CRC
    check(np.lib.format.read_magic(stream) == (1, 0), f"{info.filename} has an unknown layout")
    shape, fortran, dtype = np.lib.format.read_array_header_1_0(stream)
    sound = dtype.kind in "biufmM" and not fortran and min(shape, default=0) >= 0
    check(sound, f"{info.filename} has a wrong dtype or shape")
    values = np.frombuffer(contents, dtype, offset=stream.tell()).reshape(shape)
    return values.astype(dtype.newbyteorder("="))

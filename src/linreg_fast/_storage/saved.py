"""Saving, loading and pickling, for each class that has declared its format."""

import os
from pathlib import Path
from typing import Any, NamedTuple

from linreg_fast._core.errors import DataError
from linreg_fast._storage import archive
from linreg_fast._storage.archive import Payload
from linreg_fast._storage.fields import Field


class Format(NamedTuple):
    name: str  # as the header has it
    version: int
    contents: Field


FORMATS: dict[type, Format] = {}


class _NewerError(ValueError):
    pass


class Saved:
    """A result whose file and pickle hold the same payload."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write to exactly this path, atomically and at full precision. :func:`load` reads it."""
        archive.write(self._payload(), path)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self._payload(),)

    def _payload(self) -> Payload:
        name, version, contents = next(FORMATS[c] for c in type(self).__mro__ if c in FORMATS)
        return {"format": name, "version": version, **contents.write(self)}


def load(path: str | os.PathLike[str]) -> Any:
    """Read a fit or statistics that ``save`` wrote. Nothing in the file is run as code.

    Raises
    ------
    DataError
        If the file is damaged, or is of a later version of linreg_fast.
    """
    with Path(path).open("rb") as file:
        try:
            return _restore(archive.read(file))
        except ImportError:
            raise
        except _NewerError as error:
            raise DataError(f"{os.fspath(path)!r} {error}") from None
        except Exception as error:  # zipfile and NumPy raise many kinds on arbitrary bytes
            raise DataError(
                f"{os.fspath(path)!r} is damaged, or is not a file of linreg_fast: {error}"
            ) from error


def _restore(payload: Payload) -> Any:
    """The one name that pickles hold. It must stay ``linreg_fast._restore``."""
    name, version = payload["format"], payload["version"]
    known = next((format for format in FORMATS.values() if format.name == name), None)
    if known is None or type(version) is not int or version < 1:
        raise ValueError(f"it has the unknown format {name!r}, version {version!r}")
    if version > known.version:
        raise _NewerError(
            f"has format version {version}, and this linreg_fast reads up to version "
            f"{known.version}; upgrade linreg_fast"
        )
    return known.contents.read(payload, {})


_restore.__module__ = "linreg_fast"

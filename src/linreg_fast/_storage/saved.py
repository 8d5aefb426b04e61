"""Saving, loading and pickling, for each class that has declared its format."""

import os
from pathlib import Path
from typing import Any, ClassVar

from linreg_fast._core.errors import DataError
from linreg_fast._storage import archive, effects, formula, labels, payloads, sums  # noqa: F401
from linreg_fast._storage.archive import Payload

CLASSES: "dict[str, type[Saved]]" = {}  # by the name of their format


class _NewerError(ValueError):
    pass


class Saved:
    """A result whose file and pickle hold the same payload. A subclass names its format."""

    _format: ClassVar[str]
    _latest_version: ClassVar[int] = 1

    def __init_subclass__(cls, format: str = "") -> None:
        if format:
            cls._format = f"linreg_fast {format}"
            CLASSES[cls._format] = cls

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write to exactly this path, atomically and at full precision. :func:`load` reads it.

        >>> lf.ols([0, 1, 2], [1, 3, 5]).save("fit.npz")
        >>> lf.load("fit.npz").nobs
        3
        """
        archive.write(self.__reduce__()[1][0], path)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, ({"format": self._format, "version": 1, **self._contents()},)

    def _contents(self) -> Payload:
        return payloads.write(self)

    @classmethod
    def _from_contents(cls, payload: Payload) -> Any:
        return payloads.read(payload, cls, {})


def load(path: str | os.PathLike[str]) -> Any:
    """Read a fit or statistics that ``save`` wrote. Nothing in the file is run as code.

    Raises
    ------
    DataError
        If the file is damaged, or is of a later version of linreg_fast.

    Examples
    --------
    >>> lf.ols([0, 1, 2], [1, 3, 5]).save("fit.npz")
    >>> lf.load("fit.npz").params.round(6).tolist()
    [1.0, 2.0]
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
    if name not in CLASSES or type(version) is not int or version < 1:
        raise ValueError(f"it has the unknown format {name!r}, version {version!r}")
    if version > (latest := CLASSES[name]._latest_version):
        raise _NewerError(
            f"has format version {version}, and this linreg_fast reads up to version {latest}; "
            "upgrade linreg_fast"
        )
    return CLASSES[name]._from_contents(payload)


_restore.__module__ = "linreg_fast"

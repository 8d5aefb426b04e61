"""Optional libraries: importing them when needed, and knowing their types without that."""

import functools
import importlib
import re
import sys
from typing import Any

# The oldest release of each optional library that works, by the name that it is imported under.
OLDEST = {
    "dask": "2025.1",
    "formulaic": "1.2",
    "matplotlib": "3.8",
    "pandas": "2.1",
    "polars": "1.37.1",  # before it, a query that failed midway seemed to have ended
    "pyarrow": "18",
    "pyspark": "4",
    "sklearn": "1.9",
}
PACKAGES = {"sklearn": "scikit-learn"}


def require(module: str, extra: str) -> Any:
    """Import an optional library, or say what to install."""
    library = module.partition(".")[0]
    try:
        check_version(library)
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ImportError(
            f"this needs {PACKAGES.get(library, library)}: install it, or run "
            f'`pip install ".[{extra}]"` in a clone of linreg_fast'
        ) from error


def check_version(library: str) -> None:
    """Refuse an optional library that is too old."""
    found = importlib.import_module(library).__version__
    oldest, package = OLDEST.get(library, "0"), PACKAGES.get(library, library)
    if _release(found) < _release(oldest):
        raise ImportError(
            f"this needs {package} {oldest} or later, but {found} is installed; "
            f"run `pip install --upgrade {package}`"
        )


def _release(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]


def is_a(value: Any, module: str, *classes: str) -> bool:
    """``isinstance`` for an optional library: if it was never imported, nothing is of its types."""
    kind: type = type(value)
    return module in sys.modules and _derives(kind, module, classes)


@functools.lru_cache(maxsize=512)
def _derives(kind: type, module: str, classes: tuple[str, ...]) -> bool:
    return any(issubclass(kind, getattr(sys.modules[module], name, ())) for name in classes)

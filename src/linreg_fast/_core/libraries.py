"""Optional libraries: importing them when needed, and knowing their types without that."""

import functools
import importlib
import re
import sys
from typing import Any

# The oldest release of each optional library that works, by the name that it is imported under.
OLDEST = {
    "dask": "2025.5",  # before it, persisted arrays could not be read on a cluster
    "formulaic": "1.2",
    "matplotlib": "3.8",
    "pandas": "2.2",  # before it, Python dates after 2262 could not be read
    "polars": "1.37.1",  # before it, a query that failed midway seemed to have ended
    "pyarrow": "23",  # before it, the year 9999 with seven decimals in a CSV was read as 1816
    "pyspark": "3.5",
    "sklearn": "1.6",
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
    oldest, package = OLDEST.get(library, "0"), PACKAGES.get(library, library)
    if is_older(library, oldest):
        found = importlib.import_module(library).__version__
        raise ImportError(
            f"this needs {package} {oldest} or later, but {found} is installed; "
            f"run `pip install --upgrade {package}`"
        )


def is_older(library: str, version: str) -> bool:
    return _release(importlib.import_module(library).__version__) < _release(version)


def _release(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]


def is_a(value: Any, module: str, *classes: str) -> bool:
    """``isinstance`` for an optional library: if it was never imported, nothing is of its types."""
    kind: type = type(value)
    return module in sys.modules and _derives(kind, module, classes)


@functools.lru_cache(maxsize=512)
def _derives(kind: type, module: str, classes: tuple[str, ...]) -> bool:
    return any(issubclass(kind, getattr(sys.modules[module], name, ())) for name in classes)


def is_spark_frame(value: Any) -> bool:
    """In Spark 3.5, the classes of Spark Connect do not derive from the others."""
    return is_a(value, "pyspark.sql", "DataFrame") or is_a(
        value, "pyspark.sql.connect.dataframe", "DataFrame"
    )


def is_spark(value: Any) -> bool:
    """Ask this before looking for any attribute: Spark may answer every one with a column."""
    return "pyspark.sql" in sys.modules and (
        is_spark_frame(value)
        or is_a(value, "pyspark.sql", "Column")
        or is_a(value, "pyspark.sql.connect.column", "Column")
    )

"""A pytest plugin for a bare install: a test that wants an absent library is skipped."""

import pytest

OPTIONAL = {
    *("dask", "duckdb", "formulaic", "matplotlib", "pandas"),
    *("polars", "pyarrow", "sklearn", "statsmodels"),
}


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    try:
        return (yield)
    except ImportError as error:
        cause = error.__cause__ or error
        if isinstance(cause, ModuleNotFoundError) and cause.name in OPTIONAL:
            pytest.skip(f"needs {cause.name}")
        raise


pytest_runtest_setup = pytest_runtest_call

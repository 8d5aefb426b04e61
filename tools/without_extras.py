"""A pytest plugin for a bare install: a test or file that wants an absent library is skipped."""

import contextlib

import pytest

OPTIONAL = {
    *("dask", "duckdb", "formulaic", "matplotlib", "pandas"),
    *("polars", "pyarrow", "sklearn", "statsmodels"),
    *("dateutil", "linearmodels", "pyfixest"),
}


@contextlib.contextmanager
def skipping_absent():
    try:
        yield
    except (ImportError, pytest.Collector.CollectError) as error:
        cause = error
        while cause.__cause__:
            cause = cause.__cause__
        if isinstance(cause, ModuleNotFoundError) and cause.name in OPTIONAL:
            pytest.skip(f"needs {cause.name}", allow_module_level=True)
        raise


class Module(pytest.Module):
    def collect(self):
        with skipping_absent():
            return super().collect()


def pytest_pycollect_makemodule(module_path, parent):
    return Module.from_parent(parent, path=module_path)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    with skipping_absent():
        return (yield)


pytest_runtest_setup = pytest_runtest_call

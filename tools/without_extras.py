"""A pytest plugin for a partial install: a test or file that wants an absent library is skipped."""

import contextlib
import os

import pytest

OPTIONAL = {
    *("dask", "duckdb", "formulaic", "matplotlib", "pandas"),
    *("polars", "pyarrow", "sklearn", "statsmodels"),
    *("dateutil", "greenlet", "h5py", "linearmodels", "pyfixest", "xarray", "zarr"),
}
# Where nearly all are installed, only those that are known to be absent excuse a test.
if "TEST_ABSENT" in os.environ:
    OPTIONAL = set(os.environ["TEST_ABSENT"].replace("scikit-learn", "sklearn").split())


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

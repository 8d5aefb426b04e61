import os

import pytest
from hypothesis import HealthCheck, settings

from kernels import KERNELS, each_kernel
from nist import REFERENCE_DATA
from tuning import SMALL_TASKS, tune

# The default since Polars 2. Before it, pandas' periods would reach us as plain integers.
os.environ.setdefault("POLARS_UNKNOWN_EXTENSION_TYPE_BEHAVIOR", "load_as_extension")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("TEST_EXAMPLES", "40")),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(params=KERNELS)
def kernel(request):
    """Run a test once on each kernel."""
    yield from each_kernel([request.param])


@pytest.fixture
def passes(monkeypatch):
    """Whose sums each batch kept: "exact", "fast", "residuals" or "probes" (also fast)."""
    from linreg_fast._passes import gram, probes

    kept, tried, fast_sums = [], [], gram._fast_sums

    def noting(module, name, route):
        original = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *args: tried.append(route) or original(*args))

    def spy(batch):
        tried.clear()
        sums, accurate = fast_sums(batch)
        kept.append("exact" if not accurate else tried[-1] if tried else "fast")
        return sums, accurate

    monkeypatch.setattr(gram, "_fast_sums", spy)
    noting(gram, "_by_residuals", "residuals")
    noting(probes, "measured_error", "probes")
    return kept


@pytest.fixture
def sampled(monkeypatch):
    """Even a table of few values has its sample checked first."""
    monkeypatch.setattr("linreg_fast._passes.gram.MIN_SAMPLED_VALUES", 0)


@pytest.fixture
def by_code(monkeypatch):
    """Even a few levels or sparse columns go by code, in several tasks."""
    monkeypatch.setattr("linreg_fast._passes.by_code.pays", lambda table, exact: table.can_narrow)
    monkeypatch.setattr("linreg_fast._solvers.ols.MIN_COLUMNS_BY_CODE", 0)
    monkeypatch.setattr("linreg_fast._passes.by_code.MIN_BESIDE_EFFECTS", 0)
    tune(monkeypatch, **SMALL_TASKS, ROWS_PER_CELL=0)


@pytest.fixture(scope="session")
def reference_data():
    """The folder of public reference data, which is kept outside the project."""
    if not REFERENCE_DATA.is_dir():
        pytest.skip("no reference data")
    return REFERENCE_DATA


def pytest_collection_modifyitems(items):
    for item in items:
        if "kernel" in item.fixturenames:
            item.add_marker("every_kernel")
        if os.name != "posix" and (needs := item.get_closest_marker("posix")):
            item.add_marker(pytest.mark.skip(reason=f"Windows lacks {needs.args[0]}"))

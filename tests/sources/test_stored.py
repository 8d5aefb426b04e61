"""Arrays on disk are read in slices."""

import h5py
import numpy as np
import pytest
import xarray as xr
import zarr

import linreg_fast as lf
from linreg_fast._sources import plans
from peaks import peak_bytes

N_ROWS = 200_000
rng = np.random.default_rng(0)
ARRAYS = {"X": rng.normal(size=(N_ROWS, 8)), "w": rng.uniform(1, 2, N_ROWS)}
ARRAYS |= {"y": ARRAYS["X"] @ np.arange(8) + rng.normal(size=N_ROWS), "g": np.arange(N_ROWS) % 50}


@pytest.fixture(scope="module", params=["HDF5", "zarr", "xarray"])
def stored(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("stored") / "rows"
    if request.param == "HDF5":
        with h5py.File(path, "w") as file:
            file.update(ARRAYS)
            yield file
        return
    group = zarr.open_group(path, mode="w", zarr_format=2)
    for name, values in ARRAYS.items():
        dimensions = {"_ARRAY_DIMENSIONS": ["row", "feature"][: values.ndim]}
        tile = (10_000, *values.shape[1:])
        array = zarr.create(
            values.shape,
            chunks=tile,
            dtype=values.dtype,
            store=path,
            path=name,
            zarr_format=2,
            fill_value=None,
        )
        array[:] = values
        array.attrs.update(dimensions)
    if request.param == "zarr":
        yield {name: group[name] for name in ARRAYS}
    else:
        yield xr.open_zarr(path, chunks=None, consolidated=False)


@pytest.fixture(autouse=True)
def _short_slices(monkeypatch):
    monkeypatch.setattr(plans, "CHUNK_VALUES", 1 << 16)


def test_arrays_on_disk_are_never_loaded_whole(stored):
    lf.ols(stored["w"], stored["y"])  # the first call imports
    peak = peak_bytes(lambda: lf.ols(stored["X"], stored["y"], weights=stored["w"], n_threads=1))
    assert peak < ARRAYS["X"].nbytes / 3


@pytest.mark.parametrize(
    "call",
    [
        lambda a: lf.ols(a["X"], a["y"], weights=a["w"], cluster=a["g"]).bse,
        lambda a: lf.ols("y ~ np.log(w) | g", data=a).params,
        lambda a: lf.ols([(a["X"], a["y"])]).params,
        lambda a: lf.ols(ARRAYS["X"], ARRAYS["y"]).predict(a["X"]),
        lambda a: lf.ols("y ~ w", data=ARRAYS).predict(a, keep="g").read_pandas(),
    ],
)
def test_they_give_the_answer_in_memory(stored, call):
    np.testing.assert_allclose(call(stored), call(ARRAYS), rtol=1e-9)


def test_an_error_names_the_row_and_the_shape_of_the_whole(stored, tmp_path):
    with pytest.raises(lf.DataError, match=r"shape \(200000, 8\)"):
        lf.ols(stored["X"], stored["y"], weights=stored["X"])
    with h5py.File(tmp_path / "gap.h5", "w") as file:
        file["y"] = np.where(np.arange(N_ROWS) == 150_000, np.nan, 1)
        with pytest.raises(lf.DataError, match="row 150000"):
            lf.ols(stored["X"], file["y"])


def test_each_tall_tile_is_decompressed_once(monkeypatch):
    X, spans, read = zarr.array(ARRAYS["X"], chunks=(70_000, 1)), [], zarr.Array.__getitem__
    monkeypatch.setattr(zarr.Array, "__getitem__", lambda a, s: spans.append(s) or read(a, s))
    assert lf.ols(X, ARRAYS["y"]).nobs == N_ROWS
    assert sorted(span.start for span in spans) == [0, 70_000, 140_000]

"""Small files are read once for all passes, and the short tables of a stream are joined."""

import numpy as np
import pandas as pd
import pytest

import linreg_fast as lf
from linreg_fast._sources.files import holding, partitions
from linreg_fast._sources.files.parquet import ParquetFiles

FORMULA = "y ~ x + C(g)"


def rows(n=3000, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"x": rng.normal(size=n), "g": rng.choice(["a", "b", "c"], n)})
    return frame.assign(y=frame.x + rng.normal(size=n), id=np.arange(n) % 200)


@pytest.fixture
def reads(monkeypatch):
    found, original = [], ParquetFiles.read_files
    monkeypatch.setattr(ParquetFiles, "read_files", lambda *a: found.append(a) or original(*a))
    return found


@pytest.mark.parametrize("where", [None, "x > -1"])
def test_small_files_are_read_once_and_large_ones_for_each_pass(
    tmp_path, monkeypatch, reads, where
):
    frame, options = rows(), {"cluster": "id", "where": where}
    for k in range(3):
        frame[1000 * k : 1000 * (k + 1)].to_parquet(tmp_path / f"{k}.parquet")
    expected = lf.ols(FORMULA, data=frame, **options).bse
    np.testing.assert_allclose(lf.ols(FORMULA, data=tmp_path, **options).bse, expected, 1e-12)
    assert len(reads) == 1
    for module in (holding, partitions):
        reads.clear()
        with monkeypatch.context() as patch:
            patch.setattr(module, "HELD_BYTES", 1000)
            found = lf.ols(FORMULA, data=tmp_path, **options).bse
        np.testing.assert_allclose(found, expected, 1e-12)
        assert len(reads) > 1


def test_nothing_is_held_from_one_call_to_the_next(tmp_path):
    rows().to_parquet(path := tmp_path / "rows.parquet")
    fit = lf.ols(FORMULA, data=path, cov_type="HC1")
    (later := rows(seed=1)).to_parquet(path)
    np.testing.assert_allclose(fit.predict(data=path), fit.predict(later), 1e-12)
    np.testing.assert_allclose(
        lf.ols(FORMULA, data=path).params, lf.ols(FORMULA, data=later).params, 1e-12
    )


def test_short_tables_in_one_buffer_give_the_fit_of_their_rows_in_order():
    frame = rows()[["x", "y", "id"]]

    def tables():
        buffer = {name: np.empty(30, frame[name].dtype) for name in frame}
        for start in range(0, len(frame), 30):
            for name, column in buffer.items():
                column[:] = frame[name][start : start + 30]
            yield buffer if start != 600 else buffer | {"id": buffer["id"].astype("i2")}

    fit = lf.ols("y ~ x | id", data=frame)
    np.testing.assert_allclose(lf.ols("y ~ x | id", data=tables()).params, fit.params, 1e-12)
    np.testing.assert_allclose(fit.predict(data=tables()), fit.predict(frame), 1e-12)


def test_an_error_in_joined_tables_names_the_row_of_the_stream():
    frame = rows()[["x", "y"]]
    frame.loc[1234, "x"] = np.nan
    with pytest.raises(lf.DataError, match=r"row 1,?234"):
        lf.ols("y ~ x", data=[frame[start : start + 50] for start in range(0, 3000, 50)])


@pytest.mark.parametrize("held", [0, partitions.HELD_BYTES])
@pytest.mark.parametrize(
    "spellings",
    [
        ["13/01/2020", "01/02/2020", "02/02/2020", "13/01/2020"],
        ["2020-01-01T10:00+01:00", "2020-01-02T09:00Z", "2020-01-03T09:00Z", "2020-01-01T09:00Z"],
    ],
    ids=["day first", "zones"],
)
def test_every_read_of_a_csv_finds_the_same_dates(tmp_path, monkeypatch, held, spellings):
    monkeypatch.setattr(partitions, "HELD_BYTES", held)
    frame, path = rows(400), tmp_path / "rows.csv"
    frame.assign(g=spellings * 100).to_csv(path, index=False)
    frame["g"] = [0, 1, 2, 0] * 100
    fit, expected = (lf.ols(FORMULA, data=d, cluster="g", cov_type="CRV1") for d in (path, frame))
    np.testing.assert_allclose(fit.bse, expected.bse, 1e-9)
    np.testing.assert_allclose(fit.predict(data=path), expected.predict(frame), 1e-9)

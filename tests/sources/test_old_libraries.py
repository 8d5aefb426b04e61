"""Faults of the older releases of libraries must not reach a fit."""

import random

import pyarrow
import pytest

import linreg_fast as lf


def test_a_pyarrow_that_misreads_far_dates_is_refused(tmp_path, monkeypatch):
    (tmp_path / "rows.csv").write_text("x,y\n1,2\n2,3\n3,5\n")
    monkeypatch.setattr(pyarrow, "__version__", "22.0.0")
    with pytest.raises(ImportError, match=r"needs pyarrow 23 or later, but 22\.0\.0 is installed"):
        lf.ols("y ~ x", data=tmp_path / "rows.csv")


def test_a_far_date_with_seven_decimals_does_not_wrap_around(tmp_path):
    rows = [f"9999-12-0{day} 00:00:00.0000000,{day**2}\n" for day in range(1, 6)]
    (tmp_path / "rows.csv").write_text("".join(["t,y\n", *rows]))
    with pytest.raises(lf.DataError, match=r"column 't' must hold dates.*line 2"):
        lf.ols("y ~ t", data=tmp_path / "rows.csv")


@pytest.mark.parametrize("quote", ["", '"'])
def test_a_nul_in_a_long_file_stays_in_its_cell(tmp_path, quote):
    """pyarrow takes its faulty shortcut only for long cells, and after thousands of rows."""
    labels = ["a" * (30 + k) + "\0b" for k in range(8)]
    chosen = random.Random(0).choices(range(8), k=25_000)
    rows = [f"{quote}{labels[k]}{quote},{k}\n" for k in chosen]
    (tmp_path / "rows.csv").write_text("".join(["g,y\n", *rows]))
    fit = lf.ols("y ~ g", data=tmp_path / "rows.csv")
    assert fit.nobs == 25_000
    assert fit.predict({"g": labels}) == pytest.approx(range(8))

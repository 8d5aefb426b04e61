"""An extension type is what it is stored as, but for periods and Arrow's booleans of one byte."""

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from pyarrow import parquet

import linreg_fast as lf

X, Y = [1.5, 2.5, 4.0, None, 2.5, 7.0], [1.0, 2, 4, 5, 3, 9]


@pytest.mark.parametrize("term", ["x", "C(x)", "np.log(x)", "1 | x"])
def test_a_polars_extension_is_read_as_its_storage(term):
    plain = pl.DataFrame({"x": X, "y": Y})
    frame = plain.with_columns(plain["x"].ext.to(pl.Extension("units.metres", pl.Float64)))
    expected = lf.ols(f"y ~ {term}", data=plain, missing="drop")
    for data in frame, frame.lazy():
        fit = lf.ols(f"y ~ {term}", data=data, missing="drop")
        assert fit.names == expected.names
        assert_allclose(fit.predict(data=data), expected.predict(data=plain))


@pytest.mark.parametrize("model", [("y ~ b",), ("y ~ 1 | b",), (["b"], "y")])
def test_any_byte_but_zero_is_true(model, tmp_path):
    stored = pa.array([0, 1, 2, None, -1, 0], pa.int8())
    table = pa.table({"b": pa.ExtensionArray.from_storage(pa.bool8(), stored), "y": Y})
    parquet.write_table(table, path := tmp_path / "rows.parquet")
    for data in table, path, pl.from_arrow(table):
        fit = lf.ols(*model, data=data, missing="drop")
        assert_allclose(fit.predict(data=data), [5, 3, 3, np.nan, 3, 5])

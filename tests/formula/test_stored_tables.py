"""A formula finds the same levels in files as in memory."""

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import linreg_fast as lf


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_folder_is_the_frame(frame, cut, tmp_path, kind):
    formula = "y ~ center(x) * g + C(k) + b + I(h == 'left') + C(firm % 2)"
    for day, part in enumerate(cut(frame, 100, 340)):
        getattr(part, f"to_{kind}")(tmp_path / f"day{day}.{kind}", index=False)
    fit, expected = (lf.ols(formula, data=data, cov_type="HC1") for data in (tmp_path, frame))
    assert fit.names == expected.names
    assert_allclose([fit.params, fit.bse], [expected.params, expected.bse])
    assert_allclose(expected.predict(data=tmp_path), fit.predict(frame))


def test_codes_in_a_csv_stay_apart(tmp_path):
    data = pd.DataFrame({"code": ["7", "007", "12", "K1"] * 2, "y": range(8)})
    data.to_csv(tmp_path / "codes.csv", index=False)
    fit = lf.ols("y ~ C(code)", data=tmp_path / "codes.csv")
    assert fit.names[1:] == ["C(code)[T.12]", "C(code)[T.7]", "C(code)[T.K1]"]
    assert_allclose(fit.params, [3, 1, -1, 2])

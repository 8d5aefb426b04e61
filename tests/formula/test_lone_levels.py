"""Text in which most rows are alone in their level is no category, unless C() says so."""

import numpy as np
import pandas as pd
import pytest

import linreg_fast as lf

FITS = {
    "ols": lf.ols,
    "weighted": lambda formula, data: lf.ols(formula, data=data, weights="w"),
    "statistics": lambda formula, data: lf.accumulate(formula, data=data).ols(),
    "effects": lambda formula, data: lf.ols(formula, data=data, absorb="k"),
    "cv": lambda formula, data: lf.ridge(formula, data=data, alpha="cv", alphas=2),
    "groups": lambda formula, data: lf.ols_by(formula, data=data, by="k"),
    "windows": lambda formula, data: lf.rolling_ols(formula, data=data, window=30),
}
REFUSED = r"column 'v' is text, and most of its \d+ rows .* write C\(v\)"


def table(values):
    i = np.arange(len(values))
    return pd.DataFrame({"v": values, "y": i * i % 7, "x": i % 5, "k": i % 2, "w": 1.5 + i % 3})


@pytest.mark.parametrize("spelling", ["{}.5K", "{} kg", "<{}", "19{:02}Q1"])
@pytest.mark.parametrize("kind", FITS)
def test_numbers_in_any_spelling_are_refused(kind, spelling):
    frame = table([spelling.format(k) for k in range(20)])
    for data in frame, [frame[:5], frame[5:]]:
        for formula in "y ~ v", "y ~ x:v":
            with pytest.raises(lf.DataError, match=REFUSED):
                FITS[kind](formula, data=data)


def test_c_lifts_the_refusal():
    data = {"v": ["1.5K", "2.5K", "4.1K", "5.2K"], "y": [1, 2, 4, 5]}
    with pytest.raises(lf.DataError, match=REFUSED):
        lf.ols("y ~ v", data=data)
    assert len(lf.ols("y ~ C(v)", data=data).params) == 4


@pytest.mark.filterwarnings("ignore::linreg_fast.AliasedWarning")
@pytest.mark.parametrize("kind", sorted(FITS.keys() - {"weighted"}))
def test_the_rule_counts_rows_over_all_chunks(kind):
    most, half = (table([f"{k} kg" for k in range(n)] + ["<5"] * (20 - n)) for n in (11, 10))
    with pytest.raises(lf.DataError, match=REFUSED):
        FITS[kind]("y ~ v", data=[most[:8], most[8:]])
    assert len(FITS[kind]("y ~ v", data=[half[:8], half[8:]]).names) >= 10


def test_levels_may_repeat_only_in_later_rows_or_by_their_weights():
    day = table(list("abcd")).assign(n=2)
    assert lf.accumulate("y ~ v", data=day).update(data=day).ols().rank == 4
    counted = {"data": day, "weights": "n", "weights_type": "frequency"}
    assert lf.ols("y ~ v", **counted).rank == 4
    assert len(lf.ols_by("y ~ v", by="k", **counted)) == 2

"""``plot.fit`` with a line for each level of a category."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.collections import PathCollection
from matplotlib.colors import to_rgb
from numpy.testing import assert_allclose

import linreg_fast as lf
from linreg_fast import plot
from test_plot import band, dots, labelled, new


def rows(n):
    rng = np.random.default_rng(0)
    d = pd.DataFrame({"x": rng.uniform(1, 5, n), "z": rng.normal(size=n)})
    d["g"], d["many"] = rng.choice(["p", "q", "r"], n), np.arange(n) % 11
    return d.assign(y=d["x"] * (d["g"] == "q") + d["z"] + rng.normal(size=n))


@pytest.mark.parametrize("n", [90, 9000])
@pytest.mark.parametrize("terms", ["x * g", "0 + g + x", "poly(x, 2) * C(g, Treatment('q'))"])
def test_each_level_has_its_line_and_band(terms, n):
    fit = lf.ols(f"y ~ {terms}", data=(d := rows(n)), cov_type="HC1")
    ax = plot.fit(fit, data=d, ax=new())
    for level in "pqr":
        x, line = labelled(ax, f"g = {level}").get_data()
        assert_allclose(line, fit.predict(data=(at := pd.DataFrame({"x": x, "g": level}))))
    _, lower, upper = band(labelled(ax, "95% confidence band"))
    assert_allclose([lower, upper], fit.predict_interval(data=at, kind="confidence"))


@pytest.mark.parametrize("n", [90, 9000])
def test_a_line_reaches_as_far_as_its_levels_rows(n):
    d = rows(n)
    d["x"] += 3 * (d["g"] == "r")
    fit, parts = lf.ols("y ~ poly(x, 3) * g", data=d), [d[: n // 9], d[n // 9 :], d]
    ax = plot.fit(fit, data=parts, where="g != 'p'", ax=new())
    assert "g = p" not in ax.get_legend_handles_labels()[1]
    for level in "qr":
        x = labelled(ax, f"g = {level}").get_xdata()
        assert_allclose([x[0], x[-1]], d["x"][d["g"] == level].agg(["min", "max"]))


@pytest.mark.filterwarnings("ignore::linreg_fast.AliasedWarning")
@pytest.mark.parametrize("level", ["a", "z"])
def test_a_level_of_one_row_borrows_no_slope(level):
    d = rows(90)
    d.loc[0, "g"] = level
    ax = plot.fit(lf.ols("y ~ x * g", data=d), data=d, xlim=(0, 6), ax=new())
    assert np.isnan(labelled(ax, f"g = {level}").get_ydata()).all()
    assert np.isfinite([labelled(ax, f"g = {own}").get_ydata() for own in "pqr"]).all()


@pytest.mark.parametrize("model", [lf.ols, lf.ridge])
def test_rows_have_their_levels_colour_and_lose_the_other_features(model):
    fit = model("y ~ x * g + z", data=(d := rows(90)))
    ax = plot.fit(fit, data=d, feature="x", by="g", ax=new())
    slope = fit.params[fit.names.index("z")]
    assert_allclose(dots(ax), [d["x"], d["y"] - slope * (d["z"] - d["z"].mean())])
    (found,) = [c for c in ax.collections if isinstance(c, PathCollection)]
    colours = [to_rgb(labelled(ax, f"g = {level}").get_color()) for level in d["g"]]
    assert_allclose(found.get_facecolor()[:, :3], colours)


@pytest.mark.parametrize(
    ("terms", "by"),
    [
        ("x + z", "z"),
        ("x + C(many)", "many"),
        *((terms, "g") for terms in ("x + x:g", "x + z + g", "g + x:I(g == 'q')")),
    ],
)
def test_what_has_no_such_lines_is_refused(terms, by):
    with pytest.raises(ValueError, match="by= must be a category"):
        plot.fit(lf.ols(f"y ~ {terms}", data=rows(90)), data=rows(90), by=by)

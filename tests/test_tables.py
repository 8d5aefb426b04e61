"""Names and levels stay text in a table for a paper."""

import html
import re

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure

import linreg_fast as lf
from catalogue import a, b, e, i, y
from linreg_fast import plot

LEVELS = ["", r"\input{x}", "<b>~^|"]
ROWS = {"R&D": a, "[1]--2": b, "y_50%": y + e, "g": np.array(LEVELS)[i % 3]}
ROWS |= {"C++ #": i % 5, "$id": i // 6}


@pytest.fixture
def table():
    from linreg_fast.tables import ETable

    options = {"data": ROWS, "absorb": "C++ #", "cluster": "$id"}
    fits = [
        lf.ols(["R&D", "[1]--2"], "y_50%", **options),
        lf.ols("`y_50%` ~ C(g)", data=ROWS),
    ]
    return ETable(fits, caption=r"\emph{Sales}")


def test_latex_has_every_name_as_text(table, tmp_path):
    table.save("tex", str(tmp_path / "table.tex"), show=False)
    for tex in table.make("tex"), (tmp_path / "table.tex").read_text():
        for text in (
            r"R\&D & ",
            r"{}[1]-{}-2 & ",
            r"{y\_50\%}",
            r"g=\textbackslash{}input\{x\} & ",
            r"g=\textless{}b\textgreater{}\textasciitilde{}\textasciicircum{}\textbar{} & ",
            r"C++ \# & x & - \\",
            r"by: \$id",
            r"$R^2$",
            r"\caption{\emph{Sales}}",
        ):
            assert text in tex
        rows = [line for line in tex.splitlines() if line.endswith(r"\\")]
        assert {len(re.findall(r"(?<!\\)&", row)) for row in rows[1:]} == {2}


def test_html_has_them_too_even_after_latex(table):
    table.make("tex")
    page = table.make("gt").as_raw_html()
    assert "<b>" not in page
    for text in "R&D", "y_50%", r"g=\input{x}", "g=<b>~^|", "by: $id":
        assert f">{html.escape(text)}<" in page


def test_rows_are_still_chosen_and_labelled_by_their_names():
    from linreg_fast.tables import ETable

    fit = lf.ols(["R&D", "[1]--2"], "y_50%", data=ROWS)
    tex = ETable(fit, keep="R&D", labels={"R&D": "R&D × β"}).make("tex")
    assert r"R\&D $\times$ $\beta$ & " in tex
    assert "[1]" not in tex


def test_a_plot_that_latex_will_set_has_them_as_text():
    with matplotlib.rc_context({"text.usetex": True}):
        ax = plot.coefficients(lf.ols(["R&D"], "y_50%", data=ROWS), ax=Figure().subplots())
        assert [label.get_text() for label in ax.get_yticklabels()] == [r"R\&D"]
        assert r"95\% interval" in ax.get_xlabel()

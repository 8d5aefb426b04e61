"""Each fit of ``ols_many`` is that of ``ols`` alone, from far fewer reads."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest

import linreg_fast as lf
from linreg_fast._formula.parsing.stepwise import expanded

N = 600


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    a, b, c, x = rng.standard_normal((4, N))
    firm, year = rng.integers(0, 60, N), rng.integers(2000, 2008, N)
    firm[:3] = 100, 101, 102  # singletons
    y = a - b + x + firm / 20 + year / 3 + rng.standard_normal(N)
    columns = {"y": y, "y2": y**2 / 1e5 + c, "a": a, "b": b + 1e9, "c": c, "x": x}
    return pd.DataFrame(columns).assign(
        firm=firm,
        year=year,
        state=[f"s{k % 12}" for k in firm],
        g=rng.choice(["p", "q", "r"], N),
        h=pd.Categorical(rng.choice(["u", "v", "w"], N), ["w", "u", "v"]),
        w=rng.integers(0, 4, N),
        t=np.arange(N),
    )


def with_gaps(frame):
    rng = np.random.default_rng(1)
    gaps = {name: frame[name].mask(rng.random(N) < 0.05) for name in ["a", "c", "y2", "g", "state"]}
    return frame.assign(**gaps)


def assert_each_alone(formulas, data, fits=None, **options):
    with warnings.catch_warnings(action="ignore", category=lf.AliasedWarning):
        fits = lf.ols_many(formulas, data=data, **options) if fits is None else fits
        alone = [lf.ols(text, data=data, **options) for text in expanded(list(formulas))]
    assert len(fits) == len(alone)
    for fit, truth in zip(fits, alone, strict=True):
        assert (type(fit), fit.names, fit.targets) == (type(truth), truth.names, truth.targets)
        for name in "nobs", "n_dropped", "df_resid", "params", "bse", "pvalues", "rsquared":
            got, wanted = getattr(fit, name), getattr(truth, name)
            assert np.shape(got) == np.shape(wanted)
            np.testing.assert_allclose(got, wanted, rtol=1e-7, atol=1e-12, err_msg=name)
    return fits, alone


FORMULAS = [
    "y ~ x + csw0(a, b, c) | csw0(firm, year)",
    "sw(y, y2) ~ sw(g, x:g, x * h, x:h, g:h) | sw0(firm)",
    "y ~ 0 + h + sw(np.exp(a), poly(a, 2), center(c), i(year, x), C(year), year)",
    "y + y2 ~ a + I(2 * a) + sw0(g)",
    "a ~ x + c",
]


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"cov_type": "HC1", "weights": "w"},
        {"cluster": "state", "diagnostics": True},
        {"cluster": ["state", "year"], "weights": "w", "weights_type": "frequency"},
        {"cov_type": "HAC", "time": "t"},
        {"cov_type": "DK", "time": "year", "fit_intercept": False},
    ],
    ids=str,
)
def test_each_fit_is_that_of_its_formula_alone(frame, options, gaps, monkeypatch):
    alone = []
    monkeypatch.setattr(
        "linreg_fast._models.ols_many.ols", lambda f, **more: alone.append(f) or lf.ols(f, **more)
    )
    if gaps:
        formulas = [*FORMULAS, "y ~ b + sw0(np.where(x > -1, x, np.nan))"]
        assert_each_alone(formulas, with_gaps(frame), missing="drop", **options)
    else:
        assert_each_alone(FORMULAS, frame, **options)
    assert len(alone) == 2 * gaps  # those whose two targets have different gaps


def test_the_fits_predict_and_pickle_like_those_alone(frame):
    fits, alone = assert_each_alone(FORMULAS[:2], frame, cov_type="CRV3", cluster="year")
    again = pickle.loads(pickle.dumps(fits))
    assert type(again) is lf.FitList
    for fit, truth in zip(again, alone, strict=True):
        assert str(fit.summary()) == str(truth.summary())
        np.testing.assert_allclose(fit.predict(frame), truth.predict(frame), rtol=1e-9)


class Counting:
    """A stream of tables that can be read again."""

    def __init__(self, frame):
        self.parts, self.n_reads = [frame[:250], frame[250:]], 0

    def __iter__(self):
        yield from self.parts
        self.n_reads += 1


def test_a_robustness_table_takes_two_reads(frame):
    formula = "sw(y, y2) ~ x + csw0(a, b, g) | csw0(firm, year)"
    fits = lf.ols_many(formula, data=(data := Counting(frame)), cov_type="CRV1", cluster="state")
    assert (len(fits), data.n_reads) == (24, 2)
    assert_each_alone([formula], frame, fits, cov_type="CRV1", cluster="state")


def test_two_way_clusters_take_one_more_read_for_all(frame):
    formula, options = "y ~ csw(a, b) | sw0(firm)", {"cov_type": "CRV1", "cluster": ["g", "year"]}
    fits = lf.ols_many(formula, data=(data := Counting(frame)), **options)
    assert data.n_reads == 3
    assert_each_alone([formula], frame, fits, **options)


def test_a_stream_that_can_be_read_once_gives_each_model_its_own_rows(frame):
    data, formula = with_gaps(frame), "y ~ sw(a, b, c) | sw0(state)"
    fits = lf.ols_many(formula, data=iter(Counting(data)), missing="drop")
    assert_each_alone([formula], data, fits, missing="drop")
    with pytest.raises(lf.DataError, match="only once"):
        lf.ols_many(formula, data=iter(Counting(frame)), cov_type="HC1")
    with pytest.raises(lf.DataError, match="different gaps"):
        lf.ols_many("y + y2 ~ x", data=iter(Counting(data)), missing="drop")


def test_a_csv_column_is_a_label_in_one_model_and_a_number_in_another(frame, tmp_path):
    frame.assign(code=frame["w"].map("{:03}".format)).to_csv(path := tmp_path / "rows.csv")
    fits, _ = assert_each_alone(["y ~ sw(C(code), code) | sw0(firm)"], path, cluster="state")
    assert fits[0].names[1] == "C(code)[T.001]"


@pytest.mark.parametrize("n_threads", [2, 5])
def test_threads_change_no_bit(frame, n_threads):
    one, many = (
        lf.ols_many(FORMULAS[0], data=frame, cluster="state", n_threads=n) for n in (1, n_threads)
    )
    assert [fit.bse.tobytes() for fit in one] == [fit.bse.tobytes() for fit in many]


@pytest.mark.parametrize(
    ("text", "formulas"),
    [
        ("y ~ x + csw0(a, b)", ["y ~ x", "y ~ x + a", "y ~ x + a + b"]),
        ("y ~ sw0(a + b) - 1", ["y ~ - 1", "y ~ a + b - 1"]),
        ("y~sw0(bs(a, df=4))", ["y ~ 1", "y ~ bs(a, df=4)"]),
        ("y ~ sw(a, b) | sw0(f)", ["y ~ a", "y ~ b", "y ~ a | f", "y ~ b | f"]),
        ("sw(y, z) ~ `sw(a, b)`", ["y ~ `sw(a, b)`", "z ~ `sw(a, b)`"]),
        ("y ~ I(g == 'a+sw(b,c)') + swim", ["y ~ I(g == 'a+sw(b,c)') + swim"]),
    ],
)
def test_stepwise_terms(text, formulas):
    assert [" ".join(own.split()) for own in expanded([text])] == formulas


@pytest.mark.parametrize(
    ("formulas", "message"),
    [
        (["y ~ a", "y ~ nope"], "in the model 'y ~ nope'.*nope"),
        (["y ~ x", "y ~ a"], "in the model 'y ~ a': missing value"),
        ("y ~ sw(a, )", "empty step"),
        ("y ~ x:sw(a, b)", "ols_many"),
        ("y ~ " + " + ".join(["sw0(a)"] * 40), "too many"),
        ("y ~ x | a ~ b", "instruments"),
        ("y", "must have the form"),
    ],
)
def test_errors_name_their_cause(frame, formulas, message):
    with pytest.raises(lf.DataError, match=message):
        lf.ols_many(formulas, data=with_gaps(frame))


def test_it_needs_formulas_and_a_table(frame):
    with pytest.raises(TypeError, match="data=table"):
        lf.ols_many("y ~ x")
    with pytest.raises(TypeError, match="list of formulas"):
        lf.ols_many([], data=frame)


def test_a_warning_names_its_model_and_the_others_give_none(frame):
    with pytest.warns(lf.AliasedWarning, match=r"in the model 'y ~ a \+ I\(-a\)'") as caught:
        lf.ols_many("y ~ sw(a, I(-a), a + I(-a))", data=frame)
    assert len(caught) == 1


def test_the_list_prints_side_by_side_with_names_as_text(frame):
    data = frame.rename(columns={"a": "<b>"})
    fits = lf.ols_many("y ~ x + sw0(`<b>`) | sw0(firm)", data=data, cluster="state")
    lines = {line.split("  ")[0]: line.split()[-4:] for line in repr(fits).splitlines()}
    assert lines["x"] == [f"{fit.params[fit.names.index('x')]:.4g}" for fit in fits]
    assert lines["Observations"] == ["600", "600", "597", "597"]
    assert "&lt;b&gt;" in fits._repr_html_()
    assert "<b>" not in fits._repr_html_()


def test_the_list_goes_into_maketables(frame):
    maketables = pytest.importorskip("maketables")
    table = maketables.ETable(lf.ols_many("y ~ csw(x, a) | sw0(firm)", data=frame))
    assert table.df.shape[1] == 4


@pytest.mark.parametrize("options", [{}, {"cluster": ["state", "year"]}], ids=str)
def test_conditions_vectors_cohorts_and_slopes(frame, options):
    data = with_gaps(frame).assign(start=np.array([2002, 2005, np.nan])[frame.firm % 3])
    data["emb"] = [None if k % 40 == 0 else [np.sin(k), np.cos(k * k)] for k in range(N)]
    formulas = ["y ~ x + sw0(emb, emb:g, sunab(start, year)) | sw(firm + year, firm[c])"]
    fits, alone = assert_each_alone(formulas, data, where="a > -2", missing="drop", **options)
    np.testing.assert_allclose(fits[3].att().pvalue, alone[3].att().pvalue)
    assert "emb" not in fits[0].to_sql()  # a fit that has vectors would refuse


def test_a_model_of_effects_alone_prints(frame):
    assert "Effects of firm" in repr(lf.ols_many("y ~ sw0(x) | firm", data=frame))


def test_a_categorical_of_numbers_stays_a_category_beside_a_model_that_computes_with_it(frame):
    data = frame.astype({"w": "category"})
    for formula in "y ~ csw(w, I(w**2))", "y ~ sw(w, np.exp(w)) | sw0(firm)", "sw(y, w) ~ sw0(x)":
        assert_each_alone([formula, "y ~ w"], data)
    with pytest.raises(lf.DataError, match="'w' is a label in one model"):
        lf.ols_many("y ~ csw(w, I(w**2))", data=iter([data]))


def test_a_number_that_one_model_computes_with_takes_no_further_read(frame):
    formulas = ["y ~ a | firm", "y ~ np.exp(a)", "a ~ x | year"]
    assert_each_alone(formulas, frame, lf.ols_many(formulas, data=iter([frame])))
    with pytest.raises(lf.DataError, match="'year' is a label in one model"):
        lf.ols_many([*formulas, "y ~ year"], data=iter([frame]))

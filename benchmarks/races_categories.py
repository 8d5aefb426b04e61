"""Tables with categories, from the frame to the answer, against glum and scikit-learn."""

import functools
import warnings

import numpy as np

import linreg_fast as lf
from race import Race
from races_ols import flights_frame

NUMBERS = ["dep_delay", "distance", "air_time"]
CATEGORIES = ["origin", "carrier", "month", "dest"]
ALPHA = 1.0


@functools.cache
def flights(*more):
    """The frame, and its categories. "zone" is 1,000 levels at random."""
    frame = flights_frame()
    frame = frame.assign(zone=np.random.default_rng(0).integers(1000, size=len(frame)))
    categories = [*CATEGORIES, *more]
    frame = frame[["arr_delay", *NUMBERS, *categories]]
    return frame.astype(dict.fromkeys(categories, "category")), categories


def formula(categories):
    return "arr_delay ~ " + " + ".join([*NUMBERS, *(f"C({name})" for name in categories)])


def as_text(frame, categories):
    return frame.astype({name: "string[pyarrow]" for name in categories if name != "month"})


# Each call gives the slopes of the numbers, which come last in a formula and first elsewhere.


def ols(frame, categories):
    def call():
        fit = lf.ols(formula(categories), data=frame)
        assert np.isfinite(fit.bse[-3:]).all()
        return fit.coef[-3:]

    return call


def ridge(frame, categories):
    return lambda: lf.ridge(formula(categories), data=frame, alpha=ALPHA).coef[-3:]


def glum(alpha, frame, categories):
    from glum import GeneralizedLinearRegressor

    X, y = frame[[*NUMBERS, *categories]], frame["arr_delay"].to_numpy()
    options = {"alpha": alpha / len(y), "l1_ratio": 0, "drop_first": not alpha}
    return lambda: GeneralizedLinearRegressor(family="normal", **options).fit(X, y).coef_[:3]


def one_hot(library, frame, categories):
    from scipy import sparse
    from sklearn.linear_model import Ridge
    from sklearn.preprocessing import OneHotEncoder

    from linreg_fast.sklearn import Ridge as OurRidge

    dummies = OneHotEncoder().fit_transform(frame[categories])
    X, y = sparse.hstack([sparse.csr_array(frame[NUMBERS]), dummies], "csr"), frame["arr_delay"]
    model = OurRidge if library == "linreg_fast" else Ridge
    return lambda: model(alpha=ALPHA).fit(X, y).coef_[:3]


def dictionary_encode(frame, categories):
    import pyarrow as pa

    texts = as_text(frame, categories).select_dtypes("string")
    columns = [pa.array(text) for _, text in texts.items()]

    def call():
        for column in columns:
            column.dictionary_encode()

    return call


def race(label, more, contenders, group="categories", **options):
    return Race(group, label, functools.partial(flights, *more), contenders, **options)


def unchecked(prepare):
    """For two models that differ. Planes are nested in carriers, so OLS has aliased columns."""

    def prepared(*data):
        call = prepare(*data)

        def quiet():
            with warnings.catch_warnings(action="ignore", category=lf.AliasedWarning):
                call()

        return quiet

    return prepared


RIDGES = {"linreg_fast": ridge, "glum": functools.partial(glum, ALPHA)}

RACES = [
    race(
        "OLS, 134 columns",
        (),
        {"linreg_fast": ols, "glum": functools.partial(glum, 0)},
        tolerance=1e-6,
    ),
    race("ridge, 1,000 more levels", ("zone",), RIDGES, tolerance=1e-6),
    race("ridge, every tail number", ("tailnum",), RIDGES, tolerance=1e-6),
    race(
        "ridge, 1,000 more levels, as a sparse matrix",
        ("zone",),
        {name: functools.partial(one_hot, name) for name in ("linreg_fast", "scikit-learn")},
        tolerance=1e-6,
        fallible=("scikit-learn",),
    ),
    race(
        "every tail number",
        ("tailnum",),
        {"ridge": unchecked(ridge), "OLS with standard errors": unchecked(ols)},
        group="categories, varied",
    ),
    race(
        "134 columns",
        (),
        {
            "OLS from categoricals": ols,
            "OLS from text": lambda frame, names: ols(as_text(frame, names), names),
            "pyarrow's dictionary_encode alone": dictionary_encode,
        },
        group="categories, varied",
    ),
]

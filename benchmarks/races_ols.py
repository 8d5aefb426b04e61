"""Plain least squares: against the peers, on harder data, and at every width."""

import functools
import runpy
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np

import linreg_fast as lf
from linreg_fast._bench import peers
from linreg_fast._native import dispatch
from race import Race

SHAPES = [(10**7, 1), (10**6, 10), (10**7, 10), (10**6, 32), (10**6, 100), (10**5, 500)]
WIDTHS = [*range(1, 131), 160, 191, 192, 256, 333, 512, 700, 1000, 1400, 2000]

# Many races share these arrays, which take seconds to draw, and 2.6 GB to keep.
gaussian = functools.cache(peers.gaussian)


def shape_label(n_rows, n_features):
    rows = f"{n_rows:.0e}".replace("e+0", "e") if n_rows > 100 else n_rows
    return f"{rows} × {n_features}"


def checked(X, y, kernel=None, **options):
    """Our fit, where no other contender has the same answer: it brings its own check."""

    def check(fit):
        """At the optimum, residuals are orthogonal to the columns."""
        weighted = np.nan_to_num(fit.residuals(X, y)) * options.get("weights", 1)
        for column in X[:, 0], X[:, -1]:
            column = np.nan_to_num(column.astype(float))
            size = np.einsum("i,i", weighted, weighted) * np.einsum("i,i", column, column)
            assert np.einsum("i,i", weighted, column) ** 2 < 1e-16 * size

    def call():
        before = dispatch.current()
        dispatch.use(kernel or before)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", lf.AliasedWarning)
                fit = lf.ols(X, y, **options)
                assert len(fit.coef) == X.shape[1]
                return lambda: check(fit)
        finally:
            dispatch.use(before)

    return call


def last_column(make):
    def prepare(X, y):
        X = X.copy()
        X[:, -1] = make(X)
        return checked(X, y)

    return prepare


def close_fit(X, y):
    return checked(X, X.sum(axis=1) + 1e-6 * np.random.default_rng(1).standard_normal(len(y)))


def with_gaps(X, y):
    X = X.copy()
    X[np.random.default_rng(1).random(len(y)) < 0.01, 0] = np.nan
    return checked(X, y, missing="drop")


def huge_row(X, y):
    """Collinear through one row, which the sample misses: both kernels read every row."""
    X, y = X.copy(), y.copy()
    X[1] = y[1] = 1e7
    return checked(X, y)


def variants(n_features):
    collinear = {
        "ill-conditioned": last_column(lambda X: X[:, 0] + 1e-7 * X[:, -1]),
        "collinear": last_column(lambda X: X[:, :-1].sum(axis=1)),
    }
    avx2 = {"AVX2 kernel": functools.partial(checked, kernel="avx2")}
    return {
        "plain": checked,
        "Fortran order": lambda X, y: checked(np.asfortranarray(X), y),
        "weights": lambda X, y: checked(X, y, weights=np.random.default_rng(1).random(len(y))),
        "1% dropped": with_gaps,
        "float32": lambda X, y: checked(X.astype(np.float32), y.astype(np.float32)),
        "int32": lambda X, y: checked((X * 1000).astype(np.int32), (y * 1000).astype(np.int32)),
        "random walks": lambda X, y: checked(X.cumsum(axis=0), y.cumsum()),
        **(collinear if n_features > 1 else {}),
        "nearly perfect fit": close_fit,
        "one huge row": huge_row,
        **(avx2 if dispatch.current() == "avx512" else {}),
    }


@functools.cache
def flights_frame():
    import pandas as pd

    demo = runpy.run_path(Path(__file__).parents[1] / "examples" / "demo.py")
    return pd.read_csv(demo["flights_file"]()).dropna(subset=["arr_delay"])


def flights(*categories):
    import pandas as pd

    frame = flights_frame()
    dummies = [pd.get_dummies(frame[name], drop_first=True) for name in categories]
    X = np.column_stack([frame[["dep_delay", "distance", "air_time"]], *dummies])
    return np.ascontiguousarray(X, float), frame["arr_delay"].to_numpy()


@functools.cache
def noise():
    return np.random.default_rng(0).standard_normal(81_000_000)


def of_width(n_features):
    """About 160 MB, in an odd number of rows, and at least 20 rows per column."""
    n_rows = max(20_000_000 // (n_features + 1), 20 * n_features) | 1
    return n_rows, n_features


def views_of_noise(n_rows, n_features):
    values = noise()
    return values[: n_rows * n_features].reshape(n_rows, -1), values[-n_rows:]


def importing(statement):
    return lambda: lambda: subprocess.run([sys.executable, "-c", statement], check=True) and None


def by_shape(group, contenders, shapes, make_data=gaussian, **options):
    return [
        Race(
            group,
            shape_label(n, p) if group != "widths" else str(p),
            functools.partial(make_data, n, p),
            contenders(p),
            facts={"n_rows": n, "n_features": p},
            **{
                "timing": "apart" if group == "peers" or p >= 128 else "in a row",
                "memory": group == "variants" or (group, n, p) == ("peers", 10**7, 10),
                **options,
            },
        )
        for n, p in shapes
    ]


# It has no peer to share a noisy spell with, so it runs twice, minutes apart.
SWEEP = by_shape(
    "widths", lambda _: {peers.OURS: checked}, map(of_width, WIDTHS), views_of_noise, most_turns=1
)

RACES = [
    *SWEEP,
    *by_shape("peers", peers.contenders, SHAPES, with_limits=True),
    *by_shape("variants", variants, SHAPES, most_turns=2),
    *SWEEP,
    *(
        Race(
            "flights",
            label,
            functools.partial(flights, *categories),
            {
                **peers.contenders(3),
                "noise of that shape": lambda X, y: checked(*peers.gaussian(*X.shape)),
            },
            tolerance=1e-6,
            fallible=("scikit-learn", "polars-ds"),
            most_turns=1,
            memory=False,
        )
        for label, categories in {
            "3 columns": (),
            "31 columns, with dummies": ("carrier", "origin", "month"),
            "134 columns, with dummies": ("carrier", "origin", "month", "dest"),
        }.items()
    ),
    Race(
        "import",
        "import",
        tuple,
        {
            peers.OURS: importing("import linreg_fast"),
            "numpy and scipy.linalg": importing("import numpy, scipy.linalg"),
        },
        timing="in a row",
        most_turns=2,
        memory=False,
    ),
]

"""Random problems: their sizes, dtypes and labels, and the containers that they come in."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import polars as pl

# What a problem may have at most: values in its table, and products in X'X and X'Y.
MAX_VALUES, MAX_PRODUCTS = 4e7, 1e10

FRAMES = "pandas", "pandas", "nullable pandas", "pandas on Arrow", "polars", "arrow", "dict"
TABLES = *FRAMES, "parquet", "csv", "stream", "lazy polars"

# Writing and parsing text takes so many times as long as the rest.
CSV_COST = 10


@dataclass(frozen=True)
class Table:
    given: object  # what our calls get as data=
    read: Callable  # the other's way from that to a pandas or a Polars frame


class Draw:
    """Each choice is noted, so that ``str`` describes the problem."""

    def __init__(self, rng, folder, scale=1.0):
        self.rng, self.folder, self.scale, self.notes = rng, folder, scale, []

    def __str__(self):
        return ", ".join(self.notes)

    def one_of(self, *choices):
        """The first is the usual one, which goes without saying if it is None."""
        choice = choices[self.rng.integers(len(choices))]
        self.notes += [] if choice is None else [str(choice)]
        return choice

    def sometimes(self, note, chance=0.25):
        self.notes += [note] * (happens := bool(self.rng.random() < chance))
        return happens

    def between(self, least, most):
        """Evenly on a logarithmic scale."""
        return int(math.exp(self.rng.uniform(math.log(least), math.log(max(most, least) + 1))))

    def shape(self, features=1000, targets=1000, cost=1, rows_per_feature=4):
        """``cost`` is how many times a plain fit's time or memory the job takes."""
        values, products = (most * self.scale / cost for most in (MAX_VALUES, MAX_PRODUCTS))
        while True:
            n, p = self.between(100, 1e7), self.between(1, features)
            k = self.between(2, targets) if targets > 1 and self.rng.random() < 0.3 else 1
            affordable = n * (p + k) <= values and n * min(n, p) * (p + k) <= products
            if affordable and n >= rows_per_feature * (p + 2):
                self.notes.append(f"{n:,} x {p:,}" + f", {k:,} targets" * (k > 1))
                return n, p, k

    def numbers(self, n, p, k=1):
        """X, and a y that it partly explains: 1-D for one target."""
        X = self.rng.standard_normal((n, p))
        if 1 < p < n and self.sometimes("correlated"):
            X = X * np.arange(1.0, p + 1) ** -0.6 @ np.linalg.qr(self.rng.normal(size=(p, p)))[0]
        y = X @ self.rng.standard_normal((p, k)) + self.rng.standard_normal((n, k)) + 3
        dtype = self.one_of(None, None, None, "float32", "float32", "int64", "int8")
        if dtype:
            X = (X if dtype == "float32" else (20 * X / X.std()).clip(-127, 127)).astype(dtype)
        return X, y if k > 1 else y[:, 0]

    def arrays(self, n, p, k=1):
        X, y = self.numbers(n, p, k)
        if self.sometimes("every other column", 0.1):
            return X.repeat(2, axis=1)[:, ::2], y
        return np.asfortranarray(X) if p > 1 and self.sometimes("Fortran order") else X, y

    def labels(self, n, n_levels, noun="levels"):
        """A pandas series in which each level has about as many rows."""
        self.notes.append(f"{n_levels:,} {noun}")
        codes = np.arange(n) % n_levels
        codes = np.sort(codes) if self.sometimes("sorted") else self.rng.permutation(codes)
        levels = np.arange(n_levels)
        match self.one_of(None, "scattered ids", "text", "Python text", "categorical", "dates"):
            case "scattered ids":
                return pd.Series((levels * 2_654_435_761 % 2**40)[codes])
            case "text":
                return pd.Series([f"id-{k:07}" for k in levels], dtype="string[pyarrow]")[codes]
            case "Python text":
                return pd.Series([f"id-{k:07}" for k in levels], dtype=object)[codes]
            case "categorical":
                return pd.Series(pd.Categorical.from_codes(codes, [f"c{k:07}" for k in levels]))
            case "dates":
                return pd.Series((np.datetime64("1990-01-01", "ms") + levels * 86_400_000)[codes])
        return pd.Series(codes)

    def table(self, kind, X, y, **more):
        """Its columns are named as ``names`` says."""
        columns = dict(zip(names(X, "x"), X.T, strict=True))
        columns |= dict(zip(names(y, "y"), np.atleast_2d(y.T), strict=True))
        columns |= {name: getattr(own, "array", own) for name, own in more.items()}
        frame = pd.DataFrame(columns)
        if backend := {"nullable pandas": "numpy_nullable", "pandas on Arrow": "pyarrow"}.get(kind):
            frame = frame.convert_dtypes(dtype_backend=backend)
        if "pandas" in kind:
            return Table(frame, lambda: frame)
        if kind == "dict":
            series = {name: frame[name].copy() for name in frame}
            return Table(series, lambda: pd.DataFrame(series, copy=False))
        if kind == "stream":
            step = max(len(frame) // self.between(2, 100), 1000)
            parts = [frame[start : start + step] for start in range(0, len(frame), step)]
            return Table(parts, lambda: pd.concat(parts))
        frame, path = pl.from_pandas(frame), self.folder / f"rows.{kind}"
        if kind == "polars":
            return Table(frame, lambda: frame)
        if kind == "lazy polars":
            return Table(frame.lazy(), frame.lazy().collect)
        if kind == "arrow":
            return Table(arrow := frame.to_arrow(), lambda: pl.from_arrow(arrow))
        getattr(frame, f"write_{kind}")(path)
        return Table(path, lambda: getattr(pl, f"read_{kind}")(path))

    def kind_of_table(self, kinds=TABLES):
        """Also the cost for ``shape``."""
        kind = self.one_of(*kinds)
        return kind, CSV_COST if kind == "csv" else 1


def names(values, letter):
    return [letter] if values.ndim == 1 else [f"{letter}{j}" for j in range(values.shape[1])]


def formula(X, y, *more):
    return f"{' + '.join(names(y, 'y'))} ~ {' + '.join([*names(X, 'x'), *more])}"

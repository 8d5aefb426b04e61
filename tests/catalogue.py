"""Data that many tests share: small problems with known answers, and awkward arrays."""

from unittest import mock

import numpy as np

i = np.arange(60)
a = (7 * i % 11).astype(float)
b = (5 * i % 13).astype(float)
X = np.column_stack([a, b])
y = 3 + 2 * a - b
e = (i**2 % 7 - 2) / 4

BASE = [3, 2, -1]
NOISY = [2.9718017011, 1.9929579565, -0.9901342021]
NOISY_BSE = np.array([0.1161453415, 0.0146522542, 0.0124242367])

STUDY = {
    "hours": np.array([2, 4, 6, 8, 10, 3, 7, 9, 5, 11]),
    "attendance": np.array([60, 70, 80, 85, 95, 65, 82, 90, 75, 97]),
    "prev_score": np.array([55, 60, 68, 72, 80, 58, 70, 78, 65, 85]),
    "marks": np.array([40, 50, 65, 70, 85, 45, 68, 80, 58, 90]),
}
STUDY_FEATURES = ["hours", "attendance", "prev_score"]

DTYPES = ["f8", "f4", "f2", "g", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?"]


def exactly(model, *arguments, **options):
    """The call's result, with every batch sent to the exact kernel."""
    with mock.patch("linreg_fast._passes.gram.MIN_FAST_ROWS", 10**9):
        return model(*arguments, **options)


def repeat(array, times):
    return np.ma.concatenate([array] * times) if np.ma.isMA(array) else np.tile(array.T, times).T


def _misaligned(array):
    raw = np.empty(array.nbytes + 1, np.uint8)[1:]
    view = raw.view(array.dtype).reshape(array.shape)
    view[...] = array
    return view


def _packed_field(array):
    records = np.zeros(len(array), [("flag", "u1"), ("value", array.dtype, array.shape[1:])])
    records["value"] = array
    return records["value"]


def _inside_wider(array):
    if array.ndim == 1:
        return np.repeat(array, 20)[::20]
    return np.hstack([array, array, array])[:, array.shape[1] : 2 * array.shape[1]]


# Each gives an array with the same values, laid out another way.
LAYOUTS = {
    "c": np.ascontiguousarray,
    "fortran": np.asfortranarray,
    "offset": lambda array: np.concatenate([array[:1], array])[1:],
    "every other row": lambda array: np.repeat(array, 2, axis=0)[::2],
    "every other column": lambda array: np.repeat(array, 2, axis=-1)[..., ::2],
    "reversed rows": lambda array: np.ascontiguousarray(array[::-1])[::-1],
    "reversed columns": lambda array: np.ascontiguousarray(array[..., ::-1])[..., ::-1],
    "inside wider": _inside_wider,
    "swapped": lambda array: array.astype(array.dtype.newbyteorder()),
    "misaligned": _misaligned,
    "packed field": _packed_field,
    "masked": lambda array: np.ma.MaskedArray(array, np.zeros(array.shape, bool)),
}


def gaussian(n_rows, n_features, seed=0, noise=1.0):
    rng = np.random.default_rng(seed)
    features = rng.standard_normal((n_rows, n_features))
    slopes = rng.standard_normal(n_features)
    return features, 1 + np.einsum("ij,j", features, slopes) + noise * rng.standard_normal(n_rows)


def conditioned(rng, n_rows, n_features, condition):
    """Columns whose condition number is about the given one."""
    rotation = np.linalg.qr(rng.standard_normal((n_features, n_features)))[0]
    sizes = np.geomspace(1, 1 / condition, n_features)
    return rng.standard_normal((n_rows, n_features)) * sizes @ rotation


def power_law(rng, n_rows, n_features, condition):
    """Columns whose singular values fall as a power, as those of real wide tables do."""
    rotation = np.linalg.qr(rng.standard_normal((n_features, n_features)))[0]
    sizes = np.arange(1.0, n_features + 1) ** -(np.log(condition) / np.log(n_features))
    return rng.standard_normal((n_rows, n_features)) * sizes @ rotation

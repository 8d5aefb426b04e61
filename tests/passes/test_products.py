"""Products by SciPy's BLAS, whole and in tiles."""

import numpy as np
import pytest

from linreg_fast._native.arithmetic import product, quiet_product

LAYOUTS = {
    "by rows": np.ascontiguousarray,
    "by columns": lambda a: a.T.copy().T,
    "part of a wider one": lambda a: np.hstack([a, a])[:, : a.shape[1]],
    "every other column": lambda a: a.repeat(2, axis=1)[:, ::2],
    "backwards": lambda a: a[::-1].copy()[::-1],
    "float32": lambda a: a.astype("f4"),
}
SHAPES = [
    (1, 1, 1),
    (1, 300, 1),
    (70, 1, 65),
    (5, 9, 1),
    (1, 9, 5),
    (65, 129, 130),
    (3, 5000, 70),
    (9000, 7, 5),
]
EMPTY = [(0, 3, 2), (2, 0, 3), (2, 3, 0)]


@pytest.mark.parametrize("times", [product, quiet_product])
@pytest.mark.parametrize("shape", SHAPES + EMPTY, ids=str)
def test_a_product_of_whole_numbers_is_exact_in_every_layout(times, shape):
    rng = np.random.default_rng(0)
    left, right = (rng.integers(-9, 10, own).astype(float) for own in (shape[:2], shape[1:]))
    expected = left @ right
    for first in LAYOUTS.values():
        for second in LAYOUTS.values():
            np.testing.assert_array_equal(times(first(left), second(right)), expected)


@pytest.mark.parametrize("times", [product, quiet_product])
def test_a_broadcast_row_is_repeated_and_unequal_shapes_are_refused(times):
    row = np.broadcast_to(np.arange(4.0), (3, 4))
    np.testing.assert_array_equal(times(row, row.T), np.full((3, 3), 14))
    with pytest.raises(ValueError, match="mismatch"):
        times(row, row)

import functools
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from linreg_fast._passes.density import Grid, Points, merged

RNG = np.random.default_rng(0)
N = 30_000
PLACES = {
    "normal": RNG.standard_normal((2, N)),
    "drifting": np.array([1.7e9 + np.arange(N), -np.exp(np.arange(N) / 1000)]),
    "constant": np.array([np.zeros(N), np.full(N, -0.1)]),
    "late outlier": np.append(RNG.standard_normal(N - 1) * 1e-100, 1e100)[None],
}


def points(places):
    return Points(places, np.ones(places.shape[1]))


@pytest.mark.parametrize("kind", PLACES)
def test_a_grid_counts_each_point_in_the_cell_that_holds_it(kind):
    places = PLACES[kind]
    grid = Grid(len(places)).add(points(places))
    cells, width = grid.cells(), grid.width[:, None]
    expected, counts = np.unique(np.floor(places / width), axis=1, return_counts=True)
    order = np.lexsort(cells.places[::-1])
    assert_array_equal(cells.places[:, order], (expected + 0.5) * width)
    assert_array_equal(cells.counts[order], counts)
    assert kind == "constant" or (np.ptp(places, axis=1) > grid.width * (grid.side / 2 - 2)).all()


@pytest.mark.parametrize("kind", PLACES)
def test_chunking_and_merge_order_do_not_matter(kind):
    whole = Grid(len(PLACES[kind])).add(points(PLACES[kind])).cells()
    parts = np.split(PLACES[kind], [0, 1, 10, 4000, 9000, 9000, 16_000, 23_000], axis=1)

    def tree(parts):
        if len(parts) == 1:
            return points(parts[0])
        half = len(parts) // 2
        return merged(tree(parts[:half]), pickle.loads(pickle.dumps(tree(parts[half:]))))

    for cloud in tree(parts), tree(parts[::-1]), functools.reduce(merged, map(points, parts)):
        assert_array_equal(cloud.cells().places, whole.places)
        assert_array_equal(cloud.cells().counts, whole.counts)

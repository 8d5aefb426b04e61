import warnings

import numpy as np
import pytest
from sklearn import linear_model

import linreg_fast.sklearn as ours


@pytest.fixture
def data():
    """Correlated features with offsets, three targets and weights, for 103 rows."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((103, 6)) @ (np.eye(6) + 0.2) + np.arange(6) / 3
    slopes = rng.standard_normal((6, 3)) * (rng.random((6, 3)) < 0.7)
    Y = 2 + X @ slopes + rng.standard_normal((103, 3)) * [1, 5, 0.2]
    return X, Y, rng.uniform(0.2, 3, 103)


@pytest.fixture
def agree():
    """Fit our class, and its namesake at a tight tolerance. All that they show must agree."""

    def check(name, params, X, y, tolerance=1e-8, **fit_params):
        reference = getattr(linear_model, name)(**params)
        tight = {"tol": 1e-14, "max_iter": 100_000}
        if "tol" in reference.get_params():
            reference.set_params(**{key: tight[key] for key in tight if hasattr(reference, key)})
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            reference.fit(X, y, **fit_params)
        estimator = getattr(ours, name)(**params).fit(X, y, **fit_params)
        assert hasattr(estimator, "_model"), "scikit-learn's own solver did the work"

        expected, found = fitted(reference), fitted(estimator)
        assert found.keys() == expected.keys()
        expected["predictions"], found["predictions"] = reference.predict(X), estimator.predict(X)
        for key, value in expected.items():
            if value is None:  # the n_iter_ of Ridge's direct solvers
                continue
            own, value = np.asarray(found[key]), np.asarray(value)
            assert (own.shape, own.dtype) == (value.shape, value.dtype), key
            if key == "n_iter_":
                assert (own >= 1).all()
            elif key == "dual_gap_":
                assert (abs(own) < 1e-12).all()
            elif value.dtype.kind == "f":
                scale = tolerance * abs(value).max()
                np.testing.assert_allclose(own, value, rtol=0, atol=scale, err_msg=key)
            else:
                np.testing.assert_array_equal(own, value, err_msg=key)
        return estimator

    return check


def fitted(estimator):
    return {key: value for key, value in vars(estimator).items() if key[0] != "_" == key[-1]}

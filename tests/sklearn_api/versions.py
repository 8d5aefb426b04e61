"""What differs between the releases of scikit-learn that we support."""

import sklearn

RELEASE = tuple(map(int, sklearn.__version__.split(".")[:2]))


def count(n_alphas):
    """The parameter that asks for a grid of this many alphas."""
    return {"n_alphas" if RELEASE < (1, 7) else "alphas": n_alphas}

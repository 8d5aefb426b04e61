"""What to write here, for habits from statsmodels and scikit-learn."""

from typing import Any

import numpy as np

NO_ROWS = "a fit holds none of its rows, so call"
HINTS = {
    "resid": f"{NO_ROWS} fit.residuals(X, y) or fit.residuals(data=table)",
    "fittedvalues": f"{NO_ROWS} fit.predict(X) or fit.predict(table)",
    "coef_": "write fit.coef",
    "intercept_": "write fit.intercept",
    "alpha_": "write fit.alpha",
    "f_test": "write fit.wald_test",
    "compare_f_test": "write fit.compare",
    "get_prediction": "write fit.predict_interval",
}


def no_attribute(owner: object, name: str) -> AttributeError:
    hint = f"; {HINTS[name]}" if name in HINTS else ""
    return AttributeError(f"{type(owner).__name__!r} object has no attribute {name!r}{hint}")


class ByPosition(np.ndarray[Any, Any]):
    """An array that explains itself when it is indexed by name. Arithmetic gives plain ones."""

    def __getitem__(self, key: Any) -> Any:
        names = key if isinstance(key, list) else [key]
        if any(isinstance(name, str) for name in names):
            raise IndexError(
                "this is a NumPy array, in the order of fit.names; to look up by name, write "
                f"fit.to_frame().loc[{key!r}]"
            )
        return np.asarray(self)[key]

    def __array_wrap__(self, array: Any, *_: Any) -> Any:
        return array if array is self else np.asarray(array)[()]

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(
            f"a NumPy array has no attribute {name!r}; fit.to_frame() has these numbers by name"
        )

    def __reduce_ex__(self, protocol: Any) -> Any:
        return np.asarray(self).__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return repr(np.asarray(self))

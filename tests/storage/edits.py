"""Every edit of one part of a saved result, and every use of what still loads.

``test_fuzz.py`` tries a sample. ``python -m storage.edits``, in ``tests``, tries all and prints
what went wrong. That takes some minutes, unless it is given the names of a few results.
"""

import contextlib
import functools
import pickle
import re
import sys
import traceback
import warnings
from importlib.util import find_spec

import numpy as np
import pandas as pd

import linreg_fast as lf
from storage.released import FIRST, LATER, MAKERS, NEW_X

FRAME = pd.DataFrame(FIRST).assign(at=lambda d: d.day.dt.tz_localize("Asia/Tokyo"))
APART = {**FIRST, "market": FIRST["firm"] % 2 * 3 + np.arange(60) % 3}
RESULTS = {name: make for name, make in MAKERS.items() if name.islower()} | {
    "effects_apart": lambda: lf.ols("y + z ~ a + twice | firm + market", data=APART),
    "events": lambda: lf.ols("y ~ i(g, flag, ref='p') + day", data=FIRST, cov_type="HC1"),
    "one_group": lambda: lf.ols_by("y ~ g", data=FRAME[FRAME.g + FRAME.shop != "pBar"], by="shop")[
        "Bar"
    ],
    "groups_zoned": lambda: lf.ols_by(
        "y + z ~ a + g", data=FRAME.assign(at=FRAME["at"][0]), by="at"
    ),
    "groups_clustered": lambda: lf.ols_by("y + z ~ a", data=FIRST, by="g", cluster="firm"),
    "windows_zoned": lambda: lf.rolling_ols(
        "y + z ~ a", data=FRAME.set_index(["g", "day"]), window=9, time="at", by=["flag", "shop"]
    ),
}

# Errors that say their cause, and that a sound file can give too: on a machine that lacks its zone,
# or after by=["g", "g"].
ALSO_UNEDITED = "time zone|occurs more than once"

GONE = object()
NUMBERS = [0, -1, 1, 2, 99, 0.5, 1e300, -1e300, np.inf, np.nan]
VALUES = [GONE, None, True, False, "", "a", "y", 2**63, 10**400, [], [[]], {}, *NUMBERS]


def payload_of(name):
    with warnings.catch_warnings(action="ignore"):
        return RESULTS[name]().__reduce__()[1][0]


def edits(tree, path=()):
    """Each path into a payload, with each value that is to be put there."""
    if path:
        yield from ((path, value) for value in VALUES)
    if isinstance(tree, np.ndarray):
        yield from ((path, array) for array in _edited_arrays(tree))
    elif isinstance(tree, list) and tree:
        others = tree[1:], tree[::-1], tree + tree[-1:], tree[:1] * len(tree)
        yield from ((path, other) for other in others)
        for k in sorted({0, min(1, len(tree) - 1), len(tree) - 1}):
            yield from edits(tree[k], (*path, k))
    elif isinstance(tree, dict):
        for key, item in tree.items():
            yield from edits(item, (*path, key))
    elif isinstance(tree, list) or tree is None:
        others = [0], [99], [-1], ["a"], [["a", "a"]], [[0]], np.ones(2), np.ones((2, 1, 2))
        yield from ((path, other) for other in others)


# Where NumPy 2 raises, NumPy 1 warns, which the tests make an error.
CANNOT_HOLD = ValueError, OverflowError, DeprecationWarning


def _edited_arrays(array):
    yield from (array[None], array.ravel(), np.ascontiguousarray(array[::-1]))
    yield from (np.ones(array.shape, kind) for kind in ("f8", "f2", "i8", "u1", "?", "M8[s]"))
    yield np.ones((), array.dtype)
    for axis, length in enumerate(array.shape):
        for kept in np.arange(0), np.arange(length - 1), np.arange(length + 1) % max(length, 1):
            yield array.take(kept[: 2 * length], axis)
    for value in NUMBERS if array.size and array.dtype.kind not in "mM" else ():
        for where in 0, -1, slice(None):
            changed = array.copy()
            with contextlib.suppress(*CANNOT_HOLD), np.errstate(over="ignore"):
                changed.reshape(-1)[where] = value
            yield changed


def edited(tree, path, value):
    if not path:
        return value
    copy, key = tree.copy(), path[0]
    copy[key] = edited(tree[key], path[1:], value)
    if copy[key] is GONE:
        del copy[key]
    return copy


def uses(result):
    """All that can be asked of a result without new rows, and what can be with some."""
    for name in dir(result):
        if not name.startswith("_") and not callable(getattr(type(result), name, None)):
            yield functools.partial(getattr, result, name)
    frames = ["to_frame"] * bool(find_spec("pandas")) + ["to_polars"] * bool(find_spec("polars"))
    for name in "summary", "to_dict", *frames, "conf_int", "cov_params", "keys":
        if callable(getattr(type(result), name, None)):
            yield getattr(result, name)
    yield lambda: (repr(result), pickle.loads(pickle.dumps(result)))
    if isinstance(result, lf.Fit):
        yield from _uses_of_fit(result)
    elif isinstance(result, lf.GroupFits):
        yield lambda: result.fit(result.keys.tolist()[-1], 0).summary()
        yield lambda: result.residuals(data=FRAME, unseen="nan")
    elif isinstance(result, lf.SufficientStats):
        yield lambda: (result + result).ols().summary()
        yield lambda: (result.cov(), result.corr(), result.ridge())
        yield lambda: result.update(data=LATER)


def _uses_of_fit(fit):
    new = {"X": NEW_X} if fit.names[-1:] == ["x1"] else {"data": {**LATER, "market": LATER["firm"]}}
    yield lambda: fit.predict(**new, unseen="mean")
    yield lambda: fit.score(**new, **{"y": LATER["y"]} if "X" in new else {})
    if isinstance(fit, lf.PenalisedFit):
        yield lambda: fit.path(3)
    else:
        yield lambda: fit.wald_test(np.eye(len(fit.names))[:1])
        yield lambda: fit.t_test(fit.names[0]).conf_int()
        yield lambda: fit.predict_interval(**new, kind="confidence")


def faults(result):
    """The errors of its uses, but for those that the package words itself for a wrong call."""
    for use in uses(result):
        try:
            with warnings.catch_warnings(action="ignore"):
                use()
        except Exception as error:
            last = traceback.extract_tb(error.__traceback__)[-1]
            worded = "linreg_fast" in last.filename and last.filename.endswith(".py")
            worded &= isinstance(error, ValueError | TypeError) and last.line.startswith("raise ")
            # pandas 2.2 has no index for a label beyond the range of floats.
            huge = isinstance(error, OverflowError) and getattr(use, "__name__", "") == "to_frame"
            if not (worded or huge or re.search(ALSO_UNEDITED, str(error))):
                yield error


def outcome(payload, path, value):
    """None if the edited payload is refused, and else the faults of what it gives."""
    try:
        with warnings.catch_warnings(action="ignore"):
            result = lf._restore(edited(payload, path, value))
    except Exception:  # load makes a DataError of each
        return None
    return list(faults(result))


if __name__ == "__main__":
    for name in sys.argv[1:] or RESULTS:
        payload = payload_of(name)
        outcomes = [(edit, outcome(payload, *edit)) for edit in edits(payload)]
        loaded = [(edit, errors) for edit, errors in outcomes if errors is not None]
        print(f"{name}: {len(loaded)} of {len(outcomes)} edits load", flush=True)
        for (path, value), errors in loaded:
            for error in errors[:1]:
                print(f"  {path} = {' '.join(repr(value).split())[:60]}: {error!r}")

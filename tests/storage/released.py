"""The objects in the folders of released files and pickles, and the numbers that they gave.

Running this file with a folder's name writes that folder. Never regenerate one that was released:
version 0.1.0 wrote ``pickles_0_1``, and version 0.2.0 ``pickles_0_2`` and ``files_0_2``.
"""

import json
import pickle
import sys
import warnings
from pathlib import Path

import numpy as np

import linreg_fast as lf

HERE = Path(__file__).parent

# Version 0.2.0 took the first two for different levels of an effect.
SHOPS = np.array(["Caf\u00e9", "Cafe\u0301", "Bar", "Inn", "Pub"], object)


def rows(i):
    """Integer arithmetic gives the same rows everywhere, as no random generator promises to."""
    a, b, g = 1 + i * 37 % 101 / 8, i * i % 29 - 14.0, np.array(["p", "q", "r"])[i % 3]
    y = 3 + 2 * a - b / 4 + (g == "q") * a + i * 53 % 17 / 4
    more = {"z": b - i * 11 % 7, "w": 0.5 + i % 4, "firm": i % 7, "flag": i % 5 < 2, "twice": 2 * a}
    more |= {"dose": np.float32([0.1, 0.2, 0.3, 0.4])[i % 4], "shop": SHOPS[i % 5], "t": i // 7}
    day = np.datetime64("2024-01-01") + i.astype("m8[D]")
    return {"a": a, "b": b, "g": g, "y": y, "day": day, **more}


FIRST, LATER = rows(np.arange(60)), rows(np.arange(60, 84))
X, NEW_X = (np.column_stack([data["a"], data["b"]]) for data in (FIRST, LATER))
SPLINE = "bs(a, knots=[6], lower_bound=0, upper_bound=14)"


def estimator(name, **parameters):
    from linreg_fast import sklearn

    if "alphas" in parameters and "n_alphas" in getattr(sklearn, name)().get_params():
        from sklearn_api.versions import count  # scikit-learn before 1.9

        parameters = count(parameters["alphas"])
    return getattr(sklearn, name)(**parameters).fit(X, FIRST["y"])


def windows_of_a_frame():
    import pandas as pd

    return lf.rolling_ols("y ~ a", data=pd.DataFrame(FIRST), halflife=9)


MAKERS = {
    "ols": lambda: lf.ols(X, FIRST["y"]),
    "ols_aliased": lambda: lf.ols(["a", "twice", "b"], "y", data=FIRST),
    "ols_robust": lambda: lf.ols(
        ["a", "b"], ["y", "z"], data=FIRST, weights="w", cov_type="HC3", diagnostics=True
    ),
    "ols_formula": lambda: lf.ols(
        f"y ~ g * flag + poly(b, 2) + {SPLINE}", data=FIRST, cluster="firm"
    ),
    "absorbed": lambda: lf.ols(["a", "b"], "y", data=FIRST, absorb="firm", cluster="firm"),
    "absorbed_text": lambda: lf.ols("y ~ a + flag", data=FIRST, absorb="g", weights="w"),
    "ridge": lambda: lf.ridge("y ~ a + C(g)", data=FIRST, alpha=2.0),
    "lasso_cv": lambda: lf.lasso(["a", "b"], "y", data=FIRST, alpha="cv", alphas=[1, 0.1, 0.01]),
    "groups": lambda: lf.ols_by(["a"], "y", data=FIRST, by=["g", "flag"]),
    "windows": lambda: lf.rolling_ols(["a"], "y", data=FIRST, window="20D", time="day", by="g"),
    "windows_fading": windows_of_a_frame,
    "stats": lambda: lf.accumulate(["a", "b"], ["y", "z"], data=FIRST, weights="w"),
    "stats_formula": lambda: lf.accumulate("y ~ np.log(a) * g + flag", data=FIRST),
    "stats_empty": lf.SufficientStats,
    "summary": lambda: lf.ols(X, FIRST["y"], diagnostics=True).summary(),
    "f_test": lambda: lf.ols(X, FIRST["y"]).wald_test("x0 = 2"),
    "diagnostics": lambda: lf.ols(X, FIRST["y"], diagnostics=True).diagnostics,
    "LinearRegression": lambda: estimator("LinearRegression"),
    "Ridge": lambda: estimator("Ridge"),
    "RidgeCV": lambda: estimator("RidgeCV"),
    "Lasso": lambda: estimator("Lasso", alpha=0.1),
    "LassoCV": lambda: estimator("LassoCV", alphas=4),
    "ElasticNet": lambda: estimator("ElasticNet", alpha=0.1),
    "ElasticNetCV": lambda: estimator("ElasticNetCV", alphas=4),
    "effects": lambda: lf.ols("y ~ a + b | firm + g + flag", data=FIRST, cluster="firm"),
    "effects_ridge": lambda: lf.ridge("y ~ a + g | firm + flag", data=FIRST, standardize=True),
    "instruments": lambda: lf.iv("y ~ g | a ~ b + z", data=FIRST, cov_type="HAC"),
    "instruments_absorbed": lambda: lf.iv("y ~ flag | firm | a ~ b", data=FIRST),
    "stats_effects": lambda: lf.accumulate("y ~ a + flag | firm + g", data=FIRST, weights="w"),
    "t_test": lambda: lf.ols(["a", "b"], ["y", "z"], data=FIRST, cluster="firm").t_test("a, a = b"),
    "two_way": lambda: lf.ols("y ~ a + b", data=FIRST, cluster=["firm", "t"], weights="w"),
    "by_period": lambda: lf.ols("y ~ a + b | firm", data=FIRST, cov_type="DK", time="t"),
    "instruments_several": lambda: lf.iv("y ~ 1 | a + b ~ z + w + g", data=FIRST, cluster="t"),
    "effects_spelled": lambda: lf.ols("y ~ a | shop + dose", data=FIRST),
    "stats_spelled": lambda: lf.accumulate("y ~ a + C(dose) | shop", data=FIRST),
    "stats_combined": lambda: lf.accumulate("y + z ~ a | firm^flag + dose", data=FIRST),
}


def numbers(value):
    """What a program could ask of the object. This may add rows to it."""
    if isinstance(value, lf.Fit):
        return _of_fit(value)
    if isinstance(value, lf.GroupFits | lf.RollingFits):
        return _of_many(value)
    if isinstance(value, lf.SufficientStats):
        if not value.nobs:
            return {"nobs": value.nobs, "later": value.update(X, FIRST["y"]).ols().params}
        found = {"features": value.features, "xtx": value.xtx, "params": value.ols().params}
        return {**found, "later": value.update(data=LATER).ols().params}
    if isinstance(value, lf.Summary):
        return {"text": str(value), "html": value._repr_html_()}
    if isinstance(value, lf.FTest | lf.Diagnostics):
        return dict(vars(value))
    if isinstance(value, lf.TTest):
        return {**vars(value), "pvalue": value.pvalue, "conf_int": value.conf_int()}
    found = {"coef": value.coef_, "intercept": value.intercept_, "predict": value.predict(NEW_X)}
    if hasattr(value, "partial_fit"):
        found["later"] = value.partial_fit(NEW_X, LATER["y"]).coef_
    return found


def _of_fit(fit):
    named = "x0" not in fit.names
    new = {"data": LATER} if named else {"X": NEW_X}
    found = {**fit.to_dict(), "predict": fit.predict(**new)}
    found["score"] = fit.score(**new) if named else fit.score(NEW_X, LATER["y"])
    if isinstance(fit, lf.AbsorbedFit | lf.PenalisedAbsorbedFit):
        found["effects"] = _by_text(fit.effects)
    elif isinstance(fit, lf.OLSFit):
        found["interval"] = fit.predict_interval(**new, kind="confidence")
        found["cov_params"] = fit.cov_params()
    else:
        found["path"] = fit.path([3.0, 0.5])[1]
    return found


def _by_text(effects):
    return {str(key): _by_text(v) if isinstance(v, dict) else v for key, v in effects.items()}


def _of_many(fits):
    found = {name: getattr(fits, name) for name in ("names", "params", "bse", "rsquared", "nobs")}
    found |= {"conf_int": fits.conf_int(), "index": list(map(str, fits.to_frame().index))}
    if isinstance(fits, lf.GroupFits):
        return {**found, "keys": fits.keys.tolist(), "one": fits["q", True].params}
    times = None if fits.time is None else fits.time.astype(str)
    return {**found, "forecast": fits.forecast, "time": times, "by": fits.by}


def as_json(value):
    return json.dumps(value, default=lambda array: array.tolist())


if __name__ == "__main__":
    warnings.simplefilter("ignore", lf.AliasedWarning)
    folder = HERE / sys.argv[1]
    folder.mkdir()
    for name, make in MAKERS.items():
        made = make()
        if folder.name.startswith("pickles"):
            (folder / f"{name}.pickle").write_bytes(pickle.dumps(made))
        elif hasattr(made, "save"):
            made.save(folder / f"{name}.npz")
        else:
            continue
        (folder / f"{name}.json").write_text(as_json(numbers(made)) + "\n")

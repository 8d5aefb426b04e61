"""The kinds of standard error, one small object each. ``kind.py`` has what they provide."""

import dataclasses
from typing import Any

from linreg_fast._core.errors import DataError, check_choice
from linreg_fast._sources.request import Request
from linreg_fast._standard_errors.autocorrelated import (
    Autocorrelated,
    DriscollKraay,
    NeweyWest,
    NeweyWestByTime,
)
from linreg_fast._standard_errors.clustered import OneWay, TwoWay
from linreg_fast._standard_errors.heteroskedastic import Heteroskedastic
from linreg_fast._standard_errors.jackknife import Jackknife
from linreg_fast._standard_errors.kind import Classical

CLASSICAL = Classical()

# By cov_type. Clustered errors are chosen by their labels.
KINDS = {
    "nonrobust": CLASSICAL,
    "HC0": Heteroskedastic("HC0"),
    "HC1": Heteroskedastic("HC1", adjusts_df=True),
    "HC2": Heteroskedastic("HC2", leverage_power=1),
    "HC3": Heteroskedastic("HC3", leverage_power=2),
    "HAC": NeweyWest(),
    "DK": DriscollKraay(),
}
CLUSTERED = "cluster", "CRV1", "CRV3"


def choose_errors(request: Request, cov_type: str | None, maxlags: int | None) -> Classical:
    if cov_type is None and maxlags is None and not request.keys:
        return CLASSICAL
    clusters, effects = request.terms("cluster"), request.terms("absorb")
    name = cov_type or ("cluster" if clusters else "nonrobust")
    check_choice("cov_type", name, (*KINDS, *CLUSTERED))
    if name in CLUSTERED and not clusters:
        raise ValueError(f'cov_type="{name}" needs the labels: pass cluster=')
    if name not in CLUSTERED and clusters:
        raise ValueError(f"cluster= gives clustered errors, so leave out cov_type={name!r}")
    _check_order(name, "time" in request.keys, "panel" in request.keys, bool(effects))
    if "time" in request.keys and len(request.key_columns()["time"]) > 1:
        raise DataError("time= must be one column of numbers or dates, which have an order")
    if name in ("HC2", "HC3") and len(effects) > 1:
        raise ValueError(
            f"{name} needs each row's leverage, which several absorbed effects do not give; "
            'use "HC1" or cluster='
        )
    errors = _clustered(name, clusters, effects) if clusters else KINDS[name]
    if name == "HAC" and "time" in request.keys:
        errors = NeweyWestByTime()
    if maxlags is None:
        return errors
    if not isinstance(errors, Autocorrelated):
        raise ValueError('maxlags= applies only with cov_type="HAC" or "DK"')
    return dataclasses.replace(errors, lags=maxlags)


def _check_order(name: str, time: bool, panel: bool, effects: bool) -> None:
    if panel and name != "HAC":
        raise ValueError('panel= applies only with cov_type="HAC"')
    if time and name not in ("HAC", "DK"):
        raise ValueError('time= applies only with cov_type="HAC" or "DK"')
    if not time and (name == "DK" or panel):
        raise ValueError("""cov_type="DK" and panel= need each row's period: pass time=""")
    if not time and name == "HAC" and effects:
        raise ValueError(
            "with absorbed effects, the order of the rows does not tell Newey-West which are "
            "neighbours in time; pass time= and, if several units share a time, panel="
        )


def _clustered(kind: str, clusters: list[Any], effects: list[Any]) -> Classical:
    if len(clusters) > 2:
        raise ValueError(f"cluster takes one or two columns of labels, not {len(clusters)}")
    names = tuple(labels for labels in clusters if isinstance(labels, str))
    if kind == "CRV3":
        return Jackknife(kind, names, len(clusters))
    if len(clusters) == 2:
        return TwoWay(kind, names)
    same = [e is clusters[0] or (isinstance(e, str) and e in names) for e in effects]
    return OneWay(kind, names, same.index(True) if any(same) else None)

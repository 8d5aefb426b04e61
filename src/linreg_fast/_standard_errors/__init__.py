"""The kinds of standard error, one small object each. ``kind.py`` has what they provide."""

from typing import Any

from linreg_fast._core.errors import check_choice
from linreg_fast._standard_errors.clustered import OneWay, TwoWay
from linreg_fast._standard_errors.heteroskedastic import Heteroskedastic
from linreg_fast._standard_errors.kind import Classical

CLASSICAL = Classical()

# By cov_type. Clustered errors are chosen by their labels.
KINDS = {
    "nonrobust": CLASSICAL,
    "HC0": Heteroskedastic("HC0"),
    "HC1": Heteroskedastic("HC1", adjusts_df=True),
    "HC2": Heteroskedastic("HC2", leverage_power=1),
    "HC3": Heteroskedastic("HC3", leverage_power=2),
}


def choose_errors(cov_type: str | None, clusters: list[Any], effects: list[Any]) -> Classical:
    """Given the terms of ``cluster=`` and of ``absorb=``."""
    name = cov_type or ("cluster" if clusters else "nonrobust")
    check_choice("cov_type", name, (*KINDS, "cluster"))
    if name == "cluster" and not clusters:
        raise ValueError('cov_type="cluster" needs the labels: pass cluster=')
    if name != "cluster" and clusters:
        raise ValueError(f"cluster= gives clustered errors, so leave out cov_type={name!r}")
    if len(clusters) > 2:
        raise ValueError(f"cluster takes one or two columns of labels, not {len(clusters)}")
    if name in ("HC2", "HC3") and len(effects) > 1:
        raise ValueError(
            f"{name} needs each row's leverage, which several absorbed effects do not give; "
            'use "HC1" or cluster='
        )
    if len(clusters) == 1:
        (labels,) = clusters
        same = [e is labels or (isinstance(e, str) and e == labels) for e in effects]
        return OneWay(same.index(True) if any(same) else None)
    return TwoWay() if clusters else KINDS[name]

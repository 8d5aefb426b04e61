"""The kinds of standard error, one small object each. ``kind.py`` has what they provide."""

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


def choose_errors(cov_type: str | None, n_cluster_columns: int, by_level: bool) -> Classical:
    """``by_level`` says that the clusters are the absorbed levels."""
    name = cov_type or ("cluster" if n_cluster_columns else "nonrobust")
    check_choice("cov_type", name, (*KINDS, "cluster"))
    if name == "cluster" and not n_cluster_columns:
        raise ValueError('cov_type="cluster" needs the labels: pass cluster=')
    if name != "cluster" and n_cluster_columns:
        raise ValueError(f"cluster= gives clustered errors, so leave out cov_type={name!r}")
    if n_cluster_columns > 2:
        raise ValueError(f"cluster takes one or two columns of labels, not {n_cluster_columns}")
    return [KINDS.get(name, CLASSICAL), OneWay(by_level), TwoWay()][n_cluster_columns]

"""What each saved dataclass stores, beyond what its bases do. The keys are the file format.

An attribute's key is its name less any leading underscore, unless it is listed as
``key=attribute``, which is how a renamed one keeps its key. The classes go by name because most are
of later layers; no file holds those names.
"""

import functools

FIELDS = {
    # Formulas and statistics
    "Factor": "name tree suffixes category levels reference learned awaits_zone label",
    "Formula": "text targets factors terms intercept",
    "Levels": "values kind declared order",
    "Layout": "formula levels final every_level",
    "Schema": """features targets named several_targets weights weights_type missing intercept
        layout types zones shape vectors""",
    "EffectSums": "within effects named cells n_distinct",
    "Cells": "codes weights counts variables",
    # Single fits
    "Fit": "_moments _solution",
    "Solution": "model fit_intercept centred ssr explained",
    "Linear": "coef intercept effects",
    "OLSFit": "_covariance diagnostics _unknown",
    "Covariance": "kind whitening scale df middle n_clusters clustered_by clipped lags ways owned",
    "Whitening": "matrix mean of_mean constant level_weights null",
    "Way": """n_clusters factor left weighted directions shares lefts starts weights jackknife
        spared textbook periods lags""",
    "IVFit": "_instruments _first_stage_f _of_columns _reduced",
    "ReducedForms": "whole covariance",
    "Columns": "moments fit_intercept absorbed",
    "PenalisedFit": "_penalty _alpha _paths _range_searched _fold_shares _least_alpha",
    "WideFit": "_sets _nodes",
    "WorkingSet": "columns moments",
    "Nodes": "alphas slopes",
    "Penalty": "l1_ratio fit_intercept standardize positive deviations",
    "WithEffects": "_absorbed",
    "Absorbed": "effects named means overall n_singletons n_sets links probe probe_low",
    "Effect": "name levels weights kept sloped centres",
    "Link": "effects sets",
    "Seen": "moments n_rows dtype flat is_sparse least_alpha",
    "TargetFits": "_schema _counts _parts _records _stacked",
    "TargetRecords": "schema roundoff records",
    # Groups and windows
    "ManyFits": "_schema _fit _estimates",
    "SmallFit": "roundoff fit_intercept min_nobs kinds fading alpha",
    "Estimates": "params bse rsquared nobs forecast df_resid",
    "GroupFits": "_sums _order _by _errors _degrees",
    "GroupErrors": "kind middle factor counts clustered_by heavy",
    "HeavyCells": "owners weights products scores",
    "GroupSums": "schema roundoff groups records peak",
    "RollingFits": "_groups _codes _times _index",
    "ScanFits": "_schema _names _coef _bse _nobs _df_resid",
    # Tests and reports
    "FTest": "statistic pvalue df_num df_denom",
    "ChiSquareTest": "statistic pvalue df",
    "TTest": "effect sd tvalue df_denom",
    "Diagnostics": """durbin_watson jarque_bera jarque_bera_pvalue skew kurtosis breusch_pagan
        breusch_pagan_pvalue influential_rows cooks_distance""",
    "Summary": "_text _html",
}


@functools.cache
def stored(cls: type) -> dict[str, str]:
    """The attribute under each key, in the order of the file."""
    entries = " ".join(FIELDS.get(base.__name__, "") for base in cls.__mro__[::-1]).split()
    return {entry.split("=")[0].lstrip("_"): entry.split("=")[-1] for entry in entries}

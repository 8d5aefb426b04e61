"""The results of several ordinary fits, each of some targets, as those of one."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

# The names along each kind of axis: "m" for the parameters, and "p" for the features.
Names = Mapping[str, Sequence[str]]

# The positions of some targets, a result for them, and the names along its axes.
Piece = tuple[Sequence[int], Any, Names]

# The first axes of a result that go by name, since a formula's levels can differ by target.
AXES = {
    **dict.fromkeys(["params", "bse", "tvalues", "pvalues", "conf_int", "df_resid_inference"], "m"),
    **dict.fromkeys(["coef", "coef_standardized", "vif"], "p"),
    **dict.fromkeys(["mean_x", "sum_x", "sum_x2", "sum_xy"], "p"),
    **{"cov_params": "mm", "xtx": "pp", "coef_path": "-p"},
}

# These have no axis for the targets in an ordinary result, since its targets share their rows.
OF_ROWS = {
    *("nobs", "n_dropped", "rank", "df_resid", "df_model", "vif", "condition_number", "maxlags"),
    *("n_clusters", "n_levels", "n_singletons", "first_stage_f", "fold_weights"),
    *("mean_x", "sum_x", "sum_x2", "xtx"),
}

# These are lists, with an entry for each target.
SHARED = {"aliased", "connected_sets", "first_stage"}  # by the targets of an ordinary result
LISTED = {*SHARED, "influential_rows", "cooks_distance", "anderson_rubin"}


def stacked(name: str, pieces: Sequence[Piece], names: Names, n_targets: int) -> Any:
    """The result ``name`` of all targets. What one lacks is NaN, or 0 if it is a count."""
    first = pieces[0][1]
    if first is None or (isinstance(first, tuple) and not first):
        return first
    if dataclasses.is_dataclass(first):
        return _stacked_fields(pieces, n_targets)
    if name in LISTED:
        # An empty confidence set would say that every slope is rejected.
        unknown = [(np.nan, np.nan)] if name == "anderson_rubin" else []
        entries: list[Any] = [type(first)(unknown) for _ in range(n_targets)]
        for positions, value, _ in pieces:
            for place, t in enumerate(positions):
                entries[t] = value if name in SHARED else value[place]
        return entries
    if isinstance(first, dict):
        keys = dict.fromkeys(key for _, value, _ in pieces for key in value)
        of_key = ([(t, value[key], n) for t, value, n in pieces if key in value] for key in keys)
        return type(first)(
            zip(keys, (stacked(name, p, names, n_targets) for p in of_key), strict=True)
        )
    arrays = [np.asarray(value) for _, value, _ in pieces]
    arrays = [own[..., None] if name in OF_ROWS else own for own in arrays]
    rank, kinds = max(1, *(own.ndim for own in arrays)), AXES.get(name, "")
    shape = np.max([own.shape for own in arrays if own.ndim == rank] or [(1,)], axis=0)[:-1]
    shape = [
        len(names[k]) if k in names else n for k, n in zip(kinds.ljust(rank), shape, strict=False)
    ]
    counts = all(own.dtype.kind == "i" for own in arrays)
    result = np.full((*shape, n_targets), 0 if counts else np.nan)
    for (positions, _, own_names), own in zip(pieces, arrays, strict=True):
        lengths = own.shape[:-1] if own.ndim == rank else shape
        places = [
            _places(names[kind], own_names[kind]) if kind in names else range(length)
            for kind, length in zip(kinds.ljust(rank), lengths, strict=False)
        ]
        result[np.ix_(*places, positions)] = own
    return result


def _places(names: Sequence[str], own: Sequence[str]) -> Sequence[int]:
    place = {name: j for j, name in enumerate(names)}
    return [place[name] for name in own]


def _stacked_fields(pieces: Sequence[Piece], n_targets: int) -> Any:
    """A test, or diagnostics. Degrees of freedom stay one number if they are the same for all."""
    found = {}
    for name in vars(first := pieces[0][1]):
        own: list[Piece] = [(positions, getattr(value, name), {}) for positions, value, _ in pieces]
        found[name] = stacked(name, own, {}, n_targets)
        if name == "df_num" and len({value for _, value, _ in own}) == 1:
            found[name] = first.df_num
        elif name.startswith("df_"):
            statistics = next(iter(found.values()))
            found[name] = np.where(np.isnan(statistics), np.nan, found[name])
    return type(first)(**found)

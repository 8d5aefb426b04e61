"""Open the pickles of version 0.1, which name the package's internal classes as they then were.

Later pickles hold a payload and name one loader, so nothing will ever be added here but moves.
"""

import dataclasses
import functools
import sys
import types
from typing import Any

import numpy as np

from linreg_fast._core import labels
from linreg_fast._native.labels import numbering
from linreg_fast._native.solving import factors
from linreg_fast._native.sums import sums_of
from linreg_fast._passes import effects
from linreg_fast._results import sections
from linreg_fast._results.absorbed import AbsorbedFit
from linreg_fast._results.many import RollingFits
from linreg_fast._results.ols import OLSFit

# Each old module of the package, and the one that now has its names.
MOVED = {
    **{f"_core.{name}": f"_formula.{name}" for name in ("formula", "layout", "levels")},
    **{f"_core.{name}": f"_sums.{name}" for name in ("model", "moments", "schema")},
    "_core.many": "_sums.small_fits",
    "_keys": "_native.labels.numbering",
    "_passes.keyed": "_passes.groups",
    "_results.layout": "_results.sections",
    "_solvers.absorb": "_released",
    "_stats": "_models.statistics",
}
RENAMED = {
    ("_core.labels", "Groups"): labels.LabelIndex,
    ("_core.labels", "Labels"): labels.ColumnIndex,
    ("_kernels", "_rebuild"): sums_of,
    ("_keys", "_index_of"): numbering.index_of,
    ("_results.layout", "Table"): sections.Figures,
}


def _least_squares(fit: OLSFit, state: dict[str, Any]) -> None:
    """Version 0.1 did not keep what each aliased column is a combination of."""
    vars(fit).update(state)
    if not fit._whitening.kept.all():
        limits, _ = factors.alias_limits(fit._raw_moments.sums, fit._moments.roundoff)
        null = factors.eliminate(fit._moments.sums, fit._solution.fit_intercept, limits)[-1]
        whitening = dataclasses.replace(fit._whitening, null=null)
        vars(fit)["_covariance"] = dataclasses.replace(fit._covariance, whitening=whitening)


class Absorbed:
    """The one effect of version 0.1, until ``_absorbed`` has rebuilt it."""


def _absorbed(fit: AbsorbedFit, state: dict[str, Any]) -> None:
    old, names = state["_absorbed"], state.pop("_absorb")
    effect = effects.Effect(names[0] if names else "effect", old.levels, old.weight, old.count > 1)
    n_singletons, n_sets = int((old.count == 1).sum()), np.array([[effect.kept.sum()]], np.int64)
    absorbed = effects.Absorbed(
        (effect,), bool(names), old.means, old.overall, n_singletons, n_sets
    )
    _least_squares(fit, {**state, "_absorbed": absorbed})


def _rolling(fits: RollingFits, state: dict[str, Any]) -> None:
    vars(fits).update(_times=state.pop("time"), **state)


def _summary(summary: sections.Summary, state: dict[str, Any]) -> None:
    vars(summary).update(vars(sections.laid_out(state["_blocks"])))


def install() -> None:
    """Only those old pickles set the state of a result; new ones call its constructor."""
    for old, new in MOVED.items():
        module = sys.modules[f"linreg_fast.{old}"] = types.ModuleType(f"linreg_fast.{old}")
        vars(module)["__getattr__"] = functools.partial(getattr, sys.modules[f"linreg_fast.{new}"])
    for (old, name), value in RENAMED.items():
        setattr(sys.modules[f"linreg_fast.{old}"], name, value)
    upgrades = {
        OLSFit: _least_squares,
        AbsorbedFit: _absorbed,
        RollingFits: _rolling,
        sections.Summary: _summary,
    }
    for cls, upgrade in upgrades.items():
        cls.__setstate__ = upgrade  # type: ignore[attr-defined]

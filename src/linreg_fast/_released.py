"""Open the pickles of version 0.1, which name the package's internal classes as they then were.

Later pickles hold a payload and name one loader, so nothing will ever be added here but moves.
"""

import dataclasses
import sys
import types
from typing import Any

from linreg_fast._formula.formula import Factor, Formula
from linreg_fast._formula.layout import Layout
from linreg_fast._formula.levels import Levels
from linreg_fast._models.statistics import SufficientStats
from linreg_fast._native import algebra, numbering
from linreg_fast._native.sums import sums_of
from linreg_fast._passes.effects import Absorbed
from linreg_fast._passes.groups import GroupSums
from linreg_fast._results import sections
from linreg_fast._results.many import RollingFits
from linreg_fast._results.ols import OLSFit
from linreg_fast._sums.model import Linear, Whitening
from linreg_fast._sums.moments import Moments
from linreg_fast._sums.schema import Schema
from linreg_fast._sums.small_fits import Estimates, SmallFit

# Each old module of the package, with what it held that now lives elsewhere.
MOVED: dict[str, dict[str, object]] = {
    "_core.formula": {"Factor": Factor, "Formula": Formula},
    "_core.layout": {"Layout": Layout},
    "_core.levels": {"Levels": Levels},
    "_core.many": {"Estimates": Estimates, "SmallFit": SmallFit},
    "_core.model": {"Linear": Linear, "Whitening": Whitening},
    "_core.moments": {"Moments": Moments},
    "_core.schema": {"Schema": Schema},
    "_kernels": {"_rebuild": sums_of},
    "_keys": {"_index_of": numbering.index_of},
    "_passes.keyed": {"GroupSums": GroupSums},
    "_results.layout": {
        "Table": sections.Figures,
        **{n: getattr(sections, n) for n in ("Summary", "Heading", "Equation", "Facts", "Notes")},
    },
    "_solvers.absorb": {"Absorbed": Absorbed},
    "_stats": {"SufficientStats": SufficientStats},
}


def _least_squares(fit: OLSFit, state: dict[str, Any]) -> None:
    """Version 0.1 did not keep what each aliased column is a combination of."""
    vars(fit).update(state)
    if not fit._whitening.kept.all():
        limits, _ = algebra.alias_limits(fit._raw_moments.sums, fit._moments.roundoff)
        null = algebra.factor(fit._moments.sums, fit._solution.fit_intercept, limits)[-1]
        whitening = dataclasses.replace(fit._whitening, null=null)
        vars(fit)["_covariance"] = dataclasses.replace(fit._covariance, whitening=whitening)


def _rolling(fits: RollingFits, state: dict[str, Any]) -> None:
    vars(fits).update(_times=state.pop("time"), **state)


def _summary(summary: sections.Summary, state: dict[str, Any]) -> None:
    vars(summary).update(vars(sections.laid_out(state["_blocks"])))


def install() -> None:
    """Only those old pickles set the state of a result; new ones call its constructor."""
    for old, names in MOVED.items():
        name = f"linreg_fast.{old}"
        vars(sys.modules.setdefault(name, types.ModuleType(name))).update(names)
    upgrades = {OLSFit: _least_squares, RollingFits: _rolling, sections.Summary: _summary}
    for cls, upgrade in upgrades.items():
        cls.__setstate__ = upgrade  # type: ignore[attr-defined]

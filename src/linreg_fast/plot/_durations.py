"""Ticks for an axis of seconds, in the unit that suits the range in view."""

from typing import Any

import numpy as np
from matplotlib import ticker

UNITS = {"d": 86400, "h": 3600, "min": 60, "s": 1, "ms": 1e-3, "µs": 1e-6, "ns": 1e-9}


def _unit(low: float, high: float) -> str:
    return next((unit for unit, size in UNITS.items() if abs(high - low) >= 2.5 * size), "ns")


class Locator(ticker.MaxNLocator):
    def __init__(self) -> None:
        super().__init__(6, steps=[1, 2, 5, 10], integer=True)

    def tick_values(self, vmin: float, vmax: float) -> Any:
        size = UNITS[_unit(vmin, vmax)]
        return size * np.asarray(super().tick_values(vmin / size, vmax / size))


class Formatter(ticker.Formatter):
    def __call__(self, x: float, pos: int | None = None) -> str:
        assert self.axis is not None
        unit = _unit(*self.axis.get_view_interval())
        return self.fix_minus(f"{x / UNITS[unit] + 0.0:,.12g} {unit}")

"""What an axis measures. A fit sees times and durations as seconds, and a reader should not."""

import datetime
from dataclasses import dataclass
from typing import Any

import numpy as np

from linreg_fast._core.libraries import require
from linreg_fast._core.time.units import nanoseconds
from linreg_fast._core.time.zones import FIRST_SAFE_DAY, LAST_SAFE_DAY, as_instant, tzinfo_of
from linreg_fast._sums.schema import Schema


@dataclass(frozen=True)
class Scale:
    """Times are drawn as matplotlib's own dates, so that the caller can add to the plot."""

    kind: str = "numbers"  # or "times" or "durations"
    zone: str | None = None

    @classmethod
    def of(cls, schema: Schema, name: str) -> "Scale":
        """The scale of a column, or of a formula's factor. A computed factor is plain numbers."""
        formula = schema.layout.formula if schema.layout else None
        factors = formula.factors + formula.targets if formula else ()
        column = next((factor.column for factor in factors if factor.name == name), name)
        if column is None:
            return cls()
        return cls(dict(schema.types).get(column, "numbers"), dict(schema.zones).get(column))

    @property
    def of_differences(self) -> "Scale":
        return Scale("durations") if self.kind == "times" else self

    def seconds(self, value: Any) -> Any:
        """A time or a duration as the fit sees it, if this scale has such; else the value."""
        if self.kind == "times" and isinstance(value, str | datetime.date | np.datetime64):
            exact: Any = as_instant(value, self.zone)
        elif self.kind == "durations" and isinstance(value, datetime.timedelta | np.timedelta64):
            exact = np.timedelta64(getattr(value, "asm8", value))
        else:
            return value
        return np.nan if np.isnat(exact) else nanoseconds(exact) / 1e9

    def drawn(self, values: Any) -> Any:
        """Where the fit's values lie along the axis."""
        if self.kind != "times":
            return values
        origin = require("matplotlib.dates", "plot").date2num(np.datetime64("1970-01-01"))
        return origin + np.asarray(values) / 86400

    def mark(self, axis: Any) -> None:
        """Give the axis its ticks, once everything is drawn."""
        if self.kind == "durations":
            from linreg_fast.plot import _durations  # which imports matplotlib

            axis.set_major_locator(_durations.Locator())
            axis.set_major_formatter(_durations.Formatter())
        elif self.kind == "times":
            dates, tz = require("matplotlib.dates", "plot"), self.zone and tzinfo_of(self.zone)
            axis.axis_date(tz)
            room = max(axis.get_tick_space(), 8)  # with less, no step suits a range of 90 days
            axis.set_major_locator(locator := dates.AutoDateLocator(tz, minticks=3, maxticks=room))
            axis.set_major_formatter(dates.ConciseDateFormatter(locator, tz))
            # matplotlib cannot spell a year past 9999, which a margin alone may reach.
            view, safe = axis.get_view_interval(), dates.date2num([FIRST_SAFE_DAY, LAST_SAFE_DAY])
            if view.min() < safe[0] or view.max() > safe[1] - 1:
                axis.axes.set(**{f"{axis.axis_name}lim": np.clip(view, safe[0], safe[1] - 1)})

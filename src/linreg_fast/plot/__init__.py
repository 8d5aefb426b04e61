"""Plots of fits, drawn with matplotlib.

Each function draws on ``ax``, or on a new figure, and returns the axes. Those that take rows
read them once from any source, in bounded memory, and draw their density if they are many.
"""

from linreg_fast.plot._coefficients import coefficients
from linreg_fast.plot._events import event_study
from linreg_fast.plot._fit import fit
from linreg_fast.plot._penalties import cross_validation, path
from linreg_fast.plot._residuals import qq, residuals
from linreg_fast.plot._rolling import rolling

__all__ = [
    "coefficients",
    "cross_validation",
    "event_study",
    "fit",
    "path",
    "qq",
    "residuals",
    "rolling",
]

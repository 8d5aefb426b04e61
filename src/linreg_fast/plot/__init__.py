"""Plots of fits, drawn with matplotlib.

Each function draws on ``ax``, or on a new figure, and returns the axes. Those that take rows
read them once from any source, in bounded memory, and draw their density if they are many.
"""

from linreg_fast.plot._coefficients import coefficients, path
from linreg_fast.plot._rolling import rolling
from linreg_fast.plot._rows import fit, qq, residuals

__all__ = ["coefficients", "fit", "path", "qq", "residuals", "rolling"]

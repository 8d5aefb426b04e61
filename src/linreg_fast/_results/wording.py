"""Numbers, names and equations as people read them."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from linreg_fast._core.types import Floats

AUTHORS = {"HAC": "Newey-West", "DK": "Driscoll-Kraay"}  # of kinds of standard errors

# Stands for a plus in the name of an effect, since maketables would cut the name there.
WIDE_PLUS = "\N{FULLWIDTH PLUS SIGN}"

# What LaTeX would take for a command, or print as another character.
TEX = {c: f"\\{c}" for c in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    WIDE_PLUS: "+",
}


def number(value: float, digits: int = 6) -> str:
    """``value`` to so many significant digits, whatever its size."""
    return "NaN" if math.isnan(value) else f"{value + 0.0:.{digits}g}"  # -0.0 + 0.0 is 0.0


def resolving(value: float, step: float) -> int:
    """The digits, from 6 to 12, that it takes to show a change of ``step`` in ``value``."""
    if not 0 < step < abs(value):
        return 6
    return max(6, int(math.log10(min(abs(value) / step, 1e10))) + 2)


def pvalue(value: float) -> str:
    """A p-value. A tiny one says more about the assumed distribution than about the data."""
    return "<1e-16" if value < 1e-16 else number(value, 3)


def count_range(counts: Any) -> str:
    """A count, or the least and the greatest of several."""
    return " to ".join(f"{count:,}" for count in sorted({np.min(counts), np.max(counts)}))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def printable(name: str) -> str:
    """``name`` with its line breaks and other control characters spelt out."""
    if name.isprintable():
        return name
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in name)


def for_tex(text: str) -> str:
    """One line of LaTeX that prints as ``text``."""
    escaped = printable(text).translate(str.maketrans(TEX))
    # A leading [ or * would be read as an option of the previous row's \\, and -- as a dash.
    return re.sub(r"^(?= *[\[*])|(?<=-)(?=-)", "{}", escaped)


def labels(names: Sequence[str], most: int = 40) -> list[str]:
    """Printable names. A long one loses its middle, unless it would then look like another."""
    whole = [printable(name) for name in names]
    half = most // 2
    short = [name if len(name) <= most else f"{name[:half]}…{name[1 - half :]}" for name in whole]
    uses = Counter(short)
    return [cut if uses[cut] == 1 else name for cut, name in zip(short, whole, strict=True)]


def equation(names: Sequence[str], params: Floats, fit_intercept: bool, most: int = 8) -> str:
    """The right-hand side of the fitted equation, cut short after ``most`` terms."""
    text = ""
    for j, (name, value) in enumerate(zip(labels(names[:most]), params, strict=False)):
        sign = ("-" if value < 0 else "") if j == 0 else (" - " if value < 0 else " + ")
        text += f"{sign}{abs(value):.6g}" + ("" if fit_intercept and j == 0 else f"·{name}")
    return f"{text} + … ({len(names) - most:,} more)" if len(names) > most else text or "0"

"""Tables of fits for papers, with ``maketables``."""

import copy
from typing import Any

import maketables

from linreg_fast._results.wording import for_tex

__all__ = ["ETable"]


class ETable(maketables.ETable):
    r"""``maketables.ETable``, whose cells and headings are text in LaTeX as they are in HTML.

    That class writes them into LaTeX as they stand, so a name such as ``R&D`` or ``log_wage``
    breaks the table, and a level from the data can be a command. The caption and the notes, which
    only the caller writes, are still LaTeX.

    Examples
    --------
    >>> from linreg_fast.tables import ETable
    >>> fit = lf.ols(["R&D"], "y", data={"R&D": [0, 0, 1, 1], "y": [0, 2, 2, 4]})
    >>> r"R\&D" in ETable([fit]).make(type="tex")
    True
    """

    def _output_tex(self, *arguments: Any, **options: Any) -> str:
        escaped = copy.copy(self)  # the other formats escape for themselves
        escaped.df = self.df.astype(object).map(_text).rename(index=_text, columns=_text)
        return str(super(ETable, escaped)._output_tex(*arguments, **options))


def _text(cell: Any) -> Any:
    """A line break stays, for maketables to make one of."""
    return "\n".join(map(for_tex, cell.split("\n"))) if isinstance(cell, str) else cell

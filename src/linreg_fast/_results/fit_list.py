"""Several fits, side by side."""

from typing import Any

from linreg_fast._results.sections import Figures, Notes, Section, Summary, laid_out
from linreg_fast._results.tables import TableColumn
from linreg_fast._results.wording import labels, number

# What is shown unless `maketables` is asked for more.
MAX_COLUMNS, MAX_NAMES = 48, 24

# Columns beside each other, which fit a terminal.
ABREAST = 6

STATISTICS = {"N": "Observations", "r2": "R²", "r2_within": "Within R²", "se_type": "Errors"}


class FitList(list[Any]):
    """A list of fits that prints as one table, with a column for each fit and target.

    Examples
    --------
    >>> fits = lf.FitList([lf.ols([0, 1, 2], [1, 3, 5]), lf.ols([0, 1, 2], [1, 4, 7])])
    >>> [fit.coef.round(6).tolist() for fit in fits]
    [[2.0], [3.0]]
    """

    __module__ = "linreg_fast"  # for pickles

    def summary(self) -> Summary:
        """The coefficients, with their standard errors in brackets.

        >>> print(lf.FitList([lf.ols([0, 0, 1, 1], [0, 2, 2, 4])]).summary())
                         (1)
        ...
        x0                 2
                      (1.41)
        ...
        """
        columns = [column for fit in self for column in fit.to_list()]
        cells = [_cells(column) for column in columns[:MAX_COLUMNS]]
        keys = sorted({key: None for own in cells for key in own}, key=lambda key: key[0])
        names = [name for _, name, is_error in keys if is_error]
        hidden, notes = set(names[MAX_NAMES:]), ["Standard errors are in brackets."]
        if hidden or len(columns) > MAX_COLUMNS:
            notes.append(
                f"These are the first {len(cells)} of {len(columns):,} models, and "
                f"{len(names) - len(hidden)} of their {len(names):,} coefficients."
            )
        sections: list[Section] = []
        for start in range(0, len(cells), ABREAST):
            some = dict(enumerate(cells[start : start + ABREAST], start + 1))
            rows = [key for key in keys if any(key in own for own in some.values())]
            rows = [key for key in rows if key[0] != 1 or key[1] not in hidden]
            titles = ["" if is_error else labels([name])[0] for _, name, is_error in rows]
            figures = {f"({k})": [own.get(key, "") for key in rows] for k, own in some.items()}
            sections.append(Figures(titles, figures, flush_right=True))
        return laid_out([*sections, Notes(notes)])

    def __repr__(self) -> str:
        return repr(self.summary()) if self else "FitList([])"

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def _cells(column: TableColumn) -> dict[tuple[int, str, bool], str]:
    """By the part of the table, the row's name, and whether it is that of a standard error."""
    fit, t = column.fit, column.target
    cells = {(0, "Target", False): labels([fit.targets[t]], 16)[0]}
    estimates = (own.reshape(-1, len(fit.targets))[:, t] for own in (fit.params, fit.bse))
    aliased = set(getattr(fit, "aliased", ()))
    for name, value, error in zip(fit.names, *estimates, strict=True):
        cells[1, name, False] = "aliased" if name in aliased else number(value, 4)
        cells[1, name, True] = "" if name in aliased else f"({number(error, 3)})"
    cells |= {(2, f"Effects of {name}", False): "yes" for name in column.effects}
    for part, (key, title) in enumerate(STATISTICS.items(), 3):
        if (value := column.__maketables_stat__(key)) is not None:
            shown = f"{value:,}" if key == "N" else value if key == "se_type" else number(value, 4)
            cells[part, title, False] = labels([shown], 16)[0]
    return cells

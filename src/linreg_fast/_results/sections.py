"""A summary as sections of words and figures, each of which lays itself out as text and as HTML.

The text keeps to Windows-1252 apart from the user's own names, so that it can be printed
anywhere. The HTML sets no text or background colour, so it follows the notebook's theme.
"""

import html
import re
import textwrap
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from linreg_fast._storage.payloads import CHECKS, Sizes, check
from linreg_fast._storage.saved import Saved

WIDTH = 88

# Styles are inline, because untrusted notebooks and many viewers strip <style>.
RULE = "1px solid rgba(128,128,128,.5)"
CELL = "padding:.15em .7em;border:0;background:none;vertical-align:top"
WORDS = f"{CELL};text-align:left;overflow-wrap:anywhere;min-width:6em"
FIGURES = f"{CELL};text-align:right;white-space:pre;font-family:monospace,monospace"
TABLE = "border-collapse:collapse;border:0;margin:0;font-size:inherit;color:inherit"

# The only tags that a loaded summary may hold, since a notebook would run a script in its HTML.
OWN_TAG = re.compile(
    r"</?(?:div|table|thead|tbody|tr|th|td|ul|li)"
    r'(?: (?:style|class)="(?:rgba\([\d,.]*\)|[\w :;,.-])*")?>'
)


@dataclass(frozen=True)
class Heading:
    words: str

    def text(self) -> str:
        return f"{self.words}\n{'=' * min(_text_width(self.words), WIDTH)}"

    def html(self) -> str:
        return f'<div style="font-weight:bold;margin:1em 0 .4em">{html.escape(self.words)}</div>'


@dataclass(frozen=True)
class Equation:
    words: str

    def text(self) -> str:
        first, *terms = re.split(r" (?=[+-] [\d…])", self.words)
        lines = [first]
        for term in terms:
            if _text_width(lines[-1]) + _text_width(term) < WIDTH:
                lines[-1] += f" {term}"
            else:
                lines.append(f"    {term}")
        return "\n".join(lines)

    def html(self) -> str:
        style = "font-family:monospace,monospace;margin:1em .7em;overflow-wrap:anywhere"
        return f'<div style="{style}">{html.escape(self.words)}</div>'


@dataclass(frozen=True)
class Figures:
    """A name on each row, and columns of figures that line up at their decimal points."""

    names: Sequence[str]
    columns: dict[str, list[str]]
    flush_right: bool = False  # instead, for columns that have words too

    def _rows(self) -> list[tuple[str, ...]]:
        aligned = list if self.flush_right else _on_units_digit
        figures = ([title, *aligned(cells)] for title, cells in self.columns.items())
        return list(zip(["", *self.names], *figures, strict=True))

    def text(self) -> str:
        n_columns = len(self.columns)
        header, *lines = _lined_up(self._rows(), "<" + ">" * n_columns, [2] * n_columns)
        rule = "-" * _text_width(header)
        return "\n".join([header, rule, *lines, rule])

    def html(self) -> str:
        styles = [WORDS] + [FIGURES] * len(self.columns)
        header, *rows = self._rows()
        body = "".join(_html_row(row, styles) for row in rows)
        return (
            '<div style="max-height:40em;overflow:auto;margin:.6em 0">'
            f'<table style="{TABLE}"><thead style="border-bottom:{RULE}">'
            f"{_html_row(header, styles, 'th')}</thead>"
            f'<tbody style="border-bottom:{RULE}">{body}</tbody></table></div>'
        )


@dataclass(frozen=True)
class Facts:
    """Labelled values, down one column and then down a second."""

    values: dict[str, str]

    def _rows(self) -> list[tuple[str, ...]]:
        pairs = [*self.values.items(), ("", "")]
        half = len(pairs) // 2
        return [left + right for left, right in zip(pairs[:half], pairs[half:], strict=False)]

    def text(self) -> str:
        return "\n".join(_lined_up(self._rows(), "<<<<", [2, 5, 2]))

    def html(self) -> str:
        label, value = f"{CELL};text-align:left;opacity:.75", f"{FIGURES};text-align:left"
        styles = [label, value, f"{label};padding-left:2.5em", value]
        body = "".join(_html_row(row, styles) for row in self._rows())
        return f'<table style="{TABLE};margin:1em 0"><tbody>{body}</tbody></table>'


@dataclass(frozen=True)
class Notes:
    notes: Sequence[str]

    def text(self) -> str:
        wrapper = textwrap.TextWrapper(
            WIDTH, "* ", "  ", break_long_words=False, break_on_hyphens=False
        )
        return "\n".join(map(wrapper.fill, self.notes))

    def html(self) -> str:
        items = "".join(f"<li>{html.escape(note)}</li>" for note in self.notes)
        style = "margin:.6em 0;padding-left:1.4em;max-width:50em;overflow-wrap:anywhere"
        return f'<ul style="{style}">{items}</ul>'


Section = Heading | Equation | Figures | Facts | Notes


@dataclass(frozen=True, repr=False)
class Summary(Saved, format="summary"):
    """A fit's report. It prints as text, and a notebook shows it as HTML.

    Examples
    --------
    >>> "y = 1 + 2·x0" in str(lf.ols([0, 0, 1, 1], [0, 2, 2, 4]).summary())
    True
    """

    _text: str
    _html: str

    def __repr__(self) -> str:
        return self._text

    def _repr_html_(self) -> str:
        return self._html


def _check_loaded(summary: Summary, _: Sizes) -> None:
    check("<" not in OWN_TAG.sub("", summary._html), "its HTML is not that of a summary")


CHECKS[Summary] = _check_loaded


def laid_out(sections: Sequence[Section]) -> Summary:
    body = "\n".join(section.html() for section in sections)
    # The classes keep MathJax from reading the dollar signs in names as mathematics.
    page = f'<div class="tex2jax_ignore mathjax_ignore">\n{body}\n</div>'
    return Summary("\n\n".join(section.text() for section in sections), page)


def in_sequence(summaries: Sequence[Summary]) -> Summary:
    texts, pages = zip(*((own._text, own._html) for own in summaries), strict=True)
    return Summary("\n\n".join(texts), "\n".join(pages))


def _text_width(text: str) -> int:
    """The columns that ``text`` takes in a terminal."""
    if text.isascii():
        return len(text)
    wide = sum(unicodedata.east_asian_width(c) in "WF" for c in text)
    return len(text) + wide - sum(unicodedata.category(c) in ("Mn", "Me") for c in text)


def _on_units_digit(cells: list[str]) -> list[str]:
    """Pad on the right, so that figures set flush right line up at their units digit."""
    tails = [len(cell.lstrip("<-0123456789Nainf")) for cell in cells]
    longest = max(tails, default=0)
    return [cell + " " * (longest - tail) for cell, tail in zip(cells, tails, strict=True)]


def _lined_up(rows: Sequence[Sequence[str]], sides: str, gaps: list[int]) -> list[str]:
    """Lines in which each column is flush left ("<") or right (">")."""
    columns = []
    for cells, side, gap in zip(zip(*rows, strict=True), sides, [0, *gaps], strict=True):
        widths = list(map(_text_width, cells))
        widest = max(widths)
        pads = (" " * (widest - width) for width in widths)
        pairs = zip(cells, pads, strict=True)
        padded = (cell + pad if side == "<" else pad + cell for cell, pad in pairs)
        columns.append([" " * gap + cell for cell in padded])
    return ["".join(cells).rstrip() for cells in zip(*columns, strict=True)]


def _html_row(cells: Sequence[str], styles: Sequence[str], tag: str = "td") -> str:
    pairs = zip(cells, styles, strict=True)
    inner = "".join(f'<{tag} style="{style}">{html.escape(cell)}</{tag}>' for cell, style in pairs)
    return f'<tr style="background:none">{inner}</tr>'

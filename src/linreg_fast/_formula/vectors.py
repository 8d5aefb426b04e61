"""A column of vectors stands for its *elements*, which are columns named ``emb[0]`` and so on."""

import dataclasses
import itertools
from collections.abc import Iterable, Mapping

from linreg_fast._formula.formula import Factor, Formula

# The length of the vectors, by the name of their column.
Widths = Mapping[str, int]


def spread(names: Iterable[str], widths: Widths) -> tuple[str, ...]:
    """The names, with each vector's elements in its place."""
    each = ([f"{n}[{k}]" for k in range(widths[n])] if n in widths else [n] for n in names)
    return tuple(itertools.chain.from_iterable(each) if widths else names)


def with_elements(formula: Formula, widths: Widths) -> Formula:
    """The formula in which ``emb:x`` is ``emb[0]:x + emb[1]:x`` and so on."""
    factors = {factor.name: factor for factor in formula.factors}
    own = [factors.get(name, Factor(name, ("column", name))) for name in spread(factors, widths)]
    choices = ([spread([name], widths) for name in term] for term in formula.terms)
    terms = [term for each in choices for term in itertools.product(*each)]
    return dataclasses.replace(formula, factors=tuple(own), terms=tuple(terms))


def read_by(formula: Formula, widths: Widths) -> tuple[tuple[str, int], ...]:
    """The vectors whose elements the formula has. Other models of the table may have found more."""
    names = [factor.name for factor in formula.factors] if widths else []
    return tuple((name, width) for name, width in widths.items() if f"{name}[0]" in names)

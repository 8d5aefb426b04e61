"""Which formulas can be summed as one that has all their terms."""

import dataclasses
from collections.abc import Collection, Iterable

from linreg_fast._formula.formula import Factor, Formula
from linreg_fast._formula.operations import inputs

# Products of one model's terms with another's are of no use. Up to so many terms, they cost less
# than reading the columns again.
MAX_TERMS = 128


def union(first: Formula, second: Formula, labels: Collection[str]) -> Formula | None:
    """None unless it reads every column as each of them does. ``labels`` are read beside both."""
    terms = {frozenset(term): term for term in first.terms + second.terms}
    both = dataclasses.replace(
        first,
        targets=tuple(dict.fromkeys(first.targets + second.targets)),
        factors=tuple(dict.fromkeys(first.factors + second.factors)),
        terms=tuple(terms.values()),
    )
    names = [factor.name for factor in both.targets + both.factors]
    if len(set(names)) < len(names) or len(terms) > max(
        len(first.terms), 2 * len(second.terms), MAX_TERMS
    ):
        return None
    # In a CSV file, 007 is text as a label, and 7 as a value.
    values = _values(both)
    return both if all(values.isdisjoint(_labels(own, labels)) for own in (first, second)) else None


def as_learned(formula: Formula, whole: Formula) -> Formula:
    """With the constants that the union's factors took from the rows."""
    learned = {factor.name: factor for factor in whole.targets + whole.factors}
    return formula.with_each(lambda factor: learned[factor.name])


def needs(formula: Formula) -> set[str]:
    """The columns and the expressions that a row must have."""
    factors = formula.targets + formula.factors
    columns = {name for factor in factors for name in inputs(factor) if name != factor.start}
    return columns | {factor.name for factor in factors}


def gappy(whole: Formula, causes: Iterable[str], common: Collection[str]) -> set[str]:
    """Of the union's needs, those that may be why it dropped rows. A model that has all of them
    drops the same rows. ``common`` are the columns that every model needs.
    """
    every, found = needs(whole), set()
    for cause in causes:
        if cause == "the formula":
            found |= {factor.name for factor in whole.targets + whole.factors if not factor.column}
            found |= {factor.start for factor in whole.factors if factor.start}
        elif cause not in every and cause not in common:
            return every
        found.add(cause)
    return found.intersection(every).difference(common)


def columns_of(factors: Iterable[Factor]) -> set[str]:
    return {name for factor in factors for name in inputs(factor)}


def _values(formula: Formula) -> set[str]:
    return columns_of(f for f in formula.targets + formula.factors if not (f.column and f.category))


def _labels(formula: Formula, others: Collection[str]) -> set[str]:
    return columns_of(formula.factors).union(others) - _values(formula)

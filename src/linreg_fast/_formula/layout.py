"""The columns that a formula gives, once the levels of its categories are known.

While rows may still arrive, nobody knows which level will be the reference. So an *open* layout
has a column for every level, and for every margin of an interaction. Two open layouts merge by
adding columns of zeros, and the model's *final* columns are a selection. Neither step rounds.

The final columns, their names and their order are those of statsmodels (that is, of patsy).
Those of ``i()`` are named as in fixest.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from linreg_fast._core.errors import DataError, listing
from linreg_fast._core.remembering import remembered
from linreg_fast._formula import cohorts
from linreg_fast._formula.formula import Factor, Formula, Term
from linreg_fast._formula.levels import Level, Levels, as_category

# The sums of this many features take 1 GiB, and each thread needs a few such states.
MAX_FEATURES = 8192

# Without C(), a column that has more levels is taken for an ID, which is there by mistake.
MAX_LEVELS_WITHOUT_C = 2000

# An interaction of k categories has 2**k margins.
MAX_CATEGORIES_IN_TERM, MAX_MARGINS = 8, 4 * MAX_FEATURES

# One column, as the factors that are multiplied to make it, sorted by name. A category comes with
# a level, and a numeric factor with the position of one of its columns.
Product = tuple[tuple[str, Level], ...]

# A block of columns, as its factors. Each has a flag: *reduced*, or without its reference level.
Coding = tuple[tuple[str, bool], ...]


@dataclass(frozen=True)
class Layout:
    formula: Formula
    levels: tuple[Levels | None, ...]  # of each of the formula's factors; None for a number
    final: bool = False
    # No reference level is left out. A penalty would otherwise favour that level.
    every_level: bool = False

    @property
    def categories(self) -> dict[str, Levels]:
        pairs = zip(self.formula.factors, self.levels, strict=True)
        return {factor.name: levels for factor, levels in pairs if levels is not None}

    @property
    def has_spares(self) -> bool:
        """Whether there may be columns that the model will not have."""
        return not self.final and any(self.levels)

    @property
    @remembered
    def columns(self) -> Mapping[Product, str]:
        """The name of each column, in order."""
        return _named_columns(self)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.columns.values())

    @property
    def unstored(self) -> dict[str, Level | None]:
        """By category, the reference levels that even an open layout has no column for."""
        reduced = _always_reduced(self)
        return {f.name: self.reference(f) for f in self.formula.factors if f.name in reduced}

    def reference(self, factor: Factor) -> Level | None:
        """A factor's reference level. In ``i()``, ``ref=-1`` is the level -1 and no position."""
        levels = self.categories[factor.name]
        return levels.reference(factor.reference, positions=factor.label is None)

    def takes_columns(self, *, named: bool) -> bool:
        """Whether ready-made columns can safely stand in for those that the formula makes."""
        formula = self.formula
        plain = all(f.column == f.name for f in formula.factors + formula.targets)
        plain = plain and not any(self.levels) and all(len(term) == 1 for term in formula.terms)
        return plain or (named and not self.has_spares)

    def settled(self, intercept: bool = True, every_level: bool = False) -> "Layout":
        """The final layout. Without an intercept, a category keeps its reference level."""
        formula = dataclasses.replace(self.formula, intercept=self.formula.intercept and intercept)
        return Layout(formula, self.levels, final=True, every_level=every_level)

    def names_of(self, term: str) -> list[str]:
        """The columns of a term, such as ``C(g)`` or ``x:C(g)``; none if there is no such term."""
        parts = sorted(term.split(":"))
        same = (
            t for text, t in self.formula.written_terms.items() if sorted(text.split(":")) == parts
        )
        factors = next(map(set, same), None)
        return [name for key, name in self.columns.items() if {f for f, _ in key} == factors]

    def union(self, other: "Layout") -> "Layout":
        """The open layout of these rows and ``other``'s together."""
        own, theirs = self.categories, other.categories
        for name in sorted(own.keys() ^ theirs.keys()):
            example = (own.get(name) or theirs[name]).values[:3]
            raise DataError(
                f"{name} is a number in some rows, and in others a category with levels such as "
                f"{listing(example)}; give the column one type in all rows"
            )
        levels = tuple(
            own[f.name].union(theirs[f.name], f.name) if f.name in own else None
            for f in self.formula.factors
        )
        if _always_reduced(self) != _always_reduced(other):
            raise DataError(
                f"cannot combine {self.formula.text!r} with {other.formula.text!r}; "
                "write their terms in the same order"
            )
        return Layout(self.formula, levels)

    def spelled_like(self, other: "Layout") -> "Layout":
        """The same columns, with their levels in the forms that ``other`` has them in."""
        theirs, pairs = other.categories, zip(self.formula.factors, self.levels, strict=True)
        levels = (own and own.spelled_like(theirs.get(f.name, own)) for f, own in pairs)
        return dataclasses.replace(self, levels=tuple(levels))

    @property
    def bare_categories(self) -> dict[str, Levels]:
        """The columns that are categories by their type alone, without ``C()``."""
        bare = {f.name for f in self.formula.factors if f.column and not f.category}
        return {name: levels for name, levels in self.categories.items() if name in bare}

    def check_complete(self) -> None:
        """Raise unless a model can be fitted with these levels and no more."""
        for name, bare in self.bare_categories.items():
            bare.check_not_numbers(name, complete=True)
        for factor, levels in zip(self.formula.factors, self.levels, strict=True):
            if levels and not self.final:  # a final layout has had its warning
                levels.warn_of_lookalikes(factor.name)
            if levels and levels.values and factor.start:
                cohorts.check_references(factor, levels)
            elif levels and levels.values and self.reference(factor) not in levels.values:
                raise DataError(
                    f"no row has the reference level {factor.reference!r} of {factor.name}; "
                    f"its levels are {listing(levels.values)}"
                )


@functools.lru_cache(maxsize=32)
def _named_columns(layout: Layout) -> dict[Product, str]:
    formula, categories = layout.formula, layout.categories
    plain = tuple((f.name,) for f in formula.factors if f.suffixes == ("",) and f.label is None)
    if formula.terms == plain and not categories:  # numbers alone, as most are
        return {((name, 0),): name for (name,) in plain}
    factors = {factor.name: factor for factor in formula.factors}
    counts = (sum(name in categories for name in term) for term in formula.terms)
    if sum(2 ** min(count, MAX_CATEGORIES_IN_TERM) for count in counts) > MAX_MARGINS:
        raise DataError(f"the formula's terms have more than {MAX_MARGINS:,} margins")
    for name, levels in layout.bare_categories.items():
        levels.check_not_numbers(name, complete=False)
        if len(levels.values) > MAX_LEVELS_WITHOUT_C:
            raise DataError(f"{_id_hint(name, levels)}, or write {as_category(name)} to have them")

    def parts(name: str, reduced: bool) -> list[tuple[tuple[str, Level], str]]:
        factor = factors[name]
        # An open layout also has the x of i(g, x) alone, where its label could clash with a term x.
        label = factor.label if layout.final else None
        if name not in categories:
            return [((name, k), (label or name) + end) for k, end in enumerate(factor.suffixes)]
        levels = categories[name]
        reduced = reduced or (layout.final and factor.drops_reference)
        left_out = layout.reference(factor) if reduced else None
        shown = cohorts.since_start(factor, levels) if label and factor.start else levels.values
        start, end = (f"{label}::", "") if label else (f"{name}[{'T.' * reduced}", "]")
        return [
            ((name, level), start + levels.spelled(level) + end)
            for level in shown
            if level != left_out
        ]

    choices, width = [], 0
    for block in _codings(layout):
        choices.append([parts(*factor) for factor in block])
        width += math.prod(map(len, choices[-1]))
        if width > MAX_FEATURES:
            raise _too_wide(width, categories)
    columns = {}
    for choice in choices:
        for backwards in itertools.product(*reversed(choice)):  # the first factor varies fastest
            keys, names = zip(*reversed(backwards), strict=True)
            columns[tuple(sorted(keys))] = ":".join(names)
    return columns


def _codings(layout: Layout) -> Iterable[Coding]:
    formula, categories = layout.formula, _to_code(layout)
    if not layout.final:
        return _margins(layout)
    if layout.every_level:
        return [tuple((name, False) for name in term) for term in _ordered(formula, categories)]
    return _coded(formula, categories, formula.intercept)


def _to_code(layout: Layout) -> dict[str, Levels]:
    """The categories whose columns depend on the other terms. The rest are coded like numbers."""
    fixed = {factor.name for factor in layout.formula.factors if factor.drops_reference}
    return {name: levels for name, levels in layout.categories.items() if name not in fixed}


def _ordered(formula: Formula, categories: Mapping[str, Levels]) -> list[Term]:
    """Terms of categories alone, then those that share their numbers; each group by degree."""
    groups: dict[frozenset[str], list[Term]] = {frozenset(): []}
    for term in formula.terms:
        groups.setdefault(frozenset(term).difference(categories), []).append(term)
    return [term for group in groups.values() for term in sorted(group, key=len)]


def _subterms(term: Term, categories: Mapping[str, Levels]) -> Iterator[Term]:
    """The term with each subset of its categories, smallest first."""
    own = [name for name in term if name in categories]
    if len(own) > MAX_CATEGORIES_IN_TERM:
        raise DataError(f"{':'.join(term)} has more than {MAX_CATEGORIES_IN_TERM} categories")
    for size in range(len(own) + 1):
        for subset in itertools.combinations(own, size):
            yield tuple(name for name in term if name in subset or name not in categories)


def _coded(formula: Formula, categories: Mapping[str, Levels], intercept: bool) -> Iterator[Coding]:
    """Blocks that span every term and do not overlap."""
    spanned: set[frozenset[str]] = {frozenset()} if intercept else set()
    for term in _ordered(formula, categories):
        new = [sub for sub in _subterms(term, categories) if frozenset(sub) not in spanned]
        spanned.update(map(frozenset, new))
        yield from _recombined([tuple((name, name in categories) for name in sub) for sub in new])


def _recombined(blocks: list[Coding]) -> list[Coding]:
    """Replace each pair of blocks, A and A times a reduced category, by A times all its levels."""
    while True:
        for small, large in itertools.combinations(blocks, 2):
            if len(large) == len(small) + 1 and set(small) < set(large):
                whole = tuple((name, less and (name, less) in small) for name, less in large)
                blocks = [whole if block is large else block for block in blocks]
                blocks.remove(small)
                break
        else:
            return blocks


def _margins(layout: Layout) -> Iterator[Coding]:
    categories, reduced = layout.categories, _always_reduced(layout)
    seen: set[frozenset[str]] = {frozenset()}
    for term in _ordered(layout.formula, categories):
        for sub in _subterms(term, categories):
            if frozenset(sub) not in seen:
                seen.add(frozenset(sub))
                yield tuple((name, name in reduced) for name in sub)


def _always_reduced(layout: Layout) -> set[str]:
    """The categories with declared levels whose reference is left out, intercept or not."""
    categories = _to_code(layout)
    declared = {name for name, levels in categories.items() if levels.declared}
    if not declared or layout.every_level:
        return set()
    blocks: Iterable[Coding] = itertools.chain.from_iterable(
        _coded(layout.formula, categories, intercept) for intercept in (True, False)
    )
    return declared - {name for block in blocks for name, reduced in block if not reduced}


def _too_wide(width: int, categories: Mapping[str, Levels]) -> DataError:
    message = f"the formula needs at least {width:,} columns, and the limit is {MAX_FEATURES:,}"
    if categories:
        name = max(categories, key=lambda name: len(categories[name].values))
        message += f": {_id_hint(name, categories[name])}"
    return DataError(message)


def _id_hint(name: str, levels: Levels) -> str:
    return (
        f"{name} has at least {len(levels.values):,} levels, such as {listing(levels.values[:3])}; "
        "leave out an ID column, or pass it as absorb= for fixed effects without columns"
    )

"""Formulas with instruments: ``y ~ x | firm + year | d ~ z1 + z2``."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

from linreg_fast._core.errors import DataError, listing
from linreg_fast._formula.formula import Term
from linreg_fast._formula.layout import Layout, Product
from linreg_fast._formula.operations import uses
from linreg_fast._formula.parsing import parse
from linreg_fast._formula.parsing.tokens import cut_at, split


@dataclass(frozen=True)
class Instrumented:
    model: str  # the targets and the features
    effects: str  # with their bar, if there are any
    endogenous: str
    instruments: str

    @classmethod
    def of(cls, text: str) -> "Instrumented":
        model, rest = cut_at(text, "|")
        middle, last = cut_at(rest or "", "|")
        effects, stage = ("", middle) if last is None else (f" | {middle}", last)
        endogenous, instruments = cut_at(stage, "~")
        if not (endogenous.strip() and instruments and instruments.strip()):
            raise DataError(
                f"cannot read the formula {text!r}: it must have the form 'y ~ x | d ~ z', or with "
                "effects 'y ~ x | firm | d ~ z'; without features, write 1 for x"
            )
        return cls(model.strip(), effects, endogenous.strip(), instruments.strip())

    @property
    def joined(self) -> str:
        """One formula that has all the columns."""
        return f"{self.model} + ({self.endogenous}) + ({self.instruments}){self.effects}"

    def roles(self, layout: Layout) -> tuple[list[int], list[int], list[int]]:
        """Where the features, the instruments and the endogenous columns are in ``joined``."""
        formula = layout.formula
        columns = list(
            {name: None for f in formula.factors + formula.targets for name, _ in uses(f.tree)}
        )

        def terms_of(text: str) -> set[frozenset[str]]:
            # A dot stands for whatever has no other role.
            named = " ".join("1" if word == "." else word for word in split(text))
            return set(map(frozenset, parse(named if "." in split(text) else text, columns).terms))

        left = f"{cut_at(self.model, '~')[0]} ~ "
        stated, endogenous = terms_of(self.model), terms_of(left + self.endogenous)
        instruments = terms_of(left + self.instruments) - stated
        for term in endogenous & (stated | instruments):
            raise DataError(f"{':'.join(sorted(term))} is endogenous, so it can have no other role")

        terms = tuple(term for term in formula.terms if frozenset(term) not in instruments)
        wanted = dataclasses.replace(
            layout, formula=dataclasses.replace(formula, terms=terms)
        ).columns
        if lacking := [name for key, name in wanted.items() if key not in layout.columns]:
            raise DataError(
                f"the model needs the columns {listing(lacking)}, which would overlap with the "
                "instruments; give the formula an intercept, and each interaction its margins"
            )
        position = {key: j for j, key in enumerate(layout.columns)}
        own = {position[key]: _owner(key, terms) in endogenous for key in wanted}
        others = [j for j in position.values() if j not in own]
        return [j for j in own if not own[j]], others, [j for j in own if own[j]]


def _owner(column: Product, terms: Sequence[Term]) -> frozenset[str]:
    """The smallest term that has the column's factors: an interaction may bring its margins."""
    factors = {name for name, _ in column}
    return min((term for term in map(frozenset, terms) if factors <= term), key=len)

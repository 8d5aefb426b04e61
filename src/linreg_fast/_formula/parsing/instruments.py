"""Formulas with instruments: ``y ~ x | firm + year | d ~ z1 + z2``."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from linreg_fast._core.errors import DataError, listing
from linreg_fast._formula.formula import Term
from linreg_fast._formula.layout import Layout, Product
from linreg_fast._formula.operations import inputs
from linreg_fast._formula.parsing import parse
from linreg_fast._formula.parsing.tokens import cut_at, split
from linreg_fast._formula.vectors import Widths, with_elements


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
        for part in endogenous, instruments:
            left = f"{cut_at(model, '~')[0]}~"
            constant = "." in split(part) or parse(f"{left} 0 + {part}", None).intercept
            if constant or not parse(left + part, None).intercept:
                raise DataError(
                    f"cannot read the formula {text!r}: name the endogenous columns and the "
                    "instruments; 0, 1 and . belong among the features"
                )
        return cls(model.strip(), effects, endogenous.strip(), instruments.strip())

    @property
    def whole_formula(self) -> str:
        """One formula that has all the columns."""
        return f"{self.model} + ({self.endogenous}) + ({self.instruments}){self.effects}"

    @property
    def reserved(self) -> list[str]:
        """The columns that a dot does not make features of: those that a term reads alone.

        In ``d + d:g ~ np.log(z)`` they are d and z, and g is a feature. Nothing tells the roles of
        the columns in ``I(z / n)``, so the features must name or subtract each.
        """
        target, features = cut_at(self.model, "~")
        words = [word.strip("`") for word in split(features or "")]
        formula = parse(f"{target} ~ {self.endogenous} + {self.instruments}", None)
        read = {factor.name: inputs(factor) for factor in formula.factors}
        terms = [{column for name in term for column in read[name]} for term in formula.terms]
        alone = set[str]().union(*(term for term in terms if len(term) == 1))
        doubtful = set[str]().union(*filter(alone.isdisjoint, terms)).difference(words)
        if doubtful and "." in words:
            raise DataError(
                f"cannot tell whether . should make features of {listing(sorted(doubtful))}, which "
                "go into an endogenous column or an instrument; add or subtract each, as in . - z"
            )
        return sorted(alone)

    def roles(self, layout: Layout, widths: Widths) -> tuple[list[int], list[int], list[int]]:
        """The positions in ``layout`` of the features, instruments and endogenous columns."""
        formula, left = layout.formula, f"{cut_at(self.model, '~')[0]} ~ "
        if any(factor.start for factor in formula.factors):
            raise DataError("sunab() takes no instruments; use lf.ols")
        columns = [name for f in formula.factors + formula.targets for name in inputs(f)]
        columns += [word.strip("`") for word in split(self.model)]

        def terms_of(text: str) -> set[frozenset[str]]:
            """The terms that the text names. A dot expands to one stand-in column, called " "."""
            return set(
                map(frozenset, with_elements(parse(text, [*columns, " "], columns), widths).terms)
            )

        stated, endogenous = terms_of(self.model), terms_of(left + self.endogenous)
        instruments = terms_of(left + self.instruments) - stated
        for term in endogenous & (stated | instruments):
            raise DataError(
                f"{':'.join(sorted(term))} is endogenous, so it can have no other role; for an "
                "interaction with a feature g, write d + d:g"
            )
        _stage(layout, without=endogenous)
        terms, wanted = _stage(layout, without=instruments)
        position = {key: j for j, key in enumerate(layout.columns)}
        own = {position[key]: _owner(key, terms) in endogenous for key in wanted}
        others = [j for j in position.values() if j not in own]
        return [j for j in own if not own[j]], others, [j for j in own if own[j]]


def _stage(
    layout: Layout, without: set[frozenset[str]]
) -> tuple[tuple[Term, ...], Mapping[Product, str]]:
    """The terms and the columns of one stage, which must all be in the whole formula."""
    terms = tuple(term for term in layout.formula.terms if frozenset(term) not in without)
    own = dataclasses.replace(layout, formula=dataclasses.replace(layout.formula, terms=terms))
    if lacking := [name for key, name in own.columns.items() if key not in layout.columns]:
        raise DataError(
            f"one stage needs the columns {listing(lacking)}, which would overlap with the "
            "other's; give the formula an intercept, and each interaction its margins"
        )
    return terms, own.columns


def _owner(column: Product, terms: Sequence[Term]) -> frozenset[str]:
    """The smallest term that has the column's factors: an interaction may bring its margins."""
    factors = {name for name, _ in column}
    return min((term for term in map(frozenset, terms) if factors <= term), key=len)

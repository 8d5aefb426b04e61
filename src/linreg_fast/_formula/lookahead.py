"""Keep later rows out of a window's forecast.

``center``, ``scale``, ``poly`` and ``bs`` take their constants from all the rows. That is harmless
only where the model's columns span the same space whatever the constants are. Dividing a column
never changes the span. Shifting it adds a multiple of the rest of its term, which must therefore
be in the model: the intercept for ``center(x)``, and ``g`` for ``center(x):g``.
"""

import itertools
from collections.abc import Collection, Iterator

from linreg_fast._core.errors import DataError
from linreg_fast._formula.formula import FIXED_CONSTANTS, Formula, Tree
from linreg_fast._formula.parsing.syntax import is_stateful


def check_no_lookahead(formula: Formula, categories: Collection[str]) -> None:
    """Check a formula as it was written, given the names of the factors that are categories."""
    for name in _looking_ahead(formula, categories):
        raise DataError(
            f"{name} takes constants from all the rows, so the forecast of a window would depend "
            f"on later rows; {FIXED_CONSTANTS}"
        )


def _looking_ahead(formula: Formula, categories: Collection[str]) -> Iterator[str]:
    yield from (target.name for target in formula.targets if is_stateful(target.tree))
    # Without its reference, a category's columns no longer add up to 1.
    partial = {factor.name for factor in formula.factors if factor.drops_reference}
    categories = set(categories) - partial
    spans, shifted = {}, set()
    for factor in formula.factors:
        if not is_stateful(factor.tree):
            spans[factor.name] = (
                factor.tree,
                factor.name if factor.name in partial else factor.category,
            )
            continue
        span, shifts = _span(factor.tree)
        if factor.category or is_stateful(span):
            yield factor.name
        spans[factor.name] = span, False
        if shifts:
            shifted.add(factor.name)

    terms = {frozenset(spans[name] for name in term): term for term in formula.terms}
    if formula.intercept:
        terms[frozenset()] = ()

    def is_spanned(names: set[str]) -> bool:
        """A category's levels add up to 1, so the same term times categories will do too."""
        rest = frozenset(spans[name] for name in names)
        return rest in terms or any(
            rest < key and all(spans[name] in rest or name in categories for name in term)
            for key, term in terms.items()
        )

    for term in formula.terms:
        own = [name for name in term if name in shifted]
        for size in range(1, len(own) + 1):
            for left_out in itertools.combinations(own, size):
                if not is_spanned(set(term).difference(left_out)):
                    yield f"{':'.join(term)}, in a model that lacks its margins or an intercept,"


def _span(tree: Tree) -> tuple[Tree, bool]:
    """A tree with the same span up to a constant, and whether the two differ by one."""
    if tree[0] not in ("scale", "poly", "powers"):
        return tree, False
    inner, shifts = _span(tree[1])
    if tree[0] == "scale":
        return inner, shifts or tree[2][1]
    return ("powers", inner, tree[2]), shifts or tree[0] == "poly"

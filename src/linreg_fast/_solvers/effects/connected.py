"""Which levels of an absorbed effect can be compared with each other.

Two levels can if the rows tell the difference of their effects. With two effects, that is when a
chain of rows links them. With more, one that links everything does not help: two labour markets
that share only their years are still two.
"""

import numpy as np

from linreg_fast._core.types import Array, Floats
from linreg_fast._passes.effects import Absorbed


def sets_of(absorbed: Absorbed, k: int) -> Array:
    """The set of each level of the k-th effect, from 0 in no special order; -1 if it has no row."""
    observed = absorbed.effects[k].observed
    splits = [link.sets[link.effects.index(k)] for link in absorbed.links if k in link.effects]
    splits = [split[observed] for split in splits]
    # For relations of three effects, as of age, period and cohort, and with another's slopes.
    if absorbed.probe is not None and not absorbed.effects[k].sloped:
        splits.append(
            _clumps(absorbed.probe[absorbed.starts[k] : absorbed.starts[k + 1]][observed])
        )
    sets = np.where(observed, 0, -1)
    for split in filter(np.any, splits):
        sets[observed] = np.unique(sets[observed] * (split.max() + 1) + split, False, True)[1]
    return sets


def numbered_sets(absorbed: Absorbed, orders: list[Array]) -> list[Array]:
    """The sets of every effect, numbered by falling weight, and then by their first in ``orders``.

    Two effects that fall into the same sets share their numbers.
    """
    numbered = [sets_of(absorbed, k) for k in range(len(orders))]
    for k, (own, order) in enumerate(zip(numbered, orders, strict=True)):
        firsts = np.unique(own[order], return_index=True)[1]
        weights = np.bincount(own[order], absorbed.effects[k].weights[order])
        own[order] = np.argsort(np.lexsort((firsts, -weights)))[own[order]]
        for link in (link for link in absorbed.links if max(link.effects) == k):
            j, sets = min(link.effects), dict(zip(link.effects, link.sets, strict=True))
            if own.max() == numbered[j].max() == sets[k].max():
                numbers = np.empty(len(firsts), int)
                numbers[sets[j][orders[j]]] = numbered[j][orders[j]]
                own[order] = numbers[sets[k][order]]
                break
    return numbered


def _clumps(probe: Floats) -> Array:
    """Numbers the levels so that those share a number whose probes differ by rounding alone."""
    if np.ptp(probe) <= 1:
        return np.zeros(len(probe), int)
    ordered = np.sort(probe)
    return np.searchsorted(ordered[1:][np.diff(ordered) > 1], probe, "right")

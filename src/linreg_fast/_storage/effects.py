"""The format of the sums of absorbed effects, in statistics."""

from typing import Any

import numpy as np

from linreg_fast._core.types import Floats
from linreg_fast._native.totals import LEADING_COLUMNS, Totals, totals_of
from linreg_fast._storage.payloads import CHECKS, READERS, WRITERS, Sizes, check, shaped
from linreg_fast._sums.effect_sums import EffectSums


def _write_totals(totals: Totals) -> Floats:
    return totals.array[:, :, : LEADING_COLUMNS + totals.n_columns]


def _read_totals(tree: Any, sizes: Sizes) -> Totals:
    totals = totals_of(shaped(tree, {}, f"levels 2 {LEADING_COLUMNS + sizes['q']}"), sizes["q"])
    check(np.isfinite(totals.array).all(), "a sum is not finite")
    check(_are_possible(totals.weights[0], totals.count), "its counts are impossible")
    return totals


def _are_possible(weights: Floats, counts: Floats) -> bool:
    return bool(
        ((weights >= 0) & ((weights > 0) == (counts > 0)) & (counts == np.floor(abs(counts)))).all()
    )


def _check_sums(sums: EffectSums, _: Sizes) -> None:
    several, counts = len(sums.effects) > 1, [effect.totals.count for effect in sums.effects]
    check(sums.effects and len(sums.cells) == several, "its cells do not suit its effects")
    for effect, count in zip(sums.effects, counts, strict=True):
        check(len(effect.levels) == len(count), "its labels are not those of its totals")
        check(count.sum() == sums.within.sums.n_obs, "its counts are impossible")
    for cells in sums.cells:
        weights = cells.all_weights
        check(np.isfinite(weights).all(), "a sum is not finite")
        check(_are_possible(weights[0], cells.all_counts), "its counts are impossible")
        for codes, count in zip(cells.codes, counts, strict=True):
            check(codes.max(initial=-1) < len(count), "a cell has no level")
            found = np.bincount(codes, cells.all_counts, len(count))
            check(np.array_equal(found, count), "its cells do not add up to its levels")


WRITERS[Totals], READERS[Totals], CHECKS[EffectSums] = _write_totals, _read_totals, _check_sums

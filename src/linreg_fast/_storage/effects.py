"""The format of the sums of absorbed effects, in statistics."""

from typing import Any

import numpy as np

from linreg_fast._core.labels import LabelIndex
from linreg_fast._core.types import Floats
from linreg_fast._native.labels.totals import pitch_for
from linreg_fast._storage import payloads
from linreg_fast._storage.payloads import CHECKS, READERS, WRITERS, Sizes, check, shaped
from linreg_fast._sums.effect_sums import EffectSums, LevelTotals


def _write_totals(effect: LevelTotals) -> dict[str, Any]:
    """In the file, the weight and the count come before the columns."""
    totals = np.roll(effect.array[:, :, : effect.n_columns + 2], 2, axis=2)
    return {"name": effect.name, "levels": payloads.write(effect.labels), "totals": totals}


def _read_totals(tree: Any, sizes: Sizes) -> LevelTotals:
    q, labels = sizes["q"], payloads.read(tree["levels"], LabelIndex, sizes)
    totals = np.roll(shaped(tree["totals"], {}, f"{len(labels)} 2 {q + 2}"), -2, axis=2)
    totals = np.pad(np.ascontiguousarray(totals), ((0, 0), (0, 0), (0, pitch_for(q) - q - 2)))
    effect = LevelTotals(labels, totals, payloads.of_type(tree["name"], str), q)
    check(np.isfinite(totals).all(), "a sum is not finite")
    check(_are_possible(effect.weights[0], effect.count), "its counts are impossible")
    return effect


def _are_possible(weights: Floats, counts: Floats) -> bool:
    return bool(
        ((weights >= 0) & ((weights > 0) == (counts > 0)) & (counts == np.floor(abs(counts)))).all()
    )


def _check_sums(sums: EffectSums, _: Sizes) -> None:
    several, counts = len(sums.effects) > 1, [effect.count for effect in sums.effects]
    check(sums.effects and len(sums.cells) == several, "its cells do not suit its effects")
    for count in counts:
        check(count.sum() == sums.within.sums.n_obs, "its counts are impossible")
    for cells in sums.cells:
        weights = cells.all_weights
        check(np.isfinite(weights).all(), "a sum is not finite")
        check(_are_possible(weights[0], cells.all_counts), "its counts are impossible")
        for codes, count in zip(cells.codes, counts, strict=True):
            check(codes.max(initial=-1) < len(count), "a cell has no level")
            found = np.bincount(codes, cells.all_counts, len(count))
            check(np.array_equal(found, count), "its cells do not add up to its levels")


WRITERS[LevelTotals], READERS[LevelTotals] = _write_totals, _read_totals
CHECKS[EffectSums] = _check_sums

"""The format of the sums of absorbed effects, in statistics."""

from typing import Any

import numpy as np

from linreg_fast._core.labels import LabelIndex
from linreg_fast._core.types import Floats
from linreg_fast._native.labels.slopes import MAX_SLOPES
from linreg_fast._storage import payloads
from linreg_fast._storage.payloads import CHECKS, READERS, WRITERS, Sizes, check, shaped
from linreg_fast._sums.effect_sums import EffectSums, LevelTotals, SlopeTotals, columns_of


def _write_totals(effect: LevelTotals) -> dict[str, Any]:
    """In the file, the weight and the count come before the columns."""
    totals = np.roll(effect.array[:, :, : effect.n_columns + 2], 2, axis=2)
    tree = {"name": effect.name, "levels": payloads.write(effect.labels)}
    if not (slopes := effect.slopes):
        return {**tree, "totals": totals}
    # Under another key, so that a version without slopes refuses the file.
    n, end = len(totals), effect.n_columns + effect.n_slopes + 2
    own = {"origins": slopes.origins[:n], "slope_totals": slopes.room[:n, :, :, :end]}
    return {**tree, "level_totals": totals, **own}


def _read_totals(tree: Any, sizes: Sizes) -> LevelTotals:
    q, labels = sizes["q"], payloads.read(tree["levels"], LabelIndex, sizes)
    n, slopes = len(labels), None
    if "origins" in tree:
        origins = np.ascontiguousarray(shaped(tree["origins"], {}, f"{n} m"))
        m = origins.shape[1]
        check(0 < m <= MAX_SLOPES and np.isfinite(origins).all(), "its slopes are impossible")
        room = shaped(tree["slope_totals"], {}, f"{n} {m + 1} 2 {q + m + 2}")
        slopes = SlopeTotals(origins, _padded(room))
    totals = shaped(tree["level_totals" if slopes else "totals"], {}, f"{n} 2 {q + 2}")
    totals, name = _padded(np.roll(totals, -2, axis=2)), payloads.of_type(tree["name"], str)
    effect = LevelTotals(labels, totals, name, q, slopes=slopes)
    check(_are_possible(effect.weights[0], effect.count), "its counts are impossible")
    return effect


def _padded(totals: Floats) -> Floats:
    check(np.isfinite(totals).all(), "a sum is not finite")
    q = totals.shape[-1] - 2
    return columns_of(totals, range(q), q)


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
        variables = np.empty(0) if cells.variables is None else cells.variables
        check(np.isfinite(weights).all() and np.isfinite(variables).all(), "a sum is not finite")
        check(len(variables) == sum(e.n_slopes for e in sums.effects), "its cells lack a slope")
        check(_are_possible(weights[0], cells.all_counts), "its counts are impossible")
        for codes, count in zip(cells.codes, counts, strict=True):
            check(codes.max(initial=-1) < len(count), "a cell has no level")
            found = np.bincount(codes, cells.all_counts, len(count))
            check(np.array_equal(found, count), "its cells do not add up to its levels")


WRITERS[LevelTotals], READERS[LevelTotals] = _write_totals, _read_totals
CHECKS[EffectSums] = _check_sums

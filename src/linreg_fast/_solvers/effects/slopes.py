"""Slopes by level, as further effects whose dummies are multiplied by a variable.

Within each level the variables are made orthogonal to 1 and to each other. An effect and its slopes
can then be taken out one by one, as a single effect can.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from linreg_fast._core.types import Array, Floats
from linreg_fast._native.labels import slopes
from linreg_fast._native.labels.totals import products_of
from linreg_fast._native.sums import Sums
from linreg_fast._sums.cells import Cells
from linreg_fast._sums.effect_sums import LevelTotals, columns_of
from linreg_fast._sums.model import ratio

# A probe's sum over a row is rounding below this, since its values start near 1.
PROBE_TOLERANCE = 1e-5


@dataclass(frozen=True, eq=False)
class Terms:
    """An effect, and then each of its slopes."""

    totals: list[LevelTotals]  # a slope's weights are its orthogonal variable's squares
    gaps: list[Floats | None]  # for a slope, how far each level's variable lies from all levels'
    sloped: Array  # for each slope and level, whether the level's rows tell it
    basis: Floats | None = None  # as ``orthogonalise`` gives it
    centres: tuple[float, ...] = ()  # a typical value of each slope's variable

    @classmethod
    def of(cls, effect: LevelTotals) -> "Terms":
        n, q, totals = len(effect.labels), effect.n_columns, [effect]
        if not effect.slopes:
            return cls(totals, [None], np.empty((0, n), bool))
        rows, origins = effect.slopes.room[:n].copy(), effect.slopes.origins[:n]
        basis, sloped = slopes.orthogonalise(rows, origins, q)
        weights, totalled = effect.weights[0], rows[:, 0, 0, q : q + len(sloped)]
        centres = origins + np.nan_to_num(ratio(totalled, weights[:, None]))
        centres, gaps = centres - np.average(centres, 0, weights), list[Floats | None]([None])
        for k, told in enumerate(sloped, 1):
            # In units of its spread, a slope weighs about as much as its effect.
            squares = rows[:, k, :, q + k - 1]
            spread = np.sqrt(squares[told, 0].sum() / weights.sum())
            unit = 2.0 ** -np.frexp(spread or 1e-9 * abs(origins[:, k - 1]).max())[1]
            basis[:, :, k] *= unit
            gaps.append(centres[:, [k - 1]] * unit)
            array = columns_of(rows[:, k], range(q), q + len(sloped))
            array[:, :, q] = squares * unit
            array *= (unit * told)[:, None, None]
            array[~told, 0, q] = 1  # so that the slope comes out as 0
            totals.append(LevelTotals(effect.labels, array, effect.name, q))
        return cls(totals, gaps, sloped, basis, tuple(np.median(origins[weights > 0], 0).tolist()))

    def eliminated(self, within: Sums, n_threads: int) -> Floats:
        """Take the slopes out of products within the levels. Gives each term's values in turn."""
        means = [own.means(n_threads) for own in self.totals]
        for own, values in zip(self.totals[1:], means[1:], strict=True):
            sizes = within.n_features, own.n_columns, n_threads
            within.add_products(products_of(values, values, *sizes, own.weights), -1)
        return np.hstack(means) if len(means) > 1 else means[0]


def multipliers_in(effects: Sequence[Terms], cells: Cells) -> list[list[Floats | None]]:
    """For each effect's terms, what they are multiplied by in the cells; None for ones."""
    found, variables = list[list[Floats | None]](), cells.variables
    for own, codes in zip(effects, cells.codes, strict=True):
        found.append([None])
        if own.basis is not None and variables is not None:
            mine, variables = np.split(variables, [len(own.sloped)])
            values = np.stack([np.broadcast_to([[1.0], [0.0]], mine[0].shape), *mine], axis=1)
            basis = own.basis[:, :, 1:] * own.sloped.T[:, :, None]
            found[-1].extend(
                slopes.by_level(basis, codes, values[..., None])[..., 0].swapaxes(0, 1)
            )
    return found


def in_variables(effects: Sequence[Terms], values: Floats) -> Floats:
    """From the values of each effect's terms in turn, to those of ``Absorbed.means``.

    The last column is the probe. A slope that the rows do not tell is 0, but random in that.
    """
    ends = np.cumsum([len(own.totals) * own.sloped.shape[1] for own in effects])
    plain, more, rng = [], list[Floats](), np.random.default_rng(0)
    for own, part in zip(effects, np.split(values, ends[:-1], axis=1), strict=True):
        part = np.ascontiguousarray(part).reshape(2, len(own.totals), -1, values.shape[2])
        if own.basis is not None:
            part[:, 1:][:, ~own.sloped] = 0
            free = rng.uniform(1, 2, np.sum(~own.sloped))
            part[0, 1:, :, -1][~own.sloped] = free / PROBE_TOLERANCE
            levels = np.arange(part.shape[2], dtype=np.int32)
            part = slopes.by_level(own.basis.swapaxes(2, 3), levels, part)
        plain.append(part[:, 0])
        more.extend(part.swapaxes(0, 1)[1:])
    return np.hstack(plain + more)

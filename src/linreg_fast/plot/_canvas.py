"""What the plots share: axes, text, and a cloud of points."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from linreg_fast._core.errors import listing
from linreg_fast._core.libraries import require
from linreg_fast._core.types import Floats
from linreg_fast._passes.density import Cloud, Grid, Points
from linreg_fast._results.fit import Fit
from linreg_fast._results.targets.fits import TargetFits
from linreg_fast._results.wording import for_tex, labels
from linreg_fast.plot._scales import Scale

DATA, MODEL, GUIDE = "C0", "C1", "0.5"

# Lines beyond this many would repeat the colours of matplotlib's default cycle.
MAX_COLOURS = 10

# Density is shaded in tiles of 2 x 2 cells. A tile with no more than this many occupied ones in
# the 3 x 3 around it is part of a speck or sliver that the eye would miss, so it becomes a dot.
TILE, SPARSE = 2, 6


def axes(ax: Any, height: float | None = None) -> Any:
    """``ax``, or the axes of a new figure. Call it late, so that an error leaves no figure."""
    if ax is not None:
        return ax
    pyplot = require("matplotlib.pyplot", "plot")
    width, usual = pyplot.rcParams["figure.figsize"]
    return pyplot.subplots(figsize=(width, height or usual), layout="constrained")[1]


def checked_target(fit: Fit, target: str | int | None) -> tuple[Fit, int]:
    """The ordinary fit that has this target, and its position there."""
    if isinstance(fit, TargetFits):
        return fit._holding(target)
    if not isinstance(fit, Fit):
        raise TypeError(f"the first argument must be a fit, not a {type(fit).__name__}")
    return fit, fit._schema.target_index(target)


def level_of(alpha: float) -> str:
    return literal([f"{100 - 100 * alpha:.10g}%"])[0]


def literal(names: Sequence[str]) -> list[str]:
    """Names that matplotlib will show as they are.

    It reads text between dollar signs as mathematics, and keeps a label that starts with an
    underscore out of legends. It may also be set to hand all text to LaTeX.
    """
    settings = require("matplotlib", "plot").rcParams
    if settings["text.usetex"]:
        return list(map(for_tex, labels(names, 30)))
    dollar = r"\$" if settings["text.parse_math"] else "$"
    return [" " * name.startswith("_") + name.replace("$", dollar) for name in labels(names, 30)]


def positions(names: Sequence[str], chosen: Sequence[str] | str) -> list[int]:
    """Where the chosen parameters are among ``names``."""
    chosen = [chosen] if isinstance(chosen, str) else list(chosen)
    unknown = [name for name in chosen if name not in names]
    if unknown or not chosen:
        raise ValueError(f"names= must be among {listing(names)}, not {unknown or chosen!r}")
    return [names.index(name) for name in chosen]


def legend_above(ax: Any) -> None:
    """A legend in room that is added at the top, since anywhere else it might hide an outlier."""
    entries = ax.legend(loc="upper center", ncols=2, fontsize="small", frameon=False).get_texts()
    low, high = ax.get_ylim()
    share = 0.06 * -(-len(entries) // 2)  # of the height
    ax.set_ylim(low, low + (high - low) / (1 - share), auto=None)


def legend_beside(ax: Any, title: str | None = None) -> None:
    sizes = {"fontsize": "small", "title_fontsize": "small"}
    ax.legend(title=title, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, **sizes)


# Two numbers; or two times or durations, along an axis of those.
Limits = tuple[Any, Any] | None


@dataclass(frozen=True)
class Plane:
    """What the two axes measure, and the part of them to show, in the numbers that a fit sees.

    Points beyond that part are moved to its edge, to stay in view.
    """

    x: Scale
    y: Scale
    xlim: Limits
    ylim: Limits

    @classmethod
    def of(cls, x: Scale, y: Scale, xlim: Limits, ylim: Limits) -> "Plane":
        return cls(x, y, _checked_limits("xlim", xlim, x), _checked_limits("ylim", ylim, y))

    @property
    def zoomed(self) -> bool:
        return self.xlim is not None or self.ylim is not None

    def clipped(self, x: Floats, y: Floats) -> list[Floats]:
        pairs = (x, self.xlim), (y, self.ylim)
        return [values if limits is None else np.clip(values, *limits) for values, limits in pairs]

    def drawn(self, x: Any, *ys: Any) -> list[Any]:
        return [self.x.drawn(x), *map(self.y.drawn, ys)]

    def draw_limits(self, ax: Any) -> None:
        label = "rows at or beyond a limit"
        for scale, limits, draw_edge, set_limits in (
            (self.x, self.xlim, ax.axvline, ax.set_xlim),
            (self.y, self.ylim, ax.axhline, ax.set_ylim),
        ):
            if limits is not None:
                low, high = scale.drawn(limits)
                draw_edge(low, color=GUIDE, ls=":", lw=1, label=label)
                draw_edge(high, color=GUIDE, ls=":", lw=1)
                set_limits(low - (high - low) / 25, high + (high - low) / 25)
                label = ""

    def mark(self, ax: Any) -> None:
        self.x.mark(ax.xaxis)
        self.y.mark(ax.yaxis)


def _checked_limits(name: str, limits: Limits, scale: Scale) -> Limits:
    if limits is None:
        return None
    try:
        pair = np.array([scale.seconds(limit) for limit in limits])
    except (TypeError, ValueError):
        pair = np.empty(0)
    numeric = pair.shape == (2,) and pair.dtype.kind in "fiu"
    if not (numeric and -np.inf < pair[0] < pair[1] < np.inf):
        raise ValueError(f"{name} must be two finite {scale.kind}, low and high, not {limits!r}")
    return pair[0], pair[1]


def draw_cloud(ax: Any, cloud: Cloud, plane: Plane) -> None:
    if isinstance(cloud, Points):
        crowd = max(len(cloud.counts) / 50, 1)
        size, opacity = 30 / crowd**0.35, 0.9 / crowd**0.12
        places, levels = plane.drawn(*cloud.places[:2]), cloud.places[2:].ravel()
        colours = [f"C{level:.0f}" for level in levels] or DATA
        ax.scatter(*places, s=size, color=colours, alpha=opacity, linewidths=0, zorder=2)
    else:
        _draw_density(ax, cloud, plane)


def _draw_density(ax: Any, grid: Grid, plane: Plane) -> None:
    cells, size = grid.cells(), TILE * grid.width[:, None]
    index = np.floor(cells.places / size)
    first = index.min(axis=1, keepdims=True)
    i, j = (index - first).astype(np.intp)
    tiles = np.zeros((i.max() + 1, j.max() + 1))
    np.add.at(tiles, (i, j), cells.counts)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(tiles > 0, 1), (3, 3))
    sparse = windows.sum(axis=(2, 3)) <= SPARSE

    matplotlib = require("matplotlib", "plot")
    # Without its darkest and lightest ends, the scale shows on any background.
    colours = matplotlib.colormaps["viridis"](np.linspace(0.25, 0.92, 256))
    shading = {
        "cmap": matplotlib.colors.ListedColormap(colours),
        "norm": matplotlib.colors.LogNorm(1, max(tiles.max(), 10)),
        "rasterized": True,
    }
    # If a coordinate is constant, its cells are tiny, and a mesh would shrink the axis to them.
    if (grid.least < grid.most).all():
        edges = [(first[k] + np.arange(n + 1)) * size[k] for k, n in enumerate(tiles.shape)]
        dense = np.ma.masked_where(sparse | (tiles == 0), tiles).T
        mesh = ax.pcolormesh(*plane.drawn(*edges), dense, **shading)
        # Sticky edges would put the outermost rows on the frame.
        mesh.sticky_edges.x.clear()
        mesh.sticky_edges.y.clear()
    dots = np.flatnonzero(sparse[i, j])
    dots = dots[np.argsort(tiles[i, j][dots])]
    places = np.clip(cells.places[:, dots], grid.least[:, None], grid.most[:, None])
    shaded = ax.scatter(*plane.drawn(*places), c=tiles[i, j][dots], s=9, linewidths=0, **shading)
    where = {"ax": ax, "fraction": 0.05, "aspect": 30, "pad": 0.02}
    if ax.figure.get_constrained_layout():
        # That layout would put the bar beyond the widest legend in its column of axes.
        where = {"cax": ax.inset_axes((1.02, 0, 0.035, 1))}
    ax.figure.colorbar(shaded, label="rows per cell", **where)

"""The report's charts."""

import matplotlib.pyplot as plt
from matplotlib import ticker

from linreg_fast._bench.peers import OURS

COLOURS = {
    OURS: "#d1342b",
    "lstsq": "#0072b2",
    "NumPy XᵀX": "#56b4e9",
    "scikit-learn": "#e69f00",
    "statsmodels": "#009e73",
    "scikit-learn-intelex": "#cc79a7",
    "polars-ds": "#666666",
}
# The races beside the plain fit in the README's chart.
BARS = {
    "60,000 × 500, correlated": ("wide", "60,000 × 500, κ = 2000"),
    "327,346 flights, 134 columns": ("categories", "OLS, 134 columns"),
    "1,000,000 × 5, three effects": ("labels", "worker + year + random firm"),
}
PLAIN = ticker.FuncFormatter(lambda value, _: f"{value:,.10g}")


def style(name):
    ours = name == OURS
    return {
        "color": COLOURS[name],
        "label": name,
        "marker": "o",
        "lw": 2.5 if ours else 1.2,
        "ms": 4,
    }


def logarithmic(ax, which):
    for axis in which:
        ax.set(**{f"{axis}scale": "log"})
        getattr(ax, f"{axis}axis").set_major_formatter(PLAIN)


def speed_and_accuracy(results, figure):
    ran = {title: race for title, race in BARS.items() if race[1] in results.times.get(race[0], ())}
    mosaic = [["plain", title] for title in ran] or [["plain"]]
    axes = figure.subplot_mosaic(mosaic, width_ratios=[3, 2] if ran else None)
    time_against_digits(results, axes["plain"])
    for title, race in ran.items():
        time_bars(
            {OURS: results.times[race[0]][race[1]][OURS], **results.peers(*race)}, axes[title]
        )
        axes[title].set_title(title, size="medium")


def time_bars(times, ax):
    colours = [COLOURS[OURS] if name == OURS else "#999999" for name in times]
    bars = ax.barh(list(times), [1000 * seconds for seconds in times.values()], color=colours)
    ax.bar_label(bars, fmt="{:,.0f} ms", padding=3)
    ax.set(xticks=[], ylim=(len(times) - 0.4, -0.6))
    ax.margins(x=0.25)
    ax.grid(False)
    ax.spines["bottom"].set_visible(False)


def time_against_digits(results, ax):
    times, digits = results.times["peers"]["1e6 × 10"], results.digits["digits"].values()
    for name, seconds in times.items():
        mean = sum(found[name] for found in digits) / len(digits)
        ax.scatter(
            1000 * seconds, mean, s=130 if name == OURS else 60, color=COLOURS[name], zorder=3
        )
        below = name in ("NumPy XᵀX", "scikit-learn", "lstsq")
        offset = {"xytext": (0, -17 if below else 10), "textcoords": "offset points"}
        ax.annotate(name, (1000 * seconds, mean), ha="center", **offset)
    logarithmic(ax, "x")
    ax.margins(x=0.15)
    ax.set_title("An array of 1,000,000 × 10", size="medium")
    ax.set(xlabel="milliseconds", ylim=(0, 15.5))
    ax.set(ylabel="correct digits, mean of NIST's sets")


def time_by_size(results, figure):
    by_rows, by_columns = figure.subplots(1, 2)
    races = [(g, label) for g in ("everyday fits", "peers") for label in results.times[g]]
    for name in COLOURS:
        points = sorted(
            (*results.shape(*race), 1000 * results.times[race[0]][race[1]][name])
            for race in races
            if name in results.times[race[0]][race[1]]
        )
        if points:
            by_rows.plot(
                *zip(*((n, t) for n, p, t in points if p == 10), strict=True), **style(name)
            )
            per_million = {p: t * 1e6 / n for n, p, t in points if n >= 10**5}
            by_columns.plot(*zip(*sorted(per_million.items()), strict=True), **style(name))
    by_rows.set(xlabel="rows, of 10 columns", ylabel="milliseconds", xscale="log")
    by_columns.set(xlabel="columns", ylabel="milliseconds per million rows")
    logarithmic(by_rows, "y")
    logarithmic(by_columns, "xy")
    figure.legend(
        *by_rows.get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False
    )


def share_by_width(results, figure):
    ax = figure.subplots()
    widths = results.times["widths"]
    ax.plot(
        list(map(int, widths)),
        [results.share("widths", w) for w in widths],
        **style(OURS) | {"lw": 1, "ms": 3},
    )
    logarithmic(ax, "x")
    ax.yaxis.set_major_formatter(ticker.PercentFormatter(1))
    ax.set_xticks([1, 3, 10, 30, 100, 300, 1000])
    ax.set(xlabel="columns", ylabel="share of the machine's limit", ylim=(0, 1.05))


def memory(results, figure):
    ax = figure.subplots()
    used = {name: size / 1e6 for name, size in results.memory["peers"]["1e7 × 10"].items()}
    names = sorted(used, key=used.get, reverse=True)
    bars = ax.barh(names, [used[name] for name in names], color=[COLOURS[name] for name in names])
    ax.bar_label(bars, fmt="{:,.1f}", padding=3)
    ax.margins(x=0.12)
    ax.grid(False, axis="y")
    ax.set(xlabel="MB beyond the input, for 10,000,000 × 10 (880 MB)")


def save(chart, results, folder):
    """Draw a chart, and return the Markdown that shows it."""
    settings = {"axes.spines.top": False, "axes.spines.right": False, "axes.grid": True}
    with plt.rc_context({**settings, "grid.alpha": 0.25, "axes.axisbelow": True}):
        size = {speed_and_accuracy: (10, 4.4), memory: (8, 3)}.get(chart, (8, 4))
        figure = plt.figure(figsize=size, layout="constrained")
        chart(results, figure)
        name = chart.__name__.replace("_", "-")
        folder.mkdir(parents=True, exist_ok=True)
        figure.savefig(folder / f"{name}.png", dpi=100)
        plt.close(figure)
    return f"![{name.replace('-', ' ')}]({folder.name}/{name}.png)"

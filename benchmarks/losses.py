"""The report's account of where a peer is ahead: in the races, and in the survey."""

from cells import multiple
from linreg_fast._bench import table
from linreg_fast._bench.peers import OURS
from survey import record

# What a race's label leaves out, away from its table.
PREFIXES = {
    "flights": "Flights as an array, ",
    "categories": "Flights, ",
    "panels": "Absorbing ",
    "labels": "With labels: ",
    "sources": "Fitting ",
}

# The survey's jobs, by what takes our time. Those that are not named are "Other fits".
CAUSES = {
    "Clustered errors": (
        ["clustered errors", "two way errors"],
        "Judging and correcting few clusters",
    ),
    "Many models": (["nested models"], "About half a millisecond of Python for each"),
    "Many targets, from sums": (["inference", "scan", "wide frame"], "Refinement in double-double"),
    "Predictions": (
        ["predictions", "predictions by label", "sparse predictions", "intervals"],
        "Double-double; checks of ranges and levels",
    ),
    "Penalties": (
        ["ridge", "lasso", "path", "positive", "estimator"],
        "The exact optimum, and its path",
    ),
    "Low rank": (["low rank"], "All p² sums, and elimination"),
    "Small updates": (["updates"], "The exact kernel, and a merge"),
    "Saving and loading": (["saved statistics"], "Syncing to disk; checks"),
    "Other fits": ([], "A millisecond or two of Python; CSV"),
}


def line(work, ours, peers):
    others = {name: t for name, t in peers.items() if not name.startswith("our ")}
    name = min(others, key=others.get, default=None)
    ahead = name and others[name] < ours
    return [f"- {work}: {multiple(ours / others[name])} × {name}."] if ahead else []


def in_time(results):
    for group, races in results.times.items():
        for label in races:
            for work, ours in results.ours(group, label).items():
                yield from line(PREFIXES.get(group, "") + work, ours, results.peers(group, label))


def from_text(results):
    if times := results.times.get("categories, varied", {}).get("134 columns"):
        peers = {name: t for name, t in times.items() if not name.startswith("OLS")}
        yield from line("Flights, OLS from text", times["OLS from text"], peers)


def on_other_data(results):
    """Peers take as long whatever the values, so their times on plain data stand for these."""
    for label, times in results.times.get("variants", {}).items():
        if label in results.times.get("peers", ()):
            plain = results.times["peers"][label][OURS]
            for name in filter(results.exact["variants"][label].get, times):
                ours = plain * times[name] / times["plain"]
                yield from line(f"{label}, {name}", ours, results.peers("peers", label))


def in_digits(results):
    for label, found in results.digits.get("digits", {}).items():
        best = max(found, key=found.get)
        if round(found[best], 1) > round(found.get(OURS, 15), 1):
            yield f"- {label}: {best} has {found[best] - found[OURS]:.1f} more correct digits."


def losses(results, _):
    found = [*in_time(results), *from_text(results), *on_other_data(results), *in_digits(results)]
    yield "## Where we lose"
    if found:
        yield (
            "Our time as a multiple of the fastest peer's. Data that needs the exact "
            "kernel is set against the peers' times on plain data of its shape."
        )
    yield "\n".join(found) or "No peer was faster in this run."
    yield from in_survey(record.runs())


def in_survey(runs):
    if not runs:
        return
    title_of = {job: title for title, (jobs, _) in CAUSES.items() for job in jobs}
    rows = []
    for title, (_, cause) in CAUSES.items():
        jobs = (pair for run in runs for pair in run["jobs"].items())
        if found := [own for job, own in jobs if title_of.get(job, "Other fits") == title]:
            calls, lost, worst = zip(*found, strict=True)
            most = "{:.0f} ×, in {:,.0f} ms".format(*max(worst))
            rows.append([title, f"{sum(lost)} of {sum(calls)}", most, cause])
    seeds, medians = (", ".join(str(run[key]) for run in runs) for key in ("seed", "median"))
    yield (
        "`make survey` races random calls against the obvious NumPy, SciPy, Polars or scikit-learn "
        "code, which checks nothing and keeps fewer digits. Of those that take over a millisecond, "
        f"the median took {medians} of the other's time (seeds {seeds}; {runs[-1]['kernel']})."
    )
    yield table(["calls", f"over {record.LOSS} × as long", "worst", "what takes the time"], rows)

"""The report's list of every figure in which a peer is ahead."""

from cells import multiple
from linreg_fast._bench.peers import OURS

# What a race's label leaves out, away from its table.
PREFIXES = {
    "flights": "Flights as an array, ",
    "categories": "Flights, ",
    "panels": "Absorbing ",
    "labels": "With labels: ",
    "sources": "Fitting ",
}


def line(work, ours, peers):
    others = {name: t for name, t in peers.items() if not name.startswith("our ")}
    ahead = [f"{multiple(ours / t)} × {name}" for name, t in others.items() if t < ours]
    return [f"- {work}: {', '.join(ahead)}."] if ahead else []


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
            "Our time as a multiple of each peer's that is shorter. Data that needs the exact "
            "kernel is set against the peers' times on plain data of its shape."
        )
    yield "\n".join(found) or "No peer was faster in this run."

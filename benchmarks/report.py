"""Print the tables of a benchmark run: ``python benchmarks/report.py results.json``."""

import json
import sys
from collections import defaultdict
from pathlib import Path

import limits

OURS = "linreg_fast"


class Results:
    """The best time and the peak memory of each contender in each race."""

    def __init__(self, path):
        run = json.loads(Path(path).read_text())
        self.machine = run["machine_info"]
        self.times = defaultdict(lambda: defaultdict(dict))
        self.memory = defaultdict(lambda: defaultdict(dict))
        self.facts = {}
        for entry in run["benchmarks"]:
            info = entry["extra_info"]
            group, label = info["group"], info["label"]
            name = info["contender"].partition(" / ")[0]
            times = self.times[group][label]
            if entry["stats"]["min"] < times.get(name, float("inf")):
                times[name] = entry["stats"]["min"]
                self.memory[group][label][name] = info.get("memory")
            self.facts[group, label] = self.info = info

    def limit(self, name):
        return min(times[f"limit: {name}"] for times in self.times["peers"].values())

    @property
    def bandwidth(self):
        return limits.READ_BYTES / self.limit("read")

    @property
    def peak_flops(self):
        return limits.FLOPS / self.limit("flops")

    def floor(self, n_rows, n_features):
        """The larger of the times to read the data and to do its products at peak rate."""
        values = n_rows * (n_features + 1)
        return max(8 * values / self.bandwidth, values * (n_features + 2) / self.peak_flops)


def table(header, rows):
    rule = ["---"] + ["---:"] * (len(header) - 1)
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in [header, rule, *rows])


def ms(seconds):
    return f"{seconds * 1000:,.{1 if seconds < 0.1 else 0}f}"


def peers_of(times):
    return {name: t for name, t in times.items() if name != OURS and not name.startswith("limit")}


def headline(results):
    rows = []
    for label, times in results.times["peers"].items():
        facts, ours, peers = results.facts["peers", label], times[OURS], peers_of(times)
        fastest = min(peers, key=peers.get)
        share = results.floor(facts["n_rows"], facts["n_features"]) / ours
        ratios = f"{peers[fastest] / ours:.2f}", fastest, f"{times['lstsq'] / ours:.1f}"
        rows.append([label, ms(ours), f"{share:.0%}", *ratios])
    header = ["rows × columns", "ms", "share of the limit", "× fastest peer", "which", "× lstsq"]
    return table(header, rows)


def by_contender(races, cell):
    """A row per contender and a column per race."""
    names = {n: None for race in reversed(races.values()) for n in race if "limit" not in n}
    rows = [[n, *(cell(race, n) if n in race else "" for race in races.values())] for n in names]
    return table(["", *races], rows)


def megabytes(race, name):
    return "" if race[name] is None else f"{race[name] / 1e6:,.1f}"


def main(path):
    results = Results(path)
    cpu, info = results.machine["cpu"]["brand_raw"], results.info
    print(f"\n{cpu}, {info['kernel']} kernel, {info['threads']} threads")
    if "peers" in results.times:
        print(f"Limits: {results.bandwidth / 1e9:.1f} GB/s, {results.peak_flops / 1e9:.0f} GFLOP/s")
        print("\n" + headline(results))
        print("\nMilliseconds\n" + by_contender(results.times["peers"], lambda r, n: ms(r[n])))
    if "variants" in results.times:
        relative = by_contender(results.times["variants"], lambda r, n: f"{r[n] / r['plain']:.2f}")
        print("\nTime against plain data\n" + relative)
        print("\nMB beyond the input\n" + by_contender(results.memory["variants"], megabytes))


if __name__ == "__main__":
    main(sys.argv[1])

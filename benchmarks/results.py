"""pytest-benchmark's JSON, by group, race and contender."""

import json
import statistics
from collections import defaultdict
from pathlib import Path

import limits
from linreg_fast._bench.peers import OURS

# Contenders that are our own fit of other data, and so nobody's peer.
NOT_PEERS = (OURS, "noise of that shape", "10 × the size")


class Seconds(float):
    """The best of some rounds, which also knows their median. A first call is no typical round."""

    def __new__(cls, rounds, first=float("inf")):
        best = super().__new__(cls, min(first, *rounds))
        best.median = statistics.median(rounds)
        return best


class Results:
    def __init__(self, path):
        run = json.loads(Path(path).read_text())
        self.machine, self.date = run["machine_info"], run["datetime"][:10]
        # group -> race -> contender -> figure. A contender counts with its best variant.
        self.times, self.memory, self.exact, self.wrong, self.digits = (
            defaultdict(lambda: defaultdict(dict)) for _ in range(5)
        )
        self.limits = {}  # "read" or "flops" -> seconds
        self.facts, firsts, rounds = {}, {}, defaultdict(list)
        for entry in run["benchmarks"]:
            info = entry["extra_info"]
            group, label, variant = key = info["group"], info["label"], info["contender"]
            name = variant.partition(" / ")[0]
            if group == "digits":
                found = self.digits[group][label]
                found[name] = max(info["digits"], found.get(name, 0))
            elif "limit" in info:
                best = self.limits.get(info["limit"], float("inf"))
                self.limits[info["limit"]] = min(entry["stats"]["min"], best)
            else:
                firsts.setdefault(key, info)
                rounds[key] += entry["stats"]["data"]
                self.facts[group, label] = self.facts.get((group, label), {}) | info
                self.info = info
        for (group, label, variant), first in firsts.items():
            name = variant.partition(" / ")[0]
            seconds = Seconds(rounds[group, label, variant], first["first"])
            if seconds < self.times[group][label].get(name, float("inf")):
                self.times[group][label][name] = seconds
                self.memory[group][label][name] = first.get("memory")
                self.exact[group][label][name] = first.get("exact")
                self.wrong[group][label][name] = first.get("wrong")

    @property
    def bandwidth(self):
        return limits.READ_BYTES / self.limits["read"]

    @property
    def peak_flops(self):
        return limits.FLOPS / self.limits["flops"]

    def shape(self, group, label):
        return self.facts[group, label]["n_rows"], self.facts[group, label]["n_features"]

    def share(self, group, label):
        """The longer of reading the data and doing its products at peak rate, over our time."""
        n, p = self.shape(group, label)
        floor = max(8 * n * (p + 1) / self.bandwidth, n * (p + 1) * (p + 2) / self.peak_flops)
        return floor / self.times[group][label][OURS]

    def ours(self, group, label):
        """Our times, by what the report calls each: the race's label and our way of running it."""
        times = self.times[group][label].items()
        return {label + n.removeprefix(OURS): t for n, t in times if n.startswith(OURS)}

    def peers(self, group, label):
        """The peers' times, from the fastest."""
        times = self.times[group][label]
        return {n: times[n] for n in sorted(times, key=times.get) if not n.startswith(NOT_PEERS)}

    def fastest_peer(self, group, label):
        """Its name, and its time over ours."""
        name, seconds = next(iter(self.peers(group, label).items()))
        return name, seconds / self.times[group][label][OURS]

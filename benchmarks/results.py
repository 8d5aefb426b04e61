"""pytest-benchmark's JSON, by group, race and contender."""

import json
from collections import defaultdict
from pathlib import Path

import limits
from linreg_fast._bench.peers import OURS


class Results:
    def __init__(self, path):
        run = json.loads(Path(path).read_text())
        self.machine, self.date = run["machine_info"], run["datetime"][:10]
        # group -> race -> contender -> figure. A contender counts with its best variant.
        self.times, self.memory, self.exact, self.wrong, self.digits = (
            defaultdict(lambda: defaultdict(dict)) for _ in range(5)
        )
        self.facts, self.limits, firsts = {}, {}, {}
        for entry in run["benchmarks"]:
            info = entry["extra_info"]
            group, label, variant = info["group"], info["label"], info["contender"]
            name = variant.partition(" / ")[0]
            if group == "digits":
                found = self.digits[group][label]
                found[name] = max(info["digits"], found.get(name, 0))
                continue
            first = firsts.setdefault((group, label, variant), info)
            seconds = min(entry["stats"]["min"], info.get("first", float("inf")))
            if name.startswith("limit: "):
                name = name.removeprefix("limit: ")
                self.limits[name] = min(seconds, self.limits.get(name, seconds))
            elif seconds < self.times[group][label].get(name, float("inf")):
                self.times[group][label][name] = seconds
                self.memory[group][label][name] = first.get("memory")
                self.exact[group][label][name] = first.get("exact")
                self.wrong[group][label][name] = first.get("wrong")
            self.facts[group, label] = self.info = info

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

    def fastest_peer(self, group, label):
        """Its name, and its time over ours."""
        times = self.times[group][label]
        name = min((n for n in times if n != OURS and "noise" not in n), key=times.get)
        return name, times[name] / times[OURS]

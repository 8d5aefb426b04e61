"""The last runs of the survey, from which the report takes its losses."""

import json
import statistics
from pathlib import Path

from linreg_fast._native import dispatch

# A loss counts from this ratio on, in a call of at least so many seconds.
LOSS, NOTICEABLE = 1.5, 1e-3

RUNS, N_KEPT = Path(__file__).with_name("runs.json"), 3


def runs():
    return json.loads(RUNS.read_text()) if RUNS.exists() else []


def keep(seed, timed):
    """``timed`` has each call's label, our time and the other's."""
    jobs = {}
    for label, ours, theirs in timed:
        calls, losses, worst = jobs.get(job := label.partition(":")[0], (0, 0, (0, 0)))
        own = round(ours / theirs, 2), round(1e3 * ours, 1)
        jobs[job] = calls + 1, losses + (ours > LOSS * theirs), max(worst, own)
    median = round(statistics.median(ours / theirs for _, ours, theirs in timed), 2)
    run = {"seed": seed, "kernel": dispatch.current(), "median": median, "jobs": jobs}
    lines = map(json.dumps, [*runs(), run][-N_KEPT:])
    RUNS.write_text("[\n" + ",\n".join(lines) + "\n]\n")

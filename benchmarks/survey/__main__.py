"""Print the calls on which we are slowest, beside the obvious code."""

import argparse
import cProfile
import itertools
import pstats
import secrets
import statistics
import sys
import tempfile
import time
from pathlib import Path

import linreg_fast as lf
from survey.record import LOSS, NOTICEABLE, keep
from survey.running import JOBS, TOLERANCE, Case


def arguments():
    parser = argparse.ArgumentParser("survey", description=__doc__)
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--only", default="", help="the jobs whose names have this text")
    parser.add_argument("--case", type=int, nargs="+", help="time and profile these of the seed")
    parser.add_argument("--keep", action="store_true", help="record the run for the report")
    return parser.parse_args()


def line(number, label, ours, theirs):
    return f"{ours / theirs:6.2f} {1e3 * ours:9.1f} {1e3 * theirs:9.1f} {number:5}  {label}"


def main(options, folder):
    lf.show_config()
    print(f"Seed {options.seed}", flush=True)
    end, timed, faults = time.monotonic() + 60 * options.minutes, [], []
    for number in options.case or itertools.takewhile(
        lambda _: time.monotonic() < end, itertools.count()
    ):
        if options.only not in JOBS[number % len(JOBS)].__name__:
            continue
        label = ""
        try:
            case = Case.drawn(options.seed, number, folder)
            label = case.label
            if not (gap := case.disagreement()) <= TOLERANCE:
                faults.append(f"{number:5}  {label}: the answers differ by {gap:.2g}")
        except Exception as error:  # the other cases are still of use
            faults.append(f"{number:5}  {label}: {error!r}")
            continue
        timed.append((number, label, *case.times()))
        if options.case:
            print(line(*timed[-1]))
            (profile := cProfile.Profile()).runcall(case.ours)
            pstats.Stats(profile).strip_dirs().sort_stats("tottime").print_stats(10)

    timed.sort(key=lambda own: own[3] / own[2])
    noticeable = [own for own in timed if own[2] >= NOTICEABLE]
    losses = [own for own in noticeable if own[2] > LOSS * own[3]]
    print(f"{len(timed)} calls, of which {len(noticeable)} take over a millisecond.")
    if noticeable:
        median = statistics.median(ours / theirs for *_, ours, theirs in noticeable)
        print(f"Of those, the median takes {median:.2f} of the other's time.")
        print(f"{len(losses)} take over {LOSS} times as long.\n ratio  ours, ms theirs, ms case")
    print(*(line(*own) for own in noticeable[: max(len(losses), 5)]), *faults, sep="\n")
    if options.keep:
        keep(options.seed, [own[1:] for own in noticeable])
    return bool(faults)


with tempfile.TemporaryDirectory() as scratch:
    sys.exit(main(arguments(), Path(scratch)))

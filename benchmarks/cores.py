"""Print how much quicker each kind of call gets on 2, 4, 8, ... threads.

It runs by itself, with no peers, so that a machine with many cores is needed only for a minute.
"""

import math
import os
import time

import pyarrow as pa

import linreg_fast as lf
import races_everyday as everyday
import races_inference as inference
import races_many as many
import races_panels as panels
import races_sources as sources
from cells import ms
from limits import READ_PATTERNS, Limits
from linreg_fast._bench import peers, table
from linreg_fast._core.cpus import thread_count
from race import wait_until_idle
from races_ols import gaussian, shape_label
from results import Seconds

TURNS, ROUNDS = 3, 3
THREAD_COUNTS = (*(1 << k for k in range((thread_count() - 1).bit_length())), thread_count())


def on_threads(n_threads):
    """Our default follows the variable. pyarrow has a pool of its own."""
    os.environ["OMP_NUM_THREADS"] = str(n_threads)
    pa.set_cpu_count(n_threads)


def labelled_works():
    clustered, labelled = inference.with_clusters(), many.labelled()
    yield "HC1, 1e6 × 10", inference.ours("HC1", False)(*clustered)
    yield "10,000 clusters, 1e6 × 10", inference.ours("cluster", False)(*clustered)
    yield "10,000 groups, 1e6 × 5", many.our_groups(*labelled)
    yield "10,000 absorbed levels, clustered, 1e6 × 5", many.our_effects(*labelled)
    yield "Worker, year and random firm, 1e6 × 5", panels.ours(*panels.panel("random"))
    homes = everyday.homes(10**6)[0].astype({"town": "category", "kind": "category"})
    yield "Two categories, 1e6 rows", lambda: lf.ols("price ~ area + age + town + kind", data=homes)


def works():
    """Each kind of work, and the calls whose best counts for it."""
    limits = Limits()
    reads = [lambda how=how: limits.read(thread_count(), *how) for how in READ_PATTERNS]
    yield "The machine: reading 1 GiB", *reads
    yield "The machine: multiply-adds", lambda: limits.multiply_add(thread_count())
    for shape in (10**6, 10), (10**7, 10), (10**6, 100), (10**5, 500):
        yield shape_label(*shape), peers.ours(*gaussian(*shape))
    yield "Window of 250, 1e6 × 5", many.our_windows(*many.labelled())
    yield "Products and logarithms, 1e6 rows", everyday.our_formula(*everyday.positive_columns())
    yield from labelled_works()
    yield "CSV, 1e6 × 11", everyday.our_csv(*everyday.csv_file())
    yield "Parquet, 1e7 × 11", sources.fit(*sources.parquet_folder(10**7))


def best_times(*calls):
    best = dict.fromkeys(THREAD_COUNTS, math.inf)
    for n_threads in THREAD_COUNTS * TURNS:
        on_threads(n_threads)
        wait_until_idle()
        for call in calls * ROUNDS:
            start = time.perf_counter()
            call()
            best[n_threads] = min(best[n_threads], time.perf_counter() - start)
    return best


def row(label, *calls):
    alone, *shared = best_times(*calls).values()
    return [label, ms(Seconds([alone])), *(f"{alone / seconds:.1f}" for seconds in shared)]


if __name__ == "__main__":
    lf.show_config()
    print(table(["Work", "ms on 1", *THREAD_COUNTS[1:]], [row(*work) for work in works()]))

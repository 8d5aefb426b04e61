"""Write the report: ``python benchmarks/report.py results.json report.md``.

It has a section for each group of races that ran. The tables are printed too.
"""

import sys
from importlib import metadata
from math import nan
from pathlib import Path

import charts
from linreg_fast._bench import table
from linreg_fast._bench.peers import OURS
from results import Results

LIBRARIES = "linreg_fast numpy scipy scikit-learn scikit-learn-intelex statsmodels polars polars-ds"
LIBRARIES += " pyfixest within-py glum pandas pyarrow"

METHOD = """\
`make bench` writes this page, and each table is from one run; `make bench ONLY=peers` runs a part
and writes to `build/`. To try one shape on your machine, run `linreg-fast bench --rows N --cols P`.

- We time the whole default call, `lf.ols(X, y)`, on float64 in C order.
- Each peer gets the data in its own best form (column order, a column of ones, a Polars frame),
  prepared outside the timing. Where a peer has several forms or solvers, its best counts.
  polars-ds runs with `singular_x_tol=0`, since by default it gives no answer on several sets.
- Contenders take turns in one process. Each call against a peer follows a pause of 0.3 s, since
  BLAS and TBB workers keep spinning after theirs. The best time counts, and answers are checked.
- The sweeps over widths and threads run twice, minutes apart.
- The machine's limit is the longer of reading the data once and doing n(p+1)(p+2) operations at
  the peak FMA rate, both measured on all threads in the same run.
- Memory is the rise in the process's peak resident size during the first call.
- On a shared machine, times differ by a tenth or more from run to run."""


def ms(seconds):
    return f"{seconds * 1000:,.{2 if seconds < 0.002 else 1 if seconds < 0.1 else 0}f}"


def megabytes(size):
    return "" if size is None else f"{max(size, 0) / 1e6:,.1f}"


def grid(races, cell):
    """A row per contender and a column per race."""
    names = {name: None for race in sorted(races.values(), key=len)[::-1] for name in race}
    rows = [[n, *(cell(label, n) if n in races[label] else "" for label in races)] for n in names]
    return table(["", *races], rows)


def times_grid(results, group):
    return grid(results.times[group], lambda label, name: ms(results.times[group][label][name]))


def peers(results, chart):
    rows = []
    for label, times in results.times["peers"].items():
        name, ratio = results.fastest_peer("peers", label)
        share, lstsq = results.share("peers", label), times["lstsq"] / times[OURS]
        rows.append([label, ms(times[OURS]), f"{share:.0%}", f"{ratio:.2f}", name, f"{lstsq:.1f}"])
    yield "## Least squares"
    yield table(
        ["rows × columns", "ms", "of the limit", "× fastest peer", "which", "× lstsq"], rows
    )
    yield "Milliseconds:"
    yield times_grid(results, "peers")
    if "rows" in results.times:
        yield times_grid(results, "rows")
        yield chart(charts.time_by_size)


def losses(results, _):
    found = [
        f"- {label}: {name} takes {ratio:.2f} of our time."
        for group in ("peers", "rows", "flights", "categories", "models")
        for label in results.times.get(group, ())
        for name, ratio in [results.fastest_peer(group, label)]
        if ratio < 1
    ]
    yield "## Where we lose"
    yield "\n".join(found) or "No peer was faster in this run."


def digits(results, chart):
    found = results.digits["digits"]
    yield "## Correct digits"
    yield (
        "In the worst coefficient of NIST's Statistical Reference Datasets that have an intercept, "
        "at default settings. Rounding the inputs to float64 leaves Filip 7.6 digits."
    )
    yield grid(found, lambda label, name: f"{found[label][name]:.1f}")
    if "1e6 × 10" in results.times.get("peers", ()):
        yield chart(charts.speed_and_accuracy)


def widths(results, chart):
    shares = {label: results.share("widths", label) for label in results.times["widths"]}
    worst = min(shares, key=shares.get)
    yield "## Every width"
    yield (
        "About 160 MB in an odd number of rows, and at least 20 rows per column. The lowest share "
        f"of the limit is {shares[worst]:.0%}, at {worst} columns."
    )
    yield chart(charts.share_by_width)


def variants(results, _):
    times, exact = results.times["variants"], results.exact["variants"]

    def cell(label, name):
        ratio = f"{times[label][name] / times[label]['plain']:.2f}"
        return ratio + ("*" if exact[label][name] else " ")

    yield "## Other data"
    yield (
        "Time against plain data of the same shape. A star marks data that went to the exact "
        "kernel, which takes four instructions for a product. One huge row is its worst case: the "
        "fast kernel has read every row by then. Weights add half to the bytes of one feature."
    )
    yield grid(times, cell)


def flights(results, _):
    ran = [label for label, exact in results.exact["flights"].items() if exact[OURS]]
    times, wrong = results.times["flights"], results.wrong["flights"]
    yield "## A real table"
    yield (
        "Milliseconds for the 327,346 complete flights of nycflights13, in date order. The exact "
        f"kernel ran for {'; '.join(ran) or 'none of them'}. A cross marks an answer that is not "
        "that of lstsq and ours."
    )
    yield grid(times, lambda label, n: ms(times[label][n]) + (" ✗" if wrong[label][n] else ""))


def categories(results, _):
    rows = []
    for label, times in results.times["categories"].items():
        name, ratio = results.fastest_peer("categories", label)
        size = megabytes(results.memory["categories"][label][OURS])
        peer = name + (" ✗" if results.wrong["categories"][label][name] else "")
        rows.append([label, ms(times[OURS]), size, peer, ms(times[name]), f"{ratio:.1f}"])
    yield "## Categories"
    yield (
        "The whole call from a pandas frame of the flights: three numbers, and origin, carrier, "
        "month and destination as categoricals. Our OLS includes its standard errors. A cross "
        "marks an answer that differs from ours in the first six digits."
    )
    yield table(["work", "ms", "MB", "peer", "its ms", "ratio"], rows)


def variations(results, _):
    rows = [
        [label, name, ms(t), f"{t / next(iter(times.values())):.2f}"]
        for label, times in results.times["categories, varied"].items()
        for name, t in times.items()
    ]
    yield "What standard errors add to thousands of columns, and what text adds to the labels:"
    yield table(["data", "work", "ms", "× the first"], rows)


def memory(results, chart):
    used = results.memory["variants"]
    shown = {label: {n: used[label][n] for n in ("plain", "float32", "int32")} for label in used}
    yield "## Memory"
    yield "Our MB beyond the input:"
    yield grid(shown, lambda label, name: megabytes(used[label][name]))
    if results.memory.get("peers", {}).get("1e7 × 10", {}).get(OURS) is not None:
        yield chart(charts.memory)


def threads(results, chart):
    yield "## Threads"
    yield "Milliseconds by the number of threads:"
    yield times_grid(results, "threads")
    yield chart(charts.threads)


def models(results, _):
    rows = []
    for label, times in results.times["models"].items():
        name, ratio = results.fastest_peer("models", label)
        size = megabytes(results.memory["models"][label][OURS])
        rows.append([label, ms(times[OURS]), size, name, ms(times[name]), f"{ratio:.1f}"])
    yield "## Other models"
    yield table(["work", "ms", "MB", "peer", "its ms", "ratio"], rows)
    yield "The summary of statsmodels includes tests on the residuals; ours by default does not."


def panels(results, _):
    rows = []
    for label, times in results.times["panels"].items():
        ours, used, large = times[OURS], results.memory["panels"][label], "10 × the size"
        ratios = [f"{times.get(n, nan) / ours:.1f}" for n in ("within-py", "pyfixest", large)]
        rows.append([label, ms(ours), megabytes(used[OURS]), *ratios, megabytes(used[large])])
    yield "## Several absorbed effects"
    yield (
        "The whole call from a pandas frame with integer labels, classical errors included: "
        "1e6 × 5, with 100,000 workers for 10 years and 4,347 firms. A *random* firm is drawn "
        "for each row. A *chained* one is the row's number modulo the firms. With *sticky* firms "
        "5% move each year, 99% of them within one of 50 regions, and sizes are log-normal. "
        "The time of within-py is that of `solve_batch`, which only takes out the effects. On "
        "the last two, pyfixest uses its `LsmrDemeaner`. The larger panel has ten times the rows, "
        "workers and firms."
    )
    headings = "× within-py", "× pyfixest", "larger: × the time", "its MB"
    yield table(["effects", "ms", "MB", *headings], rows)


def scaling(results, _):
    times, used = results.times["scaling"], results.memory["scaling"]
    yield "## Groups, windows and effects as they grow"
    yield "From 1e6 × 5: milliseconds, and MB with the outputs."
    yield grid(times, lambda label, n: f"{ms(times[label][n])} ms, {megabytes(used[label][n])} MB")


def sources(results, _):
    rows = [
        [label, name, ms(t), f"{t / next(iter(times.values())):.2f}", megabytes(used[name])]
        for label, times in results.times["sources"].items()
        for used in [results.memory["sources"][label]]
        for name, t in times.items()
    ]
    yield "## Frames and files"
    yield table(["data", "read by or from", "ms", "× the first", "MB"], rows)


def importing(results, _):
    yield "## Import"
    yield "Milliseconds to start Python and import:"
    yield table(
        ["", "ms"], [[name, ms(t)] for name, t in results.times["import"]["import"].items()]
    )


SECTIONS = [
    ("peers", peers),
    ("peers", losses),
    ("digits", digits),
    ("widths", widths),
    ("variants", variants),
    ("flights", flights),
    ("categories", categories),
    ("categories, varied", variations),
    ("variants", memory),
    ("threads", threads),
    ("models", models),
    ("panels", panels),
    ("scaling", scaling),
    ("sources", sources),
    ("import", importing),
]


def hardware(results):
    cpu, info = results.machine["cpu"], results.info
    names = {d.name.replace("polars_", "polars-"): d.version for d in metadata.distributions()}
    versions = ", ".join(f"{name} {names[name]}" for name in LIBRARIES.split() if name in names)
    text = (
        f"{cpu['brand_raw']} (family {cpu.get('family')}, model {cpu.get('model')}), "
        f"{info['threads']} threads, the {info['kernel']} kernel, on {results.date}."
    )
    if results.limits:
        text += f" Limits: {results.bandwidth / 1e9:.1f} GB/s and"
        text += f" {results.peak_flops / 1e9:.0f} GFLOP/s."
    return f"{text}\n\nPython {results.machine['python_version']}, {versions}."


def main(source, destination):
    results, destination = Results(source), Path(destination)
    ran = {*results.times, *results.digits} - (set() if results.limits else {"widths"})

    def chart(function):
        return charts.save(function, results, destination.parent / "charts")

    parts = ["# Benchmarks", hardware(results)]
    parts += [
        part for group, section in SECTIONS if group in ran for part in section(results, chart)
    ]
    print("\n\n".join(part for part in parts if not part.startswith("![")))
    destination.write_text("\n\n".join([*parts, "## Method", METHOD]) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Write the report: ``python benchmarks/report.py results.json report.md``.

It has a section for each group of races that ran. The tables are printed too.
"""

import sys
from importlib import metadata
from pathlib import Path

import charts
import linreg_fast as lf
from cells import SPREAD
from race import IDLE, LOOP
from results import Results
from sections import SECTIONS

LIBRARIES = "linreg_fast numpy scipy scikit-learn scikit-learn-intelex statsmodels polars polars-ds"
LIBRARIES += " pyfixest within-py fereg duckdb glum adelie himalaya numbagg pandas pyarrow"

READING = "A ratio is the other's time over ours. [Threads](threads.md) says what more cores give."

METHOD = f"""\
`make bench` writes this page, and each table is from one run; `make bench ONLY=peers` runs a part
and writes to `build/`. To try one shape on your machine, run `linreg-fast bench --rows N --cols P`.

- We time the whole default call, `lf.ols(X, y)`, on float64 in C order.
- Each peer gets the data in its own best form (column order, a column of ones, a Polars frame),
  prepared outside the timing. Where a peer has several forms or solvers, its best counts.
  polars-ds runs with `singular_x_tol=0`, since by default it gives no answer on several sets.
- Contenders take turns in one process, and answers are checked. BLAS and TBB workers keep spinning
  after a call, so each call against a peer waits until the process has been idle for {IDLE} s.
  The longer a call, the fewer its rounds, down to two.
- Small fits and single predictions are timed in a warm loop, for every contender: a round is the
  mean of as many calls as fill {LOOP} s.
- The best round counts, in times and in ratios. Where the median round is over {SPREAD} times the
  best, both are shown, as best–median.
- The sweep over widths runs twice, minutes apart.
- The machine's limit is the longer of reading the data once and doing n(p+1)(p+2) operations at
  the peak FMA rate, both measured on all threads in the same run.
- Memory is the rise in the process's peak resident size during the first call, once the
  allocators have given back what earlier calls freed.
- On a shared machine, times differ by a tenth or more from run to run."""


def hardware(results):
    cpu, info = results.machine["cpu"], results.info
    names = {d.name.replace("polars_", "polars-"): d.version for d in metadata.distributions()}
    names["linreg_fast"] = lf.__version__  # an editable install's record may be older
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
    ran = {None, *results.times, *results.digits} - (set() if results.limits else {"widths"})

    def chart(function):
        return charts.save(function, results, destination.parent / "charts")

    parts = ["# Benchmarks", hardware(results), READING]
    parts += [
        part for group, section in SECTIONS if group in ran for part in section(results, chart)
    ]
    print("\n\n".join(part for part in parts if not part.startswith("![")))
    destination.write_text("\n\n".join([*parts, "## Method", METHOD]) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])

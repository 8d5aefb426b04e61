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
`make bench` writes this page from one run; `make bench ONLY=peers` writes a part to `build/`. To
try one shape, run `linreg-fast bench --rows N --cols P`.

- We time the whole default call on float64 in C order. Each peer gets the data in its own best
  form, prepared outside the timing, and its best solver counts. polars-ds has
  `singular_x_tol=0`, or it would give no answer on several sets.
- Contenders take turns in one process, and answers are checked. BLAS and TBB workers spin after
  a call, so each call against a peer waits for {IDLE} s of idleness. Long calls get fewer
  rounds, down to two; the sweep over widths runs twice.
- For small fits and single predictions, a round is the mean of a warm loop of {LOOP} s.
- The best round counts. A median over {SPREAD} times that is shown too, as best–median. Times
  differ by a tenth or more from run to run.
- The machine's limit is the longer of reading the data once and doing n(p+1)(p+2) operations at
  the peak FMA rate, both measured on all threads.
- Memory is the rise in peak resident size during the first call, once the allocators have given
  back what was freed."""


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

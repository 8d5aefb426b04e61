"""Compare with lstsq and whichever peers are installed, on the user's own machine."""

import platform
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from linreg_fast._bench import peers
from linreg_fast._config import __version__
from linreg_fast._core.cpus import thread_count
from linreg_fast._native import dispatch
from linreg_fast._sums.schema import check_width

# Seconds before each call. BLAS and TBB workers keep spinning after theirs.
PAUSE = 0.3


def compare(n_rows: int, n_features: int, rounds: int) -> dict[str, Any]:
    """Each library's best time, and how far its coefficients are from ours."""
    if n_features < 1 or n_rows <= n_features + 1 or rounds < 1:
        raise ValueError("a benchmark needs a column, a round, and more rows than parameters")
    check_width(n_features, 1)
    X, y = peers.gaussian(n_rows, n_features)
    expected = peers.ours(X, y)()
    best: dict[str, tuple[float, float]] = {}
    for _ in range(rounds):
        for variant, prepare in peers.contenders(n_features).items():
            try:
                call = prepare(X, y)
            except ImportError:
                continue
            time.sleep(PAUSE)
            start = time.perf_counter()
            answer = call()
            result = time.perf_counter() - start, float(np.max(abs(answer - expected)))
            name = variant.partition(" / ")[0]
            best[name] = min(result, best.get(name, result))
    ours = best[peers.OURS][0]
    return {
        "rows": n_rows,
        "cols": n_features,
        "rounds": rounds,
        "version": __version__,
        "machine": platform.machine(),
        "kernel": dispatch.current(),
        "threads": thread_count(),
        "results": [
            {"library": name, "seconds": seconds, "ratio": seconds / ours, "difference": difference}
            for name, (seconds, difference) in sorted(best.items(), key=lambda item: item[1])
        ],
    }


def as_markdown(run: dict[str, Any]) -> str:
    rows = [
        [r["library"], f"{r['seconds'] * 1000:,.2f}", f"{r['ratio']:.1f}", f"{r['difference']:.0e}"]
        for r in run["results"]
    ]
    return (
        f"{run['rows']:,} rows × {run['cols']:,} columns of float64, best of {run['rounds']}; "
        f"{run['kernel']} kernel, {run['threads']} thread(s)\n\n"
    ) + table(["library", "ms", "× linreg_fast", "largest difference from ours"], rows)


def table(header: Sequence[object], rows: Sequence[Sequence[object]]) -> str:
    """A Markdown table whose columns line up as plain text too."""
    cells = [[str(cell) for cell in row] for row in (header, *rows)]
    first, *widths = (max(3, *map(len, column)) for column in zip(*cells, strict=True))
    cells.insert(1, ["-" * first, *("-" * (width - 1) + ":" for width in widths)])
    lines = ([row[0].ljust(first), *map(str.rjust, row[1:], widths)] for row in cells)
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)

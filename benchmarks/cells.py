"""How the report writes its figures."""

from linreg_fast._bench import table

# A time is shown with the median of its rounds when that is over this many times the best.
SPREAD = 1.25


def in_units(seconds, per_second):
    def text(value):
        value *= per_second
        return f"{value:,.{2 if value < 2 else 1 if value < 100 else 0}f}"

    noisy = seconds.median > SPREAD * seconds
    return f"{text(seconds)}–{text(seconds.median)}" if noisy else text(seconds)


def ms(seconds):
    return in_units(seconds, 1e3)


def microseconds(seconds):
    return in_units(seconds, 1e6)


def with_unit(seconds):
    return f"{microseconds(seconds)} µs" if seconds < 1e-3 else f"{ms(seconds)} ms"


def multiple(ratio):
    return f"{ratio:.{3 if ratio < 0.1 else 2 if ratio < 10 else 1}f}"


def megabytes(size):
    return "" if size is None else f"{max(size, 0) / 1e6:,.1f}"


def grid(races, cell, *more_rows):
    """A row per contender and a column per race."""
    names = {name: None for race in sorted(races.values(), key=len)[::-1] for name in race}
    rows = [[n, *(cell(label, n) if n in races[label] else "" for label in races)] for n in names]
    return table(["", *races], [*rows, *more_rows])

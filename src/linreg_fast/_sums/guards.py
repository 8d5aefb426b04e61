"""What every model refuses or warns of, whichever way its rows are summed."""

import numpy as np

from linreg_fast._core.errors import DataError, TooFewRows
from linreg_fast._core.types import Floats
from linreg_fast._kernels import LARGEST_SQUARES, SMALLEST_SQUARES
from linreg_fast._sums.schema import Schema

# What the sums of all groups, levels or clusters, or of one window's rows, may take.
MAX_BYTES = 8 << 30


def check_memory(count: int, doubles_each: int, what: str, most: int = MAX_BYTES) -> None:
    if 8 * count * doubles_each > most:
        raise DataError(
            f"the sums of {count:,} {what} would need {8 * count * doubles_each / 2**30:,.1f} GiB, "
            f"and the limit is {most >> 30} GiB; fit fewer, or fewer columns, at a time"
        )


def check_count(n_obs: float) -> None:
    if n_obs >= 2**63:
        raise DataError(
            f"the frequency weights add up to {n_obs:.3g}, and a count must be under 2**63; "
            'weights that are not counts need weights_type="analytic"'
        )


def no_rows(schema: Schema, n_dropped: int = 0) -> DataError:
    if n_dropped:
        return TooFewRows(f"no rows to fit: all {n_dropped:,} had a missing value or no weight")
    return TooFewRows("no rows to fit" + ": the weights are all zero" * bool(schema.weights_type))


def too_few_for_all() -> DataError:
    return DataError("every target has fewer rows than the model has parameters")


def out_of_range(schema: Schema, column: int, too: str, values: str) -> DataError:
    """``too`` is "large" or "small", and ``values`` says which of the column's are."""
    name = schema.columns[column]
    weights = ", or the weights," if schema.weights_type else ""
    return DataError(
        f"column {name!r} ({values}) is too {too} for its squares to be summed in float64; "
        f"rescale it{weights} so that its values lie between about 1e-120 and 1e120"
    )


def check_peaks(schema: Schema, peaks: Floats) -> None:
    """Raise if squares would leave float64, given each column's largest size, weights last."""
    sizes, weight = (peaks[:-1], peaks[-1]) if schema.weights_type else (peaks, 1.0)
    if weight == 0:
        raise no_rows(schema)
    with np.errstate(over="ignore", under="ignore"):
        squares = weight * sizes * sizes
    outside = (squares >= LARGEST_SQUARES) | ((squares < SMALLEST_SQUARES) & (sizes > 0))
    for j in np.flatnonzero(outside)[:1]:
        too = "large" if squares[j] > 1 else "small"
        raise out_of_range(schema, int(j), too, f"up to {sizes[j]:.3g}")

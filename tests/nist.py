"""Read NIST's Statistical Reference Datasets for linear least squares."""

import os
import re
from fractions import Fraction
from pathlib import Path
from types import SimpleNamespace

import numpy as np

# Public reference data is kept outside the project.
REFERENCE_DATA = Path(
    os.environ.get("TEST_REFERENCE_DATA", Path(__file__).parents[2] / "shared" / "data")
)
DEGREES = {"Pontius": 2, **{f"Wampler{k}": 5 for k in range(1, 6)}, "Filip": 10}
NAMES = ["Norris", "NoInt1", "NoInt2", "Longley", *DEGREES]


def read(name):
    lines = (REFERENCE_DATA / "nist" / f"{name}.dat").read_text().splitlines()
    head = "\n".join(lines[30:60])
    certified = np.array(re.findall(r"B\d+ +(\S+) +(\S+)", head), dtype=float)
    rows = [line.split() for line in lines[60:] if line.strip()]
    powers = range(1, DEGREES.get(name, 1) + 1)
    return SimpleNamespace(
        X=np.array([[float(Fraction(x) ** k) for x in row[1:] for k in powers] for row in rows]),
        y=np.array([float(row[0]) for row in rows]),
        fit_intercept=not name.startswith("NoInt"),
        params=certified[:, 0],
        bse=certified[:, 1],
        rsquared=float(re.search(r"R-Squared +(\S+)", head)[1]),
        hard=name == "Filip",
    )


def digits(values, certified):
    """The correct digits of the worst value, from 0 to 15."""
    error = np.nan_to_num(abs(values / certified - 1), nan=1).max()
    return 0.0 - float(np.log10(np.clip(error, 1e-15, 1)))

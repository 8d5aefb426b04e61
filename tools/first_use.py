"""The main job, for an installed copy that has only its required dependencies.

mypy checks this file too: ``assert_type`` fails if the installed copy shows no types.
"""

import importlib
import importlib.machinery
import subprocess
import sysconfig
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import assert_type

import numpy as np

import linreg_fast as lf

X = np.random.default_rng(0).standard_normal((100_000, 3))
y = 1 + X @ [2.0, -3.0, 0.5] + np.random.default_rng(1).standard_normal(len(X))


def check_files() -> None:
    package = Path(lf.__file__).parent
    assert package.is_relative_to(sysconfig.get_path("platlib")), package
    assert (package / "py.typed").exists()
    suffix = importlib.machinery.EXTENSION_SUFFIXES[0]
    extensions = {path.name.removesuffix(suffix) for path in package.glob(f"*{suffix}")}
    assert extensions == {path.stem for path in package.glob("*.pyi")}, extensions


def check_fit(folder: Path) -> None:
    expected = np.linalg.lstsq(np.c_[np.ones(len(X)), X], y, rcond=None)[0]
    stats = assert_type(lf.accumulate(X[:500], y[:500]), lf.SufficientStats)
    stats.save(folder / "day.npz")
    resumed = lf.SufficientStats.load(folder / "day.npz").update(X[500:], y[500:])
    assert assert_type(resumed.nobs, int) == len(X)
    for fit in lf.ols(X, y), resumed.ols():
        np.testing.assert_allclose(fit.params, expected, rtol=1e-11)
        assert "Intercept" in str(fit.summary())


def check_command() -> None:
    command = Path(sysconfig.get_path("scripts"), "linreg-fast")
    assert b"usage" in subprocess.check_output([command, "--help"])


def check_extras(folder: Path) -> None:
    (folder / "rows.csv").write_text("x,y\n1,2\n2,3\n3,5\n")
    fit = lf.ols(X, y)
    features: list[tuple[str, Callable[[], object]]] = [
        ("formula", lambda: lf.ols("y ~ bs(x, df=4)", data={"x": X[:, 0], "y": y})),
        ("formula", fit.to_frame),
        ("files", lambda: lf.ols(["x"], "y", data=folder / "rows.csv")),
        ("plot", lambda: importlib.import_module("linreg_fast.plot").qq(fit, X, y)),
        ("sklearn", lambda: importlib.import_module("linreg_fast.sklearn")),
    ]
    for extra, feature in features:
        message = "no error"
        try:
            feature()
        except ImportError as error:
            message = str(error)
        assert f"[{extra}]" in message, (extra, message)


if __name__ == "__main__":
    lf.show_config()
    check_files()
    with tempfile.TemporaryDirectory() as folder:
        check_fit(Path(folder))
        check_extras(Path(folder))
    check_command()
    print("The installed copy works.")

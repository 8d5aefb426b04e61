"""What setup.py makes of a user's compiler flags, and which wheels are built."""

import fnmatch
import os
import platform
import runpy
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from unittest import mock

import pytest

ROOT = Path(__file__).parents[1]

# Returns the low parts of two operations in double-double, and whether it can tell a NaN.
PROBE = """
#include "portable.h"
double low_of_sum(double a, double b) { return dd_sum(a, b).lo; }
double low_of_product(double a, double b) { return dd_product(a, b).lo; }
double is_nan(double a, double b) { return a != a; }
"""

USE = """
import ctypes, sys
library, smallest = ctypes.CDLL(sys.argv[1]), 5e-324
def call(name, a, b=0):
    return ctypes.CFUNCTYPE(*[ctypes.c_double] * 3)((name, library))(a, b)
assert call("low_of_sum", 1, 2**-60) == 2**-60
assert call("low_of_product", 1 + 2**-30, 1 + 2**-30) == 2**-60
assert call("is_nan", float("nan"))
assert (smallest * 2).hex() != (0.0).hex(), "the process now flushes small numbers to zero"
"""


@pytest.fixture(params=["gcc", "clang"])
def build(request, tmp_path, monkeypatch):
    """Builds the probe just as setup.py builds an extension, with these environment variables."""
    if sys.platform != "linux" or not shutil.which(request.param):
        pytest.skip(f"needs {request.param} on Linux")
    setuptools = pytest.importorskip("setuptools")
    monkeypatch.chdir(ROOT)
    (tmp_path / "probe.c").write_text(PROBE)

    def build(**variables):
        variables.update(CC=request.param, LDSHARED=f"{request.param} -shared")
        with mock.patch.dict(os.environ, variables):
            with mock.patch("setuptools.setup"), mock.patch("Cython.Build.cythonize"):
                probe = runpy.run_path("setup.py")["extension"](Path("src/probe.pyx"))
            probe.sources = [str(tmp_path / "probe.c")]
            command = setuptools.Distribution({"ext_modules": [probe]}).get_command_obj("build_ext")
            command.build_lib = command.build_temp = str(tmp_path)
            command.ensure_finalized()
            command.run()
        return command.get_ext_fullpath("probe")

    return build


@pytest.mark.parametrize(
    "flags",
    [
        "-O2 -ffast-math",
        "-Ofast",
        "-O2 -funsafe-math-optimizations",
        "-O2 -ffinite-math-only -fassociative-math -freciprocal-math -fno-signed-zeros",
    ],
)
def test_fast_math_changes_neither_our_arithmetic_nor_that_of_the_process(build, flags):
    library = build(CFLAGS=flags, LDFLAGS=flags)
    result = subprocess.run([sys.executable, "-c", USE, library], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_fast_math_that_cannot_be_undone_stops_the_build(build, capfd):
    with pytest.raises(pytest.importorskip("setuptools.errors").CompileError):
        build(LINREG_FAST_CFLAGS="-ffast-math")
    assert "build without -ffast-math" in capfd.readouterr().err


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x87 unit")
@pytest.mark.parametrize("build", ["gcc"], indirect=True)
def test_extended_precision_stops_the_build(build, capfd):
    with pytest.raises(pytest.importorskip("setuptools.errors").CompileError):
        build(CFLAGS="-mfpmath=387")
    assert "-mfpmath=sse" in capfd.readouterr().err


def test_wheels_are_built_for_this_python_but_not_for_its_free_threaded_twin():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    pattern = settings["tool"]["cibuildwheel"]["build"].partition("-{")[0]
    tag = f"cp{sys.version_info.major}{sys.version_info.minor}"
    assert fnmatch.fnmatch(tag, pattern)
    assert not fnmatch.fnmatch(f"{tag}t", pattern)

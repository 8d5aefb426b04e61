"""Kernels that this CPU cannot run are translated by SIMDe, and tested like the others."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from linreg_fast._native import dispatch

ROOT = Path(__file__).parents[2]


def run(*command, **environment):
    result = subprocess.run(
        command, cwd=ROOT, env={**os.environ, **environment}, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout[-6000:] + result.stderr[-3000:]
    return result.stdout


@pytest.mark.slow
def test_the_other_instruction_sets(tmp_path):
    compiler = [os.environ.get("CC", "cc"), "-E", "-"]
    probe = subprocess.run(compiler, input=b"#include <simde/simde-common.h>", capture_output=True)
    if probe.returncode:
        assert not os.environ.get("CI"), "CI must install SIMDe"
        pytest.skip("SIMDe is not installed (Debian: libsimde-dev)")
    native = dispatch.available()
    wanted = os.environ.get("TEST_EMULATE", "").split()
    wanted = wanted or [name for name in ("avx512", "avx2", "neon") if name not in native]
    # SIMDe fuses a multiply-add only where the host can.
    fused = "-mavx2 -mfma" if platform.machine() == "x86_64" and "avx2" in native else ""
    shutil.copytree(ROOT / "src/linreg_fast", tmp_path / "linreg_fast")
    build = ["--build-lib", tmp_path, "--build-temp", tmp_path / "objects", "--force"]
    run(sys.executable, "setup.py", "build_ext", *build, CFLAGS=f"-DLF_SIMDE -Wno-psabi {fused}")
    report = run(
        *(sys.executable, "-m", "pytest", "-q", "-x", "-m", "every_kernel and not slow"),
        *("-p", "no:cacheprovider"),
        PYTHONPATH=str(tmp_path),
        TEST_KERNELS=" ".join(wanted),
    )
    assert " passed" in report

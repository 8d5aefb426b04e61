"""Kernels that this CPU cannot run are translated by SIMDe, and tested like the others."""

import ast
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from linreg_fast._native import dispatch

ROOT = Path(__file__).parents[2]
SOURCE = ROOT / "src" / "linreg_fast"
X86_AND_ARM = "avx512", "avx2", "neon"


def run(*command, **environment):
    result = subprocess.run(
        command, cwd=ROOT, env={**os.environ, **environment}, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout[-6000:] + result.stderr[-3000:]
    return result.stdout


def build_dispatch(folder, emulated, simde):
    """Replace the one extension that holds the kernels, by one that offers these and generic."""
    sets, names = folder / "c" / "instruction_sets", (*emulated, "generic")
    kernels = [f"lf_kernel_{name}" for name in names]
    (sets / "dispatch.c").write_text(f"""
        #include "../api.h"
        int lf_cpu_is_intel;
        extern const lf_kernel {", ".join(kernels)};
        static const lf_kernel *const offered[] = {{&{", &".join(kernels)}, NULL}};
        const lf_kernel *lf_available_kernel(int index) {{ return offered[index]; }}
    """)
    run(sys.executable, "-m", "cython", "-3", "-I", folder.parents[1], folder / "dispatch.pyx")
    sources = [sets / f"{name}.c" for name in (*names, "dispatch")]
    flags = re.search(r"^FLAGS = (.*)", (ROOT / "setup.py").read_text(), re.MULTILINE)[1]
    run(
        *shlex.split(os.environ.get("CC", "cc")),
        *("-shared", "-fPIC", *ast.literal_eval(flags), *simde),
        *(f"-I{folder / 'c'}", f"-I{sysconfig.get_path('include')}", folder / "dispatch.c"),
        *(*sources, "-o", folder / Path(dispatch.__file__).name),
    )


@pytest.mark.slow
def test_the_other_instruction_sets(tmp_path):
    compiler = [os.environ.get("CC", "cc"), "-E", "-"]
    probe = subprocess.run(compiler, input=b"#include <simde/simde-common.h>", capture_output=True)
    if probe.returncode:
        assert not os.environ.get("CI"), "CI must install SIMDe"
        pytest.skip("SIMDe is not installed (Debian: libsimde-dev)")
    native = dispatch.available()
    wanted = os.environ.get("TEST_EMULATE", "").split()
    wanted = wanted or [name for name in X86_AND_ARM if name not in native]
    # SIMDe fuses a multiply-add only where the host can.
    fused = "-mavx2 -mfma" if platform.machine() == "x86_64" and "avx2" in native else ""
    package = shutil.copytree(SOURCE, tmp_path / "linreg_fast")
    build_dispatch(package / "_native", wanted, ["-DLF_SIMDE", "-Wno-psabi", *fused.split()])
    report = run(
        *(sys.executable, "-m", "pytest", "-q", "-x", "-m", "every_kernel and not slow"),
        *("-p", "no:cacheprovider"),
        PYTHONPATH=str(tmp_path),
        TEST_KERNELS=" ".join(wanted),
    )
    assert " passed" in report

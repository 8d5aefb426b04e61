"""Builds the extensions; everything else is in pyproject.toml."""

import os
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

PACKAGE = Path("src/linreg_fast")
SIMD = PACKAGE / "_simd"

# Double-double arithmetic needs every operation rounded as written, so the compiler may not
# fuse or reorder any. Instruction sets are chosen per function, not by a flag.
FLAGS = ["-O3", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math", "-fno-wrapv", "-g0"]


def extension(source: Path) -> Extension:
    kernels = sorted(SIMD.glob("*.c")) if source.stem == "_kernels" else []
    return Extension(
        f"linreg_fast.{source.stem}",
        [str(path) for path in (source, *kernels)],
        include_dirs=[str(SIMD)],
        depends=[str(path) for path in sorted(SIMD.glob("*.h"))],
        extra_compile_args=FLAGS,
    )


setup(
    ext_modules=cythonize(
        [extension(source) for source in sorted(PACKAGE.glob("*.pyx"))],
        build_dir="build/cython",
        include_path=["src"],
        compiler_directives={
            "language_level": 3,
            "boundscheck": False,
            "wraparound": False,
            "cdivision": True,
        },
    ),
    options={"build_ext": {"parallel": os.cpu_count()}},
)

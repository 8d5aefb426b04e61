"""Builds the extensions; everything else is in pyproject.toml."""

import os
import shlex
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import PlatformError

PACKAGE = Path("src/linreg_fast")
C = PACKAGE / "_native" / "c"

# Double-double arithmetic needs every operation rounded as written, so the compiler may not
# fuse or reorder any. Instruction sets are chosen per function, not by a flag.
FLAGS = ["-O3", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math", "-fno-wrapv", "-g0"]
# CFLAGS come before these flags, and so cannot override them. The checks in tools/ need to.
FLAGS += shlex.split(os.environ.get("LINREG_FAST_CFLAGS", ""))


class BuildWithGccOrClang(build_ext):
    def build_extensions(self) -> None:
        if self.compiler.compiler_type == "msvc":
            raise PlatformError(
                "linreg_fast cannot be built with MSVC: its kernels use the attributes and "
                "builtins of GCC and clang. On Windows, install it under WSL."
            )
        super().build_extensions()


def extension(source: Path) -> Extension:
    kernels = sorted(C.rglob("*.c")) if source.stem == "dispatch" else []
    return Extension(
        ".".join(source.relative_to("src").with_suffix("").parts),
        [str(path) for path in (source, *kernels)],
        include_dirs=[str(C)],
        depends=[str(path) for path in sorted(C.rglob("*.h"))],
        extra_compile_args=FLAGS,
    )


setup(
    ext_modules=cythonize(
        [extension(source) for source in sorted(PACKAGE.rglob("*.pyx"))],
        build_dir="build/cython",
        include_path=["src"],
        compiler_directives={
            "language_level": 3,
            "boundscheck": False,
            "wraparound": False,
            "cdivision": True,
        },
    ),
    cmdclass={"build_ext": BuildWithGccOrClang},
    options={"build_ext": {"parallel": os.cpu_count()}},
)

"""Builds the extensions; everything else is in pyproject.toml."""

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import Cython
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
# With fast math in CFLAGS or LDFLAGS, the linker adds code that makes the whole process treat the
# smallest floats as zero once we are imported. -O3 undoes -Ofast.
LINK_FLAGS = ["-O3", "-fno-fast-math", "-fno-unsafe-math-optimizations"]


# MSVC lacks the kernels' attributes and builtins, and MinGW's GCC misaligns AVX values on the
# stack. So Windows builds with the clang in the ziglang package, which can also cross-compile.
WINDOWS_TARGETS = {"win-amd64": "x86_64-windows-gnu", "win-arm64": "aarch64-windows-gnu"}
ZIG_TARGET = os.environ.get("LINREG_FAST_TARGET") or WINDOWS_TARGETS.get(sysconfig.get_platform())
if sysconfig.get_platform() == "win32":
    raise PlatformError("On Windows, linreg_fast needs a 64-bit Python.")
if sys.platform == "win32" and sysconfig.get_config_var("Py_GIL_DISABLED"):
    raise PlatformError("On Windows, linreg_fast needs a Python that is not free-threaded.")


class BuildWithZig(build_ext):
    def build_extension(self, ext: Extension) -> None:
        # The linker leaves other files beside its output, which do not belong in a wheel.
        final = Path(self.get_ext_fullpath(ext.name))
        linked = Path(self.build_temp, final.name)
        for path in final, linked:
            path.parent.mkdir(parents=True, exist_ok=True)
        command = [sys.executable, "-m", "ziglang", "cc", "-target", ZIG_TARGET, "-mcpu=baseline"]
        command += ["-shared", "-s", "-DNDEBUG", *ext.extra_compile_args, *ext.sources]
        command += [f"-I{folder}" for folder in ext.include_dirs + self.include_dirs]
        subprocess.run([*command, *self.python_flags(), "-o", linked], check=True)
        shutil.copy(linked, final)

    def python_flags(self) -> list[str]:
        if "windows" not in ZIG_TARGET:
            return ["-undefined", "dynamic_lookup"]
        library = f"python{sysconfig.get_config_var('py_version_nodot')}"
        # Python 3.11's headers define MS_WIN64 only for MSVC, and else take sizes to have 32 bits.
        return ["-DMS_WIN64=", f"-l{library}", *(f"-L{folder}" for folder in self.library_dirs)]


def extension(source: Path) -> Extension:
    kernels = sorted(C.rglob("*.c")) if source.stem == "dispatch" else []
    return Extension(
        ".".join(source.relative_to("src").with_suffix("").parts),
        [str(path) for path in (source, *kernels)],
        include_dirs=[str(C)],
        depends=[str(path) for path in sorted(C.rglob("*.h"))],
        extra_compile_args=["-fno-fast-math", *FLAGS],  # first, since it resets some of the others
        extra_link_args=LINK_FLAGS,
    )


setup(
    ext_modules=cythonize(
        [extension(source) for source in sorted(PACKAGE.rglob("*.pyx"))],
        build_dir=f"build/cython-{Cython.__version__}",
        include_path=["src"],
        compiler_directives={
            "language_level": 3,
            "boundscheck": False,
            "wraparound": False,
            "cdivision": True,
        },
    ),
    cmdclass={"build_ext": BuildWithZig if ZIG_TARGET else build_ext},
    options={"build_ext": {"parallel": os.cpu_count()}},
)

# Sourced by each check. Its files go to $OUT, a folder under build/ that is named after it.
set -euo pipefail
cd "$(dirname "$0")/.."
unset PYTHONPATH
PYTHON=${PYTHON:-.venv/bin/python}
OUT=$PWD/build/$(basename "$0" .sh)
mkdir -p "$OUT"

# Build a copy of the package in $OUT/lib, leaving the extensions in src/ alone.
build_copy() {
    rm -rf "$OUT/lib" "$OUT/objects"
    mkdir "$OUT/lib"
    tar -C src --exclude '*.so' --exclude __pycache__ -c linreg_fast | tar -C "$OUT/lib" -x
    "$PYTHON" setup.py -q build_ext --build-lib "$OUT/lib" --build-temp "$OUT/objects"
}

# Run pytest on that copy under the given interpreter command, whose words end at "--".
test_copy() {
    local python=()
    while [ "$1" != -- ]; do python+=("$1") && shift; done
    shift
    export PYTHONPATH=$OUT/lib${PYTHONPATH:+:$PYTHONPATH}
    "${python[@]}" -c 'import linreg_fast as lf, pytest, sys
assert lf.__file__.startswith(sys.argv[1]), lf.__file__
lf.show_config()
sys.exit(pytest.main(["-q", "-p", "no:cacheprovider", *sys.argv[2:]]))' "$OUT/lib" "$@"
}

# The dependencies in pyproject.toml at their lowest versions, one to a line.
lowest_dependencies() {
    "$PYTHON" -c 'import sys, tomllib
for requirement in tomllib.load(sys.stdin.buffer)["project"]["dependencies"]:
    print(requirement.replace(">=", "=="))' <"$1/pyproject.toml"
}

# Make setup.py compile for a target of zig's, against conda-forge's Python for that platform.
# That Python has the version of ours, and goes to $prefix.
cross_compile_for() {
    local target=$1 platform=$2 zig=$PWD/build/zig requirement
    requirement=$(grep -o 'ziglang==[0-9.*]*' pyproject.toml)
    version=$("$PYTHON" -c 'import sysconfig; print(sysconfig.get_python_version())')
    prefix=$OUT/$platform-$version
    [ -d "$zig/$requirement" ] ||
        "$PYTHON" -m pip install -q --no-compile --target "$zig/$requirement" "$requirement"
    [ -d "$prefix/include" ] || CONDA_OVERRIDE_OSX=11 micromamba create -q -y -r "$OUT/mamba" \
        -p "$prefix" --platform "$platform" --override-channels -c conda-forge "python=$version"
    export LINREG_FAST_TARGET=$target PYTHONPATH=$zig/$requirement
    export ZIG_GLOBAL_CACHE_DIR=$zig/cache ZIG_LOCAL_CACHE_DIR=$zig/cache
}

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
    update_copy
}

# The same, but extensions that are newer than their sources are kept.
update_copy() {
    mkdir -p "$OUT/lib"
    find "$OUT/lib" -type f ! -name '*.so' -delete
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

# Run pytest with this $PYTHON, on the "newest" or the "lowest" versions of the libraries.
test_versions() {
    local end=$1 status=0
    shift
    "$PYTHON" tools/versions.py "$end" "$OUT"
    update_copy
    unset CI PYTHONDONTWRITEBYTECODE # so that a test can be skipped for an absent library
    export OPENBLAS_NUM_THREADS=1 PYTHONPATH=$PWD/tools TEST_ABSENT=$(<"$OUT/absent.txt")
    [ $# -gt 0 ] || set -- -n auto --maxprocesses 4 --dist loadgroup
    # The emulated kernels take minutes, and use the libraries no differently.
    test_copy "$PYTHON" -- -p without_extras --ignore tests/passes/test_emulated_kernels.py "$@" ||
        status=$?
    echo "== $("$PYTHON" -V) with" $(<"$OUT/versions.txt")
    [ -z "$TEST_ABSENT" ] || echo "== Could not be installed, so their tests were skipped:" $TEST_ABSENT
    return $status
}

# Run a command of micromamba's on conda-forge alone, with its downloads in $OUT.
conda_forge() {
    micromamba "$1" -q -y -r "$OUT/mamba" --override-channels -c conda-forge "${@:2}"
}

# The dependencies in pyproject.toml at their lowest versions, one to a line.
lowest_dependencies() {
    "$PYTHON" -c 'import sys, tomllib
for requirement in tomllib.load(sys.stdin.buffer)["project"]["dependencies"]:
    print(requirement.replace(">=", "=="))' <pyproject.toml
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
    [ -d "$prefix/include" ] ||
        CONDA_OVERRIDE_OSX=11 conda_forge create -p "$prefix" --platform "$platform" "python=$version"
    export LINREG_FAST_TARGET=$target PYTHONPATH=$zig/$requirement
    export ZIG_GLOBAL_CACHE_DIR=$zig/cache ZIG_LOCAL_CACHE_DIR=$zig/cache
}

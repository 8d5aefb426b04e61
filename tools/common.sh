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

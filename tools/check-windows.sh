#!/usr/bin/env bash
# Cross-build a wheel for Windows, install it in a Windows Python under Wine, and test it there.
# Needs x86-64 Linux with wine and micromamba. Arguments replace the choice of tests.
source "$(dirname "$0")/common.sh"
export PIP_DISABLE_PIP_VERSION_CHECK=1

echo "== A wheel for Windows"
cross_compile_for x86_64-windows-gnu win-64
rm -rf "$OUT/dist" build/lib.win-amd64-*
_PYTHON_HOST_PLATFORM=win-amd64 SETUPTOOLS_EXT_SUFFIX=.cp${version/./}-win_amd64.pyd \
    LINREG_FAST_CFLAGS="-Werror=pass-failed -I$prefix/include -L$prefix/libs" \
    "$PYTHON" -m pip wheel -q --no-deps --no-build-isolation --wheel-dir "$OUT/dist" .
unset PYTHONPATH PYTHONDONTWRITEBYTECODE

# Install packages for Windows in a folder, once. pip leaves out what they need only on Windows.
fetch() {
    [ -d "$prefix/$1" ] || "$PYTHON" -m pip install -q --no-compile --no-warn-conflicts \
        --only-binary :all: --platform win_amd64 --target "$prefix/$1" colorama tzdata "${@:2}"
}
for_tests=(hypothesis pytest pytest-xdist pandas statsmodels) # Polars does not load in Wine 8
fetch newest pip numpy scipy tqdm
fetch newest-tests "${for_tests[@]}" pyarrow matplotlib scikit-learn
lowest_dependencies >"$OUT/lowest.txt"
grep -o 'pyarrow>=[0-9.]*' pyproject.toml | tr '>' = >>"$OUT/lowest.txt"
fetch lowest-tests "${for_tests[@]}" -r "$OUT/lowest.txt"

# Microsoft's C runtime comes with that Python. Wine's own lacks functions that NumPy 2 calls.
export WINEPREFIX=$OUT/wine WINEDEBUG=-all
export WINEDLLOVERRIDES="ucrtbase=n,b;mscoree,mshtml,winedbg.exe="
trap 'wineserver -k || true' EXIT
# Output goes through a pipe, so Python encodes it as cp1252.
python_with() { PYTHONPATH=Z:$prefix/$1 wine "$prefix/python.exe" "${@:2}" </dev/null 2>&1 | cat; }

echo "== That wheel under $(wine --version)"
python_with newest -m pip install -q --no-index --no-deps --force-reinstall \
    --no-warn-script-location "$OUT"/dist/*.whl
python_with newest tools/first_use.py | tee "$OUT/first_use.log"
for pair in avx2:avx2 avx512:avx512vl; do
    kernel=${pair%:*} flag=${pair#*:}
    grep -qw "$flag" /proc/cpuinfo || continue
    grep -q "available:.*$kernel" "$OUT/first_use.log" ||
        { echo "This CPU runs the $kernel kernel, but the wheel did not find it." && false; }
done

export OPENBLAS_NUM_THREADS=1 TEST_EXAMPLES=${TEST_EXAMPLES:-10}
pytest=(-m pytest -q -p no:cacheprovider -p without_extras -n auto --maxprocesses 4 -m "not slow")
integers=(tests/core tests/many/test_{groups,windows}.py tests/effects/test_one_effect.py
    tests/storage/test_saving.py tests/test_{fit,stats}.py)
core=(tests/{core,many,effects,storage,promises} tests/passes
    tests/sources/test_{files,csv,parquet}.py tests/test_{fit,stats,nist,cli}.py)
[ $# -eq 0 ] || { integers=("$@") && core=("$@"); }

echo "== Tests with the newest dependencies"
python_with "newest-tests;tools" "${pytest[@]}" "${core[@]}"
echo "== Tests with the lowest dependencies, where NumPy's default integer has 32 bits"
python_with "lowest-tests;tools" "${pytest[@]}" "${integers[@]}"

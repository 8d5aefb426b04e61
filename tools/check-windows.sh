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
fetch newest-tests "${for_tests[@]}" pyarrow
fetch lowest-tests "${for_tests[@]}" pyarrow==18.0.0 -r <(lowest_dependencies .)

# Microsoft's C runtime comes with that Python. Wine's own lacks functions that NumPy 2 calls.
export WINEPREFIX=$OUT/wine WINEDEBUG=-all WINEDLLOVERRIDES="ucrtbase=n,b;mscoree,mshtml,winedbg.exe="
trap 'wineserver -k' EXIT
# Output goes through a pipe, so Python encodes it as cp1252.
python_with() { PYTHONPATH=Z:$prefix/$1 wine "$prefix/python.exe" "${@:2}" </dev/null 2>&1 | cat; }

echo "== That wheel under $(wine --version)"
python_with newest -m pip install -q --no-index --no-deps --force-reinstall \
    --no-warn-script-location "$OUT"/dist/*.whl
python_with newest tools/first_use.py | tee "$OUT/first_use.log"
for pair in avx2:avx2 avx512:avx512vl; do
    if grep -qw "${pair#*:}" /proc/cpuinfo && ! grep -q "available:.*${pair%:*}" "$OUT/first_use.log"; then
        echo "This CPU runs the ${pair%:*} kernel, but the wheel did not find it." && exit 1
    fi
done

[ $# -gt 0 ] || set -- -m "not slow" tests/{core,passes,many,effects,storage,promises} \
    tests/sources/test_{arrays,sparse,files,csv,parquet}.py tests/results/test_summary.py \
    tests/test_{fit,stats,nist,known_answers,cli}.py
export OPENBLAS_NUM_THREADS=1 TEST_EXAMPLES=${TEST_EXAMPLES:-10}
# Before version 2, NumPy's default integer has 32 bits on Windows.
for dependencies in ${DEPENDENCIES:-newest lowest}; do
    echo "== Tests with the $dependencies dependencies"
    python_with "$dependencies-tests;tools" -m pytest -q -p no:cacheprovider -p without_extras \
        -n auto --maxprocesses 4 "$@"
done

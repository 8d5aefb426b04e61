#!/usr/bin/env bash
# Install the project as users do, in clean environments outside the checkout, and use it.
# Arguments replace the choice of tests that run with no optional library.
source "$(dirname "$0")/common.sh"

root=$PWD
PYTHON=$("$PYTHON" -c 'import sys; print(sys.executable)')
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cp tools/first_use.py "$scratch"
cd "$scratch"
export PIP_DISABLE_PIP_VERSION_CHECK=1

echo "== A wheel built from the sdist"
"$PYTHON" -m venv builder
builder/bin/pip install -q --no-compile build mypy
git clone -q "$root" clone # only what is committed, and no list of files left by an earlier build
builder/bin/python -m build --outdir dist clone >"$OUT/build.log" 2>&1 ||
    { cat "$OUT/build.log" && false; }
"$PYTHON" -m venv wheel
wheel/bin/pip install -q --no-compile dist/*.whl
wheel/bin/python first_use.py
builder/bin/mypy --strict --python-executable wheel/bin/python first_use.py

echo "== That wheel with no optional library"
wheel/bin/pip install -q --no-compile pytest hypothesis
[ $# -gt 0 ] || set -- tests/core tests/passes/test_kernels.py tests/solvers/test_ols.py \
    tests/sources/test_{arrays,sparse,progress}.py tests/many/test_{groups,windows}.py \
    tests/promises tests/storage tests/test_{fit,stats,known_answers}.py
(cd clone && PYTHONPATH=$root/tools ../wheel/bin/pytest -q -p without_extras -rfE "$@")

echo "== pip install git+file://"
"${OTHER_PYTHON:-$PYTHON}" -m venv git
git/bin/pip install -q --no-compile "git+file://$scratch/clone"
git/bin/python first_use.py

#!/usr/bin/env bash
# Run the tests on the lowest versions in pyproject.toml: of Python, of the build's tools and of
# each library, optional or not. A second run uses the environment of the first.
# Arguments go to pytest.
source "$(dirname "$0")/common.sh"

lowest=$(sed -n 's/^requires-python = ">=\(.*\)"$/\1/p' pyproject.toml).0
PYTHON=$OUT/python/bin/python
if [ ! -x "$PYTHON" ] || [ "$("$PYTHON" -V)" != "Python $lowest" ]; then
    rm -rf "$OUT/python"
    conda_forge create -p "$OUT/python" "python==$lowest" pip
fi
test_versions lowest "$@"

#!/usr/bin/env bash
# Run the tests on the newest Python that conda-forge has, with the newest libraries.
# A second run upgrades the environment of the first. Arguments go to pytest.
source "$(dirname "$0")/common.sh"

PYTHON=$OUT/python/bin/python
if [ -x "$PYTHON" ]; then
    conda_forge update -p "$OUT/python" --no-py-pin python pip
else
    conda_forge create -p "$OUT/python" python pip
fi
test_versions newest "$@"

#!/usr/bin/env bash
# Build with clang, with every warning about the kernels an error, and test each kernel.
# Arguments replace the choice of tests.
source "$(dirname "$0")/common.sh"

export CC=${CLANG:-clang}
export LDSHARED="$CC -shared"
"$CC" --version | sed -n 1p
# Cython's output is not ours to keep free of -Wextra, so only the kernels are held to it.
"$CC" -fsyntax-only -Wall -Wextra -Werror src/linreg_fast/_native/c/instruction_sets/*.c
LINREG_FAST_CFLAGS="-Wall -Werror=pass-failed" build_copy

[ $# -gt 0 ] || set -- -m "every_kernel and not slow" \
    tests/passes tests/many tests/effects tests/solvers tests/test_fit.py tests/test_nist.py
test_copy "$PYTHON" -- "$@"

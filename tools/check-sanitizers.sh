#!/usr/bin/env bash
# Run the native code under GCC's AddressSanitizer and UndefinedBehaviorSanitizer.
# Arguments replace the choice of tests.
source "$(dirname "$0")/common.sh"

export CC=gcc LDFLAGS=-fsanitize=address,undefined,float-cast-overflow
# At -O3 the instrumented tiles take many times as long to compile.
LINREG_FAST_CFLAGS="$LDFLAGS -fno-sanitize-recover=all -O1 -g1" build_copy

[ $# -gt 0 ] || set -- \
    tests/passes/test_{kernels,by_code,dependent,probes,many_targets,team,labelled}.py \
    tests/solvers/test_{penalised,many_features}.py tests/test_gaps.py \
    tests/sources/test_sparse.py tests/many tests/effects tests/core/test_labels.py \
    tests/solvers/test_instruments.py tests/solvers/test_inference.py tests/solvers/test_wide.py \
    tests/test_fit.py tests/promises/test_accuracy.py tests/results/test_serving.py \
    tests/core/test_texts.py tests/solvers/test_few_clusters.py \
    tests/test_{scan,ols_many}.py tests/solvers/test_subsets.py
# Python is not instrumented, so the runtime is preloaded, with the C++ library whose exceptions
# it intercepts. Python frees little at exit, which would count as leaks. A report goes straight
# to the stderr descriptor, so pytest must not capture that.
test_copy env PYTHONMALLOC=malloc ASAN_OPTIONS=detect_leaks=0 UBSAN_OPTIONS=print_stacktrace=1 \
    LD_PRELOAD="$(gcc -print-file-name=libasan.so) $(gcc -print-file-name=libstdc++.so)" \
    "$PYTHON" -- --capture=sys "$@"

#!/usr/bin/env bash
# Compile and link every extension for macOS, on Intel and on Apple silicon. Nothing is run.
# Needs micromamba, for the headers of each Python.
source "$(dirname "$0")/common.sh"

compile() {
    cross_compile_for "$1" "$2"
    LINREG_FAST_CFLAGS="-Werror=pass-failed -I$prefix/include/python$version" \
        SETUPTOOLS_EXT_SUFFIX=.so build_copy
    echo "$1: linked $(find "$OUT/lib" -name '*.so' | wc -l) extensions"
}

compile x86_64-macos osx-64
compile aarch64-macos osx-arm64

#!/usr/bin/env bash
# Cross-compile for AArch64, and test the NEON kernel in an arm64 Python under qemu-user.
# Needs Debian with gcc-aarch64-linux-gnu and qemu-user. Arguments replace the choice of tests.
source "$(dirname "$0")/common.sh"

sysroot=$OUT/sysroot
if [ ! -e "$sysroot/unpacked" ]; then
    # apt gets a state of its own, so the system's packages and lists do not change.
    mkdir -p "$OUT"/apt/{lists,archives}/partial "$sysroot"
    touch "$OUT/apt/status"
    apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64
        -o Dir::State="$OUT/apt" -o Dir::State::status="$OUT/apt/status" -o Dir::Cache="$OUT/apt")
    "${apt[@]}" update
    "${apt[@]}" install --download-only --no-install-recommends python3 libpython3-dev libstdc++6
    for package in "$OUT"/apt/archives/*.deb; do dpkg-deb -x "$package" "$sysroot"; done
    [ -e "$sysroot/lib" ] || ln -s usr/lib "$sysroot/lib"
    touch "$sysroot/unpacked"
fi
version=$(readlink "$sysroot/usr/bin/python3" | tr -d a-z)
[ -d "$OUT/site" ] || "$PYTHON" -m pip install -q --target "$OUT/site" --only-binary :all: \
    --python-version "$version" --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 \
    numpy scipy tqdm pytest hypothesis statsmodels

CC=aarch64-linux-gnu-gcc LDSHARED="aarch64-linux-gnu-gcc -shared" SETUPTOOLS_EXT_SUFFIX=.so \
    CFLAGS="-Wall -DNDEBUG -I$sysroot/usr/include/python$version -idirafter $sysroot/usr/include" \
    build_copy

[ $# -gt 0 ] || set -- -m every_kernel tests/passes/test_{kernels,dependent,many_targets}.py \
    tests/test_nist.py \
    tests/test_fit.py tests/many/test_groups.py tests/many/test_windows.py
export PYTHONPATH=$OUT/site TEST_KERNELS=${TEST_KERNELS:-neon} TEST_EXAMPLES=${TEST_EXAMPLES:-10}
test_copy qemu-aarch64 -cpu cortex-a72 -L "$sysroot" "$sysroot/usr/bin/python3" -- "$@"

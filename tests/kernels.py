"""The kernels under test."""

import os

from linreg_fast import _kernels

KERNELS = os.environ.get("TEST_KERNELS", "").split() or _kernels.available()


def each_kernel(names=KERNELS):
    """Switch to each in turn, and back at the end."""
    before = _kernels.current()
    try:
        for name in names:
            _kernels.use(name)
            yield name
    finally:
        _kernels.use(before)

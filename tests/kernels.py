"""The kernels under test."""

import os

from linreg_fast._native import dispatch

KERNELS = os.environ.get("TEST_KERNELS", "").split() or dispatch.available()


def each_kernel(names=KERNELS):
    """Switch to each in turn, and back at the end."""
    before = dispatch.current()
    try:
        for name in names:
            dispatch.use(name)
            yield name
    finally:
        dispatch.use(before)

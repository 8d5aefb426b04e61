"""The memory that a call takes."""

import tracemalloc


def peak_bytes(call):
    """The kernels get their memory from Python, so tracemalloc sees all that a fit takes."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()

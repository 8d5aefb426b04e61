"""Measure the machine's read bandwidth and peak FMA rate, on any number of threads."""

import ctypes
import os
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from linreg_fast._core.cpus import thread_count
from linreg_fast._native import dispatch

READ_BYTES = 1 << 30
FLOPS = 6_000_000_000

# Streams per thread and values to prefetch ahead. CPUs differ in which is best.
READ_PATTERNS = [(1, 0), (1, 512), (2, 256), (4, 0), (4, 256)]

FLAGS = {
    "avx512": ["-DVECTOR_BYTES=64", "-mavx512f", "-mfma"],
    "avx2": ["-DVECTOR_BYTES=32", "-mavx2", "-mfma"],
}


class Limits:
    def __init__(self):
        flags = FLAGS.get(dispatch.available()[0], ["-DVECTOR_BYTES=16"])
        source = Path(__file__).with_suffix(".c")
        with tempfile.TemporaryDirectory() as folder:
            library = Path(folder, "limits.so")
            compiler = [os.environ.get("CC", "cc"), "-O3", "-ffp-contract=fast", "-shared", "-fPIC"]
            subprocess.run([*compiler, *flags, source, "-o", library], check=True)
            self.native = ctypes.CDLL(str(library))
        size = ctypes.c_size_t
        self.native.read_memory.argtypes = [ctypes.c_void_p, size, size, size]
        self.native.multiply_add.argtypes = [size, ctypes.c_double]
        self.native.read_memory.restype = self.native.multiply_add.restype = ctypes.c_double
        self.n_threads = thread_count()
        self.pool = ThreadPoolExecutor(self.n_threads)
        self.ones = np.ones(READ_BYTES // 8)

    def read(self, n_threads, streams, ahead):
        """Read READ_BYTES; returns the share of the values that were summed."""

        def part(values):
            return self.native.read_memory(values.ctypes.data, len(values), streams, ahead)

        return sum(self.pool.map(part, np.array_split(self.ones, n_threads))) / len(self.ones)

    def multiply_add(self, n_threads):
        """Do FLOPS operations; returns 2."""
        shares = [FLOPS // n_threads] * n_threads
        return np.mean(list(self.pool.map(lambda n: self.native.multiply_add(n, 0.5), shares)))

"""What the benchmarks of images share: kernels, the reference, its check, and the clock."""

import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft, signal

Array = NDArray[Any]
RNG = np.random.default_rng(0)


def psf(*shape: int) -> Array:
    """Positive, and neither symmetric nor separable."""
    kernel = RNG.random(shape, np.float32)
    return np.asarray(kernel / kernel.sum())


def with_all_cores(x: Array, kernel: Array) -> Array:
    with fft.set_workers(-1):
        return np.asarray(signal.fftconvolve(x.astype(kernel.dtype), kernel, "same"))


def check(y: Array, reference: Array, tolerance: float = 1e-5) -> float:
    """The relative L2 error. NaN must be where the reference has it, and nowhere else."""
    known = ~np.isnan(reference)
    error = float(np.linalg.norm(y[known] - reference[known]) / np.linalg.norm(reference[known]))
    if not (error <= tolerance and np.isnan(y[~known]).all()):
        raise SystemExit(f"a result is wrong: its error is {error}")
    return error


def median_ms(call: Callable[[], object], runs: int) -> float:
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1000

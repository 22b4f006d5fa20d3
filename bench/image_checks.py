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
    kernel = np.random.default_rng(1).random(shape, np.float32)
    return np.asarray(kernel / kernel.sum())


def with_all_cores(x: Array, kernel: Array) -> Array:
    with fft.set_workers(-1):
        return np.asarray(signal.fftconvolve(x.astype(kernel.dtype), kernel, "same"))


def check(y: Array, reference: Array, tolerance: float = 1e-5) -> float:
    """The relative L2 error. NaN must be where the reference has it, and nowhere else."""
    is_nan = np.isnan(reference)
    given, known = (y[~is_nan], reference[~is_nan]) if is_nan.any() else (y, reference)
    error = float(np.linalg.norm(given - known) / np.linalg.norm(known))
    if not (y.shape == reference.shape and error <= tolerance and np.isnan(y[is_nan]).all()):
        raise SystemExit(f"a result is wrong: its error is {error}")
    return error


def median_ms(call: Callable[[], object], runs: int, seconds: float = 0) -> float:
    """Of `runs` calls, or of as many more as take `seconds`."""
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < runs or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1000

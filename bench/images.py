#!/usr/bin/env python3
"""Times convolution and Richardson-Lucy beside CuPy, from a host array to a host array.

docs/image-speed.md has the method.
"""

import argparse
import functools
import mmap
import statistics
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
sys.path[:0] = [str(ROOT), str(ROOT / "client/python")]

import numpy as np  # noqa: E402

import convd  # noqa: E402
from bench.image_checks import Array, check, median_ms, psf, with_all_cores  # noqa: E402
from bench.server import fresh_server  # noqa: E402

WARM_UP_RUNS = 2
LEAST_SECONDS = 0.1  # Of the warm-up and of the timing, since a few short calls vary much.


@dataclass(frozen=True)
class Case:
    shape: tuple[int, ...]
    taps: tuple[int, ...]
    dtype: str = "float32"  # Of the image.
    rounds: int = 0  # Of Richardson-Lucy.

    def __str__(self) -> str:
        image, kernel = ("x".join(map(str, sizes)) for sizes in (self.shape, self.taps))
        rounds = f", {self.rounds} rounds" if self.rounds else ""
        return f"{image} {self.dtype}{rounds} | {kernel}"


Problem = tuple[Case, Array, Array, Array]  # With its image, its kernel and its exact result.

GROUPS = {
    "float32": [
        Case((256, 256), (5, 5)),
        Case((1024, 1024), (31, 31)),
        Case((4096, 4096), (5, 5)),
        Case((4096, 4096), (129, 129), "uint16"),
        Case((4096, 4096), (129, 129)),
        Case((128, 512, 512), (31, 31, 31)),
        Case((20_000_000,), (4097,)),
    ],
    "richardson_lucy": [Case((2048, 2048), (63, 63), rounds=20)],
    "float64": [
        Case((4096, 4096), (5, 5), "float64"),
        Case((4096, 4096), (129, 129), "uint16"),
        Case((4096, 4096), (129, 129), "float64"),
    ],
}


def compute(convolve: Callable[[Any, Any], Any], x: Any, kernel: Any, rounds: int) -> Any:
    """On arrays of NumPy or of CuPy. The rounds are scikit-image's."""
    if not rounds:
        return convolve(x, kernel)
    estimate, mirror = x * 0 + 0.5, kernel[::-1, ::-1].copy()
    for _ in range(rounds):
        estimate *= convolve(x / (convolve(estimate, kernel) + 1e-12), mirror)
    return estimate


def by_convd(client: convd.Client, x: Array, kernel: Array, rounds: int) -> Array:
    if rounds:
        return client.richardson_lucy(x, kernel, rounds)
    return client.convolve(x, kernel, "same", dtype=kernel.dtype)


def by_cupy(x: Array, kernel: Array, rounds: int) -> Callable[[], Array]:
    """The kernel is on the device already, and the image travels in its own type."""
    import cupy
    from cupyx.scipy.signal import fftconvolve

    convolve, taps = functools.partial(fftconvolve, mode="same"), cupy.asarray(kernel)

    def call() -> Array:
        image = cupy.asarray(x).astype(kernel.dtype, copy=False)
        return np.asarray(compute(convolve, image, taps, rounds).get())

    return call


def time_and_check(call: Callable[[], Array], exact: Array, tolerance: float, runs: int) -> float:
    """A result in shared memory is mapped as it is read, so each run reads all its pages."""

    def call_and_read() -> object:
        return call().reshape(-1).view(np.uint8)[:: mmap.PAGESIZE].max()

    call()  # It may compile kernels.
    median_ms(call_and_read, WARM_UP_RUNS, LEAST_SECONDS)
    ms = median_ms(call_and_read, runs, LEAST_SECONDS)
    check(call(), exact, tolerance)
    return ms


def prepare(group: str, usual: Case, shrink: int) -> Problem:
    shape = tuple(max(n // shrink, k) for n, k in zip(usual.shape, usual.taps, strict=True))
    x = (np.random.default_rng(0).random(shape) * 65535).astype(usual.dtype)
    kernel = psf(*usual.taps).astype(np.float64 if group == "float64" else np.float32)
    exact = compute(with_all_cores, x.astype(float), kernel.astype(float), usual.rounds)
    return replace(usual, shape=shape), x, kernel, exact


def run_group(
    name: str, problems: Iterable[Problem], clients: list[convd.Client], args: argparse.Namespace
) -> None:
    ratios = []
    for case, x, kernel, exact in problems:
        tolerance = 1e-13 if name == "float64" else 1e-4 if case.rounds else 1e-5
        calls: list[Callable[[], Array]] = [
            functools.partial(by_convd, client, x, kernel, case.rounds) for client in clients
        ]
        calls += [by_cupy(x, kernel, case.rounds)] if args.peer else []
        times = [time_and_check(call, exact, tolerance, args.runs) for call in calls]
        cells = [f"{ms:.2f}" for ms in times]
        if args.peer:
            ratios.append(times[-1] / times[0])
            cells.append(f"{ratios[-1]:.2f}")
        print(f"| {name} | {case} | {' | '.join(cells)} |", flush=True)
    if ratios:
        print(f"| {name} | Geometric mean | | | | | {statistics.geometric_mean(ratios):.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--package", type=Path, required=True, help="an unpacked package")
    parser.add_argument("--groups", nargs="+", choices=list(GROUPS), default=list(GROUPS))
    parser.add_argument("--no-peer", dest="peer", action="store_false", help="leave out CuPy")
    parser.add_argument("--shrink", type=int, default=1, help="divides each side of the images")
    parser.add_argument("--runs", type=int, default=9)
    parser.add_argument("--device", default="opencl", help="as for convd serve")
    args = parser.parse_args()
    flags = ["--no-idle-tuning", *(["--require-gpu"] if args.peer else [])]
    with (
        fresh_server(args.package, args.device, flags) as (server, client),
        convd.Client(server.address, shared_memory=False) as by_tcp,
    ):
        heads = ["Group", "Image", "Kernel", "convd, ms", "Over TCP, ms"]
        heads += ["CuPy, ms", "CuPy over convd"] if args.peer else []
        print(f"| {' | '.join(heads)} |\n|{'---|' * len(heads)}")
        with ThreadPoolExecutor() as pool:  # It ends before any timing starts.
            groups = {
                name: [pool.submit(prepare, name, case, args.shrink) for case in GROUPS[name]]
                for name in args.groups
            }
        for name, prepared in groups.items():
            run_group(name, (problem.result() for problem in prepared), [client, by_tcp], args)


if __name__ == "__main__":
    main()

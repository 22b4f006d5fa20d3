#!/usr/bin/env python3
"""Times client.convolve end to end over loopback, beside SciPy and OpenCV, and verifies it.

docs/image-speed.md has the method.
"""

import argparse
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path[:0] = [str(ROOT), str(ROOT / "client/python")]

import cv2  # noqa: E402
import numpy as np  # noqa: E402
from scipy import ndimage, signal  # noqa: E402

import convd  # noqa: E402
from bench.image_checks import RNG, Array, check, median_ms, psf, with_all_cores  # noqa: E402
from bench.server import fresh_server  # noqa: E402
from tools.local_server import LocalServer, resident_bytes  # noqa: E402

MIB = 2**20


def table(client: convd.Client, args: argparse.Namespace) -> None:
    x = RNG.integers(0, 2**16, (args.size, args.size), np.uint16)
    kernel = psf(args.kernel, args.kernel)
    floats = x.astype(np.float32)
    holed = floats.copy()
    holed.flat[RNG.choice(x.size, args.nans, replace=False)] = np.nan
    exact = with_all_cores(x, kernel.astype(np.float64))
    spoiled = np.where(ndimage.maximum_filter(np.isnan(holed), kernel.shape), np.nan, exact)
    flipped = np.ascontiguousarray(kernel[::-1, ::-1])

    def ours(image: Array, tile: int | None = None) -> Callable[[], Array]:
        return lambda: client.convolve(image, kernel, "same", tile=tile)

    def opencv() -> Array:
        return np.asarray(cv2.filter2D(x, cv2.CV_32F, flipped, borderType=cv2.BORDER_CONSTANT))

    print(f"convd's first call, with its compiles: {median_ms(ours(x), 1):.0f} ms")
    rows = {
        "convd, uint16": (ours(x), exact),
        "convd, float32": (ours(floats), exact),
        f"convd, float32 with {args.nans} NaN": (ours(holed), spoiled),
        **{f"convd, uint16 in tiles of {tile}": (ours(x, tile), exact) for tile in args.tiles},
        "fftconvolve": (lambda: signal.fftconvolve(x.astype(np.float32), kernel, "same"), exact),
        f"fftconvolve, {os.cpu_count()} workers": (lambda: with_all_cores(x, kernel), exact),
        "OpenCV filter2D": (opencv, exact),
    }
    first = 0.0
    for name, (call, reference) in rows.items():
        error = check(call(), reference)
        ms = median_ms(call, args.runs)
        first = first or ms
        print(f"{name:32}{ms:9.1f} ms{ms / first:7.2f}x  error {error:.1e}", flush=True)


def large(client: convd.Client, server: LocalServer, args: argparse.Namespace) -> None:
    """Each is checked on a corner, a block across the middle, and the far corner."""
    for shape, taps in [
        ((args.mosaic, args.mosaic), (args.kernel, args.kernel)),
        ((args.size, args.size), (513, 513)),
        ((args.size // 16, args.size // 8, args.size // 8), (15, 33, 33)),
    ]:
        x, kernel = RNG.random(shape, np.float32), psf(*taps)
        start = time.perf_counter()
        y = client.convolve(x, kernel, "same")
        seconds = time.perf_counter() - start
        errors = []
        for share in (0, 0.5, 1):
            sides = np.minimum(shape, 2100 if len(shape) == 2 else 150)
            first = ((shape - sides) * share).astype(int)
            low = np.maximum(first - taps, 0)
            block = x[tuple(map(slice, low, first + sides + taps))]
            exact = with_all_cores(block, kernel.astype(np.float64))
            exact = exact[tuple(map(slice, first - low, first - low + sides))]
            errors.append(check(y[tuple(map(slice, first, first + sides))], exact))
        (device,) = client.devices()
        print(
            f"{shape} with {taps}: {seconds:.1f} s with compiles, error {max(errors):.1e}; "
            f"the server holds {resident_bytes(server.process.pid) / MIB:.0f} MiB, "
            f"the device {device.counters.device_bytes / MIB:.0f} MiB",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--package", type=Path, required=True, help="an unpacked package")
    parser.add_argument("--rows", nargs="+", choices=["table", "large"], default=["table", "large"])
    parser.add_argument("--size", type=int, default=4096, help="of the image")
    parser.add_argument("--kernel", type=int, default=129, help="its size, an odd one")
    parser.add_argument("--nans", type=int, default=100)
    parser.add_argument("--mosaic", type=int, default=24_000, help="its size")
    parser.add_argument("--tiles", type=int, nargs="+", default=[], help="other sizes to time")
    parser.add_argument("--runs", type=int, default=7)
    parser.add_argument("--device", default="opencl", help="as for convd serve")
    args = parser.parse_args()
    with fresh_server(args.package, args.device) as (server, client):
        if "table" in args.rows:
            table(client, args)
        if "large" in args.rows:
            large(client, server, args)


if __name__ == "__main__":
    main()

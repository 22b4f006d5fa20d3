#!/usr/bin/env python3
"""Times a blur of a star field beside one of uniform noise, on the device, and verifies both.

Bright stars on a faint sky are what the accuracy contract's second bound makes costly.
docs/performance.md has the method.
"""

import argparse
import sys
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
sys.path[:0] = [str(ROOT), str(ROOT / "client/python")]

import numpy as np  # noqa: E402
from numpy.typing import NDArray  # noqa: E402
from scipy import ndimage  # noqa: E402

import convd  # noqa: E402
from bench.server import fresh_server  # noqa: E402

Array = NDArray[Any]
RNG = np.random.default_rng(0)
SKY = 100
STARS = 2000


def star_field(size: int) -> Array:
    """Photon noise on the sky, and stars of one pixel and any brightness up to saturation."""
    image = RNG.poisson(SKY, (size, size)).astype(np.uint16)
    image.flat[RNG.choice(image.size, STARS)] = RNG.integers(SKY, 2**16, STARS)
    return image


def share_of_bound(y: Array, x: Array, line: Array) -> float:
    """The worst output's error over what the second bound allows it."""
    exact = x.astype(np.float64)
    for axis in (0, 1):
        exact = ndimage.correlate1d(exact, line, axis, mode="constant")
    brightest = ndimage.maximum_filter(x, line.size, mode="constant")
    return float((np.abs(y - exact) / (1e-4 * brightest)).max())


def measure(client: convd.Client, sigma: float, args: argparse.Namespace) -> None:
    line = np.exp(-((np.arange(args.kernel) - args.kernel // 2) ** 2) / (2 * sigma**2))
    line /= line.sum()
    graph = convd.Graph()
    weights = np.outer(line, line).astype(np.float32)[None, None]
    blurred = graph.conv(graph.cast(graph.input(), np.float32), weights, padding="same")
    model = client.create_model(graph, blurred)
    noise = RNG.integers(0, 2**16, (args.size, args.size), np.uint16)
    model.tune(noise[None, None])
    times = []
    for name, image in (("noise", noise), ("stars", star_field(args.size))):
        times.append(model.profile(image[None, None]).device_us)
        share = share_of_bound(model(image[None, None])[0, 0], image, line)
        print(
            f"sigma {sigma:4}, {name}: {times[-1]:8.1f} us ({times[-1] / times[0]:.2f}x), "
            f"error {share:.3f} of the bound{'' if share <= 1 else ' WRONG'}",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--package", type=Path, required=True, help="an unpacked package")
    parser.add_argument("--size", type=int, default=4096, help="of the image")
    parser.add_argument("--kernel", type=int, default=129, help="its size, an odd one")
    parser.add_argument("--sigma", type=float, nargs="+", default=[2, 5, 16, 32])
    parser.add_argument("--device", default="opencl", help="as for convd serve")
    args = parser.parse_args()
    with fresh_server(args.package, args.device) as (_, client):
        for sigma in args.sigma:
            measure(client, sigma, args)


if __name__ == "__main__":
    main()

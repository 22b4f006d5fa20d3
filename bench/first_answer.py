#!/usr/bin/env python3
"""Times the first answer to shapes that a model has not seen, then restarts the server.

docs/performance.md has the method.
"""

import argparse
import math
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
sys.path[:0] = [str(ROOT), str(ROOT / "client/python")]

import numpy as np  # noqa: E402
from numpy.typing import NDArray  # noqa: E402

import convd  # noqa: E402
from bench.table import Layer, read_layers  # noqa: E402
from tools.local_server import LocalServer  # noqa: E402

# A batch size, and cells added to the height and the width.
NEW_SHAPES = ((1, 0), (1, 7), (2, 2))
TOLERANCE = {"float32": 1e-5, "float16": 1e-3}
SAMPLED_POSITIONS = 128


def sampled_error(layer: Layer, x: NDArray[Any], weights: NDArray[Any], y: NDArray[Any]) -> float:
    """The relative L2 error against float64, over all channels of some positions.

    It avoids BLAS, whose threads would spin on every core well into the next timed request.
    """
    padded = np.pad(x, [(0, 0), *((cells, cells) for cells in layer.padding), (0, 0)])
    filters = weights.astype(np.float64).reshape(layer.groups, len(weights) // layer.groups, -1)
    height, width = layer.weights[2:]
    sizes = [
        (padded_size - (taps - 1) * layer.dilation - 1) // layer.stride + 1
        for padded_size, taps in zip(padded.shape[1:3], (height, width), strict=True)
    ]
    if y.shape != (len(x), *sizes, len(weights)):
        return math.inf
    places = np.random.default_rng(0).integers(y.shape[:3], size=(SAMPLED_POSITIONS, 3))
    expected = []
    for sample, row, column in places:
        corner = padded[sample, row * layer.stride :, column * layer.stride :]
        window = corner[:: layer.dilation, :: layer.dilation][:height, :width]
        terms = window.transpose(2, 0, 1).reshape(layer.groups, -1)
        expected.append(np.maximum(np.einsum("gft,gt->gf", filters, terms), 0).ravel())
    wrong = y[tuple(places.T)] - expected
    return float(np.sqrt(np.square(wrong).sum() / np.square(expected).sum()))


def seconds_in_runs(server: LocalServer) -> float:
    return sum(server.metric("convd_request_seconds_sum", method=m) for m in ("Run", "RunChunked"))


def first_answers_ms(
    server: LocalServer, client: convd.Client, layer: Layer, dtype: str
) -> list[tuple[float, float]]:
    """The caller's time for each new shape, and the part of it in the server's handlers."""
    random = np.random.default_rng(0)
    weights = (random.standard_normal(layer.weights) / 100).astype(dtype)
    geometry = (layer.stride, layer.padding, layer.dilation, layer.groups)
    conv = client.conv(weights, None, *geometry, activation="relu", layout="NHWC")
    channels, height, width = layer.input
    times = []
    for batch, more in NEW_SHAPES:
        x = random.standard_normal((batch, height + more, width + more, channels)).astype(dtype)
        inside = -seconds_in_runs(server)
        start = time.perf_counter()
        y = conv(x)
        whole = time.perf_counter() - start
        inside += seconds_in_runs(server)
        times.append((whole * 1000, inside * 1000))
        if not (error := sampled_error(layer, x, weights, y)) <= TOLERANCE[dtype]:
            raise SystemExit(f"{layer.name} errs by {error} on {dtype} {x.shape}")
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--package", type=Path, required=True, help="an unpacked package")
    parser.add_argument("--layers", type=Path, required=True, help="a table like layers.csv")
    parser.add_argument("--device", default="opencl", help="as for convd serve")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as state:
        for label in ("empty state folder", "restarted"):
            with (
                LocalServer(
                    args.package / "bin/convd", Path(state), ["--device", args.device]
                ) as s,
                convd.Client(s.address, shared_memory=False) as client,
            ):
                times = sorted(
                    (*ms, layer.name, dtype)
                    for layer in read_layers(args.layers)
                    for dtype in ("float32", "float16")
                    for ms in first_answers_ms(s, client, layer, dtype)
                )
                (device,) = client.devices()
            slowest = ", ".join(
                f"{ms:.1f} ({name}, {dtype})" for ms, _, name, dtype in times[:-4:-1]
            )
            print(
                f"{device.name}, {label}: {device.counters.compiles} compiles, "
                f"{len(times)} new shapes, median {statistics.median(t[0] for t in times):.1f} ms, "
                f"slowest {slowest}; at most {max(t[1] for t in times):.1f} ms in the handlers"
            )


if __name__ == "__main__":
    main()

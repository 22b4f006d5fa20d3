#!/usr/bin/env python3
"""Times QDQ networks beside their own float16, and a detector with its NMS and without.

Every result is verified against ONNX Runtime. The detector's files come from
`./dev exports --keep DIR 'ultralytics-yolo11*'`, since a GPU host may lack ultralytics.
"""

import argparse
import statistics
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path[:0] = [str(ROOT), str(ROOT / "client/python")]

import numpy as np  # noqa: E402
import torch  # noqa: E402

import convd  # noqa: E402
from bench.network_peer import TOLERANCE  # noqa: E402
from bench.network_zoo import NETWORKS, export  # noqa: E402
from bench.server import fresh_server  # noqa: E402
from tools.exports import check  # noqa: E402
from tools.exports.check import Array  # noqa: E402

ROUNDS = 9
CALLS = 50
THRESHOLD = 0.25  # Of the scores, as the detector was exported.


def tuned(
    client: convd.Client, path: Path, x: Array, form: str, detects: bool = False
) -> convd.Model:
    """Exits if its result is wrong. `form` is "qdq", or the type to compute in."""
    model = client.load_onnx(path, float16=form == "float16")
    model.tune(x)
    feed = {"input": x}
    wanted = check.judge(path, optimized=False).run(None, feed)
    if form == "qdq":
        limit = 2 * check.disagreement(path, feed, wanted)
    else:
        limit = TOLERANCE[form] if form == "float16" else check.TOLERANCE
    error = check.error_of(list(model.run(feed).values()), wanted, detects)
    if not error <= limit:
        raise SystemExit(f"WRONG: {path.name} as {form} errs by {error:.1e}, past {limit:.1e}")
    return model


def time_int8(client: convd.Client, name: str, batches: list[int], folder: Path) -> None:
    network = NETWORKS[name]
    paths = {"float16": folder / f"{name}.onnx", "qdq": folder / f"{name}.qdq.onnx"}
    paths["float16"].write_bytes(export(network.build(), network.inputs(1)))
    check.quantize(paths["float16"], "qdq", (4, *network.shape), paths["qdq"])
    for batch in batches:
        x = check.noise((batch, *network.shape), seed=9)
        models = [tuned(client, path, x, form) for form, path in paths.items()]
        rounds = [[model.profile(x).device_us for model in models] for _ in range(ROUNDS)]
        half, int8 = (statistics.median(us) for us in zip(*rounds, strict=True))
        print(
            f"{name} at batch {batch}: float16 {half / 1000:.3f} ms, int8 {int8 / 1000:.3f} ms; "
            f"{half / int8:.2f} times as fast, {batch * 1e6 / int8:.0f} images a second"
        )


def scene(side: int, patch: int, seed: int) -> Array:
    """A blank image with a square of noise somewhere, in which the detector finds its boxes."""
    x = np.zeros((1, 3, side, side), np.float32)
    top, left = np.random.default_rng(seed).integers(0, side - patch + 1, 2)
    x[..., top : top + patch, left : left + patch] = check.noise((3, patch, patch), seed)
    return x


def call_ms(model: convd.Model, x: Array) -> float:
    start = time.perf_counter()
    model(x)
    return (time.perf_counter() - start) * 1000


def time_detector(client: convd.Client, folder: Path, side: int) -> None:
    """As a caller sees it. The images go twice: at first their counts of boxes are new."""
    for patch in (side // 8, side):
        x = scene(side, patch, seed=0)
        plain, whole = (
            tuned(client, folder / f"ultralytics-yolo11{n}.torchscript.onnx", x, "float32", bool(n))
            for n in ("", "-nms")
        )
        candidates = (plain(x)[0, 4:].max(axis=0) > THRESHOLD).sum()
        images = [scene(side, patch, seed) for seed in range(1, CALLS + 1)]
        for sizes in ("new", "known"):
            rounds = [(call_ms(plain, image), call_ms(whole, image)) for image in images]
            plain_ms, whole_ms = (statistics.median(ms) for ms in zip(*rounds, strict=True))
            print(
                f"YOLO11, about {candidates} candidates, {sizes} sizes: {plain_ms:.3f} ms, "
                f"with NMS {whole_ms:.3f} ms; {whole_ms / plain_ms:.2f} times as long"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--package", type=Path, required=True, help="an unpacked package")
    parser.add_argument(
        "--network", nargs="*", choices=list(NETWORKS), default=["resnet50", "mobilenet_v2"]
    )
    parser.add_argument("--batch", type=int, nargs="+", default=[32])
    parser.add_argument("--detectors", type=Path, help="the folder with the detector's files")
    parser.add_argument("--side", type=int, default=640, help="of the detector's image")
    parser.add_argument("--device", default="opencl", help="as for convd serve")
    args = parser.parse_args()
    with (
        torch.no_grad(),
        tempfile.TemporaryDirectory() as folder,
        fresh_server(args.package, args.device) as (_, client),
    ):
        for name in args.network:
            time_int8(client, name, args.batch, Path(folder))
        if args.detectors:
            time_detector(client, args.detectors, args.side)


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Runs networks at sizes where a tensor passes one binding, and verifies them against PyTorch."""

import argparse
import io
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path[:0] = [str(ROOT), str(ROOT / "client/python")]

import torch  # noqa: E402
from torch import Tensor, nn  # noqa: E402

import convd  # noqa: E402
from bench.network_peer import TOLERANCE, allow_tf32  # noqa: E402
from bench.network_zoo import Network, UNet3d, esrgan, vae_decoder  # noqa: E402
from bench.server import fresh_server  # noqa: E402

WHERE = "cuda" if torch.cuda.is_available() else "cpu"
FLAGS = ("--no-idle-tuning", f"--max-message-bytes={2032 << 20}")


def error_of(y: Tensor, wanted: Tensor) -> float:
    return float((y.to(wanted) - wanted).norm() / wanted.norm())


def whole_error(network: nn.Module, x: Tensor, y: Tensor) -> float:
    return error_of(y, network(x.to(WHERE)))


def strips_error(network: nn.Module, x: Tensor, y: Tensor) -> float:
    """Of the worst strip of rows, for ESRGAN, whose whole tensors are too large for PyTorch."""
    rows, halo, scale = 128, 32, y.shape[2] // x.shape[2]
    errors = []
    for top in range(0, x.shape[2], rows):
        first = max(top - halo, 0)
        wanted = network(x[:, :, first : top + rows + halo].to(WHERE))
        own = wanted[:, :, scale * (top - first) :][:, :, : scale * rows]
        errors.append(error_of(y[:, :, scale * top : scale * (top + rows)], own))
    return float(torch.tensor(errors).max())


@dataclass(frozen=True)
class Case:
    network: Network
    dtype: str
    error: Callable[[nn.Module, Tensor, Tensor], float] = whole_error


CASES = {
    "esrgan": Case(Network(esrgan, (3, 2160, 3840), 1), "float16", strips_error),
    "unet3d": Case(Network(UNet3d, (1, 256, 320, 320), 1), "float32"),
    "vae_decoder": Case(Network(vae_decoder, (4, 128, 128), 2), "float32"),
}


def run(client: convd.Client, name: str, shrink: int) -> bool:
    case = CASES[name]
    network = case.network.build()
    channels, *sizes = case.network.shape
    x = torch.randn(case.network.batch, channels, *(size // shrink for size in sizes))
    file, free = io.BytesIO(), {"input": {axis: f"size{axis}" for axis in (0, *range(2, x.ndim))}}
    small = torch.randn(1, channels, *[16] * len(sizes))
    torch.onnx.export(
        network, (small,), file, input_names=["input"], dynamic_axes=free, dynamo=False
    )
    model = client.load_onnx(file.getvalue(), float16=case.dtype == "float16")
    y = torch.from_numpy(model(x))
    seconds = model.profile(x).device_us / 1e6
    error = case.error(network.to(WHERE), x, y)
    right = error <= TOLERANCE[case.dtype]
    verdict = "" if right else ": WRONG"
    print(f"{name} {list(x.shape)}, {case.dtype}: {seconds:.3f} s, error {error:.1e}{verdict}")
    return right


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--package", type=Path, required=True, help="an unpacked package")
    parser.add_argument("--case", nargs="+", choices=list(CASES), default=list(CASES))
    parser.add_argument("--device", default="opencl", help="as for convd serve")
    parser.add_argument("--shrink", type=int, default=1, help="divides each spatial size")
    args = parser.parse_args()
    allow_tf32(False)
    results = []
    for name in args.case:  # A server for each, so that it has all of the device's memory.
        with torch.no_grad(), fresh_server(args.package, args.device, FLAGS) as (_, client):
            results.append(run(client, name, args.shrink))
        torch.cuda.empty_cache()
    if not all(results):
        raise SystemExit("some results are wrong")


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Times convd beside cuDNN on a table of layers, and verifies every result.

docs/performance.md has the method.
"""

import argparse
import csv
import re
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
sys.path[:0] = [str(ROOT), str(ROOT / "client/python")]

import torch  # noqa: E402

import convd  # noqa: E402
from bench.case import Case  # noqa: E402
from bench.peer import peer_us  # noqa: E402
from bench.table import read_layers  # noqa: E402
from tools.local_server import LocalServer  # noqa: E402

COLUMNS = [
    "name",
    "family",
    "batch",
    "dtype",
    "backend",
    "algorithm",
    "convd_us",
    "peer_us",
    "peer_tf32_us",
    "error",
]
COMPARED = {"untuned": "untuned_us", "cuDNN": "peer_us", "with TF32": "peer_tf32_us"}
# A layout that the cost model rates this much slower than the other is not tuned.
LAYOUT_RATIO = 1.25


@dataclass
class Entry:
    """A case in one layout, on the server."""

    case: Case
    layout: str
    model: convd.Model
    untuned_us: float = 0

    def input(self) -> Any:
        x = self.case.tensors()[0]
        return (x.permute(0, 2, 3, 1) if self.layout == "NHWC" else x).contiguous().cpu().numpy()

    def output(self) -> torch.Tensor:
        y = torch.tensor(self.model(self.input()), device="cuda")
        return y.permute(0, 3, 1, 2) if self.layout == "NHWC" else y


def entries_for(client: convd.Client, case: Case, algorithm: str) -> list[Entry]:
    layer = case.layer
    _, w, b = (t.cpu().numpy() for t in case.tensors())
    quantization = convd.Quantization(input_scale=1, weight_scale=1, output_scale=case.output_scale)
    channels, *space = layer.input
    estimates = []
    for layout, shape in (("NCHW", layer.input), ("NHWC", (*space, channels))):
        model = client.conv(
            *(w, b, layer.stride, layer.padding, layer.dilation, layer.groups),
            activation="relu",
            layout=layout,
            algorithm=algorithm,
            quantization=quantization if case.dtype == "int8" else None,
        )
        estimate = model.explain((case.batch, *shape)).candidates[0].estimated_us
        estimates.append((estimate, Entry(case, layout, model)))
    best = min(estimate for estimate, _ in estimates)
    return [entry for estimate, entry in estimates if estimate <= LAYOUT_RATIO * best]


def measure(entries: list[Entry], backend: str, with_peer: bool) -> dict[str, Any]:
    """Prints one line, and returns the row."""
    profiles = [(entry.model.profile(entry.input()), entry) for entry in entries]
    profile, entry = min(profiles, key=lambda pair: pair[0].device_us)
    case = entry.case
    reference = case.reference()
    error = case.error(entry.output(), reference)
    peer = peer_us(case, reference) if with_peer and case.dtype != "int8" else None
    peer_tf32 = peer_us(case, reference, tf32=True) if peer and case.dtype == "float32" else None
    kernels = ", ".join(f"{name} {us:.1f}" for name, us in profile.kernels)
    print(
        f"{case.layer.name:25} {case.dtype:8}{case.batch:3} {entry.layout}"
        f"{profile.device_us:9.1f} us, floor {profile.floor_us:7.1f}, "
        + (f"cuDNN {peer:8.1f} ({peer / profile.device_us:5.2f}x), " if peer else "")
        + f"error {error:.1e}{'' if error <= case.tolerance else ' WRONG'}  [{kernels}]",
        flush=True,
    )
    return {
        "name": case.layer.name,
        "family": case.layer.family,
        "batch": case.batch,
        "dtype": case.dtype,
        "backend": backend,
        "algorithm": profile.algorithms[0],
        "convd_us": round(profile.device_us, 2),
        "peer_us": peer and round(peer, 2),
        "peer_tf32_us": peer_tf32 and round(peer_tf32, 2),
        "error": f"{error:.2e}",
        "right": error <= case.tolerance,
        "untuned_us": min(entry.untuned_us for entry in entries),
    }


def summarize(rows: list[dict[str, Any]]) -> None:
    """Geometric means, for each family and for the CNN families together."""
    sets = defaultdict(list)
    for row in rows:
        names = [row["family"]]
        names += ["dense+pointwise"] if row["family"] in ("dense", "pointwise") else []
        names += ["all but large"] if row["family"] != "large" else []
        for name in names:
            sets[name, row["dtype"], row["batch"]].append(row)
    for (name, dtype, batch), members in sorted(sets.items()):
        line = f"{name:16}{dtype:8}{batch:3}"
        line += f"{statistics.geometric_mean(row['convd_us'] for row in members):9.1f} us"
        for label, column in COMPARED.items():
            ratios = [row[column] / row["convd_us"] for row in members if row[column]]
            if ratios:
                line += f", {label} {statistics.geometric_mean(ratios):5.2f}x"
                line += f" (least {min(ratios):.2f})" if label == "cuDNN" else ""
        print(line)


def run(client: convd.Client, cases: list[Case], args: argparse.Namespace) -> list[dict[str, Any]]:
    (device,) = client.devices()
    peer_device = torch.cuda.get_device_name()
    print(f"convd: {device.id}, {device.name}, driver {device.driver}")
    print(f"cuDNN {torch.backends.cudnn.version()}, PyTorch {torch.__version__}: {peer_device}")
    if not device.is_gpu or peer_device not in device.name:
        raise SystemExit("convd and cuDNN are not on the same GPU")

    start = time.monotonic()
    # Several at once keep the compiler's threads busy. The device takes them in turn.
    with ThreadPoolExecutor(8) as pool:
        tuned = list(pool.map(lambda case: entries_for(client, case, args.algorithm), cases))
        every = [entry for entries in tuned for entry in entries]
        list(pool.map(lambda entry: entry.model.profile(entry.input()), every))
        for entry in every:  # Alone, as the tuned plan will be timed.
            entry.untuned_us = entry.model.profile(entry.input()).device_us
        if not args.no_tune:
            list(pool.map(lambda entry: entry.model.tune(entry.input()), every))
    print(f"compiled and tuned in {time.monotonic() - start:.0f} s", flush=True)
    rows = []
    with args.out.open("w", newline="") as file:
        writer = csv.DictWriter(file, COLUMNS, extrasaction="ignore", lineterminator="\n")
        writer.writeheader()
        for entries in tuned:
            rows.append(measure(entries, device.backend, not args.no_peer))
            writer.writerow(rows[-1])
            file.flush()
    return rows


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--package", type=Path, required=True, help="an unpacked package")
    parser.add_argument("--layers", type=Path, required=True, help="a table like layers.csv")
    parser.add_argument("--out", type=Path, required=True, help="the CSV file to write")
    parser.add_argument("--batch", type=int, nargs="+", default=[1, 32])
    types = ["float32", "float16", "int8"]
    parser.add_argument("--dtype", nargs="+", choices=types, default=types[:2])
    parser.add_argument("--rows", default="", help="a pattern for the names or families to run")
    parser.add_argument("--device", default="opencl", help="as for convd serve")
    parser.add_argument("--algorithm", default="auto")
    parser.add_argument("--state-dir", type=Path, help="keeps kernels and tunings between runs")
    parser.add_argument("--no-tune", action="store_true", help="time the cost model's choice")
    parser.add_argument("--no-peer", action="store_true", help="leave cuDNN out")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    cases = [
        Case(layer, batch, dtype)
        for layer in read_layers(args.layers)
        if re.search(args.rows, f"{layer.name} {layer.family}")
        for dtype in args.dtype
        for batch in args.batch
    ]
    if not torch.cuda.is_available():
        raise SystemExit("the reference and the peer need PyTorch with a CUDA device")
    flags = ["--device", args.device, "--no-idle-tuning"]
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalServer(args.package / "bin/convd", args.state_dir or Path(folder), flags) as server,
        convd.Client(server.address) as client,
    ):
        rows = run(client, cases, args)
    summarize(rows)
    for line in server.log.splitlines():
        if "[warning]" in line or "[error]" in line:
            print(line)
    if not all(row["right"] for row in rows):
        raise SystemExit("some results break the accuracy contract")


if __name__ == "__main__":
    main()

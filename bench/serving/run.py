#!/usr/bin/env python3
"""Times the server beside a bare gRPC echo, the engine itself, and a server around PyTorch.

docs/serving.md has the method.
"""

import argparse
import contextlib
import csv
import functools
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT), str(ROOT / "client/python")]

import numpy as np  # noqa: E402

import convd  # noqa: E402
from bench.serving import torch_server  # noqa: E402
from bench.serving.work import BATCHES, Work, build, layer_work  # noqa: E402
from convd.v1 import model_pb2 as pb  # noqa: E402
from convd.v1 import service_pb2 as api  # noqa: E402
from tools.local_server import LocalServer, resident_bytes  # noqa: E402

PARTS = ("latency", "throughput", "peer", "overload")
CALLERS = 64  # The goals are for so many.
# More than the default queue holds, so that the server must refuse.
OVERLOAD_CALLERS = 1024
# A little over twice, since a generator on busy cores falls short of its rate.
OVERLOAD = 2.1
# Keeps the queue full for few refusals, which may give more than any number of waiting callers.
SATURATION = 1.1
LATENCY_TURNS = 7


@dataclass(frozen=True)
class Point:
    series: str
    callers: int
    replies_per_s: float
    refusals_per_s: float
    p50_us: float
    p99_us: float


class Bench:
    def __init__(self, args: argparse.Namespace, folder: Path) -> None:
        self.args, self.folder = args, folder
        self.wire = args.package / "bin/wire"
        self.points: list[Point] = []

    def load(
        self, series: str, address: str, work: Work, callers: int, rate: float = 0, scale: float = 1
    ) -> Point:
        """Runs the load generator, and verifies its last reply unless that is an echo.

        Without a `rate`, each caller waits for its reply.
        """
        dtype = f"DATA_TYPE_{work.x.dtype.name.upper()}"
        x = pb.Tensor(dtype=dtype, shape=work.x.shape, data=work.x.tobytes())
        request, reply = self.folder / "request", self.folder / "reply"
        message = api.RunRequest(model=api.ModelRef(id=work.model.id), inputs=[x])
        request.write_bytes(message.SerializeToString())
        common = [address.rpartition(":")[2], request, reply, callers, scale * self.args.seconds]
        arguments = ["flood", *common, rate] if rate else ["load", *common]
        said = subprocess.check_output([self.wire, *map(str, arguments)])
        y = np.frombuffer(
            api.RunResponse.FromString(reply.read_bytes()).outputs[0].data, np.float32
        )
        error = np.linalg.norm(y - work.expected.ravel()) / np.linalg.norm(work.expected)
        if series != "echo" and not error <= work.tolerance:
            raise SystemExit(f"a reply of {series} errs by {error}")
        point = Point(series, callers, *map(float, said.split()))
        self.points.append(point)
        print(
            f"  {series:9}{callers:5} callers {point.replies_per_s:8.0f}/s, "
            f"median {point.p50_us:7.0f} us, p99 {point.p99_us:7.0f} us",
            flush=True,
        )
        return point


def means_from_now(server: LocalServer, *histograms: str) -> Callable[[], Any]:
    """Returns a function that gives the mean of each since this call."""

    def read() -> Any:
        parts = ("sum", "count")
        return np.array([[server.metric(f"convd_{h}_{p}") for h in histograms] for p in parts])

    before = read()
    return lambda: np.divide(*(read() - before))


def latency(bench: Bench, server: LocalServer, client: convd.Client) -> None:
    """Of resnet50_56_3x3 in float32, in turns with the echo."""
    work = layer_work(client)
    device_us = (work.model.tune if bench.args.tune else work.model.profile)(work.x).device_us
    means = means_from_now(server, "request_seconds", "device_seconds", "transfer_seconds")
    pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([bench.wire, "echo"], **pipes) as echo:
        assert echo.stdout
        servers = {"echo": echo.stdout.readline().strip(), "layer": server.address}
        turns = [
            [bench.load(*one, work, 1, scale=0.5).p50_us for one in servers.items()]
            for _ in range(LATENCY_TURNS)
        ]
    bare, ours = map(statistics.median, zip(*turns, strict=True))
    print(f"latency: {ours:.0f} us, {ours / bare:.2f} times the echo's {bare:.0f} (goal: 1.3)")
    inside, device, copies = 1e6 * means()
    print(
        f"  means: {inside:.0f} us in the server, {device:.0f} on the device, {copies:.0f} in "
        f"all copies, {device_us:.0f} in kernels"
    )


def peer_network(name: str) -> Any:
    """With batch norm and the scaling of pixels folded into the convolutions."""
    import torch
    from torch.fx.experimental.optimization import fuse

    network = fuse(build(name))
    next(m for m in network.modules() if isinstance(m, torch.nn.Conv2d)).weight.data /= 255
    return network


def prepare_network(
    args: argparse.Namespace, client: convd.Client, wait_for_quiet: Callable[[], object]
) -> tuple[Work, float]:
    """Also returns the engine's own rate at the largest batch."""
    import torch

    from bench.network_peer import TOLERANCE
    from bench.network_zoo import export

    network = build(args.network)
    file = export(network, torch.zeros(1, 3, args.size, args.size))
    model = client.load_onnx(file, float16=True, image=convd.Image())
    images = np.random.default_rng(0).integers(
        0, 256, (BATCHES[-1], args.size, args.size, 3), np.uint8
    )
    with torch.no_grad():
        expected = network(torch.from_numpy(images[:1]).permute(0, 3, 1, 2) / 255).numpy()
    # A profile waits for the best plan that is known, as a server in use would have it.
    with ThreadPoolExecutor(len(BATCHES)) as pool:
        list(pool.map(model.profile, (images[:n] for n in BATCHES)))
        wait_for_quiet()
        list(pool.map(model.tune, (images[:n] for n in args.tune)))
    times = [model.profile(images[:n]).device_us for n in BATCHES]
    print(
        "  the engine, by batch: "
        + ", ".join(f"{n} in {us:.0f} us" for n, us in zip(BATCHES, times, strict=True))
    )
    return Work(model, images[:1], expected, TOLERANCE["float16"]), 1e6 * BATCHES[-1] / times[-1]


def sweep(
    bench: Bench, series: str, address: str, work: Work, counts: list[int]
) -> dict[int, float]:
    """Replies each second, by callers."""
    return {
        n: bench.load(series, address, work, n, scale=2 if n == CALLERS else 1).replies_per_s
        for n in counts
    }


def overload(bench: Bench, server: LocalServer, pids: list[int], work: Work, peak: float) -> None:
    flood = functools.partial(bench.load, "overload", server.address, work, OVERLOAD_CALLERS)
    peak = max(peak, flood(SATURATION * peak, 2).replies_per_s)
    resident = []
    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(flood, OVERLOAD * peak, 40)
        while not wait([run], 4 * bench.args.seconds).done:
            resident.append(resident_bytes(*pids) >> 20)
    point = run.result()
    offered = point.replies_per_s + point.refusals_per_s
    print(
        f"overload: at {offered / peak:.2f} times the peak of {peak:.0f}/s, goodput is "
        f"{point.replies_per_s / peak:.1%} of it (goal: above 90%); resident MiB: {resident}"
    )


def network_parts(
    bench: Bench, server: LocalServer, client: convd.Client, peer: Callable[[], str] | None
) -> None:
    work, engine_rate = prepare_network(bench.args, client, peer or (lambda: None))
    rates = sweep(bench, "convd", server.address, work, bench.args.callers)
    means = means_from_now(server, "batch_requests", "device_seconds", "transfer_seconds")
    rates |= sweep(bench, "convd", server.address, work, [CALLERS])
    size, device, copies = means()
    print(f"  batches of {size:.1f}: device {1e6 * device:.0f} us, copies {1e6 * copies:.0f} us")
    rate = rates[CALLERS]
    print(
        f"throughput: {rate:.0f}/s from {CALLERS} callers, {rate / engine_rate:.2f} of the "
        f"engine's {engine_rate:.0f}/s (goal: 0.5)"
    )
    if "overload" in bench.args.parts:
        pids = [server.process.pid, client.devices()[0].engine_pid]
        overload(bench, server, pids, work, max(rates.values()))
    if peer:
        theirs = sweep(bench, "pytorch", peer(), work, [*bench.args.callers, CALLERS])[CALLERS]
        print(f"peer: convd has {rate / theirs:.2f} times its {theirs:.0f}/s (goal: 2)")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--package", type=Path, required=True, help="unpacked, with bin/wire too")
    parser.add_argument("--out", type=Path, required=True, help="a folder for serving.csv")
    parser.add_argument(
        "--parts",
        nargs="+",
        choices=PARTS,
        default=PARTS,
        help="the last two need throughput, and bring it",
    )
    parser.add_argument("--device", default="opencl", help="as for convd serve")
    parser.add_argument("--state-dir", type=Path, help="keeps kernels and tunings between runs")
    parser.add_argument("--tune", type=int, nargs="*", default=[16, 32], help="these batch sizes")
    parser.add_argument("--callers", type=int, nargs="+", default=[1, 4, 16, 32, 128, 192])
    parser.add_argument("--seconds", type=float, default=0.8, help="for each point")
    parser.add_argument("--front-ends", type=int, default=8, help="of the PyTorch server")
    parser.add_argument("--network", default="resnet50", help="torchvision's name")
    parser.add_argument("--size", type=int, default=224, help="of the images")
    return parser.parse_args()


def main() -> None:
    args, start = parse_arguments(), time.monotonic()
    with contextlib.ExitStack() as stack:
        bench = Bench(args, Path(stack.enter_context(tempfile.TemporaryDirectory())))
        stack.callback(write_points, bench.points, args.out / "serving.csv")
        # Plans then stay as they are while they are measured.
        flags = ["--device", args.device, "--no-idle-tuning"]
        server = LocalServer(args.package / "bin/convd", args.state_dir or bench.folder, flags)
        stack.callback(
            lambda: print(*(line for line in server.log.splitlines(True) if "[info]" not in line))
        )
        client = stack.enter_context(convd.Client(stack.enter_context(server).address))
        print(client.devices()[0].name, flush=True)
        if "latency" in args.parts:
            latency(bench, server, client)
        peer = None
        if "peer" in args.parts:
            network = functools.partial(peer_network, args.network)
            image = (args.size, args.size, 3)
            peer = stack.enter_context(torch_server.serve(network, image, args.front_ends))
        if set(args.parts) != {"latency"}:
            network_parts(bench, server, client, peer)
    print(f"all this took {time.monotonic() - start:.0f} s")


def write_points(points: list[Point], path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="") as file:
        table = csv.DictWriter(file, list(Point.__annotations__))
        table.writeheader()
        table.writerows(map(asdict, points))


if __name__ == "__main__":
    main()

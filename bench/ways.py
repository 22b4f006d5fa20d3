#!/usr/bin/env python3
"""Times each way to call the server, over shared memory and over TCP, and verifies the replies.

docs/serving.md has the method.
"""

import argparse
import contextlib
import functools
import gc
import operator
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
sys.path[:0] = [str(ROOT), str(ROOT / "client/python")]

import numpy as np  # noqa: E402

import convd  # noqa: E402
from bench.callers import WAYS, Callers, Case, Timing, one_by_one  # noqa: E402
from bench.serving.work import BATCHES, layer_work  # noqa: E402
from tools.local_server import LocalServer  # noqa: E402

BATCH = BATCHES[-1]
ROUNDS = 3  # Of each goal, in turns with its baseline. The median counts.
WIDE_WINDOW = 4 * BATCH  # Two batches on the device, one waiting and one on its way back.


@dataclass(frozen=True)
class Network:
    floats: Case  # Single float32 images.
    pixels: Case  # The same as uint8, which the device normalizes.
    eager: Callable[[Any], Any]  # PyTorch, from an array to an array.


def layer_cases(client: convd.Client) -> tuple[Case, Case, Case]:
    """A tiny layer, and resnet50_56_3x3 for one image and for 16."""
    points = [np.full((1, 1, 1, 1), value, np.float32) for value in (1, 2, 3)]
    tiny = Case(client.conv([[[[2]]]], name="tiny"), points, [2 * x for x in points], 0)
    work = layer_work(client, "layer")
    # A positive gain passes through the layer and its ReLU.
    gains = np.arange(1, 17, dtype=np.float32).reshape(-1, 1, 1, 1)
    one, many = (
        Case(work.model, [g * work.x for g in pair], [g * work.expected for g in pair], 1e-5, 4)
        for pair in (gains[:2], [gains, gains[::-1]])
    )
    # A profile waits for the best plan that is known, as a server in use would have it.
    for case in (one, many):
        work.model.profile(case.inputs[0])
    return tiny, one, many


def prepare_network(args: argparse.Namespace, client: convd.Client) -> Network:
    import torch

    from bench.network_peer import TOLERANCE
    from bench.network_zoo import export
    from bench.serving.work import build

    module = build(args.network)
    file = export(module, torch.zeros(1, 3, args.size, args.size))
    rng = np.random.default_rng(0)
    # Each has a colour of its own, so that a reply to another request would show.
    tints = rng.integers(0, 192, (BATCH, 1, 1, 3), np.uint8)
    pixels = tints + rng.integers(0, 64, (BATCH, args.size, args.size, 3), np.uint8)
    floats = np.ascontiguousarray(pixels.transpose(0, 3, 1, 2) / np.float32(255))

    def load(name: str, batch: Any, image: Any) -> convd.Model:
        model = client.load_onnx(file, name, float16=True, image=image)
        with ThreadPoolExecutor(len(BATCHES)) as pool:
            list(pool.map(model.profile, (batch[:n] for n in BATCHES)))
        return model

    with ThreadPoolExecutor() as pool, torch.no_grad():
        loading = pool.map(load, ["floats", "pixels"], [floats, pixels], [(), convd.Image()])
        expected = list(module(torch.from_numpy(floats)).numpy())
        models = list(loading)
    cases = []
    for model, batch in zip(models, [floats, pixels], strict=True):
        for n in args.tune:
            model.tune(batch[:n])
        cases.append(Case(model, [x[None].copy() for x in batch], expected, TOLERANCE["float16"]))
    return Network(cases[0], replace(cases[1], window=WIDE_WINDOW), eager_peer(module))


def eager_peer(module: Any) -> Callable[[Any], Any]:
    import torch
    from torch.fx.experimental.optimization import fuse

    torch.backends.cudnn.benchmark = True
    device = "cuda" if torch.cuda.is_available() else "cpu"
    form: dict[str, Any] = {"dtype": torch.float16, "memory_format": torch.channels_last}
    peer = fuse(module).to(device, **form)

    def eager(x: Any) -> Any:
        with torch.inference_mode():
            return peer(torch.from_numpy(x).to(device).to(**form)).float().cpu().numpy()

    return eager


def medians(field: str, *measures: Callable[[], Timing]) -> list[float]:
    rounds = [[getattr(measure(), field) for measure in measures] for _ in range(ROUNDS)]
    return [statistics.median(values) for values in zip(*rounds, strict=True)]


def report(what: str, figures: str, value: float, sign: str, goal: float) -> None:
    is_met = {">=": operator.ge, "<": operator.lt}[sign](value, goal)
    print(f"{'met   ' if is_met else 'MISSED'} {what}: {figures} (goal: {sign} {goal})", flush=True)


def latency_goal(shared: Callers, layer: Case) -> None:
    pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([shared.package / "bin/wire", "echo"], **pipes) as echo:
        assert echo.stdout
        to_echo = replace(shared, address=echo.stdout.readline().strip(), shared_memory=False)
        ours, bare = medians(
            "median_us",
            lambda: shared.cxx_call(layer),
            lambda: to_echo.cxx_call(layer, verified=False),
        )
    figures = f"{ours:.0f} us, {ours / bare:.2f} of the bare gRPC echo's {bare:.0f}"
    report("one C++ caller, resnet50_56_3x3", figures, ours / bare, "<", 0.7)


def batch_goal(shared: Callers, floats: Case, eager: Callable[[Any], Any]) -> None:
    batch = replace(
        floats, inputs=[np.concatenate(floats.inputs)], expected=[np.stack(floats.expected)]
    )
    ours, theirs = medians(
        "median_us",
        lambda: shared.python_call(batch),
        lambda: one_by_one("PyTorch", batch, shared.seconds, eager),
    )
    figures = f"{ours:.0f} us, {theirs / ours:.2f} times as fast as eager PyTorch's {theirs:.0f}"
    report(f"Python, a batch of {BATCH} float32 images", figures, theirs / ours, ">=", 1.5)


def python_map_goals(shared: Callers, floats: Case) -> None:
    for callers, goal in [(shared, 8000), (replace(shared, shared_memory=False), 3000)]:
        way = "shared memory" if callers.shared_memory else "TCP"
        rates = medians(
            "per_second",
            functools.partial(callers.python_map_of_list, floats),
            functools.partial(callers.python_map_of_generator, floats),
        )
        for source, rate in zip(("list", "generator"), rates, strict=True):
            report(f"Python, map of a {source} over {way}", f"{rate:.0f}/s", rate, ">=", goal)


def go_and_cxx_map_goals(shared: Callers, pixels: Case) -> None:
    engine = 1e6 * BATCH / pixels.model.profile(np.concatenate(pixels.inputs)).device_us
    rates = medians("per_second", lambda: shared.go_map(pixels), lambda: shared.cxx_map(pixels))
    for language, rate in zip(("Go", "C++"), rates, strict=True):
        figures = f"{rate:.0f}/s, {rate / engine:.2f} of the engine's {engine:.0f} at batch {BATCH}"
        report(f"{language}, Map of uint8 images", figures, rate / engine, ">=", 0.8)


def print_table(shared: Callers, cases: dict[str, Case]) -> None:
    def row(label: str, cells: list[str]) -> None:
        print(f"{label:28}" + "".join(f"{cell:>10}" for cell in cells), flush=True)

    row("", [text for name in cases for text in ("", name)])
    row("calls a second", ["shared", "TCP"] * len(cases))
    both = (shared, replace(shared, shared_memory=False))
    for name, way in WAYS.items():
        timings = [way(callers, case) for case in cases.values() for callers in both]
        row(name, [f"{timing.per_second:.0f}" if timing else "-" for timing in timings])


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--package", type=Path, required=True, help="from ./dev bench kit")
    parts = ["goals", "table"]
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--device", default="opencl", help="as for convd serve")
    parser.add_argument("--state-dir", type=Path, help="keeps kernels and tunings between runs")
    parser.add_argument("--tune", type=int, nargs="*", default=[], help="these batch sizes")
    parser.add_argument("--seconds", type=float, default=0.25, help="a cell; twice for a goal")
    parser.add_argument("--network", default="resnet50", help="torchvision's name, or none")
    parser.add_argument("--size", type=int, default=224, help="of the images")
    return parser.parse_args()


def main() -> None:
    args, start = parse_arguments(), time.monotonic()
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        # Plans then stay as they are while they are measured.
        flags = ["--device", args.device, "--no-idle-tuning"]
        server = LocalServer(args.package / "bin/convd", args.state_dir or folder, flags)
        client = stack.enter_context(convd.Client(stack.enter_context(server).address))
        print(client.devices()[0].name, flush=True)
        with ThreadPoolExecutor() as pool:
            layers = pool.submit(layer_cases, client)
            network = None if args.network == "none" else prepare_network(args, client)
        tiny, one_image, sixteen_images = layers.result()
        tiny.model(tiny.inputs[0])
        if not server.metric("convd_shared_bytes"):
            raise SystemExit("the client and the server cannot share memory on this host")
        print(f"prepared in {time.monotonic() - start:.0f} s", flush=True)
        gc.freeze()  # One collection of PyTorch's objects would outlast a whole figure.
        shared = Callers(args.package, folder, server.address, True, args.seconds)
        if "goals" in args.parts:
            longer = replace(shared, seconds=2 * args.seconds)
            latency_goal(longer, one_image)
            if network:
                batch_goal(longer, network.floats, network.eager)
                python_map_goals(longer, network.floats)
                go_and_cxx_map_goals(longer, network.pixels)
        if "table" in args.parts:
            cases = {"4 bytes": tiny, "13 MB": sixteen_images}
            print_table(shared, cases | ({args.network: network.floats} if network else {}))
    print(f"all this took {time.monotonic() - start:.0f} s")


if __name__ == "__main__":
    main()

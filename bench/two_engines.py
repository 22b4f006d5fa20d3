#!/usr/bin/env python3
"""Loads two servers on one GPU with several networks at batch 1, and verifies every reply.

It shows that megakernels neither hang nor err beside the other lane or another process.
"""

import argparse
import contextlib
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
sys.path[:0] = [str(ROOT), str(ROOT / "client/python")]

import numpy as np  # noqa: E402
import torch  # noqa: E402
from numpy.typing import NDArray  # noqa: E402

import convd  # noqa: E402
from bench.network_peer import TOLERANCE  # noqa: E402
from bench.network_zoo import NETWORKS, export  # noqa: E402
from bench.server import fresh_server  # noqa: E402

INPUTS = 4  # Of each network.
CALLERS = 3  # Of each server.


@dataclass
class Case:
    model: convd.Model
    x: NDArray[Any]
    y: NDArray[Any]  # As the idle server gave it.


def tuned_cases(clients: list[convd.Client], name: str) -> list[list[Case]]:
    """For each client."""
    network = NETWORKS[name].build()
    inputs = NETWORKS[name].inputs(INPUTS)
    file, references = export(network, inputs[:1]), network(inputs).numpy()
    cases = []
    for client in clients:
        model = client.load_onnx(file, float16=True)
        xs = np.split(inputs.numpy(), INPUTS)
        us = model.tune(xs[0]).device_us
        regions = model.explain(xs[0]).regions
        joined = sum(region.work.endswith(", joined") for region in regions)
        print(f"{name}: {us:.0f} us, with {joined} of {len(regions)} regions joined", flush=True)
        cases.append([Case(model, x, np.array(model(x))) for x in xs])
        for case, reference in zip(cases[-1], references, strict=True):
            error = np.linalg.norm(case.y[0] - reference) / np.linalg.norm(reference)
            if not error <= TOLERANCE["float16"]:
                raise RuntimeError(f"WRONG: {name} errs by {error}")
    return cases


def call_until(end: float, cases: list[Case]) -> list[float]:
    """Gives the seconds of each call."""
    seconds = []
    while (start := time.monotonic()) < end:
        case = random.choice(cases)
        if not np.array_equal(case.model(case.x), case.y):
            raise RuntimeError("WRONG: a reply has other bits under load")
        seconds.append(time.monotonic() - start)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--package", type=Path, required=True, help="an unpacked package")
    parser.add_argument(
        "--network", nargs="+", choices=list(NETWORKS), default=["resnet50", "vit_small"]
    )
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--device", default="opencl", help="as for convd serve")
    args = parser.parse_args()
    with contextlib.ExitStack() as stack, torch.no_grad():
        flags = ["--max-batch-size=1", "--no-idle-tuning"]
        servers = [
            stack.enter_context(fresh_server(args.package, args.device, flags)) for _ in range(2)
        ]
        by_network = [tuned_cases([c for _, c in servers], name) for name in args.network]
        by_server = [
            [case for own in each for case in own] for each in zip(*by_network, strict=True)
        ]
        end = time.monotonic() + args.seconds
        with ThreadPoolExecutor(len(servers) * CALLERS) as pool:
            calls = [pool.submit(call_until, end, cases) for cases in by_server * CALLERS]
            seconds = [each for call in calls for each in call.result()]
        restarts = sum(server.metric("convd_engine_restarts_total") for server, _ in servers)
    print(
        f"{len(seconds)} replies, all with the bits of an idle server; the slowest took "
        f"{1000 * max(seconds):.0f} ms; {restarts:.0f} engines were restarted"
    )
    if restarts:
        raise SystemExit("an engine hung or crashed")


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Times how a network reaches its tuned speed: under a steady load, and when it is asked to.

Each server starts with no compiled kernel, neither its own nor in NVIDIA's cache. Every reply is
verified against PyTorch. docs/network-speed.md has the figures.
"""

import argparse
import contextlib
import gc
import os
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path[:0] = [str(ROOT), str(ROOT / "client/python")]

import numpy as np  # noqa: E402
import torch  # noqa: E402

import convd  # noqa: E402
from bench.network_peer import TOLERANCE  # noqa: E402
from bench.network_zoo import NETWORKS, export  # noqa: E402
from bench.server import fresh_server  # noqa: E402

LONGEST_S = 300
POLL_S = 1.0


class Subject:
    def __init__(self, args: argparse.Namespace) -> None:
        self.args = args
        network = NETWORKS[args.network].build()
        x = NETWORKS[args.network].inputs(args.batch)
        self.file = export(network, x[:1])
        self.x, self.reference = x.numpy(), network(x).numpy()

    @contextlib.contextmanager
    def served(self, flags: Sequence[str]) -> Iterator[convd.Model]:
        with (
            tempfile.TemporaryDirectory() as os.environ["CUDA_CACHE_PATH"],
            fresh_server(self.args.package, self.args.device, flags) as (_, client),
        ):
            yield client.load_onnx(self.file, float16=True)

    def call_ms(self, model: convd.Model) -> float:
        start = time.perf_counter()
        y = model(self.x)
        ms = 1000 * (time.perf_counter() - start)
        error = np.sqrt(np.square(y - self.reference).sum() / np.square(self.reference).sum())
        if not error <= TOLERANCE["float16"]:
            raise RuntimeError(f"WRONG: a reply errs by {error}")
        return ms

    def wait_until_tuned(self, model: convd.Model) -> None:
        end = time.monotonic() + LONGEST_S
        while not all(r.candidates[0].measured_us for r in model.explain(self.x).regions):
            if time.monotonic() > end:
                raise TimeoutError(f"it was not tuned within {LONGEST_S} s")
            time.sleep(POLL_S)

    def under_load(self) -> None:
        """One caller sends its next request as soon as it has a reply."""
        with self.served(self.args.flag) as model, ThreadPoolExecutor(1) as pool:
            first, start, calls = self.call_ms(model), time.monotonic(), []
            tuning = pool.submit(self.wait_until_tuned, model)
            while not tuning.done():
                calls.append(self.call_ms(model))
            tuning.result()
            seconds, end = time.monotonic() - start, time.monotonic() + POLL_S
            while time.monotonic() < end:  # The tuned plan takes over.
                calls.append(self.call_ms(model))
            median, p99 = np.percentile(calls, [50, 99])
            print(
                f"under load: tuned after {seconds:.0f} s, to {model.profile(self.x).device_us:.0f}"
                f" us; ms of {len(calls)} calls after the first ({first:.0f}): median {median:.1f}"
                f", 99% {p99:.1f}, slowest {np.sort(calls)[-5:].round(1)}"
            )

    def on_request(self) -> None:
        with self.served(["--no-idle-tuning", *self.args.flag]) as model:
            start = time.monotonic()
            model.tune(self.x)
            seconds = time.monotonic() - start
            self.call_ms(model)
            print(f"on request: {seconds:.1f} s, to {model.profile(self.x).device_us:.0f} us")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--package", type=Path, required=True, help="an unpacked package")
    parser.add_argument("--network", choices=list(NETWORKS), default="resnet50")
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--device", default="opencl", help="as for convd serve")
    parser.add_argument("--flag", action="append", default=[], help="another flag of the server")
    with torch.no_grad():
        subject = Subject(parser.parse_args())
    gc.freeze()  # A collection of all that PyTorch has imported would look like a stall.
    subject.on_request()
    subject.under_load()


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Times whole networks in convd beside compiled PyTorch, and verifies every result.

Each row has a process and a server of its own, since NVIDIA's driver compiles one kernel at a
time in each process. The rows prepare and tune side by side, and are timed one at a time while all
the others wait. docs/network-speed.md has the method.
"""

import argparse
import contextlib
import copy
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
import traceback
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
sys.path[:0] = [str(ROOT), str(ROOT / "client/python")]

import torch  # noqa: E402

import convd  # noqa: E402
from bench.network_peer import TOLERANCE, allow_tf32, peer_calls  # noqa: E402
from bench.network_zoo import HELD_OUT, MAIN, NETWORKS, export  # noqa: E402
from bench.peer import replayed_us  # noqa: E402
from bench.server import fresh_server  # noqa: E402

WIDER = {"float32": torch.float64, "float16": torch.float32}
# A short time is mostly the host's, which varies. So it is the median of several rounds.
ROUNDS = 9
SHORT_US = 3000


@dataclass
class Row:
    network: str
    batch: int
    us: dict[str, float] = field(default_factory=dict)  # By who ran it, and how.
    error: float = float("nan")
    tuning_seconds: float = 0
    kernels: list[tuple[str, float]] = field(default_factory=list)

    def ratio(self, mode: str = "") -> float:
        return min(self.us[f"eager{mode}"], self.us[f"compiled{mode}"]) / self.us["tuned"]

    def modes(self) -> list[str]:
        return [who.removeprefix("compiled") for who in self.us if who.startswith("compiled")]

    def __str__(self) -> str:
        times = ", ".join(f"{who} {us / 1000:.3f}" for who, us in self.us.items())
        ratio = "".join(f"{self.ratio(mode):.2f}x{mode}, " for mode in self.modes())
        totals: dict[str, float] = defaultdict(float)
        for name, us in self.kernels:
            totals[name] += us
        launches = Counter(name for name, _ in self.kernels)
        by_time = sorted(totals, key=totals.__getitem__, reverse=True)
        return (
            f"{self.network:16}{self.batch:3}  {ratio}ms: {times}; error {self.error:.1e}; "
            f"{len(self.kernels)} steps; tuned in {self.tuning_seconds:.0f} s\n    "
            + ", ".join(f"{launches[name]} {name} {totals[name]:.0f}" for name in by_time)
        )


@contextlib.contextmanager
def serving(package: Path, device: str, args: argparse.Namespace) -> Iterator[convd.Client]:
    """A server that has compiled and tuned nothing."""
    flags = ["--no-idle-tuning", f"--compiler-processes={args.compilers}"]
    with fresh_server(package, device, flags, args.timeout) as (server, client):
        (found,) = client.devices()
        if torch.cuda.is_available() and torch.cuda.get_device_name() not in found.name:
            raise RuntimeError(f"convd is on {found.name}, and PyTorch is not")
        yield client
    for line in server.log.splitlines():
        if "[warning]" in line or "[error]" in line:
            print(line, flush=True)


class Trial:
    """The work for one row. `run_trial` has the order of its phases."""

    def __init__(self, row: Row, args: argparse.Namespace, servers: contextlib.ExitStack) -> None:
        self.row, self.args, self.servers = row, args, servers
        self.x = NETWORKS[row.network].inputs(row.batch)
        self.peers: dict[str, Callable[[], torch.Tensor]] = {}
        self.models: dict[str, convd.Model] = {}

    def prepare(self) -> None:
        args = self.args
        where, wider = "cuda" if torch.cuda.is_available() else "cpu", WIDER[args.dtype]
        network = NETWORKS[self.row.network].build()
        file = export(copy.deepcopy(network).to(where), self.x[:1].to(where))
        for who, package, device in (
            ("tuned", args.package, args.device),
            ("beside", args.beside, args.beside_device or args.device),
        ):
            if package:
                client = self.servers.enter_context(serving(package, device, args))
                self.models[who] = client.load_onnx(file, float16=args.dtype == "float16")
                self.models[who].profile(self.x)
        allow_tf32(False)
        self.reference = copy.deepcopy(network).to(where, wider)(self.x.to(where, wider)).flatten(1)
        if not args.no_peer:
            self.peers = peer_calls(network, self.x, args.dtype)
        torch.cuda.empty_cache()

    def verify(self, who: str, y: Any, dtype: str) -> float:
        difference = torch.as_tensor(y).to(self.reference).flatten(1) - self.reference
        error = float((difference.norm(dim=1) / self.reference.norm(dim=1)).max())
        if not error <= TOLERANCE[dtype]:
            raise RuntimeError(f"WRONG: {who} errs by {error}")
        return error

    def measure_untuned(self) -> None:
        self.row.us["untuned"] = self.models["tuned"].profile(self.x).device_us
        self.verify("untuned", self.models["tuned"](self.x), self.args.dtype)

    def tune(self) -> None:
        start = time.monotonic()
        for model in self.models.values() if self.args.tune else ():
            model.tune(self.x)
        self.row.tuning_seconds = time.monotonic() - start

    def measure(self) -> None:
        row, x = self.row, self.x
        for who, call in self.peers.items():
            self.verify(who, call(), "float16")
            row.us[who] = replayed_us(call)
            torch.cuda.empty_cache()  # A graph's memory, which the other rows need.
        short = row.us["untuned"] < SHORT_US
        rounds = ROUNDS if short and (row.batch == 1 or len(self.models) > 1) else 1
        profiles = [{who: m.profile(x) for who, m in self.models.items()} for _ in range(rounds)]
        for who, model in reversed(self.models.items()):
            row.us[who] = statistics.median(each[who].device_us for each in profiles)
            row.error = self.verify(who, model(x), self.args.dtype)
        row.kernels = profiles[-1]["tuned"].kernels
        print(row, flush=True)


def succeeds(row: Row, step: Callable[[], None]) -> bool:
    try:
        step()
    except Exception:
        print(f"{row.network} {row.batch} FAILED\n{traceback.format_exc(limit=-3)}", flush=True)
        return False
    return True


def run_trial(args: argparse.Namespace, barrier: Any, place: int, row: Row) -> Row | None:
    """Gives nothing if it fails. The other rows still get their turns."""
    torch.set_num_threads(2)
    with torch.no_grad(), contextlib.ExitStack() as servers:
        trial = Trial(row, args, servers)
        right = True
        for phase, in_turns in (
            (trial.prepare, False),
            (trial.measure_untuned, True),
            (trial.tune, False),
            (trial.measure, True),
        ):
            for turn in range(barrier.parties) if in_turns else (place,):
                if turn == place and right:
                    right = succeeds(row, phase)
                if not right:
                    servers.close()  # They might still be tuning.
                barrier.wait()
    return row if right else None


def summarize(rows: list[Row]) -> None:
    for title, names in (("main", MAIN), ("held out", HELD_OUT)):
        for batched in (False, True):
            chosen = [row for row in rows if row.network in names and (row.batch > 1) == batched]
            if not chosen:
                continue
            untuned = statistics.geometric_mean(r.us["untuned"] / r.us["tuned"] for r in chosen)
            text = f"{len(chosen)} {title}, {'batched' if batched else 'batch 1'}: "
            for mode in chosen[0].modes():
                ratios = [row.ratio(mode) for row in chosen]
                mean = statistics.geometric_mean(ratios)
                text += f"PyTorch{mode} over convd {mean:.2f}, least {min(ratios):.2f}; "
            print(f"{text}untuned over tuned {untuned:.2f}")


def run(rows: list[Row], args: argparse.Namespace) -> None:
    device = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"
    print(f"{device}, PyTorch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}")
    spawning = multiprocessing.get_context("spawn")
    with (
        tempfile.NamedTemporaryFile() as lock,
        spawning.Manager() as manager,
        ProcessPoolExecutor(len(rows), spawning) as pool,
    ):
        os.environ["CONVD_TIMING_LOCK"] = lock.name
        work = partial(run_trial, args, manager.Barrier(len(rows)))
        results = list(pool.map(work, range(len(rows)), rows))
    summarize([row for row in results if row])
    if not all(results):
        raise SystemExit("some rows failed")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--package", type=Path, required=True, help="an unpacked package")
    parser.add_argument("--beside", type=Path, help="another one, to time in the same run")
    parser.add_argument("--network", nargs="+", choices=list(NETWORKS), default=list(MAIN))
    parser.add_argument("--dtype", choices=list(TOLERANCE), default="float16")
    parser.add_argument("--batch", type=int, nargs="+", help="default: 1, and the network's own")
    parser.add_argument("--device", default="opencl", help="as for convd serve")
    parser.add_argument("--beside-device", help="that of --beside; default: the same")
    parser.add_argument("--compilers", type=int, default=2, help="processes for each row")
    parser.add_argument("--timeout", type=float, help="seconds for a row's tuning, or it fails")
    parser.add_argument("--no-tune", dest="tune", action="store_false", help="keep the first plans")
    parser.add_argument("--no-peer", action="store_true", help="leave PyTorch's time out")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    rows = [
        Row(name, batch)
        for name in args.network
        for batch in args.batch or (NETWORKS[name].batch, 1)
    ]
    run(rows, args)


if __name__ == "__main__":
    main()

"""Engines and servers that are killed or hang, again and again."""

import contextlib
import ctypes
import itertools
import os
import random
import re
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import convd
from harness import FULL, PATIENCE, PIXELS, Code, gain, refused, run_request, wait_until
from reference import normal
from traffic import Traffic, some_models


def latest_engine(server):
    return int(re.findall(r"engine pid (\d+)", server.log)[-1])


def test_kills_and_hangs_under_load_reach_no_client(start):
    kills, hangs = (50, 5) if FULL else (4, 1)
    blows = [signal.SIGKILL] * kills + [signal.SIGSTOP] * hangs
    random.Random(0).shuffle(blows)
    server = start("--engine-timeout=2")
    with convd.Client(server.address) as client:
        with Traffic(some_models(client, ["one", "two", None])) as traffic:
            for blow in blows:
                traffic.wait_for(2)
                engine = latest_engine(server)
                os.kill(engine, blow)
                wait_until(lambda old=engine: latest_engine(server) != old)
            traffic.wait_for(2)
        assert [model.name for model in client.models()] == ["one", "two"]
    assert server.device().engine_restarts >= len(blows)
    assert server.log.count("stopped answering") >= hangs


def test_an_engine_whose_device_thread_is_stuck_is_replaced(start):
    server = start("--engine-timeout=0.6")
    model = gain(server.client, 2)
    tasks = Path(f"/proc/{server.device().engine_pid}/task").iterdir()
    thread = min(
        int(task.name) for task in tasks if (task / "comm").read_text() == "convd-device\n"
    )
    # A tracer can stop one thread, so the rest of the engine goes on answering.
    ptrace, seize, interrupt, any_child = ctypes.CDLL(None).ptrace, 0x4206, 0x4207, 0x40000000
    if ptrace(seize, thread, None, None) != 0:
        pytest.skip("this machine forbids tracing")
    ptrace(interrupt, thread, None, None)
    os.waitpid(thread, any_child)
    call = server.rpc("Run").future(run_request(model, PIXELS), timeout=PATIENCE)
    wait_until(lambda: os.waitpid(thread, any_child | os.WNOHANG)[0] == thread)
    assert call.code() == Code.OK
    assert "made no progress" in server.log


@contextlib.contextmanager
def crashing_at(server, region_bytes):
    """Crashes each engine that maps the region of so large a request."""
    done = threading.Event()

    def watch():
        while not done.wait(0.002):
            engine = latest_engine(server)
            with contextlib.suppress(OSError):
                maps = Path(f"/proc/{engine}/maps").read_text()
                spans = re.findall(r"^(\w+)-(\w+) .*memfd:convd", maps, re.MULTILINE)
                if any(int(end, 16) - int(begin, 16) >= region_bytes for begin, end in spans):
                    os.kill(engine, signal.SIGALRM)

    with ThreadPoolExecutor(1) as pool:
        watcher = pool.submit(watch)
        try:
            yield
        finally:
            done.set()
        watcher.result()


def test_a_request_that_kills_engines_is_refused_and_harms_no_other(start):
    server = start("--pinned-bytes=32MiB")
    x = normal(1, 1, 2048, 2048)
    slow = server.wire_client.conv(normal(1, 1, 255, 255), algorithm="direct")
    with (
        convd.Client(server.address) as client,
        Traffic(some_models(client)) as traffic,
        crashing_at(server, x.nbytes),
    ):
        traffic.wait_for(1)
        with refused(Code.UNAVAILABLE, "two engines died"):
            slow(x)
        for _ in range(4):
            with pytest.raises(convd.Error) as caught:
                slow(x)
        assert caught.value.code == Code.FAILED_PRECONDITION
        assert "keeps killing engines" in caught.value.message
        traffic.wait_for(2)
    assert server.device().engine_restarts <= 4


def test_killing_the_server_as_it_stores_models_loses_none(start, state_dir):
    rng, versions = random.Random(0), itertools.count(1)
    # By name: the version that was acknowledged last, and any that was on its way.
    acknowledged, attempted = {}, {}

    def weights(version):
        return np.full((256, 256, 1, 1), version, np.float32)

    def store(client, names):
        with contextlib.suppress(convd.Error):
            for name in itertools.cycle(names):
                attempted[name] = version = next(versions)
                client.conv(weights(version), name=name, algorithm="direct")
                acknowledged[name] = version

    for kills_left in range(100 if FULL else 4, -1, -1):
        with start() as server:
            found = {
                model.name: server.client.model(model.name) for model in server.client.models()
            }
            assert acknowledged.keys() <= found.keys() and "set aside" not in server.log
            for name, model in found.items():
                (version,) = set(model(np.full((1, 256, 1, 1), 1 / 256, np.float32)).flat)
                assert version in (acknowledged.get(name), attempted[name])
                acknowledged[name] = version
            if not kills_left:
                break
            with ThreadPoolExecutor(2) as pool:
                before = dict(acknowledged)
                for names in ("abc", "def"):
                    pool.submit(store, server.client, names)
                wait_until(lambda known=before: acknowledged != known)
                time.sleep(rng.uniform(0, 0.05))
                server.process.kill()
    assert len(list(state_dir.glob("models/*"))) == len(acknowledged)


def test_two_servers_on_one_state_folder_do_not_corrupt_it(start):
    def store(server, factor):
        for _ in range(15):
            gain(server.client, factor, name="contested")
        gain(server.client, factor, name=f"own {factor}")

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(store, [start(), start()], [2, 3]))
    third = start()
    assert [model.name for model in third.client.models()] == ["contested", "own 2", "own 3"]
    assert set((third.client.model("contested")(PIXELS) / PIXELS).flat) in ({2}, {3})

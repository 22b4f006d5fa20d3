"""Engines that SIGKILL does not end, and calls whose callers stop waiting for an engine."""

import contextlib
import ctypes
import os
import signal
from pathlib import Path

import numpy as np
import pytest

from convd.v1 import service_pb2 as api
from harness import (
    PATIENCE,
    PIXELS,
    Code,
    gain,
    refused,
    run_request,
    tensor,
    wait_until,
)

PTRACE_SEIZE = 0x4206


@contextlib.contextmanager
def stuck_engine(server):
    """Freezes the engine and becomes its tracer.

    The kernel tells a traced process's parent of its end only after the tracer has waited for
    it. To the server, that looks like an engine which is stuck in a driver.
    """
    pid = server.freeze_engine()
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.ptrace(PTRACE_SEIZE, pid, None, None) != 0:
        pytest.skip(f"this machine forbids ptrace: {os.strerror(ctypes.get_errno())}")
    try:
        yield pid
    finally:
        os.kill(pid, signal.SIGKILL)
        while os.WIFSTOPPED(os.waitpid(pid, 0)[1]):
            pass


def starts_of_regions(server):
    """The first bytes of each piece of shared memory that the server maps."""
    process = Path(f"/proc/{server.process.pid}")
    lines = (process / "maps").read_text().splitlines()
    addresses = [int(line.partition("-")[0], 16) for line in lines if "/memfd:convd" in line]
    with (process / "mem").open("rb") as memory:
        return [os.pread(memory.fileno(), PIXELS.nbytes, address) for address in addresses]


def test_callers_of_a_stuck_engine_get_unavailable_and_its_memory_is_not_reused(start):
    server = start("--engine-timeout=1")
    model = gain(server.client, 2)
    with stuck_engine(server) as pid:
        with refused(Code.UNAVAILABLE, "stuck in the kernel"):
            server.call("Run", run_request(model, 5 * PIXELS))
        wait_until(server.serving)
        for _ in range(4):
            np.testing.assert_array_equal(model(PIXELS), 2 * PIXELS)
        assert (5 * PIXELS).tobytes() in starts_of_regions(server)
    wait_until(lambda: f"stuck engine pid {pid} has ended" in server.log)


def test_a_stuck_engine_does_not_keep_the_server_from_stopping(start):
    server = start("--engine-timeout=1")
    with stuck_engine(server):
        server.process.terminate()
        assert server.process.wait(PATIENCE) == 0


def test_no_more_engines_start_while_three_are_stuck(start):
    server = start("--engine-timeout=0.5")
    model = gain(server.client, 2)
    with contextlib.ExitStack() as engines:
        for _ in range(3):
            wait_until(server.serving)
            pid = engines.enter_context(stuck_engine(server))
            wait_until(lambda pid=pid: f"engine pid {pid} is stuck" in server.log)
        wait_until(lambda: "3 of its engines are stuck" in server.log)
        with refused(Code.UNAVAILABLE, "reset the device"):
            model(PIXELS)
        assert server.http("/readyz")[0] == 503
    wait_until(server.serving)
    np.testing.assert_array_equal(model(PIXELS), 2 * PIXELS)


def test_explain_calls_leave_the_queue_at_their_deadline(start):
    server = start()
    model = gain(server.client, 2)
    request = api.ExplainRequest(model={"id": model.id}, inputs=[tensor(PIXELS)])
    engine = server.freeze_engine()
    patient = [server.rpc("Explain").future(request, timeout=PATIENCE) for _ in range(2)]
    wait_until(lambda: server.metric("convd_queue_requests") == 2)
    expired = [server.rpc("Explain").future(request, timeout=0.3) for _ in range(20)]
    assert {call.code() for call in expired} == {Code.DEADLINE_EXCEEDED}
    wait_until(lambda: server.metric("convd_queue_requests") == 2)
    for call in patient:  # The engine already has one of these.
        call.cancel()
    wait_until(lambda: server.metric("convd_queue_requests") == 0)

    os.kill(engine, signal.SIGCONT)
    assert server.call("Explain", request).model_id == model.id
    assert server.device().engine_restarts == 0

"""A low limit on open files."""

import contextlib
import os
import resource
import shlex
import socket

import numpy as np
import pytest

from harness import PATIENCE, PIXELS, Code, Server, gain, refused

TOO_MUCH = Code.RESOURCE_EXHAUSTED
LIMIT, ROOM_FOR_MODELS = 200, 52


@pytest.fixture
def start_limited(package, state_dir, tmp_path):
    """Starts a server under a hard limit."""

    def start(limit):
        script = tmp_path / "limited/bin/convd"
        script.parent.mkdir(parents=True, exist_ok=True)
        program = shlex.quote(str(package / "bin/convd"))
        script.write_text(f'#!/bin/sh\nulimit -n {limit}\nexec {program} "$@"\n')
        script.chmod(0o700)
        return Server(tmp_path / "limited", state_dir)

    return start


def names(server):
    return {model.name for model in server.client.models()}


def test_unnamed_models_are_evicted_and_named_ones_refused(start_limited):
    stored = {str(number) for number in range(ROOM_FOR_MODELS)}
    with start_limited(LIMIT) as server:
        assert f"limit of {LIMIT} open files" in server.log
        unnamed = [gain(server.client, factor) for factor in range(LIMIT + 10)]
        assert server.metric("convd_model_cache_evictions_total") > 0
        for name in stored:
            gain(server.client, -int(name), name=name)
        with refused(TOO_MUCH, f"{LIMIT} open files", "ulimit"):
            gain(server.client, 0.5, name="refused")
        gain(server.client, 0.5, name="1")  # A replacement needs no more room.
        np.testing.assert_array_equal(unnamed[2](PIXELS), 2 * PIXELS)
        assert server.http("/readyz")[0] == 200

    # With less room, the stored models are all served, or the start says why not.
    with start_limited(LIMIT - 40) as server:
        assert names(server) == stored
        np.testing.assert_array_equal(server.client.model("1")(PIXELS), 0.5 * PIXELS)
    with pytest.raises(RuntimeError, match="open files leaves room"):
        start_limited(LIMIT - 80)


def test_connections_leave_room_for_models_and_probes(start_limited):
    with start_limited(LIMIT) as server, contextlib.ExitStack() as sockets:
        server.device()
        address = ("127.0.0.1", int(server.address.rpartition(":")[2]))
        for _ in range(LIMIT):
            last = sockets.enter_context(socket.create_connection(address, PATIENCE))
        assert last.recv(4096) == b""
        np.testing.assert_array_equal(gain(server.client, 2, name="new")(PIXELS), 2 * PIXELS)
        assert server.http("/readyz")[0] == 200


# Storing a model takes four: its memory, a lock, its file, and the folder to sync.
@pytest.mark.parametrize("free", [0, 3])
def test_with_the_last_descriptors_gone_probes_answer_and_a_failure_stores_nothing(
    start, state_dir, free
):
    server = start()
    gain(server.client, 2)
    pid = server.process.pid
    used = set(map(int, os.listdir(f"/proc/{pid}/fd")))
    limit = [fd for fd in range(len(used) + 4) if fd not in used][free]
    _, hard = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (limit, hard))
    with refused(TOO_MUCH, "open files"):
        gain(server.client, 3, name="failed")
    for _ in range(3):
        assert server.http("/readyz")[0] == 200
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (hard, hard))
    assert list(state_dir.glob("models/*")) == []

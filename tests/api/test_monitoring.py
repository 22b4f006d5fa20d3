"""Probes, metrics and logs."""

import base64
import contextlib
import json
import os
import re
import signal
import socket

import numpy as np

from harness import LARGE, PATIENCE, PIXELS, Code, gain, refused, wait_until

ODD = '"} 1\\ {0} %s é'


def test_metrics_count_what_happened(start):
    server = start("--model-cache-count=1")
    first = gain(server.client, 2)
    gain(server.client, 3, name=ODD)(PIXELS)
    gain(server.client, 4)
    first(PIXELS)
    with refused(Code.INVALID_ARGUMENT):
        first(PIXELS[0])

    for code, count in {"OK": 2, "NOT_FOUND": 1, "INVALID_ARGUMENT": 1}.items():
        assert server.metric("convd_requests_total", method="Run", code=code) == count
    for name in ("queue", "transfer", "device"):
        assert server.metric(f"convd_{name}_seconds_count") == 2
        assert server.metric(f"convd_{name}_seconds_sum") > 0
    assert server.metric("convd_model_cache_evictions_total") == 2
    device = server.device()
    for name, value in {
        "convd_device_memory_bytes": device.counters.device_bytes,
        "convd_weight_cache_hits_total": device.counters.weight_cache_hits,
    }.items():
        assert server.metric(name, device=device.id) == value > 0

    os.kill(device.engine_pid, signal.SIGKILL)
    wait_until(lambda: server.metric("convd_engine_restarts_total") == 1)
    escaped = ODD.replace("\\", "\\\\").replace('"', '\\"')
    assert server.metric("convd_model_memory_bytes", model=escaped) > 0
    label = rf'(method|code|le|device|version)="[\w.:+-]+"|model="{re.escape(escaped)}"'
    for line in server.http("/metrics")[1].splitlines():
        assert re.fullmatch(rf"# .+|(convd|process)_\w+(\{{(({label}),?)+\}})? \S+", line)


def test_each_named_model_has_its_own_metrics(start):
    server = start()
    gain(server.client, 2, name="twice")
    gain(server.client, 3, name="idle")
    for client in (server.client, server.wire_client):
        client.model("twice")(PIXELS)
        with refused(Code.INVALID_ARGUMENT):
            client.model("twice")(PIXELS[0])
    server.wire_client.model("twice")(LARGE)
    with refused(Code.NOT_FOUND):
        server.client.model("absent")

    for code, count in {"OK": 3, "INVALID_ARGUMENT": 2}.items():
        assert server.metric("convd_model_requests_total", model="twice", code=code) == count
    for name in ("request_seconds_sum", "queue_seconds_sum", "compute_seconds_total"):
        assert server.metric(f"convd_model_{name}", model="twice") > 0
        assert server.metric(f"convd_model_{name}", model="idle") == 0
    assert server.metric("process_resident_memory_bytes") > 1e6
    server.client.delete_model("twice")
    assert not re.search("twice|absent", server.http("/metrics")[1])
    wait_until(lambda: 'a call of model "twice" version 1 failed' in server.log)


def test_probes_answer_past_idle_and_broken_clients(server):
    address = ("127.0.0.1", int(server.http_url.rpartition(":")[2]))
    idle = [socket.create_connection(address) for _ in range(100)]
    idle[-1].sendall(b"GET /liv")
    idle[-2].sendall(b"\xff\x00 nonsense\r\n\r\n")
    assert idle[-2].recv(100).startswith(b"HTTP/1.1 501")
    assert [server.http(path)[0] for path in ("/livez", "/readyz?x", "/")] == [200, 200, 404]
    idle[-1].sendall(b"ez HTTP/1.1\r\n\r\n")
    assert idle[-1].recv(100).startswith(b"HTTP/1.1 200")
    for connection in idle:
        connection.close()


def test_the_oldest_connections_are_dropped_and_none_delays_the_stop(start):
    server = start()
    address = ("127.0.0.1", int(server.http_url.rpartition(":")[2]))
    with contextlib.ExitStack() as sockets:
        slow = []
        for _ in range(100):
            slow.append(sockets.enter_context(socket.create_connection(address, PATIENCE)))
            slow[-1].sendall(b"GET /liv")
        assert server.http("/livez") == (200, "alive\n")
        with contextlib.suppress(ConnectionResetError):
            assert slow[0].recv(100) == b""
        assert server.stop() == 0


def test_a_port_that_was_asked_for_must_be_free(convd, server, state_dir):
    taken = server.http_url.removeprefix("http://")
    result = convd(
        "serve", "--listen=127.0.0.1:0", "--state-dir", state_dir, "--http-listen", taken
    )
    assert result.returncode == 1 and "--http-listen" in result.stderr
    assert "already in use" in result.stderr


def test_json_logs_hold_text_as_text_and_no_tensor(start):
    server = start("--log-json", "--verbose")
    secret = np.frombuffer(b"tensor-contents!" * 4, np.float32).reshape(PIXELS.shape)
    model = server.client.conv(secret, name=ODD)
    model(secret)
    with refused(Code.INVALID_ARGUMENT):
        model(secret[0])
    server.stop()

    lines = [json.loads(line) for line in server.log.splitlines()]
    assert all(line.keys() == {"time", "level", "message"} for line in lines)
    assert any("{0} %s" in line["message"] for line in lines)
    assert any("Run failed with INVALID_ARGUMENT" in line["message"] for line in lines)
    assert "tensor-contents" not in server.log
    assert base64.b64encode(b"tensor-contents").decode() not in server.log

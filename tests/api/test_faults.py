"""Overload, dying engines, and stopping."""

import os
import shutil
import signal

import numpy as np
import pytest

import convd
from convd.v1 import service_pb2 as api
from harness import (
    PATIENCE,
    PIXELS,
    Code,
    Server,
    gain,
    gain_layer,
    graph_of,
    output_of,
    process_state,
    refused,
    run_request,
    wait_until,
)
from reference import normal

TOO_MUCH = Code.RESOURCE_EXHAUSTED


def fill_queue(server, request, places, flag="--max-queue-requests"):
    """With the engine frozen, sends one request too many. Returns the calls that got in."""
    calls = [server.rpc("Run").future(request, timeout=PATIENCE) for _ in range(places + 1)]
    wait_until(lambda: any(call.done() for call in calls))
    (extra,) = [call for call in calls if call.done()]
    with refused(TOO_MUCH, flag, "try again"):
        extra.result()
    assert int(dict(extra.trailing_metadata())["grpc-retry-pushback-ms"]) > 0
    return [call for call in calls if call is not extra]


def assert_doubled(calls):
    for call in calls:
        np.testing.assert_array_equal(output_of(call), 2 * PIXELS)


@pytest.mark.parametrize("flag", ["--max-queue-requests=3", "--max-queue-bytes=400"])
def test_load_past_the_queue_is_refused_while_health_answers(start, flag):
    server = start(flag)
    model = gain(server.client, 2)
    engine = server.freeze_engine()
    calls = fill_queue(server, run_request(model, PIXELS), 3, flag.partition("=")[0])
    assert server.serving()
    os.kill(engine, signal.SIGCONT)
    assert_doubled(calls)
    np.testing.assert_array_equal(model(PIXELS), 2 * PIXELS)


def test_cancelled_requests_give_their_places_back(start):
    server = start("--max-queue-requests=2")
    request = run_request(gain(server.client, 2), PIXELS)
    engine = server.freeze_engine()
    for call in fill_queue(server, request, 2):
        call.cancel()
    os.kill(engine, signal.SIGCONT)
    wait_until(lambda: server.rpc("Run").future(request).code() == Code.OK)
    assert server.device().engine_restarts == 0


def test_a_model_deleted_under_a_request(start):
    server = start("--max-queue-requests=2")
    gain(server.client, 2, name="busy")
    request = run_request(server.client.model("busy"), PIXELS)
    engine = server.freeze_engine()
    calls = fill_queue(server, request, 2)
    server.client.delete_model("busy")
    os.kill(engine, signal.SIGCONT)
    assert_doubled(calls)
    with refused(Code.NOT_FOUND):
        server.call("Run", request)


def test_requests_in_flight_outlive_their_engine(start):
    server = start("--max-queue-requests=2")
    request = run_request(gain(server.client, 2), PIXELS)
    engine = server.freeze_engine()
    calls = fill_queue(server, request, 2)
    os.kill(engine, signal.SIGKILL)
    assert_doubled(calls)
    device = server.device()
    assert (device.ready, device.engine_restarts) == (True, 1)
    assert device.engine_pid != engine and server.serving()


def test_health_is_down_while_no_engine_can_start(package, state_dir, tmp_path):
    copy = tmp_path / "package"
    shutil.copytree(package / "bin", copy / "bin")
    (copy / "lib").symlink_to(package / "lib")
    with Server(copy, state_dir) as server:
        model = gain(server.client, 2)
        (copy / "bin/convd-engine").rename(copy / "away")
        os.kill(server.device().engine_pid, signal.SIGKILL)
        with refused(Code.UNAVAILABLE, "convd-engine"):
            model(PIXELS)
        assert not server.serving() and not server.device().ready
        assert (server.http("/livez")[0], server.http("/readyz")[0]) == (200, 503)

        (copy / "away").rename(copy / "bin/convd-engine")
        wait_until(server.serving)
        assert server.http("/readyz")[0] == 200
        np.testing.assert_array_equal(model(PIXELS), 2 * PIXELS)


def test_sigterm_finishes_what_is_in_flight_and_leaves_no_engine(start):
    server = start("--max-queue-requests=1")
    request = run_request(gain(server.client, 2), PIXELS)
    engine = server.freeze_engine()
    calls = fill_queue(server, request, 1)
    server.process.terminate()
    wait_until(lambda: "stopping" in server.log)
    os.kill(engine, signal.SIGCONT)
    assert_doubled(calls)
    assert server.process.wait(PATIENCE) == 0
    assert process_state(engine) == "Z"


def test_sigterm_turns_unready_before_it_refuses_calls(start):
    server = start(f"--drain-delay={PATIENCE}")
    model = gain(server.client, 2)
    server.process.terminate()
    wait_until(lambda: "stopping" in server.log)
    assert (server.http("/livez")[0], server.http("/readyz")[0]) == (200, 503)
    assert not server.serving()
    np.testing.assert_array_equal(model(PIXELS), 2 * PIXELS)


def test_a_hung_engine_does_not_keep_the_server_from_stopping(start):
    server = start("--max-queue-requests=1", "--drain-timeout=0.2")
    request = run_request(gain(server.client, 2), PIXELS)
    engine = server.freeze_engine()
    (call,) = fill_queue(server, request, 1)
    assert server.stop() == 0
    assert call.code() in (Code.UNAVAILABLE, Code.CANCELLED)
    assert process_state(engine) == "Z"


def test_even_a_hung_engine_dies_with_a_killed_server(start):
    server = start()
    engine = server.freeze_engine()
    server.process.kill()
    wait_until(lambda: process_state(engine) == "Z")


def test_a_client_says_when_there_is_no_server(start):
    server = start()
    server.stop()
    with (
        convd.Client(server.address, retries=1) as client,
        refused(Code.UNAVAILABLE, "convd serve"),
    ):
        client.devices()


def test_each_limit_names_its_flag(start):
    server = start(
        "--max-message-bytes=64KiB",
        "--max-queue-bytes=48KiB",
        "--max-model-bytes=32KiB",
        "--model-cache-bytes=16KiB",
        "--max-graph-nodes=1",
        "--max-request-operations=100000",
    )
    client = server.client
    with refused(TOO_MUCH, "--max-message-bytes"):
        gain(client, 1)(normal(1, 1, 200, 200))
    with refused(TOO_MUCH, "output", "--max-message-bytes"):
        gain(client, 1, padding=100)(PIXELS)
    with refused(TOO_MUCH, "--max-queue-bytes") as caught:
        gain(client, 1)(normal(1, 1, 100, 100))
    assert caught.value.retry_after is None
    with refused(TOO_MUCH, "is 165888", "--max-request-operations"):
        client.conv(normal(1, 1, 9, 9))(normal(1, 1, 40, 40))
    with refused(TOO_MUCH, "--max-model-bytes"):
        client.conv(normal(32, 32, 3, 3))
    with refused(TOO_MUCH, "--model-cache-bytes"):
        client.conv(normal(32, 16, 3, 3))
    graph = graph_of(gain_layer(1))
    graph.nodes.add(layer=gain_layer(1), inputs=["y"], output="z")
    with refused(TOO_MUCH, "--max-graph-nodes"):
        server.call("Explain", api.ExplainRequest(graph=graph))
    np.testing.assert_array_equal(gain(client, 2)(PIXELS), 2 * PIXELS)


def test_an_engine_does_not_inherit_the_priority_of_its_supervisor(start):
    server = start()
    device = server.device()
    usual = os.getpriority(os.PRIO_PROCESS, 0)

    def favored(pid):
        threads = map(int, os.listdir(f"/proc/{pid}/task"))
        return sum(os.getpriority(os.PRIO_PROCESS, thread) < usual for thread in threads)

    os.kill(device.engine_pid, signal.SIGKILL)
    np.testing.assert_array_equal(gain(server.client, 2)(PIXELS), 2 * PIXELS)
    assert favored(server.process.pid) <= 1
    assert favored(server.device().engine_pid) <= device.is_gpu

"""Requests that wait together. A frozen engine makes them wait."""

import contextlib
import os
import queue
import signal
import time
from pathlib import Path

import grpc
import numpy as np
import pytest

import convd
from convd.v1 import service_pb2 as api
from harness import (
    PATIENCE,
    PIXELS,
    Code,
    floats,
    gain,
    gain_layer,
    graph_of,
    output_of,
    refused,
    run_request,
    wait_until,
)
from reference import normal
from traffic import Traffic, some_models

# So many of one shape go to the engine alone, before any waits in the server.
AHEAD = 2
# And so many batches of one model.
PLACES = 6


@contextlib.contextmanager
def frozen(server, index=0):
    engine = server.freeze_engine(index)
    try:
        yield
    finally:
        os.kill(engine, signal.SIGCONT)


def batches(server):
    """Their count, and that of their requests."""
    return server.metric("convd_batch_requests_count"), server.metric("convd_batch_requests_sum")


def run_together(server, model, inputs):
    with frozen(server):
        calls = [server.send(model, x) for x in inputs]
    return [output_of(call) for call in calls]


@pytest.mark.parametrize("flag", ["--spin", "--no-spin"])
def test_each_caller_of_a_batch_gets_its_own_rows(start, flag):
    server = start(flag)
    model = gain(server.client, 2, algorithm="direct")
    inputs = [normal(2, 1, 40, 70, seed=seed) for seed in range(AHEAD + 8 + 2)]
    inputs[4][1] = np.nan
    for x, y in zip(inputs, run_together(server, model, inputs), strict=True):
        np.testing.assert_array_equal(y, 2 * x)
    assert batches(server) == (AHEAD + 2, len(inputs))


def test_batches_keep_to_their_size_and_their_shape(start):
    server = start("--max-batch-size=4")
    model = gain(server.client, 2, algorithm="direct")
    shapes = [(1, 1, 4, 4)] * 2 + [(1, 1, 2, 8)] * 2 + [(1, 1, 4, 4), (1, 1, 2, 8)] * 8
    inputs = [normal(*shape, seed=seed) for seed, shape in enumerate(shapes)]
    for x, y in zip(inputs, run_together(server, model, inputs), strict=True):
        np.testing.assert_array_equal(y, 2 * x)
    assert batches(server) == (4 + 4, 4 + 16)


def test_a_model_that_cuts_its_batch_gets_no_larger_one(start):
    server, graph = start(), convd.Graph()
    model = server.client.create_model(graph, graph.slice(graph.input(), 0, stop=3) * 2)
    inputs = [index * PIXELS for index in range(AHEAD + 8)]
    for x, y in zip(inputs, run_together(server, model, inputs), strict=True):
        np.testing.assert_array_equal(y, 2 * x)


def test_new_batch_sizes_compile_and_tune_nothing(start, state_dir):
    (state_dir / "cache").unlink()
    server = start(idle_tuning=True)
    model = server.client.conv(normal(4, 3, 3, 3))
    before = server.device().counters
    for count in (1, 2, 4, 8, 16, 32):
        # Other shapes take the model's places in the engine.
        others = [normal(1, 3, 8 + count, 3 + width) for width in range(PLACES)]
        run_together(server, model, others + [normal(1, 3, 8, 8)] * count)
    after = server.device().counters
    assert (after.compiles, after.tunings, after.runs) == (before.compiles, 0, 6 * (PLACES + 1))


def test_cancelled_and_expired_requests_never_reach_the_device(start):
    server = start()
    model = gain(server.client, 2)
    with frozen(server):
        kept = [server.send(model, index * PIXELS) for index in range(AHEAD + 2)]
        server.send(model, PIXELS).cancel()
        assert server.send(model, PIXELS, timeout=0.3).code() == Code.DEADLINE_EXCEEDED
        wait_until(lambda: server.metric("convd_queue_requests") == len(kept))
    for index, call in enumerate(kept):
        np.testing.assert_array_equal(output_of(call), 2 * index * PIXELS)
    assert batches(server) == (AHEAD + 1, len(kept))


def test_when_a_batch_fails_its_requests_run_alone(start):
    server = start("--device-memory-bytes=1MiB")
    model = gain(server.client, 2, algorithm="direct")
    inputs = [normal(1, 1, 256, 256, seed=seed) for seed in range(AHEAD + 4)]
    for x, y in zip(inputs, run_together(server, model, inputs), strict=True):
        np.testing.assert_array_equal(y, 2 * x)
    assert batches(server) == (len(inputs), len(inputs))
    with refused(Code.RESOURCE_EXHAUSTED, "--device-memory-bytes"):
        model(np.concatenate(inputs))


def test_one_model_can_neither_fill_the_queue_nor_take_every_turn(start):
    server = start("--max-queue-requests=32", "--max-batch-size=1")
    flood, other = gain(server.client, 2), gain(server.client, 3)
    with frozen(server):
        calls = [server.send(flood, normal(1, 1, 256, 256)) for _ in range(28)]
        with refused(Code.RESOURCE_EXHAUSTED, "this model's share") as caught:
            flood(PIXELS)
        assert caught.value.retry_after > 0
        calls.append(server.send(other, PIXELS))
        # Once the flood's first few are in the engine, the other's turn has come.
        assert server.metric("convd_queue_seconds_count") == PLACES + 1
    assert {call.code() for call in calls} == {Code.OK}
    np.testing.assert_array_equal(output_of(calls[-1]), 3 * PIXELS)


def test_the_queue_is_bounded_in_work(start):
    server = start("--max-queue-operations=100")
    model = gain(server.client, 2)
    with frozen(server):
        calls = [server.send(model, PIXELS) for _ in range(100 // (2 * PIXELS.size))]
        with refused(Code.RESOURCE_EXHAUSTED, "--max-queue-operations", "try again"):
            model(PIXELS)
    assert [call.code() for call in calls] == [Code.OK] * 3


def test_a_stream_slows_down_for_a_small_queue(start):
    server = start("--max-queue-requests=3")
    model = gain(server.client, 2)
    replies = server.call("RunStream", (run_request(model, i * PIXELS) for i in range(200)))
    assert [floats(reply.outputs[0]).flat[0] for reply in replies] == list(range(0, 400, 2))


def test_a_slow_reader_holds_only_its_quota_and_nobody_up(start):
    budget = 8 << 20
    server = start(f"--pinned-bytes={budget}")
    model, x = gain(server.client, 2, algorithm="direct"), normal(1, 1, 512, 512)
    with grpc.insecure_channel(server.address, [("grpc.http2.bdp_probe", 0)]) as channel:
        stream = channel.stream_stream("/convd.v1.ConvService/RunStream")
        unread = stream(run_request(model, i * x).SerializeToString() for i in range(8))
        wait_until(lambda: batches(server)[1] == 8)
        assert 0 < server.metric("convd_reply_pinned_bytes") <= budget
        np.testing.assert_array_equal(model(-x), -2 * x)
        for i, reply in zip(range(8), map(api.RunResponse.FromString, unread), strict=True):
            np.testing.assert_array_equal(floats(reply.outputs[0]), 2 * i * x)
    wait_until(lambda: server.metric("convd_reply_pinned_bytes") == 0)


@pytest.mark.parametrize("method", ["Run", "RunStream"])
def test_a_caller_that_reads_nothing_is_refused_and_others_are_not(start, method):
    limit = 16 << 20
    server = start(f"--max-unread-bytes={limit}", "--pinned-bytes=1MiB")
    model, x = gain(server.client, 2, algorithm="direct"), normal(1, 1, 512, 512)
    with grpc.insecure_channel(server.address, [("grpc.http2.bdp_probe", 0)]) as channel:
        # As a stream, a reply is not read until it is asked for.
        send = channel.unary_stream(f"/convd.v1.ConvService/{method}")
        calls = [send(run_request(model, x).SerializeToString()) for _ in range(32)]
        wait_until(lambda: batches(server)[1] == 32 and any(call.done() for call in calls))
        with refused(Code.RESOURCE_EXHAUSTED, "this connection's share", "--max-unread-bytes"):
            next(next(call for call in calls if call.done()))
        assert limit / 2 < server.metric("convd_reply_unread_bytes") <= limit
        np.testing.assert_array_equal(model(-x), -2 * x)
    wait_until(lambda: server.metric("convd_reply_unread_bytes") == 0)


def test_a_stalled_upload_holds_nobody_up(server):
    graph, messages = graph_of(gain_layer(5)), queue.Queue()
    data, graph.nodes[0].layer.weights.data = graph.nodes[0].layer.weights.data, b""
    messages.put(api.CreateModelRequest(graph=graph))
    upload = server.rpc("CreateModel").future(iter(messages.get, None), timeout=PATIENCE)
    wait_until(lambda: server.metric("convd_queue_requests") == 1)
    np.testing.assert_array_equal(gain(server.client, 41)(PIXELS), 41 * PIXELS)
    messages.put(api.CreateModelRequest(chunk=data))
    messages.put(None)
    assert upload.code() == Code.OK


def test_work_goes_to_the_least_loaded_engine(start):
    server = start(devices=["opencl", "gles"])
    model = gain(server.client, 2, algorithm="direct")
    engines = [device.engine_pid for device in server.client.devices()]
    for engine in engines:
        os.kill(engine, signal.SIGSTOP)
    calls = [server.send(model, x) for x in (normal(1, 1, 64, 64), PIXELS, PIXELS)]
    for engine in engines:
        os.kill(engine, signal.SIGCONT)
    large, *small = (call.result().report.device for call in calls)
    assert large not in small


def test_many_clients_with_mixed_models_and_shapes(start):
    server = start("--spin")
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(convd.Client(server.address, retries=0)) for _ in range(4)]
        models = [model for client in clients for model in some_models(client)]
        with Traffic(models, callers=48) as traffic:
            traffic.wait_for(20)
    count, requests = batches(server)
    assert count < requests


def test_waiting_takes_no_thread_and_no_processor(start):
    server = start("--spin")
    model = gain(server.client, 2)
    model(PIXELS)
    pids = server.process.pid, server.device().engine_pid

    def ticks():
        stats = [Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split() for pid in pids]
        return sum(int(stat[11]) + int(stat[12]) for stat in stats)

    before = ticks()
    time.sleep(1)
    assert ticks() - before <= 2
    with frozen(server):
        calls = [server.rpc("Run").future(run_request(model, PIXELS)) for _ in range(200)]
        wait_until(lambda: server.metric("convd_queue_requests") == len(calls))
        assert len(os.listdir(f"/proc/{pids[0]}/task")) < len(calls) / 2
    assert {call.code() for call in calls} == {Code.OK}

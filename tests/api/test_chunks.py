"""RunChunked, and the Python client's use of it for large inputs."""

import contextlib
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import convd
from convd import _run_chunks
from convd.v1 import service_pb2 as api
from harness import LARGE, PIXELS, Code, gain, open_stream, refused, run_request, tensor, wait_until
from reference import normal

TOO_MUCH = Code.RESOURCE_EXHAUSTED


def head(model, *inputs):
    """Without their data."""
    request = api.RunRequest(model={"id": model.id}, inputs=map(tensor, inputs))
    for one in request.inputs:
        one.ClearField("data")
    return api.RunChunkedRequest(head=request)


def chunk(data, index=0):
    return api.RunChunkedRequest(chunk={"index": index, "data": data})


def exchange(server, *messages):
    return list(server.call("RunChunked", iter(messages)))


def take_places(server, model):
    """Other shapes take the model's places in a frozen engine, so that the next request waits."""
    return [server.send(model, normal(1, 1, 1, width)) for width in range(1, 9)]


@pytest.fixture(scope="module")
def sum_and_difference(server):
    graph = convd.Graph()
    a, b = graph.input("a"), graph.input("b")
    return server.wire_client.create_model(graph, {"sum": a + b, "difference": a - b})


@given(st.lists(st.tuples(st.integers(0, 1), st.integers(0, 40))))
def test_chunks_may_be_cut_anywhere_and_interleaved(server, sum_and_difference, cuts):
    a, b = PIXELS, PIXELS[..., ::-1] + 1
    left, chunks = [a.tobytes(), b.tobytes()], []
    for index, size in [*cuts, (1, b.nbytes), (0, a.nbytes)]:
        chunks.append(chunk(left[index][:size], index))
        left[index] = left[index][size:]
    first, *rest = exchange(server, head(sum_and_difference, a, b), *chunks)
    assert [(y.name, y.data) for y in first.head.outputs] == [("sum", b""), ("difference", b"")]
    assert [(reply.chunk.index, reply.chunk.data) for reply in rest] == [
        (0, (a + b).tobytes()),
        (1, (a - b).tobytes()),
    ]


def test_a_head_may_bring_data_and_replies_fit_a_default_client(server):
    request = run_request(gain(server.wire_client, 2), LARGE)
    _, *replies = exchange(server, api.RunChunkedRequest(head=request))
    assert max(len(reply.chunk.data) for reply in replies) == 1 << 20
    assert b"".join(reply.chunk.data for reply in replies) == (2 * LARGE).tobytes()


def test_bad_streams(server):
    first, data = head(gain(server.wire_client, 2), PIXELS), PIXELS.tobytes()
    for messages, words in [
        ([], "first message"),
        ([chunk(data)], "first message"),
        ([first, first], "first message"),
        ([first, api.RunChunkedRequest()], "first message"),
        ([first, chunk(data, 1)], "chunk.index is 1"),
        ([first, chunk(data[:-1])], "63 bytes"),
        ([first, chunk(data), chunk(b"x")], "65 bytes"),
    ]:
        with refused(Code.INVALID_ARGUMENT, words):
            exchange(server, *messages)


@pytest.mark.parametrize("flag", ["--max-message-bytes", "--max-queue-bytes"])
def test_limits_apply_to_the_whole_from_its_head_alone(start, flag):
    server = start(f"{flag}=2MiB")
    model = gain(server.wire_client, 2)
    with (
        open_stream(server, "RunChunked", head(model, LARGE)) as (call, _),
        refused(TOO_MUCH, flag),
    ):
        next(call)
    with refused(TOO_MUCH, flag) as caught:
        model(LARGE)
    assert caught.value.retry_after is None
    assert server.metric("convd_queue_bytes") == 0


def test_an_admitted_request_keeps_its_room_and_leaves_some_to_other_models(start):
    server = start("--max-queue-bytes=9MiB")
    model, other = gain(server.wire_client, 2), gain(server.wire_client, 3)
    with open_stream(server, "RunChunked", head(model, LARGE)):
        wait_until(lambda: server.metric("convd_queue_bytes") == 2 * LARGE.nbytes)
        np.testing.assert_array_equal(other(PIXELS), 3 * PIXELS)
        with refused(TOO_MUCH, "--max-queue-bytes", "try again") as caught:
            model(LARGE)
        assert caught.value.retry_after > 0
    wait_until(lambda: server.metric("convd_queue_bytes") == 0)
    np.testing.assert_array_equal(model(LARGE), 2 * LARGE)


@pytest.mark.parametrize("data", [b"", bytes(1 << 20), LARGE.tobytes()], ids=len)
def test_a_stalled_request_ends_and_a_waiting_one_does_not(start, data):
    server = start("--chunk-timeout=1")
    model = gain(server.wire_client, 2)
    engine = server.freeze_engine()
    whole = api.RunChunkedRequest(head=run_request(model, PIXELS))
    waiting = server.call("RunChunked", iter([whole]))
    with (
        open_stream(server, "RunChunked", head(model, LARGE), chunk(data)) as (call, _),
        refused(Code.DEADLINE_EXCEEDED, "--chunk-timeout"),
    ):
        next(call)
    assert server.metric("convd_queue_requests") == 1
    os.kill(engine, signal.SIGCONT)
    assert list(waiting)[1].chunk.data == (2 * PIXELS).tobytes()


def test_a_slow_request_goes_on_while_it_brings_enough(start):
    server = start("--chunk-timeout=2")
    model, x = gain(server.wire_client, 2), normal(1, 1, 25 * 256, 1024)

    def messages():
        yield head(model, x)
        for part in np.split(x.ravel(), 25):
            time.sleep(0.1)
            yield chunk(part.tobytes())

    _, *replies = server.call("RunChunked", messages())
    assert b"".join(reply.chunk.data for reply in replies) == (2 * x).tobytes()


def test_a_caller_may_leave_while_it_waits_or_reads(start):
    server = start()
    model, x = gain(server.wire_client, 2), np.tile(LARGE, (8, 1, 1, 1))
    request = api.RunChunkedRequest(head=run_request(model, x))
    engine = server.freeze_engine()
    others = take_places(server, model)
    waiting = server.call("RunChunked", iter([request]))
    wait_until(lambda: server.metric("convd_queued_runs_total") > len(others))
    waiting.cancel()
    wait_until(lambda: server.metric("convd_requests_total", code="CANCELLED") == 1)
    os.kill(engine, signal.SIGCONT)

    reading = server.call("RunChunked", iter([request]))
    next(reading)
    assert server.metric("convd_reply_unread_bytes") >= x.nbytes
    reading.cancel()
    held = ("queue_bytes", "reply_unread_bytes", "reply_pinned_bytes")
    wait_until(lambda: not any(server.metric(f"convd_{name}") for name in held))


def test_the_client_sends_any_large_arrays_in_chunks(server, sum_and_difference):
    before = server.metric("convd_requests_total", method="RunChunked")
    a, b = normal(700, 900, seed=1).astype(">f4"), normal(900, 700, seed=2).T
    b.flags.writeable = False
    outputs = sum_and_difference.run({"b": b, "a": a})
    np.testing.assert_array_equal(outputs["sum"], a + b)
    np.testing.assert_array_equal(outputs["difference"], a - b)
    assert all(y.flags.writeable and y.dtype == np.float32 for y in outputs.values())
    with_scalar = sum_and_difference.run({"a": LARGE, "b": np.float32(2)})
    np.testing.assert_array_equal(with_scalar["difference"], LARGE - 2)
    assert gain(server.wire_client, 2).profile(LARGE).device_us > 0
    assert server.metric("convd_requests_total", method="RunChunked") == before + 3


def test_the_client_sends_them_again_to_a_restarted_server(start, tmp_path):
    address = f"unix:{tmp_path}/socket"
    first = start(listen=address)
    with (
        convd.Client(address, retries=60, shared_memory=False) as client,
        ThreadPoolExecutor() as pool,
    ):
        model = gain(client, 2)
        engine = first.freeze_engine()
        run = pool.submit(model, LARGE)
        wait_until(lambda: first.metric("convd_queued_runs_total") == 1)
        first.process.kill()
        first.process.wait()
        with contextlib.suppress(ProcessLookupError):
            os.kill(engine, signal.SIGKILL)
        second = start(listen=address)
        np.testing.assert_array_equal(run.result(), 2 * LARGE)
        assert second.metric("convd_requests_total", method="RunChunked", code="NOT_FOUND") == 1


def test_the_client_returns_no_output_that_is_not_whole(server):
    request = api.RunChunkedRequest(head=run_request(gain(server.wire_client, 2), LARGE))
    replies = [reply.SerializeToString() for reply in exchange(server, request)]
    with refused(Code.DATA_LOSS, "whole"):
        _run_chunks.join(iter(replies[:-1]))


def test_an_interrupt_cancels_the_call_and_spares_the_client(start):
    server = start()
    model = gain(server.wire_client, 2)
    engine = server.freeze_engine()
    others = take_places(server, model)

    def interrupt():
        wait_until(lambda: server.metric("convd_queued_runs_total") > len(others))
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with ThreadPoolExecutor() as pool, pytest.raises(KeyboardInterrupt):
        pool.submit(interrupt)
        model(LARGE)
    signal.signal(signal.SIGINT, before)
    wait_until(lambda: server.metric("convd_requests_total", code="CANCELLED") == 1)
    os.kill(engine, signal.SIGCONT)
    np.testing.assert_array_equal(model(LARGE), 2 * LARGE)

"""Replicas stop, restart and freeze under verified load from the Python and Go clients."""

import asyncio
import contextlib
import itertools
import os
import select
import signal
import socket
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import convd
from harness import FULL, LARGE, PATIENCE, PIXELS, ROOT, Code, gain, wait_until
from proxies import CancellingProxy, serving
from traffic import Traffic, some_models

WINDOW = 4


@pytest.fixture(scope="module")
def go_load(tmp_path_factory):
    program = tmp_path_factory.mktemp("go") / "load"
    command = ["go", "build", "-buildvcs=false", "-o", program, "./internal/load"]
    subprocess.run(command, cwd=ROOT / "client/go", check=True)
    return program


def python_streams(client, address):
    """Endless generators, one for each way to call, which yield after each verified reply."""
    model = gain(client, 2, algorithm="direct")

    def frames():
        return (index % 1000 * PIXELS for index in itertools.count())

    def mapped():
        for x, y in zip(frames(), model.map(frames(), window=WINDOW), strict=True):
            yield np.testing.assert_array_equal(y, 2 * x)

    def chunked():
        while True:
            assert np.array_equal(model(LARGE), 2 * LARGE)
            yield

    def tiled():
        for x in frames():
            y = client.convolve(x[0, 0], [[3]], method="direct", tile=(2, 4))
            yield np.testing.assert_array_equal(y, 3 * x[0, 0])

    def awaited():
        with contextlib.closing(asyncio.new_event_loop()) as loop:
            run, other = loop.run_until_complete, convd.aio.Client(address, timeout=PATIENCE)
            results = run(gain(other, 2, algorithm="direct")).map(frames(), window=WINDOW)
            try:
                for x in frames():
                    yield np.testing.assert_array_equal(run(anext(results)), 2 * x)
            finally:
                run(results.aclose())
                run(other.close())

    return [mapped(), chunked(), tiled(), awaited()]


@contextlib.contextmanager
def load(replicas, go_load):
    """Gives a function that returns once every caller has had more replies. An error raises."""
    addresses = [replica.address for replica in replicas]
    address = "ipv4:" + ",".join(addresses)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        subprocess.Popen([go_load, *addresses], **pipes) as go,
        convd.Client(address, timeout=PATIENCE) as client,
        Traffic(some_models(client, [None]), 1, python_streams(client, address)) as python,
    ):

        def wait_for_replies():
            print(file=go.stdin, flush=True)
            python.wait_for(2 * WINDOW)
            assert select.select([go.stdout], [], [], PATIENCE)[0], "the Go client hangs"
            total = go.stdout.readline()
            assert total, "the Go client failed"
            return int(total)

        try:
            wait_for_replies()
            yield wait_for_replies
            print(f"{wait_for_replies()} replies verified in Go")
        finally:
            go.kill()


def serves_chunks(replica):
    return replica.metric("convd_requests_total", method="RunChunked", code="OK") > 0


def test_rolling_restarts_show_the_clients_no_error(start, go_load):
    replicas = [start(), start()]
    with load(replicas, go_load) as wait_for_replies:
        for turn in range(50 if FULL else 3):
            leaving = replicas[turn % 2]
            assert leaving.stop() == 0
            replicas[turn % 2] = fresh = start(listen=leaving.address)
            while not serves_chunks(fresh):
                wait_for_replies()


def test_calls_leave_a_frozen_replica(start, go_load):
    replicas = [start(), start()]
    with load(replicas, go_load) as wait_for_replies:
        while not all(map(serves_chunks, replicas)):
            wait_for_replies()
        os.kill(replicas[0].process.pid, signal.SIGSTOP)
        try:
            wait_for_replies()
        finally:
            os.kill(replicas[0].process.pid, signal.SIGCONT)


@pytest.mark.parametrize(
    ("x", "shared_memory"),
    [(PIXELS, False), (LARGE, False), (LARGE, True)],
    ids=["unary", "chunked", "shared"],
)
def test_a_call_that_outlasts_the_drain_moves_to_the_next_server(start, x, shared_memory):
    first = start("--drain-timeout=0")
    client = convd.Client(first.address, retries=60, shared_memory=shared_memory)
    with client, ThreadPoolExecutor() as pool:
        model = gain(client, 2)
        model(x)
        first.freeze_engine()
        run = pool.submit(model, x)
        wait_until(lambda: first.metric("convd_queued_runs_total") == 2)
        first.stop()
        start(listen=first.address)
        np.testing.assert_array_equal(run.result(), 2 * x)


def test_a_call_that_the_server_cancels_is_retried(server):
    async def run_awaited(address):
        async with convd.aio.Client(address, retries=1, shared_memory=False) as client:
            return await (await gain(client, 2))(PIXELS)

    proxy = CancellingProxy(server)
    with serving(proxy) as address, convd.Client(address, retries=1, shared_memory=False) as client:
        model = gain(client, 2)
        for x in (PIXELS, LARGE):
            np.testing.assert_array_equal(model(x), 2 * x)
        np.testing.assert_array_equal(asyncio.run(run_awaited(address)), 2 * PIXELS)
    assert proxy.calls == 2 * 5


class Http2(contextlib.AbstractContextManager):
    """Just enough of a client to send frames at moments that gRPC's would not."""

    HEADERS, SETTINGS, PING, GOAWAY = 1, 4, 6, 7
    ACK, END_STREAM_AND_HEADERS = 1, 5

    def __init__(self, address):
        host, port = address.split(":")
        self._socket = socket.create_connection((host, int(port)), PATIENCE)
        self._input = self._socket.makefile("rb")
        self._socket.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
        self.send(self.SETTINGS, b"")
        self.receive(self.SETTINGS)
        self.send(self.SETTINGS, b"", self.ACK)

    def __exit__(self, *_):
        self._input.close()
        self._socket.close()

    def send(self, kind, payload, flags=0, stream=0):
        self._socket.sendall(struct.pack(">IBI", len(payload) << 8 | kind, flags, stream) + payload)

    def receive(self, *kinds):
        """The kind and the payload of the next frame of one of these kinds."""
        while True:
            length, kind = divmod(int.from_bytes(self._input.read(9)[:4], "big"), 256)
            payload = self._input.read(length)
            assert kind or length, "the server closed the connection"
            if kind in kinds:
                return kind, payload

    def call(self, path):
        """Returns the reply's first headers, as HPACK."""
        headers = {":method": "POST", ":scheme": "http", ":path": path, ":authority": "convd"}
        headers |= {"content-type": "application/grpc", "te": "trailers"}
        literals = (f"\0{len(name):c}{name}{len(text):c}{text}" for name, text in headers.items())
        self.send(self.HEADERS, "".join(literals).encode(), self.END_STREAM_AND_HEADERS, stream=1)
        return self.receive(self.HEADERS)[1]


def test_a_call_that_crosses_the_goaway_gets_a_code_that_the_clients_retry(start):
    server = start()
    with Http2(server.address) as connection:
        connection.send(Http2.PING, bytes(8))
        connection.receive(Http2.PING)
        server.process.terminate()
        connection.receive(Http2.GOAWAY)
        headers = connection.call("/convd.v1.ConvService/RunStream")
    statuses = (str(code.value[0]) for code in (Code.UNAVAILABLE, Code.CANCELLED))
    assert any(f"grpc-status{len(text):c}{text}".encode() in headers for text in statuses), headers


def test_a_client_may_ping_as_often_as_it_likes(server):
    with Http2(server.address) as connection:
        for count in range(20):
            payload = f"ping {count:3}".encode()
            connection.send(Http2.PING, payload)
            while (frame := connection.receive(Http2.PING, Http2.GOAWAY))[1] != payload:
                assert frame[0] != Http2.GOAWAY, frame

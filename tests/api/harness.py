"""A server under test, and requests made without the client library."""

import contextlib
import itertools
import os
import queue
import re
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import grpc
import numpy as np
import pytest

import convd
from convd.v1 import model_pb2 as pb
from convd.v1 import service_pb2 as api
from tools.local_server import LocalServer

ROOT = Path(__file__).resolve().parents[2]
DEVICE = os.environ.get("CONVD_DEVICE", "auto")
Code = grpc.StatusCode
# Only so that a broken server fails a test in place of hanging it.
PATIENCE = 120
# The long forms of the tests of endurance.
FULL = bool(os.environ.get("CONVD_FULL"))
# ASan's allocator keeps freed memory, so sizes of processes mean nothing there.
SANITIZED = bool(os.environ.get("CONVD_SANITIZED"))

STREAMS = {
    "CreateModel": "stream_unary",
    "RunStream": "stream_stream",
    "RunChunked": "stream_stream",
}

# The smallest job: tests of the server itself use it, and share its kernel.
PIXELS = np.arange(1, 17, dtype=np.float32).reshape(1, 1, 4, 4)
# By gRPC, the Python client sends it in chunks, the last of them short.
LARGE = np.arange(1100 * 1000, dtype=np.float32).reshape(1, 1, 1100, 1000)


def gain(client, factor, **options):
    return client.conv(np.full((1, 1, 1, 1), factor, np.float32), **options)


def gain_layer(factor):
    return pb.Layer(convolution={}, weights=tensor(np.full((1, 1, 1, 1), factor, np.float32)))


def tensor(array, name=""):
    dtype = f"DATA_TYPE_{array.dtype.name.upper()}"
    return pb.Tensor(dtype=dtype, shape=array.shape, data=array.tobytes(), name=name)


def floats(message):
    return np.frombuffer(message.data, np.float32).reshape(message.shape)


def graph_of(layer):
    return pb.Graph(
        inputs=["x"], nodes=[pb.Node(layer=layer, inputs=["x"], output="y")], outputs=["y"]
    )


def run_request(model, x):
    return api.RunRequest(model={"id": model.id}, inputs=[tensor(x)])


def output_of(call):
    return floats(call.result().outputs[0])


@contextlib.contextmanager
def refused(code, *words):
    """Expects a failure, of the client library or of a raw call, with `words` in its message."""
    with pytest.raises((convd.Error, grpc.RpcError)) as caught:
        yield caught
    error = caught.value
    is_ours = isinstance(error, convd.Error)
    got, message = (error.code, error.message) if is_ours else (error.code(), error.details())
    assert got == code, message
    for word in words:
        assert word in message


@contextlib.contextmanager
def open_stream(server, method, *messages, **options):
    """A call that sends these and keeps its side open. Gives the call, and a way to send more."""
    outbox = queue.Queue()
    rpc = server.rpc(method) if isinstance(method, str) else method
    begin = getattr(rpc, "future", rpc)
    call = begin(itertools.chain(messages, iter(outbox.get, None)), timeout=PATIENCE, **options)
    try:
        yield call, outbox.put
    finally:
        call.cancel()
        outbox.put(None)


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)


def script(text, *args, prefix=()):
    """Starts a Python program, in a process group of its own."""
    command = [*prefix, sys.executable, "-c", textwrap.dedent(text), *args]
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "client/python")}
    return subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, start_new_session=True)


@contextlib.contextmanager
def ending(program):
    """Leaves neither the program nor a child of it behind."""
    try:
        yield
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(program.pid, signal.SIGKILL)


def process_state(pid):
    """The kernel's letter for it, or "Z" for one that has gone."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]
    except (FileNotFoundError, ProcessLookupError):
        return "Z"


def certify(folder, name):
    """A certificate for loopback that is its own authority, and its key."""
    cert, key = folder / f"{name}.crt", folder / f"{name}.key"
    command = [
        "openssl",
        "req",
        "-x509",
        "-nodes",
        "-newkey",
        "ec",
        "-pkeyopt",
        "ec_paramgen_curve:P-256",
    ]
    command += ["-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*command, "-out", cert, "-keyout", key], check=True, capture_output=True)
    return cert, key


def shared_mappings(pid):
    return Path(f"/proc/{pid}/maps").read_text().count("/memfd:convd")


class Server(LocalServer):
    def __init__(
        self, package, state_dir, flags=(), devices=(DEVICE,), idle_tuning=False, **options
    ):
        flags = [*map(str, flags), *(f"--device={device}" for device in devices)]
        if not idle_tuning:  # It changes plans and counters behind a test's back.
            flags.append("--no-idle-tuning")
        if not any(flag.startswith("--engine-timeout") for flag in flags):
            flags.append(f"--engine-timeout={PATIENCE}")
        super().__init__(package / "bin/convd", state_dir, flags, **options)
        self.client = convd.Client(self.address, timeout=PATIENCE, retries=0)
        self.wire_client = convd.Client(
            self.address, timeout=PATIENCE, retries=0, shared_memory=False
        )
        self.channel = grpc.insecure_channel(
            self.address, [("grpc.max_receive_message_length", -1)]
        )

    def __exit__(self, *_):
        self.client.close()
        self.wire_client.close()
        self.channel.close()
        self.stop()
        print(self.log)  # Shown if the test failed.
        assert "Sanitizer" not in self.log

    def rpc(self, method):
        kind = STREAMS.get(method, "unary_unary")
        response = getattr(api, method.removesuffix("Stream") + "Response")
        return getattr(self.channel, kind)(
            f"/convd.v1.ConvService/{method}",
            request_serializer=lambda message: message.SerializeToString(),
            response_deserializer=response.FromString,
        )

    def call(self, method, request):
        return self.rpc(method)(request, timeout=PATIENCE)

    def send(self, model, x, timeout=PATIENCE):
        """Starts a Run, and returns its future once the server has queued it."""
        before = self.metric("convd_queued_runs_total")
        call = self.rpc("Run").future(run_request(model, x), timeout=timeout)
        wait_until(lambda: self.metric("convd_queued_runs_total") > before or call.done())
        return call

    def create(self, graph, name=""):
        return self.call(
            "CreateModel", iter([api.CreateModelRequest(name=name, graph=graph)])
        ).model

    def serving(self):
        check = self.channel.unary_unary("/grpc.health.v1.Health/Check")
        return {b"\x08\x01": True, b"\x08\x02": False}[check(b"", timeout=PATIENCE)]

    def device(self):
        return self.client.devices()[0]

    def freeze_engine(self, index=0):
        """Stops the engine, so that requests stay in flight. Returns its pid."""
        pid = self.client.devices()[index].engine_pid
        os.kill(pid, signal.SIGSTOP)
        wait_until(lambda: process_state(pid) == "T")
        return pid

    @contextlib.contextmanager
    def frozen_engine(self):
        pid = self.freeze_engine()
        try:
            yield
        finally:
            os.kill(pid, signal.SIGCONT)


def examples(page, language):
    """The blocks of code in that language, on a page of docs/."""
    found = re.findall(f"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    assert found
    return found

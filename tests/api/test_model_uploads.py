"""What creating a model may hold: memory, and a place in the queue."""

import contextlib
import re
import time
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from convd.v1 import service_pb2 as api
from harness import (
    PATIENCE,
    PIXELS,
    SANITIZED,
    Code,
    gain,
    gain_layer,
    graph_of,
    open_stream,
    refused,
    wait_until,
)
from onnx_files import Net

MIB = 1 << 20
TOO_MUCH = Code.RESOURCE_EXHAUSTED


def peak_bytes(server):
    """The most memory that the server has had resident."""
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s+(\d+) kB", status)[1]) << 10


def upload(server, file):
    message = api.CreateModelRequest(onnx={"size_bytes": len(file)}, chunk=file)
    return server.rpc("CreateModel").future(iter([message]), timeout=PATIENCE)


def constant_of_shape(count):
    """A file of about 120 bytes, whose one constant has `count` floats."""
    n = Net(shape=[1])
    return n.model(n.Add("input", n.ConstantOfShape([count]))).SerializeToString()


def test_small_files_that_expand_stay_within_the_queue(start):
    server = start("--max-queue-bytes=40MiB")
    file = constant_of_shape(4 * MIB)
    before = peak_bytes(server)
    calls = [upload(server, file) for _ in range(40)]
    refusals = [call for call in calls if call.code() != Code.OK]
    assert refusals
    for call in refusals:
        with refused(TOO_MUCH, "--max-queue-bytes", "try again"):
            call.result()
    # The heap keeps up to 64 MiB that was freed. Forty imports at once would take 1,280 MiB.
    assert SANITIZED or peak_bytes(server) - before < (40 + 16 + 64 + 32) * MIB
    assert server.metric("convd_queue_bytes") == 0
    assert upload(server, file).result().model.constant_bytes == 16 * MIB


# Field 7 of a model is its graph, and field 1 of that a node: here 300,000 empty ones.
EMPTY_NODES = b"\x3a\xc0\xcf\x24" + b"\x0a\x00" * 300_000


@pytest.mark.parametrize(
    "file", [constant_of_shape(15_000_000), EMPTY_NODES], ids=["constant", "messages"]
)
def test_a_file_that_can_never_fit_is_refused_for_good(start, file):
    call = upload(start("--max-queue-bytes=16MiB"), file)
    with refused(TOO_MUCH, "--max-queue-bytes is"):
        call.result()
    assert "grpc-retry-pushback-ms" not in dict(call.trailing_metadata())


def test_a_model_needs_about_two_copies(start, tmp_path):
    """Its weights are transposed and then scaled, which once made a copy each."""
    n, x = Net(shape=["n", 2048]), "input"
    for layer in range(8):
        x = n.Relu(n.Mul(n.MatMul(x, (layer + 1) * np.eye(2048, dtype=np.float32)), 0.5))
    onnx.save(n.model(x), path := tmp_path / "wide.onnx")
    size = path.stat().st_size
    server = start(f"--max-queue-bytes={2 * size + MIB}")
    before = peak_bytes(server)
    model = server.client.load_onnx(path)
    assert SANITIZED or peak_bytes(server) - before < 2 * size + 96 * MIB
    np.testing.assert_allclose(model(np.ones((1, 2048), np.float32)), 40320 / 256, rtol=1e-5)


def test_each_way_to_store_weights_gives_the_same_model(client):
    w = np.arange(600, dtype=np.float32).reshape(1, 600)
    raw = numpy_helper.from_array(w, "w")
    typed = helper.make_tensor("w", onnx.TensorProto.FLOAT, w.shape, w.ravel())
    ids = set()
    for tensor in (raw, typed):
        for as_node in (False, True):
            n = Net(shape=[1, 600])
            file = n.model(n.Add("input", "w"))
            if as_node:  # Out of order, too.
                file.graph.node.append(helper.make_node("Constant", [], ["w"], value=tensor))
            else:
                file.graph.initializer.append(tensor)
            model = client.load_onnx(file)
            np.testing.assert_array_equal(model(w), 2 * w)
            ids.add(model.id)
    assert len(ids) == 1


def test_stalled_uploads_time_out_and_free_the_queue(start):
    server = start("--chunk-timeout=1", "--max-queue-requests=3")
    graph = graph_of(gain_layer(2))
    whole = api.CreateModelRequest(name="unfinished", graph=graph)
    graph.nodes[0].layer.weights.ClearField("data")
    firsts = [
        whole,
        api.CreateModelRequest(graph=graph, chunk=b"\0"),
        api.CreateModelRequest(onnx={"size_bytes": 1000}),
    ]
    with contextlib.ExitStack() as streams:
        calls = [streams.enter_context(open_stream(server, "CreateModel", m))[0] for m in firsts]
        for call in calls:
            with refused(Code.DEADLINE_EXCEEDED, "--chunk-timeout"):
                call.result()
    assert server.metric("convd_queue_requests") == 0
    assert server.client.models() == []
    np.testing.assert_array_equal(gain(server.client, 2)(PIXELS), 2 * PIXELS)


def test_a_slow_upload_goes_on_while_it_brings_enough(start):
    server = start("--chunk-timeout=1")
    n = Net(shape=[1])
    file = n.model(n.Add("input", np.ones(3 * MIB, np.float32))).SerializeToString()

    def messages():
        yield api.CreateModelRequest(onnx={"size_bytes": len(file)})
        for at in range(0, len(file), MIB):
            time.sleep(0.1)
            yield api.CreateModelRequest(chunk=file[at : at + MIB])

    assert server.call("CreateModel", messages()).model.constant_bytes == 12 * MIB


def test_uploads_that_send_nothing_hold_no_thread(start):
    server = start()
    with contextlib.ExitStack() as streams:
        for _ in range(300):  # The server has 256 threads for calls that block.
            streams.enter_context(open_stream(server, "CreateModel"))
        server.create(graph_of(gain_layer(2)), "created")
        server.call("DeleteModel", api.DeleteModelRequest(model={"name": "created"}))
    wait_until(lambda: server.metric("convd_requests_total", method="CreateModel") == 301)

"""KServe v2 over HTTP: its JSON, its guards and its connections."""

import contextlib
import gzip
import http.client
import json
import socket
import ssl

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from onnx import helper
from tritonclient.utils import np_to_triton_dtype

from harness import PATIENCE, PIXELS, Server, certify, wait_until
from repositories import REST, echo_file, json_input, rest, write, write_gain

INFER = "/v2/models/gain/infer"
GOOD = {"inputs": [json_input(PIXELS)]}
TYPES = ["float32", "float16", "int8", "uint16", "int64", "uint64", "bool"]
TOKEN = "0123456789abcdef"


@pytest.fixture(scope="module")
def served(package, tmp_path_factory, new_state_dir):
    onnx_types = {name: helper.np_dtype_to_tensor_dtype(np.dtype(name)) for name in TYPES}
    echoes = {f"{name}.onnx": echo_file(("a", "b"), number) for name, number in onnx_types.items()}
    folder = write(write_gain(tmp_path_factory.mktemp("models")), echoes)
    flags = ["--models", folder, REST, "--max-message-bytes=1MiB"]
    with Server(package, new_state_dir(), flags) as server:
        yield server


def send(server, body=GOOD):
    """A connection that has sent a request, and not yet read the reply."""
    link = http.client.HTTPConnection(server.rest_address, timeout=PATIENCE)
    link.request("POST", INFER, json.dumps(body))
    return link


def dial(server):
    host, port = server.rest_address.split(":")
    return socket.create_connection((host, int(port)), PATIENCE)


@settings(max_examples=60)
@given(arrays(st.sampled_from(TYPES), array_shapes(min_dims=2, max_dims=2, max_side=3)))
def test_json_carries_every_value_exactly(served, x):
    if x.dtype.kind == "f":  # JSON has no infinity, and a device may flush subnormals.
        x = np.where(np.isfinite(x) & (np.abs(x) >= np.finfo(x.dtype).tiny), x, x.dtype.type(0))
    body = {"inputs": [json_input(x, np_to_triton_dtype(x.dtype))]}
    status, reply = rest(served, f"/v2/models/{x.dtype}/infer", body)
    assert status == 200, reply
    (output,) = reply["outputs"]
    assert np.array(output["data"], x.dtype).reshape(output["shape"]).tobytes() == x.tobytes()


def changed(**fields):
    return {"inputs": [{**json_input(PIXELS), **fields}]}


def one(datatype, value):
    return changed(datatype=datatype, shape=[1], data=[value])


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        ("", 400, "not JSON"),
        (json.dumps(GOOD)[:-9], 400, "not JSON"),
        ("[]", 400, '"inputs"'),
        ('{"inputs": [], "inputs": []}', 400, "twice"),
        pytest.param("[" * 100_000, 400, "nested", id="deep"),
        pytest.param({**GOOD, "padding": [0] * 70_000}, 413, "65536 values", id="wide"),
        pytest.param(" " * (2**20 + 1), 413, "--max-message-bytes", id="long"),
        (changed(data=[1, 2]), 400, "16 numbers of its shape, but has 2"),
        (changed(data=[None] * 16), 400, "null"),
        (changed(shape="4x4"), 400, "inputs[0].shape"),
        (changed(shape=[-4, -4]), 400, "-4"),
        (changed(name="x"), 400, '"x"'),
        (changed(datatype="float"), 400, "FP32"),
        (one("FP32", float("nan")), 400, "binary extension"),
        (one("INT8", 128), 400, "does not fit INT8"),
        (one("INT32", 0.5), 400, "does not fit"),
        (one("INT64", 2**63), 400, "does not fit"),
        (one("UINT64", -(2**60)), 400, "does not fit"),
        (one("BYTES", "not base64!"), 400, "base64"),
        (changed(parameters={"binary_data_size": 64}), 400, "binary_data_size"),
        (changed(parameters={"shared_memory_region": "a"}), 501, "own clients"),
    ],
)
def test_a_bad_body_gets_its_cause(served, body, status, words):
    got, reply = rest(served, INFER, body)
    assert got == status and words in reply["error"], reply


def test_bad_heads_and_paths(served):
    def error(*request):
        status, reply = rest(served, *request)
        return f"{status} {reply['error']}"

    binary = {**json_input(PIXELS), "parameters": {"binary_data_size": 64}}
    del binary["data"]
    head = json.dumps({"inputs": [binary]}).encode()
    length = {"Inference-Header-Content-Length": len(head)}
    assert rest(served, INFER, head + PIXELS.tobytes(), length)[0] == 200
    assert "63 bytes" in error(INFER, head + bytes(63), length)
    assert "1 bytes more" in error(INFER, head + bytes(65), length)
    assert "the body has 2 bytes" in error(INFER, "{}", length)
    assert "--data-binary" in error(INFER, "x", {"Content-Type": "multipart/form-data; boundary=a"})
    bomb = gzip.compress(bytes(50 << 20))
    assert "--max-message-bytes" in error(INFER, bomb, {"Content-Encoding": "gzip"})
    assert "is POST" in error(INFER)
    assert error("/v2/models/%FF%0A/infer", GOOD).startswith("404 no model")
    assert error("/" + "a" * 5000, "").startswith("404 there is no path")


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://example.com"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Host": "example.com:8000"},
        {"Host": "localhost.example.com"},
    ],
)
def test_a_web_page_is_refused(served, headers):
    assert rest(served, "/v2/repository/models/gain/unload", "", headers)[0] == 403
    assert rest(served, "/v2", None, headers)[0] == 403
    assert rest(served, INFER, GOOD, {"Host": "localhost:1", "Sec-Fetch-Site": "none"})[0] == 200


def test_beyond_loopback_it_needs_tls_and_tokens(convd, state_dir):
    result = convd("serve", "--state-dir", state_dir, "--rest-listen=0.0.0.0:0")
    assert (
        result.returncode == 1
        and "--rest-listen" in result.stderr
        and "--insecure" in result.stderr
    )


def test_it_shares_tls_and_tokens(start, tmp_path):
    (cert, key), ours = certify(tmp_path, "server"), certify(tmp_path, "client")
    write(tmp_path, {"tokens": TOKEN})
    guards = ["--tls-cert", cert, "--tls-key", key, "--tls-client-ca", ours[0]]
    guards += ["--token-file", tmp_path / "tokens"]
    server = start("--models", write_gain(tmp_path / "m"), REST, *guards)

    def status(path, body=None, token=TOKEN, identity=ours):
        context = ssl.create_default_context(cafile=cert)
        if identity:
            context.load_cert_chain(*identity)
        link = http.client.HTTPSConnection(server.rest_address, timeout=PATIENCE, context=context)
        with contextlib.suppress(OSError):
            return rest(server, path, body, {"Authorization": f"Bearer {token}"}, link)[0]

    assert status(INFER, GOOD) == status("/v2/health/live", token="wrong") == 200
    assert status(INFER, GOOD, "wrong") == status("/v2/models/gain", token="") == 401
    assert status("/v2", identity=None) is status("/v2", identity=(cert, key)) is None
    certify(tmp_path, "server")
    wait_until(lambda: status(INFER, GOOD) == 200)


def test_it_shares_the_queue_and_finishes_its_calls_at_a_stop(start, tmp_path):
    server = start(
        "--models",
        write_gain(tmp_path / "m"),
        REST,
        "--max-queue-requests=7",
        f"--drain-timeout={PATIENCE}",
    )
    assert rest(server, INFER, GOOD)[0] == 200

    def queued(count):
        link = send(server)
        wait_until(lambda: server.metric("convd_queued_runs_total") == 1 + count)
        return link

    with server.frozen_engine(), dial(server) as idle:
        links = [queued(count) for count in range(1, 8)]
        refusal = send(server).getresponse()
        assert (refusal.status, refusal.headers["Retry-After"].isdigit()) == (429, True)
        assert server.metric("convd_model_requests_total", code="RESOURCE_EXHAUSTED") == 1
        links.pop().close()
        wait_until(lambda: server.metric("convd_model_requests_total", code="CANCELLED") == 1)
        server.process.terminate()
        assert idle.recv(1) == b""
    for link in links:
        assert json.load(link.getresponse())["outputs"][0]["data"] == PIXELS.ravel().tolist()
    assert server.process.wait(PATIENCE) == 0


def test_stalls_and_too_many_connections(start, tmp_path):
    flags = ["--chunk-timeout=0.2", "--max-connections=2"]
    server = start("--models", write_gain(tmp_path / "m"), REST, *flags)
    with dial(server) as idle, dial(server) as stalled, dial(server) as extra:
        assert extra.recv(1) == b""
        stalled.sendall(f"POST {INFER} HTTP/1.1\r\nContent-Length: 99\r\n\r\n{{".encode())
        assert b"--chunk-timeout" in stalled.makefile("rb").read()
        assert server.metric("convd_queue_requests") == 0
        request = b"GET /v2/health/live HTTP/1.1\r\n"
        idle.sendall(request + b"\r\n" + request + b"Connection: close\r\n\r\n")
        assert idle.makefile("rb").read().count(b"200 OK") == 2

"""Replicas with the models of --models, alone and behind nginx."""

import contextlib
import os
import shutil
import subprocess
import time
from pathlib import Path

import grpc
import numpy as np
import onnx.parser
import pytest

import convd as library
from convd.v1 import service_pb2 as api
from harness import (
    FULL,
    LARGE,
    PIXELS,
    ROOT,
    Code,
    Server,
    floats,
    gain,
    open_stream,
    refused,
    run_request,
    wait_until,
)
from traffic import Traffic, some_models


@pytest.fixture(scope="module")
def volume(package, tmp_path_factory):
    """A folder with the model "shared", and that model's weights."""
    state = tmp_path_factory.mktemp("publisher")
    with Server(package, state) as publisher:
        ((_, weights),) = some_models(publisher.client, ["shared"])
    return state / "models", weights


def test_ready_means_that_the_models_are_warm_and_nobody_can_change_them(start, volume):
    server = start("--models", volume[0])
    wait_until(lambda: server.http("/readyz")[0] == 200)
    assert server.device().counters.weight_cache_bytes > 0 and server.serving()
    with refused(Code.FAILED_PRECONDITION, "--models"):
        gain(server.client, 2, name="shared")
    with refused(Code.FAILED_PRECONDITION, "--models"):
        server.client.delete_model("shared")
    gain(server.client, 2, name="another")


def test_an_onnx_file_is_served_under_its_name(start, tmp_path):
    text = """<ir_version: 8, opset_import: ["" : 17]>
        triple (float[n, 1, 4, 4] x) => (float[n, 1, 4, 4] y) <float[1, 1, 1, 1] w = {3}> {
            y = Conv(x, w)
        }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "triple.v2.onnx")
    shutil.copy(tmp_path / "triple.v2.onnx", tmp_path / "Net.ONNX")
    for other in ("README", "._Net.ONNX"):
        (tmp_path / other).write_text("no model")
    client = start("--models", tmp_path).client
    for name in ("triple.v2", "Net"):
        np.testing.assert_array_equal(client.model(name)(PIXELS), 3 * PIXELS)


def test_a_folder_with_no_model_stops_the_start(convd, tmp_path, state_dir):
    (folder := tmp_path / "models").mkdir()
    command = ["serve", "--listen=127.0.0.1:0", "--http-listen=off", "--state-dir", state_dir]
    assert "it is empty" in convd(*command, "--models", folder).stderr
    (folder / "net.pt").touch()
    result = convd(*command, "--models", folder)
    assert result.returncode == 1 and 'no NAME.onnx or .model file, only "net.pt"' in result.stderr


def test_read_only_refuses_names_but_not_unnamed_models(start):
    server = start("--read-only")
    with refused(Code.FAILED_PRECONDITION, "--read-only"):
        gain(server.client, 2, name="new")
    np.testing.assert_array_equal(gain(server.client, 2)(PIXELS), 2 * PIXELS)


@pytest.mark.parametrize("name", ["broken.model", "broken.onnx"])
def test_a_bad_file_of_models_stops_the_start(convd, tmp_path, state_dir, name):
    (tmp_path / name).write_text("no model")
    result = convd("serve", "--listen=127.0.0.1:0", "--state-dir", state_dir, "--models", tmp_path)
    assert result.returncode == 1 and name in result.stderr
    assert (tmp_path / name).exists()


@contextlib.contextmanager
def nginx(folder, replicas, defaults=""):
    """Runs deploy/nginx.conf with these replicas, and gives its address.

    `defaults` are directives that stand in for nginx's own, since the file's override them.
    """
    address = f"unix:{folder}/proxy"
    text = (ROOT / "deploy/nginx.conf").read_text().replace("127.0.0.1:50051", address)
    for port, replica in zip((50061, 50062, 50063), replicas, strict=True):
        text = text.replace(f"127.0.0.1:{port}", replica.address)
    (folder / "nginx.conf").write_text(text.replace("http {", "http {" + defaults))
    command = [Path(os.environ["CONVD_DEPLOY_TOOLS"]) / "nginx", "-p", folder, "-e", "stderr"]
    # `user` counts only for root, whose default is a group that Debian lacks.
    command += ["-c", "nginx.conf", "-g", "daemon off; master_process off; user root;"]
    with subprocess.Popen(command) as proxy:
        try:
            wait_until(lambda: (folder / "proxy").exists() or proxy.poll() is not None)
            yield address
        finally:
            proxy.kill()


def test_three_replicas_behind_nginx_hide_a_kill(start, volume, tmp_path):
    folder, weights = volume
    flags = ["--models", folder, "--read-only"]
    replicas = [start(*flags) for _ in range(3)]

    def all_serve():
        traffic.wait_for(5)
        return all(replica.metric("convd_batch_requests_sum") >= 10 for replica in replicas)

    with (
        nginx(tmp_path, replicas) as address,
        library.Client(address) as client,
        Traffic([(client.model("shared"), weights), *some_models(client)]) as traffic,
    ):
        for turn in range(9 if FULL else 1):
            wait_until(all_serve)
            victim = replicas[turn % 3]
            victim.process.kill()
            victim.process.wait()
            traffic.wait_for(10)
            replicas[turn % 3] = start(*flags, listen=victim.address)
        wait_until(all_serve)


def test_chunks_and_their_refusal_pass_through_nginx(start, tmp_path):
    replicas = [start("--max-message-bytes=5MiB") for _ in range(3)]
    with nginx(tmp_path, replicas) as address, library.Client(address) as client:
        model = gain(client, 2)
        np.testing.assert_array_equal(model(LARGE), 2 * LARGE)
        with refused(Code.RESOURCE_EXHAUSTED, "--max-message-bytes"):
            model(np.tile(LARGE, (8, 1, 1, 1)))


def test_a_quiet_stream_lives_behind_nginx(start, tmp_path):
    server = start("--max-connection-age=1")
    request = run_request(gain(server.client, 2), PIXELS)
    # Each of these is 60 s by default. Only the long form of the test waits for that.
    timeouts = ["client_body", "send", "grpc_read", "grpc_send"]
    defaults = "" if FULL else "".join(f"{name}_timeout 1s;" for name in timeouts)
    with (
        nginx(tmp_path, [server] * 3, defaults) as address,
        grpc.insecure_channel(address) as proxy,
    ):
        rpc = proxy.stream_stream(
            "/convd.v1.ConvService/RunStream",
            api.RunRequest.SerializeToString,
            api.RunResponse.FromString,
        )
        with open_stream(server, rpc, request) as (call, send):
            next(call)
            time.sleep(65 if FULL else 2)
            send(request)
            np.testing.assert_array_equal(floats(next(call).outputs[0]), 2 * PIXELS)

"""Model repositories in Triton's layout, and ways to call them."""

import http.client
import json
import os
import signal
import subprocess
from pathlib import Path

import numpy as np
import tritonclient.grpc as triton_grpc
import tritonclient.http as triton_http
from onnx import helper
from tritonclient.utils import np_to_triton_dtype

from harness import PATIENCE, wait_until
from onnx_files import FLOAT, Net

REST = "--rest-listen=127.0.0.1:0"
# A configuration as Triton's users write them.
CONFIG = """# Scales its input.
name: "gain"
platform: "onnxruntime_onnx"
max_batch_size: 4
input [ { name: "input" data_type: TYPE_FP32 format: FORMAT_NCHW dims: [ 1, 4, 4 ] } ]
output [ { name: "output" data_type: TYPE_FP32 dims: [ 1, 4, 4 ] label_filename: "labels.txt" } ]
dynamic_batching { preferred_batch_size: [ 2, 4 ] max_queue_delay_microseconds: 100 }
instance_group [ { count: 2 kind: KIND_GPU gpus: [ 0, 1 ] } ]
optimization { execution_accelerators { gpu_execution_accelerator [ { name: "tensorrt" } ] } }
parameters { key: "intra_op_thread_count" value: { string_value: "2" } }
"""
LABELS = [f"class {index}" for index in range(15)] + ["crème: brûlée"]


def onnx_file(net, result):
    net.nodes.append(helper.make_node("Identity", [result], ["output"]))
    return net.model("output").SerializeToString()


def gain_file(factor, shape=("n", 1, "h", "w")):
    net = Net(shape)
    return onnx_file(net, net.Conv("input", np.full((1, 1, 1, 1), factor, np.float32)))


def echo_file(shape, input_type=FLOAT):
    return onnx_file(Net(shape, input_type=input_type), "input")


def parameters(**values):
    entry = 'parameters {{ key: "{}" value {{ string_value: "{}" }} }}\n'
    return "".join(entry.format(key, value) for key, value in values.items())


def write(folder, files):
    """`files` maps each path within `folder` to text or bytes."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def write_gain(folder, config=CONFIG, versions=(1,)):
    """The model "gain", each version of which multiplies by its number."""
    files = {f"gain/{version}/model.onnx": gain_file(version) for version in versions}
    files |= {"gain/config.pbtxt": config, "gain/labels.txt": "\n".join(LABELS) + "\n"}
    return write(folder, files)


def reload(server):
    """Sends SIGHUP, and waits until the server has acted on it."""
    before = server.log.count("finished reading --models")
    server.process.send_signal(signal.SIGHUP)
    wait_until(lambda: server.log.count("finished reading --models") > before)


def connect(server, protocol):
    """Triton's module for that protocol, and a client."""
    if protocol == "grpc":
        return triton_grpc, triton_grpc.InferenceServerClient(server.address)
    patience = {"connection_timeout": PATIENCE, "network_timeout": PATIENCE}
    return triton_http, triton_http.InferenceServerClient(server.rest_address, **patience)


def given(module, x, name="input", **options):
    tensor = module.InferInput(name, list(x.shape), np_to_triton_dtype(x.dtype))
    return [tensor.set_data_from_numpy(x, **options)]


def rest(server, path, body=None, headers=(), connection=None):
    """A GET, or with a body a POST. Gives the status and the JSON of the reply."""
    link = connection or http.client.HTTPConnection(server.rest_address, timeout=PATIENCE)
    try:
        body = json.dumps(body) if isinstance(body, dict) else body
        link.request("GET" if body is None else "POST", path, body, dict(headers))
        reply = link.getresponse()
        return reply.status, json.loads(reply.read() or "null")
    finally:
        link.close()


def json_input(x, datatype="FP32"):
    return {"name": "input", "datatype": datatype, "shape": x.shape, "data": x.tolist()}


def peer_path(name):
    return Path(os.environ["CONVD_PEERS"]) / name


def peer(name, *args):
    """Runs curl or perf_analyzer, and gives what it prints."""
    command = [peer_path(name), *map(str, args)]
    direct = {**os.environ, "no_proxy": "*"}
    result = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, env=direct)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout

"""Triton's clients and curl, unmodified, against a repository of Triton's."""

import csv
import json
import queue

import numpy as np
import pytest
import tritonclient.grpc as triton
from tritonclient.utils import InferenceServerException

from harness import PATIENCE, PIXELS, Server, wait_until
from repositories import LABELS, REST, connect, given, json_input, peer, write_gain

BATCH = np.concatenate([PIXELS, -PIXELS])


@pytest.fixture(scope="module")
def served(package, tmp_path_factory, new_state_dir):
    folder = write_gain(tmp_path_factory.mktemp("models"), versions=(1, 3))
    with Server(package, new_state_dir(), ["--models", folder, REST]) as server:
        wait_until(server.serving)
        yield server


@pytest.fixture(params=["grpc", "http"])
def caller(served, request):
    module, client = connect(served, request.param)
    with client:
        yield module, client, {"as_json": True} if module is triton else {}


def test_infers_and_classifies(caller):
    module, client, as_json = caller
    result = client.infer("gain", given(module, BATCH), request_id="é")
    np.testing.assert_array_equal(result.as_numpy("output"), 3 * BATCH, strict=True)
    reply = result.get_response(**as_json)
    assert (reply["model_name"], reply["model_version"], reply["id"]) == ("gain", "3", "é")

    top = [module.InferRequestedOutput("output", class_count=2)]
    classes = client.infer("gain", given(module, BATCH), outputs=top).as_numpy("output")
    assert [[text.decode() for text in row] for row in classes] == [
        [f"48.000000:15:{LABELS[15]}", "45.000000:14:class 14"],
        ["-3.000000:0:class 0", "-6.000000:1:class 1"],
    ]


def test_describes(caller):
    _, client, as_json = caller
    assert client.is_server_live() and client.is_server_ready()
    assert client.is_model_ready("gain", "3") and not client.is_model_ready("gain", "1")
    assert "classification" in client.get_server_metadata(**as_json)["extensions"]
    (output,) = client.get_model_metadata("gain", **as_json)["outputs"]
    assert (output["datatype"], list(map(int, output["shape"]))) == ("FP32", [-1, 1, 4, 4])
    config = client.get_model_config("gain", **as_json)
    config = config.get("config", config)
    assert config["max_batch_size"] == 4 and config["input"][0]["format"] == "FORMAT_NCHW"
    assert config["output"][0]["label_filename"] == "labels.txt"


def test_statistics_have_real_times(caller):
    module, client, as_json = caller

    def times():
        (totals,) = client.get_inference_statistics("gain", **as_json)["model_stats"]
        parts = ("success", "queue", "compute_input", "compute_infer")
        durations = [totals["inference_stats"][part] for part in parts]
        return np.array([[int(d.get(key, 0)) for d in durations] for key in ("count", "ns")])

    before = times()
    for _ in range(3):
        client.infer("gain", given(module, BATCH))
    counts, (whole, *parts) = times() - before
    assert counts.tolist() == [3] * 4 and min(parts) > 0 and max(parts) < whole


@pytest.mark.parametrize(
    ("call", "instead"),
    [
        ("get_system_shared_memory_status", "convd's own clients"),
        ("unregister_cuda_shared_memory", "convd's own clients"),
        ("get_trace_settings", "convd explain"),
        ("get_log_settings", "--verbose"),
    ],
)
def test_what_is_missing_says_what_to_use(caller, call, instead):
    with pytest.raises(InferenceServerException, match=f"(UNIMPLEMENTED|501).*{instead}"):
        getattr(caller[1], call)()


def test_a_stream_answers_in_order_and_outlives_errors(served):
    replies = queue.Queue()
    with triton.InferenceServerClient(served.address) as client:
        client.start_stream(lambda result, error: replies.put(result or error))
        for index in range(100):
            name, x = ("absent" if index == 7 else "gain"), PIXELS[0] if index == 9 else PIXELS
            client.async_stream_infer(name, given(triton, x + index), request_id=str(index))
        for index in range(100):
            reply = replies.get(timeout=PATIENCE)
            if index in (7, 9):
                assert ("absent" if index == 7 else "[1, 4, 4]") in str(reply)
            else:
                assert reply.get_response().id == str(index)
                np.testing.assert_array_equal(reply.as_numpy("output"), 3 * (PIXELS + index))


@pytest.mark.parametrize("compression", [None, "gzip", "deflate"])
def test_json_tensors_and_compression(served, compression):
    module, client = connect(served, "http")
    with client:
        result = client.infer(
            "gain",
            given(module, BATCH / 7, binary_data=False),
            outputs=[module.InferRequestedOutput("output", binary_data=False)],
            request_compression_algorithm=compression,
            response_compression_algorithm=compression,
        )
    assert "data" in result.get_output("output")
    np.testing.assert_array_equal(result.as_numpy("output"), 3 * (BATCH / 7), strict=True)


def test_curl(served):
    def curl(path, *args):
        return peer("curl", "-sS", "--fail-with-body", *args, f"{served.rest_address}/v2{path}")

    assert curl("/health/ready") == ""
    assert json.loads(curl("/repository/index", "-X", "POST"))[0]["version"] == "3"
    body = json.dumps({"inputs": [json_input(PIXELS)]})
    (output,) = json.loads(curl("/models/gain/versions/3/infer", "-d", body))["outputs"]
    assert output["data"] == (3 * PIXELS).ravel().tolist()


@pytest.mark.parametrize("way", ["http", "grpc", "grpc --streaming"])
def test_perf_analyzer(served, tmp_path, way):
    def calls(**labels):
        return served.metric("convd_model_requests_total", model="gain", **labels)

    before, succeeded = calls(), calls(code="OK")
    address = served.rest_address if way == "http" else served.address
    flags = ["-m", "gain", "-b", 2, "--concurrency-range", 4, "--request-count", 40]
    peer("perf_analyzer", "-i", *way.split(), "-u", address, *flags, "-f", tmp_path / "out.csv")
    (row,) = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    assert float(row["Inferences/Second"]) > 0
    assert calls() - before == calls(code="OK") - succeeded >= 40

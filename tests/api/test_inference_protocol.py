"""The Open Inference Protocol, with Triton's own client."""

import numpy as np
import pytest
import tritonclient.grpc as triton
from tritonclient.grpc import service_pb2, service_pb2_grpc
from tritonclient.utils import InferenceServerException

import convd
from harness import PIXELS, Code, gain, refused
from onnx_files import Net
from reference import normal

X = normal(2, 3, 4)


@pytest.fixture(scope="module")
def inference(server):
    g = convd.Graph()
    x = g.input("x", (None, 3, None))
    outputs = {"twice": x * 2, "best": g.reduce(x, "argmax", 2)}
    server.client.create_model(g, outputs, name="pair")
    gain(server.client, 3, name="layer")
    with triton.InferenceServerClient(server.address) as client:
        yield client
    for name in ("pair", "layer"):
        server.client.delete_model(name)


def given(x, name="x", datatype="FP32"):
    return [triton.InferInput(name, list(x.shape), datatype).set_data_from_numpy(x)]


def test_infers(inference):
    result = inference.infer("pair", given(X), model_version="1", request_id="first")
    assert result.get_response().id == "first"
    np.testing.assert_array_equal(result.as_numpy("twice"), X * 2, strict=True)
    np.testing.assert_array_equal(result.as_numpy("best"), X.argmax(2), strict=True)
    y = inference.infer("layer", given(PIXELS, "input")).as_numpy("output")
    np.testing.assert_array_equal(y, PIXELS * 3)


def test_gives_only_the_outputs_asked_for(inference):
    result = inference.infer("pair", given(X), outputs=[triton.InferRequestedOutput("best")])
    assert [output.name for output in result.get_response().outputs] == ["best"]
    np.testing.assert_array_equal(result.as_numpy("best"), X.argmax(2))


def test_takes_typed_contents(inference, server):
    request = service_pb2.ModelInferRequest(model_name="pair")
    x = request.inputs.add(name="x", datatype="FP32", shape=X.shape)
    x.contents.fp32_contents.extend(X.flat)
    stub = service_pb2_grpc.GRPCInferenceServiceStub(server.channel)
    assert stub.ModelInfer(request).raw_output_contents[0] == (X * 2).tobytes()
    x.contents.fp32_contents.pop()
    with refused(Code.INVALID_ARGUMENT, "92 bytes", "96"):
        stub.ModelInfer(request)


def test_describes_the_server_and_its_models(inference):
    assert inference.is_server_live()
    assert inference.is_server_ready()
    assert inference.is_model_ready("pair")
    assert not inference.is_model_ready("absent")
    assert "statistics" in inference.get_server_metadata().extensions
    index = inference.get_model_repository_index().models
    assert {("layer", "READY"), ("pair", "READY")} <= {(m.name, m.state) for m in index}

    def tensors(name):
        metadata = inference.get_model_metadata(name)
        return [(t.name, t.datatype, t.shape) for t in [*metadata.inputs, *metadata.outputs]]

    assert tensors("pair") == [
        ("x", "FP32", [-1, 3, -1]),
        ("twice", "FP32", [-1, 3, -1]),
        ("best", "INT64", [-1, 3]),
    ]
    assert tensors("layer") == [(name, "FP32", [-1, 1, -1, -1]) for name in ("input", "output")]
    config = inference.get_model_config("pair", as_json=True)["config"]
    assert config["max_batch_size"] > 1
    assert config["input"] == [{"name": "x", "data_type": "TYPE_FP32", "dims": ["3", "-1"]}]
    assert config["output"][1] == {"name": "best", "data_type": "TYPE_INT64", "dims": ["3"]}


def test_keeps_statistics(inference):
    def counts():
        (totals,) = inference.get_inference_statistics("pair").model_stats
        times = totals.inference_stats
        return np.array(
            [totals.inference_count, times.success.count, times.fail.count, times.queue.count]
        )

    before = counts()
    inference.infer("pair", given(X))
    with pytest.raises(InferenceServerException, match="-1, 3, -1"):
        inference.infer("pair", given(X[0]))
    assert (counts() - before).tolist() == [len(X), 1, 1, 1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model_name": "absent"}, "NOT_FOUND.*absent"),
        ({"model_version": "2"}, "NOT_FOUND.*only version 1"),
        ({"inputs": given(X, "y")}, 'INVALID_ARGUMENT.*"y"'),
        ({"inputs": given(X > 0, datatype="BOOL")}, "INVALID_ARGUMENT.*bool.*float32"),
        ({"inputs": given(X.astype(bytes), datatype="BYTES")}, "INVALID_ARGUMENT.*BYTES.*image"),
        ({"outputs": [triton.InferRequestedOutput("z")]}, 'INVALID_ARGUMENT.*"z"'),
    ],
)
def test_refusals(inference, options, message):
    with pytest.raises(InferenceServerException, match=message):
        inference.infer(**{"model_name": "pair", "inputs": given(X), **options})


@pytest.mark.parametrize(
    ("build", "shape"),
    [
        (lambda n: n.Slice("input", [0], [100], [2]), [-1, 4, -1]),
        (lambda n: n.Slice("input", [-2], [2**62], [2]), [-1, 4, -1]),
        (lambda n: n.Slice("input", [0], [2**62], [2], [5000]), [-1, 4, -1]),
        (lambda n: n.MaxPool("input", kernel_shape=[1], strides=[5000]), [-1, 4, -1]),
        (lambda n: n.Slice("input", [0], [100], [1]), [-1, 4, -1]),
        (lambda n: n.Gather("input", -1, axis=2), [-1, 4]),
        (lambda n: n.Flatten(n.GlobalMaxPool("input")), [-1, 4]),
        (
            lambda n: n.Resize("input", "", "", n.Concat(n.size("input", 0), [4, 9], axis=0)),
            [-1, 4, 9],
        ),
    ],
)
def test_metadata_gives_only_sizes_that_every_request_gets(inference, client, build, shape):
    n = Net(("n", 4, "length"))
    client.load_onnx(n.model(build(n)), name="free")
    (output,) = inference.get_model_metadata("free").outputs
    client.delete_model("free")
    assert output.shape == shape

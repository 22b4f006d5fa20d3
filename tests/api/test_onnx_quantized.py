"""Files from ONNX Runtime's quantizer, and from quantization-aware training."""

import numpy as np
import onnx
import pytest
from onnxruntime import quantization

from convd.v1 import service_pb2 as api
from onnx_files import Net, assert_close, expected
from reference import normal

SHAPE = (2, 4, 12, 12)


def _network():
    n = Net(("n", *SHAPE[1:]))

    def conv(x, channels, filters):
        return n.Conv(
            x, n.weights(filters, channels, 3, 3), n.rng.normal(0, 0.1, filters), pads=[1] * 4
        )

    x = n.MaxPool(n.Relu(conv("input", 4, 16)), kernel_shape=[2, 2], strides=[2, 2])
    x = n.Relu(n.Add(x, conv(n.Relu(conv(x, 16, 16)), 16, 16)))
    x = n.Concat(x, n.Mul(x, n.Sigmoid(conv(x, 16, 16))), n.LeakyRelu(x), axis=1)
    x = n.Flatten(n.GlobalAveragePool(n.AveragePool(x, kernel_shape=[2, 2])))
    file = n.model(
        n.Softmax(n.MatMul(n.Gemm(x, n.weights(32, 48), normal(32), transB=1), n.weights(32, 9)))
    )
    file.graph.output[0].CopyFrom(
        onnx.helper.make_tensor_value_info(file.graph.output[0].name, 1, ["n", 9])
    )
    return file


def _quantized_layers(server, model):
    """For each layer, whether it computes in 8 bits."""
    nodes = server.call("GetModel", api.GetModelRequest(model={"id": model.id})).model.graph.nodes
    return [node.layer.HasField("quantization") for node in nodes if node.HasField("layer")]


class Calibration(quantization.CalibrationDataReader):
    def __init__(self):
        self.batches = iter({"input": normal(*SHAPE, seed=seed)} for seed in range(4))

    def get_next(self):
        return next(self.batches, None)


@pytest.mark.parametrize(
    ("form", "activations", "options"),
    [
        ("QDQ", "QInt8", {"per_channel": True}),
        ("QDQ", "QInt8", {"extra_options": {"ActivationSymmetric": True}}),
        ("QDQ", "QUInt8", {"extra_options": {"AddQDQPairToWeight": True}}),
        ("QOperator", "QUInt8", {"per_channel": True, "reduce_range": True}),
    ],
)
def test_static_quantization_stays_in_integers(
    server, client, tmp_path, form, activations, options
):
    path = tmp_path / "quantized.onnx"
    quantization.quantize_static(
        _network(),
        path,
        Calibration(),
        quantization.QuantFormat[form],
        activation_type=quantization.QuantType[activations],
        **options,
    )
    file, x = onnx.load(path), normal(*SHAPE, seed=9)
    # A sum that ties may round the other way, and so move an output by a few of its 256 steps.
    assert_close(client, file, x, 3 / 256)
    assert _quantized_layers(server, client.load_onnx(file)) == [True] * 6


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize("learned", [False, True], ids=["residual", "sum that widens the layer"])
def test_a_layer_adds_its_residual(each_backend, dtype, learned):
    n, low = Net((1, *SHAPE[1:])), np.iinfo(dtype).min

    def rounded(x, scale, zero):
        zero = dtype(low + zero)
        return n.DequantizeLinear(n.QuantizeLinear(x, scale, zero), scale, zero)

    x = rounded("input", 0.03, 121)
    weights = n.DequantizeLinear(np.int8(n.rng.integers(-99, 99, (4, 4, 3, 3))), 0.003, np.int8(0))
    source = rounded(normal(1, *SHAPE[1:]), 0.02, 130) if learned else x
    # The layer's own output saturates, before the sum.
    own = rounded(n.Conv(source, weights, pads=[1] * 4), 0.011, 140)
    file = n.model(rounded(n.Relu(n.Add(x, own)), 0.017, 9))
    model, images = each_backend.load_onnx(file), normal(3, *SHAPE[1:], seed=1)
    wanted = np.concatenate([expected(file, image[None])[0] for image in images])
    steps = np.abs(np.concatenate(list(model.map(images[:, None]))) - wanted) / 0.017
    assert steps.max() < 1.01 and steps.mean() < 0.01
    if not learned:
        assert "convolution + add" in [region.work for region in model.explain(images[:1]).regions]


def test_batch_norm_from_training_is_merged(server, client):
    n = Net(("n", *SHAPE[1:]))

    def rounded(x, scale, zero):
        return n.DequantizeLinear(n.QuantizeLinear(x, scale, zero), scale, zero)

    weights = rounded(n.weights(6, 4, 3, 3), 0.01, np.int8(0))
    y = n.Div(
        n.Conv(rounded("input", 0.03, np.uint8(120)), weights), n.rng.uniform(0.5, 2, (1, 6, 1, 1))
    )
    y = n.BatchNormalization(
        y, [1.0, -1, 0.5, -2, 1, 3], normal(6), normal(6, seed=1), np.arange(1.0, 7)
    )
    file, x = n.model(rounded(n.Relu(y), 0.02, np.uint8(9))), normal(*SHAPE)
    model = client.load_onnx(file)
    # The bias is rounded to the sums' steps, which moves a few outputs by one step of theirs.
    steps = np.abs(model(x) - expected(file, x)[0]) / 0.02
    assert steps.max() < 1.01 and steps.mean() < 0.01
    assert _quantized_layers(server, model) == [True]


@pytest.mark.parametrize("dense", [False, True])
@pytest.mark.parametrize(("fine", "stays"), [(1e-9, True), (1e-42, True), (0, True), (1e-5, False)])
def test_a_dead_channel_keeps_its_layer_in_integers(server, client, dense, fine, stays):
    """The last case is no dead channel: its weights matter, and its bias cannot fit."""
    n = Net(("n", 36) if dense else ("n", *SHAPE[1:]))

    def rounded(x, scale, zero):
        return n.DequantizeLinear(n.QuantizeLinear(x, scale, zero), scale, zero)

    stored = np.int8(n.rng.integers(-99, 99, (36, 3) if dense else (3, 4, 3, 3)))
    weights = n.DequantizeLinear(stored, [0.003, fine, 0.002], np.int8([0] * 3), axis=int(dense))
    bias = [0.1, 0.7 if stays else 5e4, -0.2]
    y = (n.Gemm if dense else n.Conv)(rounded("input", 0.03, np.int8(3)), weights, bias)
    file, x = n.model(rounded(y, 0.02, np.int8(9))), normal(*((50, 36) if dense else SHAPE))
    model = client.load_onnx(file)
    steps = np.abs(model(x) - expected(file, x)[0]) / 0.02
    assert steps.max() < 1.01 and steps.mean() < 0.01
    assert _quantized_layers(server, model) == [stays]


def test_dynamic_quantization(client, tmp_path):
    path = tmp_path / "quantized.onnx"
    quantization.quantize_dynamic(_network(), path, weight_type=quantization.QuantType.QUInt8)
    file = onnx.load(path)
    assert {"ConvInteger", "MatMulInteger"} <= {node.op_type for node in file.graph.node}
    assert_close(client, file, normal(*SHAPE), 1e-3)


def test_large_weights_are_quantized_at_load(client):
    n, zero = Net(("n", 2048)), np.int8(0)
    weights = n.DequantizeLinear(n.QuantizeLinear(n.weights(2048, 1500), 0.001, zero), 0.001, zero)
    file, x = n.model(n.MatMul("input", weights)), normal(1, 2048)
    model = client.load_onnx(file)
    np.testing.assert_allclose(model(x), expected(file, x)[0], atol=1e-4)
    assert len(model.explain(x.shape).nodes) == 1

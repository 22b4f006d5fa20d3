"""Which graphs' requests may share a batch."""

import re

import numpy as np
import onnx
import pytest

import onnx_files
from harness import Code, refused
from reference import normal
from test_batching import AHEAD, batches, run_together


@pytest.mark.parametrize(
    "network",
    ["classifier", "u_net", "vision_transformer", "window_attention", "sequence_first_attention"],
)
def test_single_images_of_a_network_are_joined(start, network):
    server, file = start(), getattr(onnx_files, network)()
    model = server.client.load_onnx(file)
    inputs = [normal(1, 4, 12, 12, seed=seed) for seed in range(AHEAD + 2)]
    for x, y in zip(inputs, run_together(server, model, inputs), strict=True):
        np.testing.assert_allclose(y, onnx_files.expected(file, x)[0], rtol=1e-4, atol=1e-4)
    assert batches(server) == (AHEAD + 1, len(inputs))
    assert not model.explain(inputs[0]).not_batched_reason


def _classifier_of_one_sample(mixes=False):
    n = onnx_files.Net((1, 4, 3, 3))
    tokens = n.Transpose(n.Reshape(n.conv("input", 4, 8), [1, 8, 9]), perm=[0, 2, 1])
    tokens = n.Concat(n.weights(1, 1, 8), tokens, axis=1)
    if mixes:
        tokens = n.Sub(tokens, n.ReduceMean(tokens))
    return n.model(n.MatMul(n.Reshape(tokens, [1, -1]), n.weights(80, 5)))


@pytest.mark.parametrize("mixes", [False, True])
def test_a_file_for_one_sample_is_batched_if_that_is_safe(start, mixes):
    server, file = start(), _classifier_of_one_sample(mixes)
    model = server.client.load_onnx(file)
    inputs = [normal(1, 4, 3, 3, seed=seed) for seed in range(AHEAD + 2)]
    for x, y in zip(inputs, run_together(server, model, inputs), strict=True):
        np.testing.assert_allclose(y, onnx_files.expected(file, x)[0], rtol=1e-4, atol=1e-4)
    assert batches(server) == (len(inputs) if mixes else AHEAD + 1, len(inputs))
    with refused(Code.INVALID_ARGUMENT, "the model takes"):
        model(normal(2, 4, 3, 3))


@pytest.mark.parametrize(
    "body",
    [
        """<int64[1] zero={0}, int64[1] three={3}>
        {size=Shape(x) head=Slice(x, zero, three, zero) y=Resize<mode="nearest">(head,,,size)}""",
        """<int64[1] one={1}, float a={1}, float b={100}>
        {n=Shape<end=1>(x) alone=Equal(n, one) scale=Where(alone, a, b) y=Mul(x, scale)}""",
    ],
    ids=["mixes from 4 on", "differs at 1"],
)
def test_no_batch_has_a_size_that_the_graph_singles_out(start, body):
    server = start()
    head = '<ir_version: 9, opset_import: ["": 19]> g (float[n,2] x) => (float[n,2] y)'
    model = server.client.load_onnx(onnx.parser.parse_model(head + body))
    inputs = [np.full((1, 2), i, np.float32) for i in range(AHEAD + 8)]
    np.testing.assert_array_equal(run_together(server, model, inputs), inputs)


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (lambda n, x: n.Softmax(x, axis=2), "softmax .* mixes"),
        (lambda n, x: n.Sub(x, n.ReduceMax(x, axes=[2])), "max .* mixes"),
        (lambda n, x: n.Slice(x, [-1], [-99], [2], [-1]), "slice .* mixes"),
        (lambda n, x: n.Pad(x, [0, 0, 1, 0, 0, -1]), "pad .* mixes"),
        (lambda n, x: n.MaxPool(x, kernel_shape=[3], pads=[1, 1]), "max_pool .* mixes"),
        (lambda n, x: n.Conv(x, normal(2, 2, 3), pads=[1, 1]), "convolution .* mixes"),
        (lambda n, x: n.MatMul(n.MatMul(x, n.Transpose(x, perm=[0, 2, 1])), x), "matmul .* mixes"),
        (lambda n, x: n.Add(x, n.Reshape("input", [2, 2, -1])), "reshape .* mixes"),
        (lambda n, x: n.Add(n.Reshape(x, [-1]), n.Reshape("input", [-1])), "add .* mixes"),
        (lambda n, x: n.Mul(x, n.Cast(n.size(x, 2), to=1)), "range .* depends on the batch size"),
        (lambda n, x: n.Transpose(x), "first axis of output"),
        (lambda n, x: n.Reshape(x, [2, 2, 1]), "a batch of 2 cannot run"),
    ],
)
def test_explain_says_why_a_model_is_not_batched(client, build, reason):
    n = onnx_files.Net(("n", 2, 2))
    y = n.Transpose(build(n, n.Transpose("input")))  # It gets the batch on its last axis.
    explanation = client.load_onnx(n.model(y)).explain((1, 2, 2))
    assert re.search(reason, explanation.not_batched_reason)
    assert f"not batched: {explanation.not_batched_reason}" in str(explanation)


def test_the_explain_command_says_why_too(client, server, convd):
    n = onnx_files.Net(("n", 2))
    client.load_onnx(n.model(n.Relu("input")), name="rows")
    text = convd("explain", "rows", "4096x2", "--server", server.address).stdout
    client.delete_model("rows")
    assert "not batched: two such requests would pass --max-batch-size" in text

"""A network whose tensors pass llvmpipe's binding of 128 MiB. tests/engine has each operator."""

import numpy as np

from harness import Code, refused
from onnx_files import Net, expected
from reference import normal


def test_a_network_runs_in_pieces(start):
    n = Net(("n", 1, "h", "w"))
    wide = n.Mul("input", n.weights(1, 36, 1, 1))
    normed = n.InstanceNormalization(wide, n.weights(36), n.weights(36))
    pooled = n.MaxPool(normed, kernel_shape=[2, 2], strides=[4, 4])
    file = n.model(pooled, n.ReduceMax(normed))
    x = normal(1, 1, 1000, 1000)
    model = start(devices=["gles"]).client.load_onnx(file)
    for y, wanted in zip(model.run(x).values(), expected(file, x), strict=True):
        np.testing.assert_allclose(y, wanted, rtol=2e-4, atol=2e-4, strict=True)


def test_an_output_may_not_be_as_large_as_a_tensor_inside(client):
    model = client.conv(np.ones((2, 1, 1, 1), np.float32))
    with refused(Code.RESOURCE_EXHAUSTED, "output.shape", "2147483647 elements"):
        model.explain((1, 1, 2**15, 2**15))

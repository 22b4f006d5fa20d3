"""A 3x3 convolution of an image that was enlarged twice runs as four layers on the small one."""

import numpy as np
import pytest

import convd
import reference
from onnx_files import Net, expected
from reference import channels_last, normal

PARTS = ["convolution + relu"] * 4


@pytest.mark.parametrize("float16", [False, True])
@pytest.mark.parametrize("by_sizes", [False, True])
def test_it_takes_four_layers_and_one_copy(each_backend, float16, by_sizes):
    n = Net()
    x = n.conv("input", 4, 64, 1)
    if by_sizes:
        x = n.Resize(x, "", "", n.Mul(n.Shape(x), [1, 1, 2, 2]))
    else:
        modes = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        x = n.Resize(x, "", [1.0, 1.0, 2.0, 2.0], **modes)
    file = n.model(n.conv(n.Relu(n.conv(x, 64, 72)), 72, 4, 1))
    model = each_backend.load_onnx(file, float16=float16)
    for x in normal(2, 4, 5, 7), normal(1, 4, 1, 1):
        (wanted,) = expected(file, x)
        limit = (4e-3 if float16 else 1e-5) * np.abs(wanted).max()
        np.testing.assert_allclose(model(x), wanted, rtol=0, atol=limit, strict=True)
    explanation = model.explain((2, 4, 5, 7))
    # The first and the last step change the layout.
    work = [region.work for region in explanation.regions[1:-1]]
    assert work == ["convolution", *PARTS, "depth_to_space", "convolution"]
    assert not explanation.not_batched_reason


@pytest.mark.parametrize(
    ("layout", "weight_layout", "axes"),
    [
        ("NCHW", "OIHW", (0, 1, 2, 3)),
        ("NHWC", "OHWI", (0, 2, 3, 1)),
        ("NHWC", "HWIO", (2, 3, 1, 0)),
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_small_integers_give_exact_results(client, layout, weight_layout, axes, dtype):
    rng = np.random.default_rng(0)
    x, w, bias = (rng.integers(-2, 3, shape) for shape in [(2, 64, 16, 17), (65, 64, 3, 3), 65])
    wanted = reference.conv(x.repeat(2, 2).repeat(2, 3), w, bias, padding=(1, 1)).clip(0)
    if layout == "NHWC":
        x, wanted = channels_last(x), channels_last(wanted)
    g = convd.Graph(layout)
    large = g.resize(g.input(shape=x.shape, dtype=dtype), scale=2)
    weights = w.transpose(axes).astype(dtype)
    y = g.conv(large, weights, bias.astype(dtype), padding="same", weight_layout=weight_layout)
    model, x = client.create_model(g, g.activation(y, "relu")), x.astype(dtype)
    np.testing.assert_array_equal(model(x), wanted.astype(dtype), strict=True)
    assert [r.work for r in model.explain(x).regions if r.work in PARTS] == PARTS

"""Forms of operators that ONNX's node tests leave out, against ONNX Runtime."""

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import convd
from harness import Code, refused
from onnx_files import Net, assert_agrees, assert_close, expected
from reference import normal


@pytest.mark.parametrize("has_lengths", [False, True])
@pytest.mark.parametrize(
    ("name", "gates", "attributes"),
    [("RNN", 1, {}), ("GRU", 3, {}), ("GRU", 3, {"linear_before_reset": 1}), ("LSTM", 4, {})],
)
def test_recurrent_layers(each_backend, name, gates, attributes, has_lengths):
    n, cells = Net(("steps", 3, 6)), 7
    inputs = [
        n.weights(2, gates * cells, 6),
        n.weights(2, gates * cells, cells) * 3,
        normal(2, 2 * gates * cells),
    ]
    inputs += [np.int32([4, 1, 3]) if has_lengths else "", normal(2, 3, cells, seed=1)]
    if name == "LSTM":
        inputs += [normal(2, 3, cells, seed=2), normal(2, 3 * cells, seed=3)]
    outputs = getattr(n, name)(
        "input",
        *inputs,
        hidden_size=cells,
        direction="bidirectional",
        outputs=3 if name == "LSTM" else 2,
        **attributes,
    )
    for steps in (4, 11):
        assert_close(each_backend, n.model(*outputs), normal(steps, 3, 6))


def test_pooling_is_undone_by_its_indices(client):
    n = Net()
    window = {"kernel_shape": [2, 3], "strides": [2, 3]}
    maxima, indices = n.MaxPool("input", outputs=2, **window)
    overlapping = n.MaxPool(
        "input", outputs=2, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4, ceil_mode=1
    )
    unpooled = n.MaxUnpool(maxima, indices, n.Shape("input"), **window)
    assert_agrees(client, n.model(unpooled, *overlapping), normal(2, 4, 7, 10))


def test_deformable_convolution_with_groups_and_a_mask(client):
    n = Net(opset=22)
    window = {"strides": [2, 1], "pads": [1, 2, 1, 2], "dilations": [1, 2]}
    offsets, mask = (n.Conv("input", n.weights(count, 4, 3, 3), **window) for count in (36, 18))
    y = n.DeformConv(
        "input",
        n.weights(6, 2, 3, 3),
        offsets,
        normal(6),
        n.Sigmoid(mask),
        group=2,
        offset_group=2,
        **window,
    )
    assert_close(client, n.model(y), normal(2, 4, 7, 10), 1e-4)


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
def test_wide_integers_are_padded(client, mode):
    n = Net(("h", "w"), 19, onnx.TensorProto.INT64)
    x = 2**60 + np.arange(12).reshape(3, 4)
    assert_agrees(client, n.model(n.Pad("input", [1, 2, 2, 0], 2**61 + 1, mode=mode)), x)


def test_what_keras_exports(client):
    n = Net(("n", 6, 8, 3), 11)
    x = n.Conv(n.Transpose("input", perm=[0, 3, 1, 2]), n.weights(2, 3, 3, 3), auto_pad="")
    x = n.Resize(
        x,
        np.float32([]),
        [1.0, 1.0, 2.0, 3.0],
        mode="nearest",
        nearest_mode="floor",
        coordinate_transformation_mode="tf_half_pixel_for_nn",
    )
    file, mean = n.model(x), np.float32([0.4, 0.5, 0.6])
    pixels = np.random.default_rng(0).integers(0, 256, (2, 6, 8, 3), np.uint8)
    y = client.load_onnx(file, image=convd.Image(mean=mean.tolist()))(pixels)
    np.testing.assert_allclose(y, expected(file, np.float32(pixels / 255 - mean))[0], atol=1e-5)


def test_pixels_are_resized_linearly(client):
    n = Net(input_type=onnx.TensorProto.UINT8)
    pixels = np.random.default_rng(0).integers(0, 256, (1, 4, 6, 8), np.uint8)
    assert_agrees(
        client, n.model(n.Resize("input", "", [1.0, 1.0, 2.0, 2.0], mode="linear")), pixels
    )


def test_sizes_are_reduced_and_squeezed(client):
    n = Net()
    longest = n.ReduceMax(n.Shape("input"))
    pooled = n.Squeeze(n.GlobalMaxPool("input"))
    assert_agrees(
        client, n.model(n.Tile(pooled, n.Concat([1], longest, axis=0))), normal(2, 4, 3, 9)
    )


def test_bfloat16_is_widened(client):
    n = Net(("n", 2), input_type=onnx.TensorProto.BFLOAT16)
    n.constants.append(
        onnx.helper.make_tensor("w", onnx.TensorProto.BFLOAT16, [2], [1.5, -(2.0**100)])
    )
    y = client.load_onnx(n.model(n.Mul("input", "w")))(np.float32([[2, 1]]))
    np.testing.assert_array_equal(y, np.float32([[3, -(2.0**100)]]), strict=True)


def test_a_query_whose_keys_are_all_masked_gives_zeros(client):
    n = Net((1, 2, 3, 4))
    mask = np.float32([[0, -np.inf, 0], [-np.inf] * 3, [0, 0, 0]])
    weights = n.Softmax(n.Add(n.MatMul("input", n.Transpose("input", perm=[0, 1, 3, 2])), mask))
    file = n.model(n.MatMul(n.Where(n.IsNaN(weights), 0.0, weights), "input"))
    assert not assert_close(client, file, normal(1, 2, 3, 4))[0][:, :, 1].any()
    assert "attention" in str(client.load_onnx(file).explain((1, 2, 3, 4)))


@settings(max_examples=30)
@given(st.data(), st.booleans(), st.integers(1, 3), st.integers(1, 3))
def test_a_request_may_bring_the_weights_of_a_convolution(client, data, transposed, axes, groups):
    def each_axis(least, most):
        return data.draw(st.lists(st.integers(least, most), min_size=axes, max_size=axes))

    options = {"group": groups, "strides": each_axis(1, 3), "dilations": each_axis(1, 2)}
    options["pads"] = each_axis(0, 2) + each_axis(0, 2)
    if transposed:
        options["output_padding"] = [stride // 2 for stride in options["strides"]]
    w = normal(*((2 * groups, 3) if transposed else (3 * groups, 2)), *each_axis(1, 3), seed=1)
    x = normal(2, 2 * groups, *each_axis(5, 7))
    n = Net(("n", 2 * groups, *[None] * axes))
    n.inputs.append(onnx.helper.make_tensor_value_info("w", onnx.TensorProto.FLOAT, w.shape))
    convolve = n.ConvTranspose if transposed else n.Conv
    file = n.model(convolve("input", "w", normal(3 * groups, seed=2), **options))
    assert_close(client, file, {"input": x, "w": w})


@pytest.mark.parametrize("training", [False, True])
def test_standardized_weights_are_those_of_a_layer(client, training):
    n = Net()
    rows = n.weights(5, 36).reshape(1, 5, 36) + 0.3
    statistics = (np.zeros(5), np.ones(5)) if training else (rows[0].mean(1), rows[0].var(1))
    parameters = normal(5), np.zeros(5), *statistics
    if training:
        w = n.BatchNormalization(rows, *parameters, training_mode=1, outputs=3)[0]
    else:
        w = n.BatchNormalization(rows, *parameters)
    file, x = n.model(n.Conv("input", n.Reshape(w, [5, 4, 3, 3]))), normal(2, 4, 6, 7)
    assert_close(client, file, x)
    assert [region.work for region in client.load_onnx(file).explain(x).regions] == ["convolution"]


@pytest.mark.parametrize("x", ["input", normal(2, 4, 3, 3)], ids=["data", "constant"])
@pytest.mark.parametrize("shape", [(), (1,), (3,), (4, 1, 1)])
def test_batch_norm_needs_one_variance_for_each_channel(client, x, shape):
    n = Net()
    y = n.BatchNormalization(x, *np.ones((3, 4)), np.ones(shape))
    with refused(Code.INVALID_ARGUMENT, "variance has the shape", "for each channel: [4]"):
        client.load_onnx(n.model(n.Add(y, "input")))


def test_batch_norm_that_is_not_spatial_has_parameters_for_each_cell(client):
    n = Net(("n", 4, 3, 2), opset=7)
    y = n.BatchNormalization("input", *n.rng.uniform(0.5, 1.5, (4, 4, 3, 2)), spatial=0)
    assert_close(client, n.model(y), normal(2, 4, 3, 2))


def test_another_layers_bias_is_refused(client):
    n = Net()
    with refused(Code.INVALID_ARGUMENT, "8 elements for 3 channels"):
        client.load_onnx(n.model(n.Conv("input", n.weights(3, 4, 1, 1), np.zeros(8))))


@settings(max_examples=40)
@given(st.lists(st.sampled_from([0, 1, 3, "width"]), min_size=2, max_size=2))
def test_a_strided_view_is_a_reshape_only_if_nothing_moves(client, steps):
    """As PyTorch exports `as_strided`. Indices past the end would be an error."""
    n = Net(("rows", "width"))
    rows, width = (n.Gather(n.Shape("input"), axis) for axis in (0, 1))
    first, second = (width if step == "width" else step for step in steps)
    indices = n.Add(
        n.Unsqueeze(n.Mul(n.Range(0, rows, 1), first), [1]), n.Mul(n.Range(0, width, 1), second)
    )
    file = n.model(n.Relu(n.Gather(n.Reshape("input", [-1]), indices)))
    x = normal(4, 3)
    row_step, column_step = (3 if step == "width" else step for step in steps)
    if 3 * row_step + 2 * column_step < x.size:
        assert_agrees(client, file, x)
    is_batched = not client.load_onnx(file).explain(x).not_batched_reason
    assert is_batched == (steps == ["width", 1])


@pytest.mark.parametrize("name", ["Conv", "ConvTranspose"])
@pytest.mark.parametrize("is_free", [False, True])
def test_computed_weights_that_do_not_fit_are_refused(client, name, is_free):
    pads = [0 if name == "Conv" else 2] * 4
    for image, window in [((2, 2), (3, 2)), ((6, 6), (2, 3))]:
        inputs = {"input": normal(1, 2, *image), "w": normal(2, 2, *window)}
        n = Net((1, 2, "h", "w") if is_free else inputs["input"].shape)
        sizes = (2, 2, "a", "b") if is_free else inputs["w"].shape
        n.inputs.append(onnx.helper.make_tensor_value_info("w", onnx.TensorProto.FLOAT, sizes))
        file = n.model(getattr(n, name)("input", "w", kernel_shape=[3, 2], pads=pads))
        with refused(Code.INVALID_ARGUMENT):
            client.load_onnx(file).run(inputs)


def test_a_reshape_to_another_inputs_size_is_checked(client):
    n = Net(("n", 4))
    n.inputs.append(onnx.helper.make_tensor_value_info("z", onnx.TensorProto.FLOAT, ("m", 4)))
    model = client.load_onnx(n.model(n.Relu(n.Reshape("input", n.Shape("z")))))
    with refused(Code.INVALID_ARGUMENT, "cannot become"):
        model.run({"input": normal(2, 4), "z": normal(3, 4)})


def test_a_range_of_which_only_the_length_is_needed_does_not_prevent_batching(client):
    n = Net(("n", 4))
    pairs = n.Expand(n.Unsqueeze(n.Range(0, n.Gather(n.Shape("input"), 0), 1), [1]), [1, 4])
    model = client.load_onnx(n.model(n.Relu(n.Reshape("input", n.Shape(pairs)))))
    assert not model.explain((1, 4)).not_batched_reason

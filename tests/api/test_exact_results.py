"""Operators at the inputs where an approximate reading of ONNX gives wrong numbers."""

import numpy as np
import onnx
import pytest
from onnx.helper import np_dtype_to_tensor_dtype

import convd
from harness import Code, refused
from onnx_files import Net, assert_agrees, expected
from reference import normal

INTEGERS = [np.dtype(f"{sign}int{bits}") for bits in (8, 16, 32, 64) for sign in ("", "u")]


def _awkward(dtype):
    """Each type's limits and their neighbours, and numbers that a float would round."""
    numbers = {123456789, -123456789, 2**53 + 1, -(2**53) - 1}
    for limits in map(np.iinfo, INTEGERS):
        numbers |= {end + step for end in (limits.min, limits.max) for step in (-1, 0, 1)}
    own = np.iinfo(dtype)
    return np.array(sorted(x for x in numbers if own.min <= x <= own.max), dtype)


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_onnx_casts_between_integers_keep_the_low_bits(each_backend, dtype):
    n, x = Net(("n",), input_type=np_dtype_to_tensor_dtype(dtype)), _awkward(dtype)
    # The reshape and the casts of a constant are folded at load.
    sources = ["input", n.Slice("input", [-1], [-99], [0], [-2]), n.Reshape(x[None], [-1])]
    casts = [n.Cast(v, to=np_dtype_to_tensor_dtype(to)) for v in sources for to in INTEGERS]
    assert_agrees(each_backend, n.model(*casts), x)


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_a_graphs_casts_between_integers_are_exact_and_saturate(each_backend, dtype):
    g, x = convd.Graph(), _awkward(dtype)
    v = g.input()
    outputs = each_backend.create_model(g, {to.name: g.cast(v, to) for to in INTEGERS}).run(x)
    for to in map(np.iinfo, INTEGERS):
        assert outputs[to.dtype.name].tolist() == [min(max(i, to.min), to.max) for i in x.tolist()]


def test_tuned_casts_stay_exact(each_backend):
    g, x = convd.Graph(), _awkward(np.int64)
    model = each_backend.create_model(g, g.cast(g.input(), np.int32))
    model.tune(x)
    np.testing.assert_array_equal(model(x), x.clip(-(2**31), 2**31 - 1))


def test_sizes_and_ranges_are_exact(each_backend):
    n = Net(("h", "w"), input_type=onnx.TensorProto.UINT8)
    size = n.Size(n.Expand("input", [4097, 1, 1]))
    huge = n.Mul(size, -4099)
    outputs = [
        size,
        n.Cast(size, to=onnx.TensorProto.INT8),
        n.Concat(n.Unsqueeze(huge, [0]), n.Add([2**62], [1]), axis=0),
        n.Range(huge, n.Mul(huge, -2), n.Mul(size, 1001)),
    ]
    x = np.zeros((1, 4099), np.uint8)
    assert assert_agrees(each_backend, n.model(*outputs), x)[0] == 16793603


@pytest.mark.parametrize("scales", [(1.0, 0.75), (0.75, 1.5), (2.5, 0.4)])
def test_nearest_resize_of_opset_10(each_backend, scales):
    n = Net(("n", 1, "h", "w"), opset=10)
    file = n.model(n.Resize("input", [1.0, 1.0, *scales], mode="nearest"))
    assert_agrees(each_backend, file, np.arange(1, 65, dtype=np.float32).reshape(1, 1, 8, 8))


@pytest.mark.parametrize("mode", ["wrap", "reflect", "edge", "constant"])
def test_negative_pads_crop_first(each_backend, mode):
    n, x = Net(("n",), opset=19), np.arange(1, 6, dtype=np.float32)
    from_shape = n.Sub([7, 3], n.Shape("input"))
    file = n.model(*(n.Pad("input", pads, mode=mode) for pads in ([2, -2], from_shape, [-2, 2])))
    wanted = [np.pad(x[:3], (2, 0), mode)] * 2 + [np.pad(x[2:], (0, 2), mode)]
    np.testing.assert_array_equal(list(each_backend.load_onnx(file).run(x).values()), wanted)


@pytest.mark.parametrize(
    ("opset", "sizes", "good", "bad"),
    [(13, [[3, 3]], 6, 9), (13, [[3, 3]], 6, 5), (11, [], 8, 9)],
)
def test_a_split_must_cover_its_axis(client, opset, sizes, good, bad):
    n = Net(("n",), opset=opset)
    file = n.model(n.Split("input", *sizes, outputs=2)[0])
    assert_agrees(client, file, normal(good))
    with refused(Code.INVALID_ARGUMENT, "split add up to", f"has {bad} cells"):
        client.load_onnx(file)(normal(bad))


def test_the_last_part_of_a_split_may_be_smaller_from_opset_18(client):
    n = Net(("n",), opset=18)
    assert_agrees(client, n.model(*n.Split("input", outputs=3, num_outputs=3)), normal(8))


def test_gemm_does_not_read_c_when_beta_is_0(each_backend):
    n = Net(("n", 2))
    file = n.model(n.Gemm("input", [[1.0, 2.0], [3.0, 4.0]], [np.nan, np.inf], beta=0.0))
    assert each_backend.load_onnx(file)(np.ones((1, 2), np.float32)).tolist() == [[4, 6]]


def test_dynamic_quantization_of_zeros(each_backend):
    n = Net(("n",))
    file = n.model(*n.DynamicQuantizeLinear("input", outputs=3))
    assert assert_agrees(each_backend, file, np.zeros(5, np.float32))[1] == 1


def test_powers_of_whole_numbers_are_exact(each_backend):
    pairs = [(x, y) for x in range(-20, 21) for y in range(25) if abs(x**y) <= 2**24]
    pairs += [(2, 100), (2, -20), (1.5, 5), (49, 0.5), (10000, 0.5)]
    n = Net(("n",))
    x, y = np.array(pairs, np.float32).T
    got = each_backend.load_onnx(n.model(n.Pow("input", y)))(x)
    assert got.tolist() == [base**exponent for base, exponent in pairs]


def test_output_dtype_of_dequantize_linear_is_obeyed(client):
    n = Net(("n",), opset=23, input_type=onnx.TensorProto.INT8)
    file = n.model(n.DequantizeLinear("input", 0.5, output_dtype=onnx.TensorProto.FLOAT16))
    y = client.load_onnx(file)(np.array([-3, 100], np.int8))
    np.testing.assert_array_equal(y, np.array([-1.5, 50], np.float16), strict=True)


@pytest.mark.parametrize("noop", [0, 1])
def test_reduce_prod_obeys_noop_with_empty_axes(client, noop):
    n = Net(("h", "w"), opset=18)
    file = n.model(n.ReduceProd(n.Shape("input"), noop_with_empty_axes=noop))
    assert client.load_onnx(file)(normal(3, 5)).tolist() == ([3, 5] if noop else [15])


def _conv(n, *weights):
    """Multiplies one input channel by each weight."""
    return n.Conv("input", np.reshape(weights, (-1, 1, 1, 1)).astype(np.float32))


def _reciprocal_times_clip(n):
    y = _conv(n, 1)
    return n.Mul(n.Div(1.0, n.Add(y, 1e-8)), n.Clip(y, 0.0, 1.0))


def _tiny_channel_magnified(n):
    restored = n.Mul(n.Relu(_conv(n, 1, 1e-7)), [[[1]], [[1e4]]])
    return n.Conv(restored, np.reshape([0, 1e3], (1, 2, 1, 1)))


def _tiny_channel_normalized(n):
    ramp = np.reshape([1.0, 2, 4, 7], (1, 1, 2, 2))
    y = n.Conv(n.Mul("input", ramp), np.reshape([1, 1e-8], (2, 1, 1, 1)))
    normalized = n.InstanceNormalization(y, [1.0, 1], [0.0, 0], epsilon=1e-20)
    return n.Conv(normalized, np.reshape([0.0, 1], (1, 2, 1, 1)))


def _masked_softmax(n):
    masked = n.Where(n.Greater("input", 0.0), np.finfo(np.float32).min, _conv(n, 1, 2))
    return n.Softmax(masked, axis=1)


FLOAT16_CASES = {
    "log": (0, lambda n: n.Log(n.Add(_conv(n, 1), 1e-8))),
    "log of a clamp": (0, lambda n: n.Log(n.Clip(_conv(n, 1), 1e-10))),
    "log of a softmax": (30, lambda n: n.Log(n.Softmax(_conv(n, 1, 0), axis=1))),
    "division": (0, _reciprocal_times_clip),
    "root": (0, lambda n: n.Sqrt(n.Add(_conv(n, 1), 1e-12))),
    "root as a power": (0, lambda n: n.Pow(n.Add(_conv(n, 1), 1e-12), -0.5)),
    "argmax": (1, lambda n: n.ArgMax(_conv(n, 1, 1.0001), axis=1)),
    "one tiny channel": (1e4, lambda n: n.Mul(_conv(n, 1, 1e-3), [[[1]], [[1e-5]]])),
    "a tiny channel that is magnified": (1, _tiny_channel_magnified),
    "a tiny channel that is normalized": (1, _tiny_channel_normalized),
    "a row that is all masked": (1, _masked_softmax),
    "a huge scale": (1, lambda n: n.Mul(_conv(n, 300), 300.0)),
    "a huge weight": (1e-3, lambda n: _conv(n, 1e6)),
}


@pytest.mark.parametrize("case", FLOAT16_CASES)
def test_float16_costs_no_guard_and_no_weight(each_backend, case):
    value, build = FLOAT16_CASES[case]
    n, x = Net(("n", 1, "h", "w")), np.full((1, 1, 2, 2), value, np.float32)
    file = n.model(build(n))
    y = each_backend.load_onnx(file, float16=True)(x)
    np.testing.assert_allclose(y, expected(file, x)[0], rtol=2e-3, atol=1e-12, strict=True)


def test_float16_still_narrows_the_layers_before_a_guard(client):
    n, x = Net(("n", 1, "h", "w")), np.full((1, 1, 2, 2), 1.0001, np.float32)
    file = n.model(n.Log(n.Conv(_conv(n, 1), np.ones((1, 1, 1, 1)))))
    assert not client.load_onnx(file, float16=True)(x).any()


def test_a_partly_float16_model_keeps_its_id_over_a_restart(start):
    g, server = convd.Graph(), start()
    y = g.activation(g.conv(g.input(), np.full((1, 1, 1, 1), 1e6, np.float32)), "square")
    model = server.client.create_model(g, y, name="wide", float16=True)
    server.process.kill()
    assert [stored.id for stored in start().client.models()] == [model.id]


def test_the_root_of_a_free_size_is_a_size(client):
    n = Net(("n", "tokens", 2))
    root = n.Sqrt(n.Cast(n.size("input", 1), to=onnx.TensorProto.FLOAT))
    side = n.Cast(root, to=onnx.TensorProto.INT64)
    grid = n.Reshape("input", n.Concat([0], side, side, [2], axis=0))
    assert_agrees(client, n.model(grid), normal(3, 49, 2))


@pytest.mark.parametrize("read", [0, 1])
def test_a_split_may_have_an_empty_part_that_nothing_reads(client, read):
    n = Net()
    parts = n.Split("input", np.roll([4, 0], read), axis=1, outputs=2)
    assert_agrees(client, n.model(n.Relu(parts[read])), normal(1, 4, 2, 2))


def test_the_size_of_a_slice_that_may_be_empty_is_not_assumed(client):
    n = Net(("n", "w"))
    model = n.model(n.Shape(n.Slice("input", [5], [6], [1])))
    assert_agrees(client, model, normal(2, 7))
    with refused(Code.INVALID_ARGUMENT, "at least 1"):
        client.load_onnx(model)(normal(2, 3))

"""Integers, comparisons, indices and sorts, against NumPy on random data with awkward values."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import TensorProto

from harness import Code, refused
from onnx_files import Net, assert_agrees, run_node
from reference import normal

INTEGERS = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]
SPECIAL = np.float32([0, -0.0, 1, -1, np.inf, -np.inf, np.nan, 3e38, 1e-30, 0.5])


def integers(rng, dtype, *shape):
    """Of every magnitude, and the ends of the range."""
    limits = np.iinfo(dtype)
    wide = rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    x = wide >> rng.integers(0, limits.bits, shape).astype(dtype)
    ends = rng.choice(np.array([limits.min, limits.max, 0, 1], dtype), shape)
    return np.where(rng.random(shape) < 0.2, ends, x)


def _truncated_quotient(a, b):
    return (a - np.fmod(a, b)) // b


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_integer_arithmetic_is_exact(each_backend, dtype):
    rng = np.random.default_rng(0)
    a, b = integers(rng, dtype, 5, 1, 37), integers(rng, dtype, 9, 37)
    cases = [
        *[("Add", np.add), ("Sub", np.subtract), ("Mul", np.multiply), ("Mod", np.mod)],
        *[("Div", _truncated_quotient), ("Min", np.minimum), ("Max", np.maximum)],
        *[("Less", np.less), ("GreaterOrEqual", np.greater_equal), ("Equal", np.equal)],
        ("BitwiseXor", np.bitwise_xor),
    ]
    with np.errstate(all="ignore"):
        for name, function in cases:
            assert_array_equal(
                run_node(each_backend, name, a, b), function(a, b), name, strict=True
            )
        assert_array_equal(run_node(each_backend, "Mod", a, b, fmod=1), np.fmod(a, b))
        assert_array_equal(run_node(each_backend, "Pow", a, b & 63), a ** (b & 63))
    by = b & 7 if dtype.itemsize == 1 else b & 127
    for direction, function in [("LEFT", np.left_shift), ("RIGHT", np.right_shift)]:
        if dtype.kind == "u":
            y = run_node(each_backend, "BitShift", a, by, direction=direction)
            assert_array_equal(y, function(a, by))


@pytest.mark.parametrize("dtype", ["i1", "u4", "i8"])
def test_integer_reductions_are_exact(each_backend, dtype):
    x = integers(np.random.default_rng(1), np.dtype(dtype), 3, 301, 2)
    assert_array_equal(run_node(each_backend, "ReduceSum", x, [1], keepdims=0), x.sum(1, dtype))
    assert_array_equal(run_node(each_backend, "ReduceMin", x, [0, 2], keepdims=0), x.min((0, 2)))
    assert_array_equal(
        run_node(each_backend, "ReduceProd", x | 1, keepdims=0), (x | 1).prod(dtype=dtype)
    )
    assert_array_equal(run_node(each_backend, "ArgMax", x, axis=1, keepdims=0), x.argmax(1))
    last = run_node(each_backend, "ArgMin", x, axis=1, keepdims=0, select_last_index=1)
    assert_array_equal(last, 300 - x[:, ::-1].argmin(1))
    assert_array_equal(run_node(each_backend, "CumSum", x, 1), x.cumsum(1, dtype))
    after = run_node(each_backend, "CumSum", x, 1, reverse=1, exclusive=1)
    assert_array_equal(after, x[:, ::-1].cumsum(1, dtype)[:, ::-1] - x)


def test_floats_compare_as_ieee_says(each_backend):
    a, b = SPECIAL[:, None], SPECIAL
    for name, function in [("Equal", np.equal), ("Less", np.less), ("LessOrEqual", np.less_equal)]:
        assert_array_equal(run_node(each_backend, name, a, b), function(a, b), name, strict=True)
    assert_array_equal(run_node(each_backend, "IsNaN", b), np.isnan(b))
    assert_array_equal(run_node(each_backend, "IsInf", b), np.isinf(b))
    assert_array_equal(run_node(each_backend, "Sign", b), np.sign(b))
    assert_array_equal(run_node(each_backend, "Where", a < b, a, b), np.where(a < b, a, b))


@pytest.mark.parametrize(
    "name", ["Sin", "Cos", "Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Asinh", "Acosh", "Atanh"]
)
def test_trigonometry_is_accurate_at_any_size(each_backend, name):
    rng = np.random.default_rng(2)
    sizes = np.r_[10 ** rng.uniform(-30, 38, 500), rng.uniform(0, 80, 500), rng.uniform(0, 1, 500)]
    x = np.r_[np.float32(sizes * rng.choice([-1, 1], 1500)), SPECIAL]
    with np.errstate(all="ignore"):
        wanted = np.float32(getattr(np, name.lower())(np.float64(x)))
    assert_allclose(run_node(each_backend, name, x), wanted, rtol=1e-5)


def test_quotients_are_rounded_correctly(each_backend):
    rng = np.random.default_rng(0)
    a, b = normal(2, 5000) * np.float32(10) ** rng.integers(-8, 9, (2, 5000)).astype(np.float32)
    assert_array_equal(run_node(each_backend, "Div", a, b), a / b, strict=True)
    a, b = np.meshgrid(SPECIAL, SPECIAL[np.float32(3e38) != SPECIAL])  # No quotient is subnormal.
    with np.errstate(all="ignore"):
        assert_array_equal(run_node(each_backend, "Div", a, b), a / b)


def test_the_remainder_of_floats_is_exact(each_backend):
    rng = np.random.default_rng(3)
    x = np.r_[np.float32(rng.normal(size=60) * 10 ** rng.uniform(-8, 30, 60)), SPECIAL[:-2]]
    with np.errstate(all="ignore"):
        assert_array_equal(
            run_node(each_backend, "Mod", x[:, None], x, fmod=1), np.fmod(x[:, None], x)
        )


@pytest.mark.parametrize(
    ("length", "k"), [(1, 1), (17, 17), (1000, 5), (5000, 4097), (70_001, 300)]
)
def test_top_k_is_a_stable_sort(each_backend, length, k):
    rng = np.random.default_rng(length)
    x = np.float32(rng.integers(-length, length, (2, length)) / 4)
    x[0, length // 2] = np.nan
    values, indices = run_node(each_backend, "TopK", x.T, [k], axis=0, outputs=2)
    order = np.argsort(np.where(np.isnan(x), -np.inf, -x), kind="stable")[:, :k]
    assert_array_equal(indices.T, order)
    assert_array_equal(values.T, np.take_along_axis(x, order, 1))
    wide = integers(rng, np.dtype("i8"), min(length, 5000))
    assert_array_equal(
        run_node(each_backend, "TopK", wide, [k], largest=0, outputs=2)[0], np.sort(wide)[:k]
    )


@pytest.mark.parametrize("dtype", ["?", "f2", "f4", "i8"])
def test_an_index_out_of_range_reads_zero_and_writes_nothing(each_backend, dtype):
    rng = np.random.default_rng(4)
    x = rng.integers(1, 100, (3, 7, 5)).astype(dtype)
    wild = integers(rng, np.dtype("i8"), 4, 50)
    indices = np.where(rng.random((4, 50)) < 0.5, rng.integers(-9, 9, (4, 50)), wild)
    inside = (indices >= -7) & (indices < 7)
    wanted = np.take(x, np.where(inside, indices, 0), 1) * inside[:, :, None]
    assert_array_equal(run_node(each_backend, "Gather", x, indices, axis=1), wanted, strict=True)

    updates, wanted = rng.integers(0, 3, (4, 50, 5)).astype(dtype), x[0].copy()
    for index, row in zip(indices[inside], updates[inside], strict=True):
        wanted[index] = row  # The last update of a row wins.
    assert_array_equal(
        run_node(each_backend, "ScatterND", x[0], indices[..., None], updates), wanted
    )


@pytest.mark.parametrize(("reduction", "function"), [("add", np.add), ("max", np.maximum)])
def test_scatter_combines_many_updates_in_their_order(each_backend, reduction, function):
    rng = np.random.default_rng(5)
    x, updates = normal(2, 9), normal(2, 20_000, seed=1)
    indices, wanted = rng.integers(-9, 9, updates.shape), x.copy()
    function.at(wanted, (np.arange(2)[:, None], indices), updates)
    y = run_node(each_backend, "ScatterElements", x, indices, updates, axis=1, reduction=reduction)
    assert_array_equal(y, wanted)


def test_constant_indices_are_checked(client):
    n = Net(("n", 4))
    with refused(Code.INVALID_ARGUMENT, "index 4 is out of range"):
        client.load_onnx(n.model(n.Gather("input", [[0, 4]], axis=1)))
    n = Net(("n", 4))
    file = n.model(n.Gather("input", np.arange(2000) % 3))
    assert_agrees(client, file, normal(3, 4))
    with refused(Code.INVALID_ARGUMENT):
        client.load_onnx(file)(normal(2, 4))


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhwc,hkc->bhwk", [(2, 3, 4, 5), (3, 6, 5)]),
        ("...qd, ...kd", [(2, 1, 4, 5), (3, 6, 5)]),
        ("ij,jk,kl->li", [(2, 3), (3, 4), (4, 5)]),
        ("iij,k->kji", [(3, 3, 2), (4,)]),
        ("ab,cd->", [(2, 3), (4, 5)]),
        ("bA,A", [(2, 3), (3,)]),
    ],
)
def test_einsum(client, equation, shapes):
    rng = np.random.default_rng(6)
    for dtype in (np.float32, np.int64):
        x = [rng.integers(-9, 9, shape).astype(dtype) for shape in shapes]
        assert_array_equal(
            run_node(client, "Einsum", *x, equation=equation), np.einsum(equation, *x), strict=True
        )


def test_long_integer_products_are_exact(client):
    rng = np.random.default_rng(7)
    a, b = rng.integers(200, 256, (3, 5000), np.uint8), rng.integers(100, 128, (5000, 4), np.int8)
    y = run_node(client, "MatMulInteger", a, b, np.uint8(1), np.int8(-128))
    assert_array_equal(y, (np.int64(a) - 1) @ (np.int64(b) + 128))


@pytest.mark.parametrize(("largest", "layers"), [(65, 1), (127, 2)])
def test_constant_weights_are_cut_into_digits_only_if_a_sum_needs_it(client, largest, layers):
    rng = np.random.default_rng(8)
    a, b = rng.integers(250, 256, (3, 1000), np.uint8), rng.integers(-9, 9, (1000, 4), np.int8)
    b[:, 2] = largest
    n = Net(("n", 1000), input_type=TensorProto.UINT8)
    model = client.load_onnx(n.model(n.MatMulInteger("input", b)))
    assert_array_equal(model(a), np.int64(a) @ np.int64(b))
    regions = model.explain(a).regions
    assert sum("fully_connected" in region.work for region in regions) == layers

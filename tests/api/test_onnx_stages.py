"""Sizes that depend on the data, empty tensors, branches and functions."""

import numpy as np
import onnx
import pytest

from harness import Code, refused
from onnx_files import Net, assert_agrees, assert_close
from reference import normal

HEAD = '<ir_version: 10, opset_import: ["": 19, "local": 1]>'


def _rows_above(n, threshold):
    """The rows of the input whose first number is above it."""
    found = n.NonZero(n.Greater(n.Gather("input", 0, axis=1), threshold))
    return n.GatherND("input", n.Transpose(found))


@pytest.mark.parametrize("threshold", [-9.0, 0.0, 9.0], ids=["all", "some", "none"])
def test_what_follows_a_filter_has_its_size(each_backend, threshold):
    n = Net(("n", 6))
    rows = _rows_above(n, threshold)
    dense = n.Relu(n.Gemm(rows, n.weights(6, 3), normal(3)))
    count = n.Min(n.size(rows, 0), [4])
    best = n.TopK(n.ReduceMax(dense, axes=[1], keepdims=0), count, outputs=2)[0]
    padded = n.Pad(rows, n.Concat([0, 0], n.Sub([40], n.size(rows, 0)), [0], axis=0), 7.0)
    file = n.model(
        rows,
        dense,
        best,
        padded,
        n.ReduceSum(rows, [0]),
        n.Concat(rows, "input", axis=0),
        n.Shape(rows),
    )
    for length in (1, 33):
        assert_close(each_backend, file, normal(length, 6, seed=length))


def test_a_filter_of_a_filter(client):
    n = Net(("n", 3, 5))
    first = n.Compress(
        n.Exp("input"), n.Greater(n.ReduceMean("input", axes=[1, 2], keepdims=0), 0.0), axis=0
    )
    places = n.NonZero(n.Less(first, 1.0))
    file = n.model(
        places, n.ScatterND(first, n.Transpose(places), n.Cast(n.Gather(places, 2), to=1))
    )
    model = client.load_onnx(file)
    for seed in range(5):
        assert_close(client, file, normal(7, 3, 5, seed=seed))
    assert "depend on the data" in model.explain((7, 3, 5)).not_batched_reason


def test_stages_leave_nothing_on_the_device(start):
    server, n = start(), Net(("n", 6))
    model = server.client.load_onnx(n.model(n.Relu(_rows_above(n, 0.0))))
    x, held = normal(50_000, 6), []
    for _ in range(6):
        model(x)
        held.append(server.device().counters.device_bytes)
    assert held[-1] == held[-3]
    assert model(-np.abs(x)).shape == (0, 6)


def test_the_commands_take_such_a_model(client, server, convd, tmp_path):
    n = Net(("n", 6))
    client.load_onnx(n.model(_rows_above(n, 0.0)), name="filter")
    np.save(tmp_path / "x.npy", -np.ones((3, 6), np.float32))
    remote = ["--server", server.address]
    ran = convd("run", "filter", tmp_path / "x.npy", "-o", tmp_path / "y.npy", *remote)
    explained = convd("explain", "filter", "3x6", "--profile", *remote)
    client.delete_model("filter")
    assert "float32 [0, 6]" in ran.stdout and np.load(tmp_path / "y.npy").shape == (0, 6)
    assert "float32 [-1, 6]" in explained.stdout and "ops/partition" in explained.stdout


@pytest.mark.parametrize("length", [1, 5, 511, 513, 8400, 2**17 + 1])
def test_the_indices_of_a_mask(each_backend, length):
    n = Net(("n",))
    mask = n.Greater("input", 0.3)
    file = n.model(n.NonZero(mask), n.Neg(n.NonZero(mask)))
    x = normal(length, seed=length)
    assert_agrees(each_backend, file, x)
    regions = each_backend.load_onnx(file).explain(x.shape).regions
    assert [region.work for region in regions].count("sum") == 1


@pytest.mark.parametrize(
    ("boxes", "classes", "most"),
    [(1, 1, 5), (90, 3, 7), (1300, 5, 2000), (4500, 2, 9000), (4500, 1, 700)],
)
def test_non_max_suppression(each_backend, boxes, classes, most):
    n = Net(("n", "boxes", 4 + classes))
    corners, scores = n.Split("input", [4, classes], axis=2, outputs=2)
    scores = n.Transpose(scores, perm=[0, 2, 1])
    file = n.model(n.NonMaxSuppression(corners, scores, [most], [0.37], [0.1], center_point_box=1))
    rng = np.random.default_rng(boxes)
    x = np.float32(rng.random((2, boxes, 4 + classes)))
    x[..., :4] = rng.integers(2, [100, 100, 30, 30], (2, boxes, 4))  # So that no overlap ties.
    assert len(assert_agrees(each_backend, file, x)[0]) >= min(boxes, most, 2000) // 4
    assert assert_agrees(each_backend, file, x * 0)[0].shape == (0, 3)


@pytest.mark.parametrize(
    ("start", "end", "step"), [(0, 9, 1), (0, 0, 1), (0, 300, 1), (4, 9, 1), (0, -3, 1), (0, 9, 2)]
)
def test_only_the_first_boxes_are_kept(client, start, end, step):
    n = Net((1, "boxes", 6))
    corners, scores = n.Split("input", [4, 2], axis=2, outputs=2)
    kept = n.NonMaxSuppression(corners, n.Transpose(scores, perm=[0, 2, 1]), [2**63 - 1], [0.37])
    indices = n.Squeeze(n.Gather(kept, [2], axis=1), [1])
    file = n.model(n.Slice(indices, [start], [end], [0], [step]))
    x = np.float32(np.random.default_rng(0).random((1, 400, 6)))
    assert_agrees(client, file, x)


@pytest.mark.parametrize("rows", [[0], [1, 2], [3], [0, 1, 2, 3], [2, 1], [-1], [0, 2]])
def test_constant_rows_are_replaced(client, rows):
    n = Net((4, 3))
    updates = n.Neg(n.Slice("input", [0], [len(rows)], [0]))
    assert_agrees(client, n.model(n.ScatterND("input", np.c_[rows], updates)), normal(4, 3))


@pytest.mark.parametrize(("start", "end"), [(0, 3), (1, 2), (2, 4), (3, 9), (-2, -1), (3, 3)])
def test_a_slice_of_a_concatenation(client, start, end):
    n = Net(("n", 3))
    whole = n.Concat(n.Neg("input"), n.Relu("input"), axis=1)
    parts = n.Slice(whole, [start], [end], [1]), n.Slice(n.Transpose(whole), [start], [end], [0])
    assert_agrees(client, n.model(*parts), normal(4, 3))


def test_what_is_only_measured_is_not_computed(client):
    n = Net(("n", "w"))
    twice = n.CumSum(n.Concat("input", "input", axis=0), 0)
    file = n.model(n.Mul("input", n.Cast(n.size(twice, 0), to=1)))
    assert_agrees(client, file, normal(4, 3))
    regions = client.load_onnx(file).explain((4, 3)).regions
    assert sum(region.launches for region in regions) == 1


def test_regions_of_any_number_are_pooled(each_backend):
    n = Net(("n", 6))
    regions = n.Mul(n.Abs(n.Slice(_rows_above(n, 0.0), [1], [5], [1])), [4.0, 4.0, 15.0, 15.0])
    images = n.Expand(np.int64(1), n.size(regions, 0))
    file = n.model(
        n.RoiAlign(
            normal(2, 3, 11, 13),
            regions,
            images,
            output_height=2,
            output_width=3,
            spatial_scale=0.5,
            coordinate_transformation_mode="output_half_pixel",
        )
    )
    assert_close(each_backend, file, normal(20, 6))
    assert_close(each_backend, file, -np.ones((2, 6), np.float32))


def test_an_output_that_passes_its_room_is_refused(client):
    n = Net((1,), input_type=onnx.TensorProto.INT64)
    model = client.load_onnx(n.model(n.ConstantOfShape("input")))
    assert model(np.array([3])).tolist() == [0, 0, 0]
    with refused(Code.RESOURCE_EXHAUSTED, "depends on the data"):
        model(np.array([2**62]))
    with refused(Code.INVALID_ARGUMENT):
        model(np.array([-3]))


@pytest.mark.parametrize(
    "condition",
    [
        "s = ReduceSum<keepdims=0>(x) c = Less(s, zero)",
        "s = Size(x) c = Less(s, five)",
        "c = Less(five, five)",
    ],
    ids=["data", "shapes", "constants"],
)
def test_if(client, condition):
    file = onnx.parser.parse_model(f"""{HEAD} g (float[n] x) => (float[m] y)
        <float zero={{0}}, int64 five={{5}}> {{
          {condition}
          e = Exp(x)
          y = If(c) <then_branch = a () => (float[m] t) {{ t = Concat<axis=0>(e, x) }},
                     else_branch = b () => (float[m] f) <float two={{2}}> {{ f = Mul(x, two) }}>
        }}""")
    file.graph.input[0].name = "input"
    file.graph.node.insert(0, onnx.helper.make_node("Identity", ["input"], ["x"]))
    for x in (
        np.float32([1, 2]),
        np.float32([-1, 0]),
        np.ones(6, np.float32),
        -np.ones(6, np.float32),
    ):
        assert_close(client, file, x)


def test_functions_take_their_callers_attributes(client):
    file = onnx.parser.parse_model(f"""{HEAD} g (float[n] input) => (float[n] y) {{
          a = local.Twice<slope=0.5>(input)
          y = local.Leak(a)
        }}
        <domain: "local", opset_import: ["": 19]> Leak <alpha: float = 0.25> (x, floor) => (y) {{
          leaked = LeakyRelu<alpha: float = @alpha>(x)
          y = Clip(leaked, floor)
        }}
        <domain: "local", opset_import: ["": 19, "local": 1]> Twice <slope> (x) => (y) {{
          once = local.Leak<alpha: float = @slope>(x)
          y = local.Leak<alpha: float = @slope>(once)
        }}""")
    assert client.load_onnx(file)(np.float32([-32, 3])).tolist() == [-2, 3]


@pytest.mark.parametrize("body", ["y = local.F(x)", "a = local.F(x) y = local.F(a)"])
def test_a_function_that_calls_itself_is_refused(client, body):
    file = onnx.parser.parse_model(f"""{HEAD} g (float[n] x) => (float[n] y) {{ y = local.F(x) }}
        <domain: "local", opset_import: ["": 19, "local": 1]> F (x) => (y) {{ {body} }}""")
    with refused(Code.RESOURCE_EXHAUSTED, "nest more than"):
        client.load_onnx(file)


def test_sequences_of_a_known_length(client):
    n = Net(("n", 5))
    parts = n.SplitToSequence("input", 2, axis=1)
    pair = n.SequenceInsert(n.SequenceConstruct(n.SequenceAt(parts, 0)), n.SequenceAt(parts, -2), 0)
    alone = n.SequenceInsert(n.SequenceEmpty(), "input")
    stacks = [n.ConcatFromSequence(items, axis=-1, new_axis=1) for items in (pair, alone)]
    assert_agrees(client, n.model(*stacks, n.SequenceLength(parts)), normal(3, 5))
    with refused(Code.UNIMPLEMENTED, "is a sequence"):
        client.load_onnx(n.model(parts))


def test_what_depends_on_shapes_alone_is_computed_once(client):
    n = Net(("n", "w"))
    places = n.Cast(n.Range(0, n.Gather(n.Shape("input"), 1), 1), to=1)
    file = n.model(n.Add("input", n.Sin(n.CumSum(n.Sqrt(places), 0))))
    model = client.load_onnx(file)
    for width in (5, 9, 5):
        assert_close(client, file, normal(2, width))
    launches = [region.launches for region in model.explain((2, 9)).regions]
    assert len(launches) > 3 and sum(launches) == 1

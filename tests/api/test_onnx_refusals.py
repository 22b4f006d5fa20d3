"""Files that would run as something other than what they say are refused when they are loaded."""

import numpy as np
import onnx
import pytest

import convd
from harness import Code, refused
from onnx_files import Net, assert_agrees
from reference import normal

ONES = np.ones(4, np.float32)
FILTERS = np.ones((2, 4, 3, 3), np.float32)


@pytest.mark.parametrize(
    ("opset", "build", "word"),
    [
        (17, lambda n: n.Relu("input", alpha=0.1), '"alpha"'),
        (17, lambda n: n.Add("input", ONES, axis=1), '"axis"'),
        (17, lambda n: n.GlobalMaxPool("input", kernel_shape=[2, 2]), '"kernel_shape"'),
        (10, lambda n: n.Resize("input", ONES, nearest_mode="ceil"), '"nearest_mode"'),
        (17, lambda n: n.LayerNormalization("input", ONES, stash_type=11), "stash_type"),
        (23, lambda n: n.QuantizeLinear("input", 1.0, precision=10), "precision"),
        (9, lambda n: n.BatchNormalization("input", *[ONES] * 4, outputs=5)[0], "output 1"),
        (17, lambda n: n.Relu("input", outputs=2)[0], "output 1"),
        (17, lambda n: n.Dropout("input", outputs=3)[2], "output 2"),
    ],
)
def test_what_is_not_obeyed_is_refused(client, opset, build, word):
    n = Net(opset=opset)
    with refused(Code.UNIMPLEMENTED, word):
        client.load_onnx(n.model(build(n)))


@pytest.mark.parametrize(
    ("build", "word"),
    [
        (lambda n: n.Conv("input", FILTERS, kernel_shape=[1, 1]), "kernel_shape"),
        (lambda n: n.Conv("input", FILTERS, auto_pad="VALID", pads=[1] * 4), "auto_pad"),
        (lambda n: n.Unsqueeze("input", [0], axes=[1]), "both"),
        (lambda n: n.Split("input", outputs=2, num_outputs=3)[0], "num_outputs"),
        (lambda n: n.Split(ONES, [1, 2], outputs=2)[0], "add up to 3"),
        (lambda n: n.QuantizeLinear("input", 1.0, np.uint8(0), output_dtype=3), "output_dtype"),
    ],
)
def test_attributes_that_contradict_the_node_are_refused(client, build, word):
    n = Net(opset=21)
    with refused(Code.INVALID_ARGUMENT, word):
        client.load_onnx(n.model(build(n)))


def test_unused_masks_and_indices_are_accepted(client):
    n = Net(opset=10)
    x = n.Dropout("input", ratio=0.5, outputs=2)[0]
    file = n.model(n.MaxPool(x, kernel_shape=[2, 2], storage_order=1, outputs=2)[0])
    assert_agrees(client, file, normal(1, 4, 3, 3))


@pytest.fixture
def replace(client):
    """Loads a file over a working model, which must be there unchanged afterwards."""
    n = Net()
    working = client.load_onnx(n.model(n.Relu("input")), name="working")
    yield lambda file: client.load_onnx(file, name="working")
    assert client.model("working").id == working.id
    client.delete_model("working")


def test_a_file_cut_before_its_opset_replaces_nothing(replace):
    n = Net()
    file = n.model(n.Softmax("input"))
    whole = file.SerializeToString()
    file.ClearField("opset_import")
    with refused(Code.INVALID_ARGUMENT, "opset_import"):
        replace(whole[: file.ByteSize()])


def _flattened(n):
    return n.Flatten(n.GlobalAveragePool(n.Conv("input", FILTERS)))


@pytest.mark.parametrize("shape", [(1, 4, 8, 8), ("n", 4, 8, 8), ("n", 4, "h", "w")], ids=str)
@pytest.mark.parametrize(
    ("build", "word"),
    [
        (lambda n: n.Conv("input", FILTERS[:, :3]), "channels"),
        (lambda n: n.Conv(n.Conv("input", FILTERS), FILTERS), "channels"),
        (lambda n: n.MatMul(_flattened(n), normal(3, 5)), "3 features"),
        (lambda n: n.Reshape(_flattened(n), [0, 3]), "cannot become"),
        (lambda n: n.Add("input", normal(3, 1, 1)), "broadcast"),
        (lambda n: n.Concat("input", n.Conv("input", FILTERS), axis=2), "only on axis 2"),
        (lambda n: n.Split("input", [1, 2], axis=1, outputs=2)[0], "add up to 3"),
        (lambda n: n.Softmax("input", axis=4), "axis 4"),
    ],
)
def test_a_model_that_cannot_run_replaces_nothing(replace, shape, build, word):
    n = Net(shape)
    with refused(Code.INVALID_ARGUMENT, "inputs that it declares", word):
        replace(n.model(build(n)))


def test_a_graph_that_cannot_run_is_refused_too(client):
    g = convd.Graph()
    with refused(Code.INVALID_ARGUMENT, "inputs that it declares", "broadcast"):
        client.create_model(g, g.input("x", (None, 3)) + ONES)


@pytest.mark.parametrize(
    "build",
    [
        lambda n: n.Reshape("input", [37, 3, 11]),
        lambda n: n.Add("input", normal(3, 37, 11)),
        lambda n: n.Concat("input", normal(1, 3, 37, 2), axis=3),
        lambda n: n.MatMul(n.Flatten("input"), np.eye(1221, 2)),
        lambda n: n.MatMul("input", np.eye(11)[0]),
        lambda n: n.MaxPool("input", kernel_shape=[19, 11], dilations=[2, 1]),
        lambda n: n.Slice(n.Pad("input", [0, 0, -30, 0, 0, 0, 0, 0]), [10], [11], [3]),
        lambda n: n.Split("input", [30, 7], axis=2, outputs=2)[1],
    ],
)
def test_a_model_that_runs_on_few_of_its_free_sizes_is_accepted(client, build):
    n = Net(("n", "c", "h", "w"))
    assert_agrees(client, n.model(build(n)), normal(1, 3, 37, 11))


def test_an_attribute_given_twice_is_refused(client):
    n = Net()
    file = n.model(n.Elu("input", alpha=1.0))
    file.graph.node[0].attribute.append(onnx.helper.make_attribute("alpha", 2.0))
    with refused(Code.INVALID_ARGUMENT, '"alpha" twice'):
        client.load_onnx(file)

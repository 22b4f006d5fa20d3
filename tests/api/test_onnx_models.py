"""Whole ONNX models: against ONNX Runtime, from files, and when they are bad."""

import os
import signal

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import convd
import onnx_files
from convd.v1 import service_pb2 as api
from harness import Code, output_of, refused
from onnx_files import Net, expected
from reference import normal


def error_of(y, wanted):
    assert (y.shape, y.dtype) == (wanted.shape, wanted.dtype)
    return np.linalg.norm(y - wanted) / np.linalg.norm(wanted)


@pytest.mark.parametrize("network", ["classifier", "u_net", "super_resolution", "detector"])
def test_networks_agree_with_onnx_runtime(each_backend, network):
    file = getattr(onnx_files, network)()
    model = each_backend.load_onnx(file)
    for shape in [(2, 4, 12, 12), (3, 4, 10, 14)]:
        x = normal(*shape)
        (wanted,) = expected(file, x)
        assert error_of(wanted[0], wanted[1]) > 0.02, "the output must depend on the input"
        assert error_of(model(x), wanted) < 1e-5


def test_a_classifier_is_layers_and_one_pool(client):
    steps = client.load_onnx(onnx_files.classifier()).explain((1, 4, 12, 12)).nodes
    operators = [step[0] for step in steps if len(step) == 1]
    assert [(step.algorithm, step.variant) for step in operators] == [
        ("average_pool", "1 pass"),
        ("reshape", "no pass of its own"),
    ]
    assert len(steps) == 10 + len(operators)


def _scaling():
    n = Net(("n", 3, "h", "w"))
    return n.model(n.Mul("input", normal(3, 1, 1)))


@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
def test_images_are_normalized_on_the_device(client, layout):
    mean, std = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
    model = client.load_onnx(_scaling(), image=convd.Image(mean=mean, std=std, layout=layout))
    pixels = np.random.default_rng(0).integers(0, 256, (2, 5, 7, 3), np.uint8)
    x = np.moveaxis((pixels / 255 - mean) / std, 3, 1).astype(np.float32)
    y = model(pixels if layout == "NHWC" else np.moveaxis(pixels, 3, 1))
    assert error_of(y, expected(_scaling(), x)[0]) < 1e-6


def test_conv_integer_is_exact_past_float32(client):
    rng = np.random.default_rng(0)
    n = Net((1, 512, 3, 3), input_type=onnx.TensorProto.UINT8)
    w = rng.integers(200, 256, (4, 512, 3, 3), np.uint8)
    x = rng.integers(200, 256, (1, 512, 3, 3), np.uint8)
    y = client.load_onnx(n.model(n.ConvInteger("input", w, np.uint8(1), np.uint8(2))))(x)
    sums = ((x.astype(np.int64) - 1) * (w.astype(np.int64) - 2)).sum((1, 2, 3))
    assert sums.min() > 2**24
    np.testing.assert_array_equal(y, sums.astype(np.int32).reshape(1, 4, 1, 1), strict=True)


@settings(max_examples=100)
@given(
    sizes=st.tuples(*[st.integers(2, 30)] * 4),
    mode=st.sampled_from(["linear", "cubic"]),
    coordinates=st.sampled_from(["half_pixel", "align_corners", "asymmetric"]),
)
def test_resize_to_any_size(each_backend, sizes, mode, coordinates):
    n = Net()
    options = {"mode": mode, "coordinate_transformation_mode": coordinates}
    file = n.model(n.Resize("input", "", "", [1, 4, *sizes[2:]], **options))
    x = normal(1, 4, *sizes[:2])
    assert error_of(each_backend.load_onnx(file)(x), expected(file, x)[0]) < 1e-5


def _pointing_at(location):
    model = _scaling()
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], location)
    model.graph.initializer[0].ClearField("raw_data")
    return model.SerializeToString()


def test_weights_in_a_file_beside_the_model(client, start, tmp_path):
    folder, x = tmp_path / "models", normal(1, 3, 2, 2)
    folder.mkdir()
    apart = {"save_as_external_data": True, "location": "weights.bin", "size_threshold": 0}
    onnx.save(_scaling(), folder / "scaling.onnx", **apart)
    sent = client.load_onnx(folder / "scaling.onnx")
    served = start("--models", folder).client.model("scaling")
    assert sent.id == served.id == client.load_onnx(_scaling()).id
    np.testing.assert_array_equal(served(x), expected(_scaling(), x)[0])


def test_no_path_is_read_for_a_model_that_is_sent(client, tmp_path):
    (tmp_path / "secret").write_bytes(bytes(12))
    with refused(Code.INVALID_ARGUMENT, "secret", "opens no path"):
        client.load_onnx(_pointing_at(str(tmp_path / "secret")))


@pytest.mark.parametrize("location", ["../secret", "link", "{tmp}/secret"])
def test_weights_outside_the_folder_are_refused(client, start, tmp_path, location):
    folder = tmp_path / "models"
    folder.mkdir()
    (tmp_path / "secret").write_bytes(bytes(12))
    (folder / "link").symlink_to(tmp_path / "secret")
    (folder / "m.onnx").write_bytes(_pointing_at(location.format(tmp=tmp_path)))
    with refused(Code.INVALID_ARGUMENT, "outside its folder"):
        client.load_onnx(folder / "m.onnx")
    with pytest.raises(RuntimeError, match="outside the model's folder"):
        start("--models", folder)


def test_all_unsupported_operators_are_listed(client):
    n = Net()
    x = n.Relu(n.Fancy(n.Det("input"), domain="com.example"))
    y = n.Where(n.Equal(n.Shape(x), 1), n.Unique(x), 0)
    with refused(Code.UNIMPLEMENTED, '"Det"', '"com.example.Fancy"', '"Unique"') as e:
        client.load_onnx(n.model(y))
    assert "Relu" not in e.value.message
    assert "Equal" not in e.value.message


@pytest.mark.parametrize(
    ("build", "code", "words"),
    [
        (
            lambda n: n.Conv("input", "input", auto_pad="SAME_UPPER"),
            Code.UNIMPLEMENTED,
            ["Conv", "auto_pad", "computed weights"],
        ),
        (lambda n: n.Reshape("input", "input"), Code.UNIMPLEMENTED, ["Reshape", "constant"]),
        (lambda n: n.Pad("input", [0] * 8, mode="odd"), Code.UNIMPLEMENTED, ['"odd"', "reflect"]),
        (lambda n: n.Relu("nothing"), Code.INVALID_ARGUMENT, ['"nothing"']),
        (lambda n: n.Add("input"), Code.INVALID_ARGUMENT, ["Add", "input 1 is missing"]),
        (lambda n: n.Transpose("input", perm=[0]), Code.INVALID_ARGUMENT, ["[0]", "4 axes"]),
        (lambda n: n.Conv("input", normal(3, 2, 1, 1), group=2), Code.INVALID_ARGUMENT, ["groups"]),
        (lambda n: n.ConstantOfShape([2**16, 2**16]), Code.RESOURCE_EXHAUSTED, ["elements"]),
    ],
)
def test_bad_models_name_their_fault(client, build, code, words):
    n = Net()
    with refused(code, *words):
        client.load_onnx(n.model(build(n)))


def test_a_huge_constant_is_left_to_the_request(client):
    n = Net()
    model = client.load_onnx(n.model(n.ConstantOfShape([2**15, 2**15])))
    with refused(Code.RESOURCE_EXHAUSTED, "--max-message-bytes"):
        model(normal(1, 4, 1, 1))


def test_a_formula_that_doubles_is_refused(client):
    n = Net()
    shape = n.Shape("input")
    for _ in range(100):
        shape = n.Add(shape, shape)
    with refused(Code.RESOURCE_EXHAUSTED, "terms", "256"):
        client.load_onnx(n.model(n.Reshape("input", shape)))


def test_bad_files(client, server, tmp_path):
    whole = _scaling().SerializeToString()
    with refused(Code.INVALID_ARGUMENT, "not an ONNX model"):
        client.load_onnx(whole[:-9])
    with refused(Code.INVALID_ARGUMENT, "UTF-8"):
        client.load_onnx(whole.replace(b"input", b"inp\xff\xff"))
    with refused(Code.INVALID_ARGUMENT, "absent.onnx"):
        client.load_onnx(tmp_path / "absent.onnx")
    with refused(Code.RESOURCE_EXHAUSTED, "--max-model-bytes"):
        server.call("CreateModel", iter([api.CreateModelRequest(onnx={"size_bytes": 2**62})]))


@pytest.mark.parametrize(
    ("mixes", "build"),
    [
        (False, lambda n: n.Softmax("input", axis=1)),
        (False, lambda n: n.Reshape(n.Relu(n.Reshape("input", [-1, 2])), n.Shape("input"))),
        (True, lambda n: n.Softmax("input", axis=0)),
        (True, lambda n: n.Sub("input", n.ReduceMean("input"))),
        (True, lambda n: n.Slice("input", [-1], [-99], [0], [-1])),
        (True, lambda n: n.Mul("input", n.Cast(n.size("input", 0), to=onnx_files.FLOAT))),
        (True, lambda n: n.Reshape(n.Transpose("input"), n.Shape("input"))),
    ],
)
def test_requests_are_joined_only_if_samples_stay_apart(server, mixes, build):
    n = Net(("n", 4))
    file = n.model(build(n))
    model = server.client.load_onnx(file)
    inputs = [normal(2, 4, seed=seed) for seed in range(10)]
    runs = server.device().counters.runs
    engine = server.freeze_engine()
    try:
        calls = [server.send(model, x) for x in inputs]
    finally:
        os.kill(engine, signal.SIGCONT)
    for x, call in zip(inputs, calls, strict=True):
        np.testing.assert_allclose(output_of(call), expected(file, x)[0], 1e-5, 1e-6)
    assert (server.device().counters.runs - runs == len(inputs)) == mixes


@pytest.mark.parametrize("scale", [0.5, 1.5])
def test_aligned_corners_under_a_scale_that_rounds(client, scale):
    n, x = Net(), normal(1, 4, 7, 9)
    options = {"mode": "linear", "coordinate_transformation_mode": "align_corners"}
    model = n.model(n.Resize("input", "", [1.0, 1.0, scale, scale], **options))
    assert error_of(client.load_onnx(model)(x), expected(model, x)[0]) < 1e-5


def test_nodes_may_come_in_any_order_but_not_in_a_cycle(client):
    n, x = Net(), normal(1, 4, 3, 3)
    model = n.model(n.Add(n.Neg(n.Relu("input")), "input"))
    wanted = expected(model, x)[0]
    model.graph.node.reverse()
    np.testing.assert_array_equal(client.load_onnx(model)(x), wanted)
    model.graph.node[2].input[0] = model.graph.node[0].output[0]
    with refused(Code.INVALID_ARGUMENT):
        client.load_onnx(model)

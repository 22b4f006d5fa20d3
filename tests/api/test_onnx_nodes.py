"""The node tests that the onnx package ships, through the server, on both backends."""

import random
import re
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, numpy_helper

import convd
from harness import FULL, ROOT, Code, refused

FOLDER = Path(onnx.__file__).parent / "backend/test/data/node"
TABLE = re.search(r"\| Kind \| Operators \|\n(\|.*\n)+", (ROOT / "docs/onnx.md").read_text())[0]
LISTED = {name for row in TABLE.splitlines()[2:] for name in row.split("|")[2].strip().split(", ")}
TYPES = {TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.BOOL} | {
    getattr(TensorProto, f"{sign}INT{bits}") for sign in ("", "U") for bits in (8, 16, 32, 64)
}

LAYERS = {"Conv", "ConvInteger", "ConvTranspose", "Gemm", "QLinearConv"}
# The inputs that must be known at load.
CONSTANT_INPUTS = {
    **dict.fromkeys(LAYERS | {name for name in LISTED if name.startswith("Reduce")}, range(1, 9)),
    **dict.fromkeys(["CumProd", "CumSum", "Dropout", "Resize", "Upsample"], range(1, 4)),
    **dict.fromkeys(["AffineGrid", "DeformConv", "OneHot", "Squeeze", "Unsqueeze"], (1,)),
    **dict.fromkeys(["BlackmanWindow", "HammingWindow", "HannWindow", "Range"], range(3)),
    "DFT": (1,),
    "NonMaxSuppression": (3,),
    "Pad": (3,),
    "Slice": (3, 4),
    "Loop": (0, 1),
}

# By a part of the test's name. Each must be refused, and not answered wrongly.
EXCLUSIONS = {"training": ["training_mode", "training_dropout"]}
# ONNX Runtime judges these, since their stored outputs differ from its.
DISPUTED = re.compile(
    r"attention_.*qk_matmul_(bias|softcap)"  # ONNX 1.22 moved the soft cap before the mask.
    r"|maxunpool_export_with_output_shape"  # The indices are not taken as that shape's.
    r"|qlinearmatmul_.D_int8"  # They wrap where they should saturate.
    r"|resize_downsample_scales_(cubic|linear)_align_corners"  # They do not align the corners.
)


def _operators(graph):
    inner = (one.g for node in graph.node for one in node.attribute if one.HasField("g"))
    return {node.op_type for node in graph.node}.union(*map(_operators, inner))


def _cases():
    for folder in sorted(FOLDER.iterdir()):
        if "_expanded" in folder.name and not FULL:  # Another's function, spelled out.
            continue
        graph = onnx.load(folder / "model.onnx").graph
        types = {info.type.tensor_type.elem_type for info in [*graph.input, *graph.output]}
        if _operators(graph) <= LISTED and types <= TYPES:
            yield folder.name, graph.node[0].op_type


def _is_excluded(name):
    return any(part in name for parts in EXCLUSIONS.values() for part in parts)


OPERATOR_OF = dict(_cases())
CASES = list(OPERATOR_OF)
PASSING = [name for name in CASES if not _is_excluded(name)]


def _load(name, all_constant=False):
    model = onnx.load(FOLDER / name / "model.onnx")
    plain = name.partition("_expanded")[0]
    constants = CONSTANT_INPUTS.get(OPERATOR_OF.get(plain), ())
    inputs = {}
    for index, info in enumerate(model.graph.input):
        tensor = onnx.load_tensor(FOLDER / name / f"test_data_set_0/input_{index}.pb")
        tensor.name = info.name
        # A request has no empty tensor.
        if all_constant or index in constants or 0 in tensor.dims:
            model.graph.initializer.append(tensor)
        else:
            inputs[info.name] = numpy_helper.to_array(tensor)
    if not inputs:  # A model needs one.
        model.graph.input.append(onnx.helper.make_tensor_value_info("unread", 1, [1]))
        inputs["unread"] = np.zeros(1, np.float32)
    return model, inputs


def _assert_passes(client, name, all_constant=False):
    model, inputs = _load(name, all_constant)
    outputs = client.load_onnx(model).run(inputs)
    paths = sorted((FOLDER / name / "test_data_set_0").glob("output_*.pb"))
    wanted = [numpy_helper.to_array(onnx.load_tensor(path)) for path in paths]
    if DISPUTED.search(name):
        wanted = onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)
    if name.startswith("test_dft_inverse"):  # Its stored output has 1.9e-7 in the place of 0.
        exact = np.fft.ifft(np.float64(_load(name)[1]["x"]).view(np.complex128), axis=1)
        wanted = [np.float32(np.concatenate([exact.real, exact.imag], -1))]
    for got, expected in zip(outputs.values(), wanted, strict=True):
        if expected.dtype.kind == "f":  # With the tolerances of ONNX's own runner.
            np.testing.assert_allclose(got, expected, 1e-3, 1e-7, err_msg=name, strict=True)
        else:
            np.testing.assert_array_equal(got, expected, err_msg=name, strict=True)


@pytest.mark.parametrize("name", PASSING)
def test_passes(each_backend, name):
    _assert_passes(each_backend, name)


def test_passes_when_it_is_folded(client):
    last_of_each = {OPERATOR_OF[name]: name for name in PASSING}.values()
    for name in PASSING if FULL else last_of_each:
        _assert_passes(client, name, all_constant=True)


@pytest.mark.parametrize("name", list(filter(_is_excluded, CASES)))
def test_exclusion_is_refused(client, name):
    with refused(Code.UNIMPLEMENTED):
        _assert_passes(client, name)


def test_the_docs_list_what_the_code_supports(convd):
    assert convd("check", "--operators").stdout == TABLE


def test_every_operator_has_cases():
    # The package has none for these, in the types that we list. Other files test them.
    others = {name for name in LISTED if re.search(r"^com\.|Einsum|(?<!Reverse)Sequence", name)}
    assert set(OPERATOR_OF.values()) == LISTED - others


def test_every_operator_takes_its_default_attributes_and_no_unknown_one(client):
    models = (_load(name)[0] for name in PASSING if "_expanded" not in name)
    for model in {model.graph.node[0].op_type: model for model in models}.values():
        node = model.graph.node[0]
        schema = onnx.defs.get_schema(node.op_type, model.opset_import[0].version)
        plain = client.load_onnx(model).id
        for name in schema.attributes.keys() - {given.name for given in node.attribute}:
            if schema.attributes[name].default_value.type:
                node.attribute.append(schema.attributes[name].default_value)
        assert client.load_onnx(model).id == plain, node.op_type
        node.attribute.append(onnx.helper.make_attribute("novel", 1))
        with refused(Code.UNIMPLEMENTED, node.op_type, 'attribute "novel"'):
            client.load_onnx(model)


def _damage(model, rng):
    """Gives one attribute, parameter or list of inputs an awkward value or length."""
    numbers = [0, 1, 2, 3, 7, -1, -2, -9, 2**20, 2**31, -(2**31), 2**63 - 1, -(2**63)]
    node, constants = model.graph.node[0], model.graph.initializer
    target = rng.choice([node.input, model.opset_import[0], *node.attribute, *constants])
    if target is node.input:
        node.input[:] = rng.choices([*node.input, ""], k=rng.randrange(5))
    elif isinstance(target, onnx.OperatorSetIdProto):
        target.version = rng.randrange(20)
    elif isinstance(target, onnx.AttributeProto):
        value = onnx.helper.get_attribute_value(target)
        count = len(value) + rng.choice([0, 0, 0, 1]) if isinstance(value, list) else 1
        target.CopyFrom(onnx.helper.make_attribute(target.name, rng.choices(numbers, k=count)))
    else:
        array = numpy_helper.to_array(target).copy()
        extras = [np.nan, np.inf, 1e-30, 0.3] if array.dtype.kind == "f" else []
        if array.size:
            value = np.array(rng.choice(numbers + extras)).astype(array.dtype)
            array.flat[rng.randrange(array.size)] = value
        array = rng.choice([array, array, array.ravel()[1:], array[np.newaxis]])
        target.CopyFrom(numpy_helper.from_array(array, target.name))


def test_damaged_nodes_run_or_are_refused(start):
    server = start("--max-message-bytes=4MiB", "--max-request-operations=100000000")
    rng, codes = random.Random(0), set()
    for _ in range(20_000 if FULL else 2000):
        model, inputs = _load(rng.choice(CASES))
        if model.graph.node[0].op_type in LAYERS and not FULL:
            continue  # Each would cost a compile.
        _damage(model, rng)
        try:
            server.client.load_onnx(model).run(inputs)
            codes.add(Code.OK)
        except convd.Error as error:
            codes.add(error.code)
            assert error.code not in (Code.INTERNAL, Code.UNAVAILABLE), model.graph.node
    assert codes == {Code.OK, Code.INVALID_ARGUMENT, Code.UNIMPLEMENTED, Code.RESOURCE_EXHAUSTED}
    assert server.device().engine_restarts == 0

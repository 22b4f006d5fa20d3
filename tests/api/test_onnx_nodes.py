"""The node tests that the onnx package ships, through the server, on both backends."""

import random
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper

import convd
from harness import FULL, Code, refused

FOLDER = Path(onnx.__file__).parent / "backend/test/data/node"

# All their tests run, whatever the type and rank.
LAYERS = {"Conv", "ConvInteger", "ConvTranspose", "Gemm", "QLinearConv"}
# Of these, the tests run whose first input is float32.
OTHERS = set(
    """Abs Add ArgMax ArgMin Attention AveragePool BatchNormalization Cast Ceil Celu Clip Concat
    DepthToSpace Div Dropout DynamicQuantizeLinear Elu Erf Exp Expand Flatten Floor Gather Gelu
    GlobalAveragePool GlobalMaxPool GridSample GroupNormalization HardSigmoid HardSwish Identity
    InstanceNormalization LRN LayerNormalization LeakyRelu Log LogSoftmax MatMul Max MaxPool Mean
    Min Mish Mul Neg PRelu Pad Pow QuantizeLinear RMSNormalization Reciprocal ReduceL2 ReduceMax
    ReduceMean ReduceMin ReduceSum Relu Reshape Resize Round Selu Shape Sigmoid Size Slice Softmax
    Softplus Softsign SpaceToDepth Split Sqrt Squeeze Sub Sum Swish Tanh Tile Transpose Unsqueeze
    Upsample""".split()  # noqa: SIM905 (a list would take a line for each)
)
# Their inputs after the first are parameters, which must be known at load.
PARAMETERIZED = set(
    """Dropout Expand Gather Pad ReduceL2 ReduceMax ReduceMean ReduceMin ReduceSum Reshape Resize
    Slice Split Squeeze Tile Unsqueeze Upsample""".split()  # noqa: SIM905
)

# By a part of the test's name. Each must be refused, and not answered wrongly.
EXCLUSIONS = {
    "empty tensors": [
        *("zero_size", "empty_set", "allowzero", "slice_start_out_of_bounds"),
        *("shape_start_greater_than_end", "castlike_FLOAT_to_FLOAT16"),
    ],
    "training": ["training_mode", "training_dropout"],
    "the mask of Dropout": ["dropout_default_mask"],
    "the indices of MaxPool": ["maxpool_with_argmax"],
    "float64, bfloat16 and types of under 16 bits but int8 and uint8": [
        *("to_DOUBLE", "to_BFLOAT16", "to_FLOAT8", "to_FLOAT4", "INT4", "INT2"),
        *("e4m3fn", "e5m2", "float4e2m1", "int4", "int2"),
    ],
    "quantization in blocks": ["quantizelinear_blocked"],
    "the soft cap, the scores and the key counts of Attention": [
        "softcap",
        "qk_matmul",
        "padded_kv",
    ],
    "a matrix of indices": ["gather_2d_indices"],
}
# Their stored outputs do not align the corners, as PyTorch and ONNX Runtime do. The latter judges.
MISALIGNED = [f"test_resize_downsample_scales_{mode}_align_corners" for mode in ("linear", "cubic")]


def _cases():
    for folder in sorted(FOLDER.iterdir()):
        graph = onnx.load(folder / "model.onnx").graph
        if len(graph.node) != 1 or not graph.input:
            continue
        is_float = graph.input[0].type.tensor_type.elem_type == onnx.TensorProto.FLOAT
        if graph.node[0].op_type in LAYERS or (graph.node[0].op_type in OTHERS and is_float):
            yield folder.name


def _is_excluded(name):
    return any(part in name for parts in EXCLUSIONS.values() for part in parts)


CASES = list(_cases())


def _load(name):
    model = onnx.load(FOLDER / name / "model.onnx")
    fixed = model.graph.node[0].op_type in LAYERS | PARAMETERIZED
    inputs = {}
    for index, info in enumerate(model.graph.input):
        tensor = onnx.load_tensor(FOLDER / name / f"test_data_set_0/input_{index}.pb")
        tensor.name = info.name
        if fixed and index > 0:
            model.graph.initializer.append(tensor)
        else:
            inputs[info.name] = numpy_helper.to_array(tensor)
    return model, inputs


def _run(client, name):
    model, inputs = _load(name)
    return client.load_onnx(model).run(inputs)


@pytest.mark.parametrize("name", [name for name in CASES if not _is_excluded(name)])
def test_passes(each_backend, name):
    outputs = _run(each_backend, name)
    paths = sorted((FOLDER / name / "test_data_set_0").glob("output_*.pb"))
    wanted = [numpy_helper.to_array(onnx.load_tensor(path)) for path in paths]
    if name in MISALIGNED:
        model, inputs = _load(name)
        wanted = onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)
    for got, expected in zip(outputs.values(), wanted, strict=True):
        # The tolerances of ONNX's own runner.
        np.testing.assert_allclose(got, expected, rtol=1e-3, atol=1e-7, strict=True)


@pytest.mark.parametrize("name", list(filter(_is_excluded, CASES)))
def test_exclusion_is_refused(client, name):
    with pytest.raises(convd.Error):
        _run(client, name)


def test_every_operator_has_cases():
    tested = {onnx.load(FOLDER / name / "model.onnx").graph.node[0].op_type for name in CASES}
    assert tested == LAYERS | OTHERS


def test_every_operator_takes_its_default_attributes_and_no_unknown_one(client):
    models = (_load(name)[0] for name in CASES if not _is_excluded(name))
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

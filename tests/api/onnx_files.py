"""Small ONNX networks, with the idioms of PyTorch's exporters, and ONNX Runtime's answers."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

FLOAT = onnx.TensorProto.FLOAT


class Net:
    """`net.Relu(x)` adds a node. An input that is not a name becomes an initializer."""

    def __init__(self, shape=("n", 4, "h", "w"), opset=17, input_type=FLOAT):
        self.rng, self.opset = np.random.default_rng(0), opset
        self.inputs = [helper.make_tensor_value_info("input", input_type, shape)]
        self.nodes, self.constants = [], []

    def name_of(self, value):
        if isinstance(value, str):
            return value
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def __getattr__(self, op_type):
        def add(*inputs, outputs=1, **attributes):
            names = [f"/{op_type}_{len(self.nodes)}_{i}" for i in range(outputs)]
            inputs = [self.name_of(value) for value in inputs]
            self.nodes.append(helper.make_node(op_type, inputs, names, **attributes))
            return names[0] if outputs == 1 else names

        return add

    def weights(self, *shape):
        """Scaled so that a layer keeps the size of its input."""
        return self.rng.normal(0, (2 / np.prod(shape[1:])) ** 0.5, shape)

    def conv(self, x, channels, filters, size=3, stride=1, groups=1):
        w = self.weights(filters, channels // groups, size, size)
        y = self.Conv(x, w, strides=[stride] * 2, pads=[size // 2] * 4, group=groups)
        scale, variance = self.rng.uniform(0.8, 1.2, (2, filters))
        return self.BatchNormalization(y, scale, *self.rng.normal(0, 0.1, (2, filters)), variance)

    def size(self, x, axis):
        return self.Unsqueeze(self.Gather(self.Shape(x), axis), [0])

    def model(self, *outputs, initializers_as_inputs=False):
        inputs = self.inputs + [
            helper.make_tensor_value_info(c.name, c.data_type, c.dims)
            for c in self.constants
            if initializers_as_inputs
        ]
        results = [onnx.ValueInfoProto(name=name) for name in outputs]
        graph = helper.make_graph(self.nodes, "net", inputs, results, self.constants)
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=8)


def expected(model, x):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(
        None, x if isinstance(x, dict) else {"input": x}
    )


def run_node(client, op_type, *arrays, outputs=1, opset=21, **attributes):
    """What one node makes of its inputs. The request carries arrays, and all else is constant."""
    n = Net(opset=opset)
    inputs = {f"x{i}": x for i, x in enumerate(arrays) if isinstance(x, np.ndarray)}
    n.inputs = [
        helper.make_tensor_value_info(
            name,
            helper.np_dtype_to_tensor_dtype(x.dtype),
            [1 if size == 1 else None for size in x.shape],
        )
        for name, x in inputs.items()
    ]
    operands = [f"x{i}" if f"x{i}" in inputs else x for i, x in enumerate(arrays)]
    names = getattr(n, op_type)(*operands, outputs=outputs, **attributes)
    results = list(client.load_onnx(n.model(*np.atleast_1d(names))).run(inputs).values())
    return results[0] if outputs == 1 else results


def assert_close(client, model, x, tolerance=1e-5):
    """All outputs have ONNX Runtime's shapes and types, and nearly its values. Returns them."""
    outputs = list(client.load_onnx(model).run(x).values())
    for y, wanted in zip(outputs, expected(model, x), strict=True):
        np.testing.assert_allclose(y, wanted, rtol=tolerance, atol=tolerance, strict=True)
    return outputs


def assert_agrees(client, model, x):
    """All outputs equal ONNX Runtime's exactly. Returns them."""
    outputs = list(client.load_onnx(model).run(x).values())
    for y, wanted in zip(outputs, expected(model, x), strict=True):
        np.testing.assert_array_equal(y, wanted, strict=True)
    return outputs


def classifier():
    """MobileNetV2's blocks, at opset 9."""
    n = Net(opset=9)

    def relu6(x):
        return n.Clip(x, min=0.0, max=6.0)

    x = n.conv(relu6(n.conv("input", 4, 16, stride=2)), 16, 8, 1)
    for _ in range(2):
        wide = relu6(n.conv(relu6(n.conv(x, 8, 48, 1)), 48, 48, groups=48))
        x = n.Add(x, n.conv(n.Identity(wide), 48, 8, 1))
    pooled = n.GlobalAveragePool(relu6(n.conv(x, 8, 32, 1)))
    batch = n.Unsqueeze(n.Gather(n.Shape(pooled), 0), axes=[0])
    flat = n.Dropout(n.Reshape(pooled, n.Concat(batch, [-1], axis=0)), ratio=0.2)
    logits = n.Gemm(flat, n.weights(12, 32), n.rng.normal(0, 0.1, 12), transB=1)
    return n.model(logits, initializers_as_inputs=True)


def u_net():
    """It pads and resizes to the sizes of its skip connections."""
    n = Net()
    top = n.Relu(n.conv("input", 4, 8))
    middle = n.Relu(n.conv(n.MaxPool(top, kernel_shape=[2, 2], strides=[2, 2]), 8, 16))
    low = n.Relu(n.conv(n.AveragePool(middle, kernel_shape=[2, 2], strides=[2, 2]), 16, 16))
    up = n.ConvTranspose(low, n.weights(16, 16, 2, 2), strides=[2, 2])
    lack = n.Sub(n.Shape(middle), n.Shape(up))
    half = n.Div(lack, 2)
    up = n.Pad(up, n.Concat(half, n.Sub(lack, half), axis=0))
    up = n.Relu(n.conv(n.Concat(middle, up, axis=1), 32, 8))
    sizes = n.Concat(n.Slice(n.Shape(up), [0], [2]), n.size(top, 2), n.size(top, 3), axis=0)
    up = n.Resize(up, "", "", sizes, mode="linear", coordinate_transformation_mode="align_corners")
    scores = n.Conv(n.Concat(top, up, axis=1), n.weights(4, 16, 2, 2), auto_pad="SAME_LOWER")
    return n.model(n.Softmax(scores, axis=1))


def super_resolution():
    n = Net(opset=18)
    x = n.PRelu(
        n.Conv(n.Sub("input", 0.4), n.weights(16, 4, 5, 5), pads=[2] * 4), n.weights(16, 1, 1)
    )
    x = n.Add(n.Mul(n.conv(x, 16, 16), 0.1), x)
    detail = n.DepthToSpace(n.conv(x, 16, 36), blocksize=3, mode="CRD")
    return n.model(n.Add(detail, n.Resize("input", "", [1.0, 1.0, 3.0, 3.0], mode="cubic")))


def detector():
    """YOLO's blocks, and a head that adds each cell's place."""
    n = Net(opset=13)

    def block(*arguments, **options):
        y = n.conv(*arguments, **options)
        return n.Mul(y, n.Sigmoid(y))

    def head(x, channels):
        y = n.conv(x, channels, 12, 1)
        height, width = n.size(y, 2), n.size(y, 3)
        y = n.Reshape(y, n.Concat(n.size(y, 0), [2, 6], height, width, axis=0))
        y = n.Sigmoid(n.Transpose(y, perm=[0, 1, 3, 4, 2]))
        column, box, score = n.Split(y, [1, 3, 2], axis=4, outputs=3)
        grid = n.Range(0.0, n.Cast(n.Squeeze(width), to=FLOAT), 1.0)
        grid = n.Expand(n.Unsqueeze(grid, [1]), n.Concat(height, width, [1], axis=0))
        parts = (n.Add(column, n.Mul(grid, 0.1)), n.Pow(n.Mul(box, 2.0), 2.0), score)
        return n.Reshape(n.Concat(*parts, axis=4), [0, -1, 6])

    left, right = n.Split(block("input", 4, 16), axis=1, outputs=2)
    fine = n.Concat(left, n.Add(right, block(right, 8, 8)), axis=1)
    coarse = block(fine, 16, 8, stride=2)
    coarse = n.Concat(coarse, n.MaxPool(coarse, kernel_shape=[5, 5], pads=[2] * 4), axis=1)
    fine = n.Concat(n.Resize(coarse, "", [1.0, 1.0, 2.0, 2.0]), fine, axis=1)
    return n.model(n.Concat(head(fine, 32), head(coarse, 16), axis=1))


def _attend(n, q, k, v, transposition):
    return n.MatMul(n.Softmax(n.MatMul(q, n.Transpose(k, perm=transposition)), axis=-1), v)


def vision_transformer():
    """timm's attention, in which q, k and v are cut from an axis in front of the batch."""
    n = Net(("n", 4, 12, 12))
    patches = n.Conv("input", n.weights(8, 4, 4, 4), strides=[4, 4])
    x = n.Transpose(n.Reshape(patches, [0, 8, 9]), perm=[0, 2, 1])
    batch = n.size(x, 0)
    x = n.Concat(n.Expand(n.weights(1, 1, 8), n.Concat(batch, [1, 8], axis=0)), x, axis=1)
    qkv = n.Reshape(n.MatMul(x, n.weights(8, 24)), n.Concat(batch, [10, 3, 2, 4], axis=0))
    parts = n.Split(n.Transpose(qkv, perm=[2, 0, 3, 1, 4]), [1, 1, 1], axis=0, outputs=3)
    y = _attend(n, *(n.Squeeze(part, [0]) for part in parts), [0, 1, 3, 2])
    y = n.Reshape(n.Transpose(y, perm=[0, 2, 1, 3]), n.Concat(batch, [10, 8], axis=0))
    return n.model(n.Gather(n.LayerNormalization(n.Add(x, y), np.ones(8)), 0, axis=1))


def window_attention():
    """As in Swin and MobileViT, each image becomes several rows of the batch."""
    n = Net(("n", 4, 12, 12))
    cells = n.Transpose(n.Reshape("input", [-1, 4, 4, 3, 4, 3]), perm=[0, 2, 4, 3, 5, 1])
    qkv = n.Reshape(n.MatMul(n.Reshape(cells, [-1, 9, 4]), n.weights(4, 12)), [-1, 9, 3, 2, 2])
    qkv = n.Transpose(qkv, perm=[2, 0, 3, 1, 4])
    y = _attend(n, *(n.Gather(qkv, index) for index in range(3)), [0, 1, 3, 2])
    return n.model(n.ReduceMean(n.Reshape(y, [-1, 16, 36]), axes=[1], keepdims=0))


def sequence_first_attention():
    """PyTorch's MultiheadAttention, whose projections see the samples interleaved."""
    n = Net(("n", 4, 12, 12))
    x = n.Transpose(n.Reshape("input", [0, 48, 12]), perm=[1, 0, 2])
    heads = n.Transpose(n.Reshape(n.Mul(x, 0.5), [48, -1, 4]), perm=[1, 0, 2])
    y = n.Transpose(_attend(n, heads, heads, heads, [0, 2, 1]), perm=[1, 0, 2])
    y = n.Reshape(n.Relu(n.Reshape(y, [-1, 12])), [48, -1, 12])
    return n.model(n.Transpose(n.MatMul(y, n.weights(12, 3)), perm=[1, 0, 2]))

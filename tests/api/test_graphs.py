"""Graphs from the Python builder, against NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

import convd
import reference
from convd.v1 import model_pb2 as pb
from convd.v1 import service_pb2 as api
from harness import Code, Server, refused
from reference import assert_close, normal


def _standardized(x, axes, epsilon=1e-5):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + epsilon)


def _run(client, graph, y, x, **options):
    return client.create_model(graph, y, **options)(x)


class Program:
    """Applies random operators to values of a graph, and to their arrays alike."""

    def __init__(self, draw, x):
        self.draw, self.g = draw, convd.Graph()
        self.values = [(self.g.input(), x.astype(np.float64))]

    def integer(self, low, high):
        return self.draw(st.integers(low, high))

    def pick(self, choices):
        return self.draw(st.sampled_from(choices))

    def axis(self, a):
        return self.integer(-a.ndim, a.ndim - 1)

    def transpose(self, v, a):
        axes = self.draw(st.permutations(range(a.ndim)))
        return self.g.transpose(v, axes), a.transpose(axes)

    def reshape(self, v, a):
        shape, left = [], a.size
        for _ in range(self.integer(0, 3)):
            shape.append(self.pick([d for d in range(1, left + 1) if left % d == 0]))
            left //= shape[-1]
        return self.g.reshape(v, [*shape, -1]), a.reshape(*shape, -1)

    def slice(self, v, a):
        axis, step = self.axis(a), self.pick([1, 2, -1, -3])
        start = self.integer(-a.shape[axis], a.shape[axis] - 1)
        cells = np.arange(a.shape[axis])[start::step]
        return self.g.slice(v, axis, start, None, step), a.take(cells, axis)

    def concat(self, v, a):
        axis = self.axis(a)
        return self.g.concat([v, -v, v], axis), np.concatenate([a, -a, a], axis)

    def pad(self, v, a):
        widths = [(0, 0)] * a.ndim
        widths[self.axis(a)] = (self.integer(0, 5), self.integer(0, 5))
        mode = self.pick(["constant", "edge", "wrap"])
        return self.g.pad(v, widths, mode), np.pad(a, widths, mode)

    def constant(self, v, a):
        c = normal(*(self.pick([1, n]) for n in a.shape[self.integer(0, a.ndim - 1) :]))
        return self.pick([(c - v, c - a), (v * c, a * c), (v / (2 + c**2), a / (2 + c**2))])

    def combine(self, v, a):
        w, b = self.pick([(w, b) for w, b in self.values if b.shape == a.shape])
        return self.pick([(v + w, a + b), (self.g.elementwise("maximum", w, v), np.maximum(a, b))])

    def activation(self, v, a):
        name, y = self.pick([("tanh", np.tanh(a)), ("relu", np.maximum(a, 0)), ("abs", abs(a))])
        return self.g.activation(v, name), y

    def reduce(self, v, a):
        axes = tuple(self.draw(st.sets(st.integers(0, a.ndim - 1), min_size=1)))
        kind = self.pick(["mean", "max", "min"])
        w, b = self.g.reduce(v, kind, axes, True), getattr(a, kind)(axes, keepdims=True)
        return self.pick([(w, b), (v - w, a - b)])

    def softmax(self, v, a):
        axis = self.axis(a)
        return self.g.softmax(v, axis), special.softmax(a, axis)

    def matmul(self, v, a):
        b = normal(a.shape[-1], self.integer(1, 9)) / a.shape[-1] ** 0.5
        return v @ b, a @ b

    def step(self):
        names = (
            "transpose reshape slice concat pad constant combine activation reduce softmax matmul"
        )
        v, a = self.pick([self.values[-1], self.values[-1], *self.values])
        self.values.append(
            getattr(self, self.pick(names.split()) if a.size < 5000 else "slice")(v, a)
        )


@settings(max_examples=150)
@given(st.data())
def test_random_programs(each_backend, data):
    x = normal(*data.draw(st.lists(st.sampled_from([1, 2, 3, 4, 8, 70]), min_size=1, max_size=3)))
    program = Program(data.draw, x)
    for _ in range(data.draw(st.integers(1, 12))):
        program.step()
    wanted = {f"y{i}": pair for i, pair in enumerate(program.values[:0:-3])}
    model = each_backend.create_model(program.g, {name: v for name, (v, _) in wanted.items()})
    for name, y in model.run(x).items():
        np.testing.assert_allclose(y, wanted[name][1].astype(np.float32), 1e-4, 1e-5, strict=True)


INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]


@pytest.mark.parametrize("dtype", [*INTEGERS, "float16"])
def test_every_type_moves_exactly_and_casts(each_backend, dtype):
    x = np.frombuffer(np.random.default_rng(0).bytes(8 * 35), dtype)[:35].reshape(5, 7)
    x = np.nan_to_num(x)
    g = convd.Graph()
    v = g.input()
    floats = g.cast(v, np.float32)
    moved = g.concat([g.transpose(v, (1, 0)), g.reshape(v, (7, 5))], 1)
    back = g.cast(floats / 2, dtype)
    y = each_backend.create_model(g, {"moved": moved, "floats": floats, "back": back}).run(x)
    np.testing.assert_array_equal(y["moved"], np.hstack([x.T, x.reshape(7, 5)]), strict=True)
    np.testing.assert_allclose(y["floats"], x.astype(np.float64), rtol=2e-7)
    np.testing.assert_array_equal(y["back"], (y["floats"] / 2).astype(dtype), strict=True)


def test_casts_to_integers_saturate(each_backend):
    g = convd.Graph()
    x = np.array([-300, -1.9, 0.9, 254.9, 1e20], np.float32)
    assert _run(each_backend, g, g.cast(g.input(), np.uint8), x).tolist() == [0, 0, 0, 254, 255]


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_image_operators(each_backend, layout):
    x = normal(2, 8, 6, 10) + 100  # A variance from sums of squares would be lost.
    scale, bias = normal(8), normal(8, seed=1)
    g = convd.Graph(layout)
    v = g.input()
    blocks = x.astype(np.float64).reshape(2, 8, 3, 2, 5, 2)
    squares = np.pad(x.astype(np.float64) ** 2, [(0, 0), (1, 1), (0, 0), (0, 0)])
    local = (squares[:, :-2] + squares[:, 1:-1] + squares[:, 2:]) / 3
    shuffled = x.reshape(2, 2, 2, 2, 6, 10).transpose(0, 1, 4, 2, 5, 3).reshape(2, 2, 12, 20)
    normed = _standardized(x.astype(np.float64), (2, 3))
    cases = {
        "max": (g.pool(v, "max", 2), blocks.max((3, 5))),
        "average": (g.pool(v, "average", 2), blocks.mean((3, 5))),
        "global": (g.pool(v, "average"), x.mean((2, 3), np.float64, keepdims=True)),
        "instance": (
            g.instance_norm(v, scale, bias),
            (normed.T * scale[:, None] + bias[:, None]).T,
        ),
        "lrn": (g.local_response_norm(v, 3), x / (1 + 1e-4 * local) ** 0.75),
        "nearest": (g.resize(v, scale=3), x.repeat(3, 2).repeat(3, 3)),
        "linear": (g.resize(v, (3, 5), mode="linear"), blocks.mean((3, 5))),
        "shuffle": (g.depth_to_space(v, 2), shuffled),
        "split": (g.split(v, [2, 6], 1 if layout == "NCHW" else 3)[1], x[:, 2:]),
    }
    arrange = reference.channels_last if layout == "NHWC" else np.asarray
    y = each_backend.create_model(g, {name: v for name, (v, _) in cases.items()}).run(arrange(x))
    for name, (_, expected) in cases.items():
        np.testing.assert_allclose(y[name], arrange(expected), 1e-5, 1e-4, err_msg=name)


def test_long_reductions(each_backend):
    x = normal(2, 300_000) + 10
    g = convd.Graph()
    v = g.input()
    outputs = {"mean": g.reduce(v, "mean", 1), "best": g.reduce(v, "argmax", 1)}
    y = each_backend.create_model(g, {**outputs, "norm": g.layer_norm(v)}).run(x)
    np.testing.assert_allclose(y["mean"], x.mean(1, np.float64), rtol=1e-6)
    np.testing.assert_array_equal(y["best"], x.argmax(1), strict=True)
    assert_close(y["norm"], _standardized(x.astype(np.float64), 1))


def test_nan_reaches_only_its_own_windows(client):
    x = normal(2, 1, 4, 4)
    x[0, 0, 1, 2] = np.nan
    g = convd.Graph()
    y = _run(client, g, g.pool(g.activation(g.input(), "relu"), "max", 2), x)
    np.testing.assert_array_equal(y, np.maximum(x, 0).reshape(2, 1, 2, 2, 2, 2).max((3, 5)))


class Block:
    """uint8 images, two convolutions with batch norm, a residual, x sigmoid(x), and a head."""

    MEAN, STD = np.array([0.5, 0.4, 0.3]), np.array([0.2, 0.25, 0.3])

    def __init__(self):
        self.w1, self.w2, self.fc = normal(8, 3, 3, 3) / 5, normal(8, 8, 3, 3) / 8, normal(5, 8)
        self.norm = (normal(8), normal(8, seed=1), normal(8, seed=2), 1 + normal(8, seed=3) ** 2)

    def create(self, client, **options):
        g = convd.Graph()
        x = g.image(mean=self.MEAN, std=self.STD)
        x = g.activation(g.batch_norm(g.conv(x, self.w1, padding=1), *self.norm), "relu")
        x = x + g.batch_norm(g.conv(x, self.w2, padding=1), *self.norm)
        g.activation(x, "gelu")  # Nothing reads it.
        x = g.flatten(g.pool(x * g.activation(x, "sigmoid"), "average"))
        return client.create_model(g, g.fully_connected(x, self.fc), **options)

    def __call__(self, images):
        scale, bias, mean, variance = (v[:, None, None] for v in self.norm)

        def layer(x, w):
            y = reference.conv(x, w, padding=(1, 1))
            return (y - mean) / np.sqrt(variance + 1e-5) * scale + bias

        x = np.maximum(layer(np.moveaxis((images / 255 - self.MEAN) / self.STD, 3, 1), self.w1), 0)
        x = x + layer(x, self.w2)
        return (x * special.expit(x)).mean((2, 3)) @ self.fc.T


def _images(*shape):
    return np.random.default_rng(shape).integers(0, 256, (*shape, 3), np.uint8)


def test_folds_and_fuses(client):
    block, images = Block(), _images(2, 7, 6)
    model = block.create(client)
    assert_close(model(images), block(images))
    passes = [name for name, _ in model.profile(images).kernels if name.startswith("ops/")]
    assert passes == ["ops/map", "ops/reduce"]  # The preprocessing, and the pooling.


def test_computes_in_float16_when_asked(client):
    block, images = Block(), _images(2, 7, 6)
    y = block.create(client, float16=True)(images)
    assert y.dtype == np.float32
    np.testing.assert_array_equal(y, y.astype(np.float16))
    assert np.linalg.norm(y - block(images)) < 3e-3 * np.linalg.norm(y)


def test_a_residual_may_broadcast_either_way(client):
    g = convd.Graph()
    w = normal(4, 4, 1, 1)
    model = client.create_model(g, g.activation(g.conv(g.input("a"), w) + g.input("b"), "relu"))
    for a, b in [((1, 4, 3, 3), (4, 1, 1)), ((1, 4, 1, 1), (2, 4, 3, 3))]:
        y = model.run({"a": normal(*a), "b": normal(*b)})["output"]
        assert_close(y, np.maximum(reference.conv(normal(*a), w) + normal(*b), 0))


def test_buffers_are_reused_by_lifetime(client):
    g = convd.Graph()
    v = g.input()
    for _ in range(20):
        v = g.pool(v, "max", 3, 1, 1)
    x = normal(1, 4, 32, 32)
    assert client.create_model(g, v).explain(x).scratch_bytes == 2 * x.nbytes


def test_a_named_graph_survives_a_restart(start):
    block, first, images = Block(), start(), _images(2, 7, 6)
    made = block.create(first.client, name="block")
    first.stop()
    model = start().client.model("block")
    assert model.id == made.id
    assert_close(model(images), block(images))


def test_new_shapes_need_no_compile(package, tmp_path):
    block = Block()
    with Server(package, tmp_path, idle_tuning=True) as server:  # With no kernel on disk.
        model = block.create(server.client)
        before = server.device().counters.compiles
        for shape in [(1, 1, 1), (3, 9, 17), (1, 40, 33)]:
            assert_close(model(_images(*shape)), block(_images(*shape)))
        assert server.device().counters.compiles == before > 0


def test_tuning_keeps_the_results(each_backend):
    g = convd.Graph()
    v = g.input()
    y = g.resize(g.pool(g.activation(v * normal(4, 1, 1) - v, "gelu"), "max", 2), scale=2)
    x = normal(2, 4, 6, 6)
    model = each_backend.create_model(g, g.reduce(y @ normal(6, 5), "sum", 1))
    plain = model(x)
    before = each_backend.devices()[0].counters.compiles
    model.tune(x)
    assert each_backend.devices()[0].counters.compiles > before
    assert_close(model(x), plain)


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda g, v: v + normal(5), ["[2, 3, 4]", "[5]", "broadcast", "add"]),
        (lambda g, v: g.reshape(v, (5, -1)), ["cannot become [5, -1]"]),
        (lambda g, v: g.softmax(v, 3), ["axis 3"]),
        (lambda g, v: g.transpose(v, (0, 1, 1)), ["axis 1", "twice"]),
        (lambda g, v: g.concat([v, normal(2, 2, 2)], 1), ["only on axis 1"]),
        (lambda g, v: g.reduce(g.slice(v, 1, 2, 2), "argmax", 1), ["nothing to reduce"]),
        (lambda g, v: g.slice(v, 1, step=0), ["steps has 0"]),
        (lambda g, v: g.pool(v, "max", [5]), ["window", "padded input has 4"]),
        (lambda g, v: g.pool(v, "max", [0]), ["window is [0]"]),
        (lambda g, v: g.depth_to_space(v, 2), ["block 2"]),
        (lambda g, v: v @ normal(3, 3), ["no matrix product"]),
        (lambda g, v: g.resize(v, scale=[0.1]), ["resized to 0"]),
        (lambda g, v: g.activation(g.cast(v, np.int32), "relu"), ["int32", "relu"]),
        (lambda g, v: g.elementwise("add", v), ["add takes 2"]),
        (lambda g, v: convd.Graph().input() + v, ["another graph"]),
    ],
)
def test_bad_graphs_name_their_fault(client, build, words):
    g = convd.Graph()
    with refused(Code.INVALID_ARGUMENT, *words):
        _run(client, g, build(g, g.input()), normal(2, 3, 4))


def test_sizes_past_the_limits_are_refused(client):
    g = convd.Graph()
    with refused(Code.RESOURCE_EXHAUSTED, "limit"):
        _run(client, g, g.pad(g.input(), [(0, 2**29), (0, 2**29)]), normal(2, 3))


def test_declared_inputs_are_checked(client):
    g = convd.Graph()
    model = client.create_model(g, -g.input("x", (None, 3)))
    assert model(normal(5, 3)).shape == (5, 3)
    for x in (normal(5, 4), normal(5, 3).astype(np.float16), normal(3)):
        with refused(Code.INVALID_ARGUMENT, '"x"', "float32 [-1, 3]"):
            model(x)


def test_float16_loses_no_weight_to_a_small_scale(client):
    g, w, x = convd.Graph(), normal(4, 1, 3, 3) / 50, abs(normal(1, 1, 9, 9)) * 15000
    y = client.create_model(g, g.conv(g.input(), w) / 65535, float16=True)(x)
    assert np.linalg.norm(y - reference.conv(x, w) / 65535) < 2e-3 * np.linalg.norm(y)


def test_float16_keeps_squares_and_sums_in_float32(client):
    g = convd.Graph()
    y = g.conv(g.input(), np.eye(2, dtype=np.float32).reshape(2, 2, 1, 1))
    unit = y / g.activation(g.reduce(y**2, "mean", 1, True), "sqrt")
    model = client.create_model(g, {"unit": unit, "sum": g.reduce(y, "sum", 3)}, float16=True)
    outputs = model.run(np.full((1, 2, 1, 400), 300, np.float32))
    np.testing.assert_allclose(outputs["unit"], 1, rtol=1e-3)
    np.testing.assert_array_equal(outputs["sum"], 120000)


def test_bool_tensors_are_moved_and_cast(each_backend):
    g = convd.Graph()
    x, mask = g.input("x"), g.input("mask", (None, 3), bool)
    outputs = {"kept": x * g.cast(mask, np.float32), "nonzero": g.cast(x, bool)}
    outputs["turned"] = g.transpose(mask, (1, 0))
    given = {"x": np.float32([[0, -0.25, np.nan], [1e-30, -0.0, 7]]), "mask": np.eye(2, 3) > 0}
    y = each_backend.create_model(g, outputs).run(given)
    np.testing.assert_array_equal(y["kept"], given["x"] * given["mask"], strict=True)
    np.testing.assert_array_equal(y["nonzero"], given["x"] != 0, strict=True)
    np.testing.assert_array_equal(y["turned"], given["mask"].T, strict=True)


def test_operators_go_by_name(client):
    g = convd.Graph()
    x = g.input()
    y = g.operator("reduction", x, kind="max", axes=[0], keep_axes=True)
    np.testing.assert_array_equal(client.create_model(g, y)(np.eye(2, dtype=np.float32)), [[1, 1]])
    for kind, attributes, words in [("novel", {}, '"novel"'), ("concat", {"axle": 0}, '"axle"')]:
        g = convd.Graph()
        with refused(Code.UNIMPLEMENTED, words):
            client.create_model(g, g.operator(kind, g.input(), **attributes))


def test_explain_lists_regions(client):
    g = convd.Graph()
    x = g.activation(g.conv(g.input(), np.ones((2, 1, 1, 1))), "relu")
    y = g.activation(g.pool(x, "max", 2) * 3, "abs")
    regions = client.create_model(g, y).explain((1, 1, 4, 4)).regions
    assert [r.work for r in regions] == ["convolution + relu", "max_pool", "multiply + abs"]
    assert [r.candidates[0].algorithm for r in regions[1:]] == ["pool", "map"]
    assert regions[-1].nodes[-1] == "output"


@pytest.mark.parametrize("shape", [None, (1, 2, 3, 3)])
@pytest.mark.parametrize("mean", [(2, 1, 1), (), (1,), (3,)])
def test_batch_norm_refuses_parameters_that_are_not_one_for_each_channel(client, shape, mean):
    g = convd.Graph()
    y = g.operator("batch_norm", g.input(shape=shape), *np.ones((2, 2)), np.ones(mean), np.ones(2))
    with refused(Code.INVALID_ARGUMENT, "mean has the shape", "for each channel: [2]"):
        client.create_model(g, y)


def test_each_output_counts_as_a_node(server):
    sizes = pb.Attribute(name="sizes", integers=[1] * 3000)
    nodes = [
        pb.Node(
            op={"named": {"type": "split", "attributes": [sizes]}},
            inputs=["x"],
            output=name,
            more_outputs=[f"{name}{i}" for i in range(2999)],
        )
        for name in "ab"
    ]
    graph = pb.Graph(inputs=["x"], nodes=nodes, outputs=["a"])
    with refused(Code.RESOURCE_EXHAUSTED, "--max-graph-nodes"):
        server.call("CreateModel", iter([api.CreateModelRequest(graph=graph)]))

"""Random ONNX networks, made of the patterns that passes look for and of near misses."""

import numpy as np

from onnx_files import Net

CHANNELS = 4


def _per_channel(n, low=-1.0, high=1.0):
    shape = [(CHANNELS, 1, 1), (1, CHANNELS, 1, 1), (), (1,)][n.rng.integers(4)]
    return n.rng.uniform(low, high, shape)


def _conv(n, x, _):
    bias = [n.rng.normal(0, 0.1, CHANNELS)] * n.rng.integers(2)
    return n.Conv(x, n.weights(CHANNELS, CHANNELS, 3, 3), *bias, pads=[1] * 4)


def _batch_norm(n, x, _):
    scale, variance = n.rng.uniform(0.5, 1.5, (2, CHANNELS))
    return n.BatchNormalization(x, scale, *n.rng.normal(0, 0.3, (2, CHANNELS)), variance)


def _swapped_halves(n, x, _):
    first, second = n.Split(x, [1, CHANNELS - 1], axis=1, outputs=2)
    return n.Concat(second, first, axis=1)


def _linear(n, x, _):
    rows = n.Transpose(x, perm=[0, 2, 3, 1])
    rows = n.Add(n.MatMul(rows, n.weights(CHANNELS, CHANNELS)), n.rng.normal(0, 0.1, CHANNELS))
    return n.Transpose(rows, perm=[0, 3, 1, 2])


def _padded_conv(n, x, _):
    padded = n.Pad(x, [0, 0, 1, 0, 0, 0, 1, 2], n.rng.choice([0.0, 0.0, 0.5]))
    return n.Conv(padded, n.weights(CHANNELS, CHANNELS, 3, 3))


def _gelu(n, x, _):
    gate = n.Add(n.Erf(n.Div(x, n.rng.choice([2**0.5, 2**0.5, 1.5]))), 1.0)
    return n.Mul(n.Mul(x, gate), 0.5) if n.rng.integers(2) else n.Mul(n.Mul(x, 0.5), gate)


def _group_norm(n, x, _):
    grouped = n.InstanceNormalization(
        n.Reshape(x, [0, 2, -1]), np.ones(2), np.zeros(2), epsilon=0.1
    )
    return n.Add(n.Mul(n.Reshape(grouped, n.Shape(x)), _per_channel(n)), _per_channel(n))


def _spelled_norm(n, x, _):
    axes = [int(n.rng.choice([1, 3]))]
    d = n.Sub(x, n.ReduceMean(x, axes=axes)) if n.rng.integers(2) else x
    spread = n.Sqrt(n.Add(n.ReduceMean(n.Pow(d, 2.0), axes=axes), 0.1))
    return n.Mul(n.Div(d, spread), _per_channel(n))


def _attention(n, x, other):
    scores = n.Mul(n.MatMul(x, n.Transpose(other, perm=[0, 1, 3, 2])), 0.3)
    if n.rng.integers(2):
        scores = n.Add(scores, n.ReduceMean(n.Transpose(x, perm=[0, 1, 3, 2]), axes=[2]))
    weights = n.Softmax(scores, axis=int(n.rng.choice([3, 3, 2])))
    if len(n.nodes) % 2:
        weights = n.Where(n.IsNaN(weights), 0.0, weights)
    return n.MatMul(weights, x)


def _pointwise(n, x, parts=1):
    return n.Conv(x, n.weights(CHANNELS, parts * CHANNELS, 1, 1), n.rng.normal(0, 0.1, CHANNELS))


def _dense_block(n, x, other):
    parts = [x, _conv(n, x, None)]
    parts.append(_pointwise(n, n.Relu(n.Concat(*parts, axis=1)), 2))
    if n.rng.integers(2):
        parts[:2] = [n.Concat(*parts[:2], axis=1)]
    parts.insert(n.rng.integers(len(parts) + 1), other)
    return _pointwise(n, n.Concat(*parts, axis=1), 4)


def _split_block(n, x, _):
    wide = n.Conv(x, n.weights(2 * CHANNELS, CHANNELS, 1, 1))
    parts = list(n.Split(wide, [CHANNELS, CHANNELS], axis=1, outputs=2))
    parts.append(n.Add(parts[1], n.Relu(_conv(n, parts[1], None))))
    parts.append(n.MaxPool(parts[2], kernel_shape=[3, 3], pads=[1] * 4))
    if n.rng.integers(3) == 0:
        n.rng.shuffle(parts)
    return _pointwise(n, n.Concat(*parts, axis=1), 4)


def _squeeze_excite(n, x, other):
    means = n.GlobalAveragePool(x if n.rng.integers(4) else other)
    scores = _pointwise(n, n.Relu(_pointwise(n, means)))
    return n.Mul(x, n.Sigmoid(scores) if n.rng.integers(2) else n.HardSigmoid(scores))


def _up_and_down(n, x, other):
    weights, bias = n.weights(CHANNELS, CHANNELS, 2, 2), n.rng.normal(0, 0.1, CHANNELS)
    mode = str(n.rng.choice(["nearest", "linear"]))
    parts = [
        n.ConvTranspose(x, weights, bias, strides=[2, 2]),
        n.Resize(other, "", [1.0, 1.0, 2.0, 2.0], mode=mode),
    ]
    return n.Conv(n.Concat(*parts, axis=1), n.weights(CHANNELS, 2 * CHANNELS, 2, 2), strides=[2, 2])


# Each keeps the shape of `x`. `other` is an earlier value.
STEPS = [
    *[_conv] * 5,
    _batch_norm,
    _batch_norm,
    _swapped_halves,
    *[_linear] * 2,
    _padded_conv,
    _gelu,
    _group_norm,
    _spelled_norm,
    _attention,
    _dense_block,
    _split_block,
    _squeeze_excite,
    _up_and_down,
    lambda n, x, other: n.Add(x, other),
    lambda n, x, other: n.Add(other, x),
    lambda n, x, other: n.Mul(x, n.Sigmoid(other)),
    lambda n, x, _: n.Mul(x, n.Sigmoid(x)),
    lambda n, x, _: n.Mul(n.HardSigmoid(x, alpha=1 / 6), x),
    lambda n, x, _: n.Mul(x, n.HardSigmoid(x)),
    lambda n, x, _: n.Mul(_per_channel(n), x),
    lambda n, x, _: n.Div(x, _per_channel(n, 0.5, 2)),
    lambda n, x, _: n.Sub(x, _per_channel(n)),
    lambda n, x, _: n.Sub(_per_channel(n), x),
    lambda n, x, _: n.Add(x, n.Tanh(_per_channel(n))),
    lambda n, x, _: n.Relu(x),
    lambda n, x, _: n.Clip(x, -0.5, 1.0),
    lambda n, x, _: n.Softmax(x, axis=1),
    lambda n, x, _: n.Add(x, n.GlobalAveragePool(x)),
    lambda n, x, _: n.MaxPool(x, kernel_shape=[3, 3], pads=[1] * 4),
    lambda n, x, other: n.Reshape(n.Flatten(x), n.Shape(n.Abs(other))),
]


def random_network(seed):
    n = Net(("n", CHANNELS, "h", "w"))
    n.rng = np.random.default_rng(seed)
    values = ["input"]
    for _ in range(n.rng.integers(4, 14)):
        x = values[-1] if n.rng.random() < 0.85 else str(n.rng.choice(values))
        values.append(STEPS[n.rng.integers(len(STEPS))](n, x, str(n.rng.choice(values))))
    return n.model(*dict.fromkeys([values[-1], str(n.rng.choice(values[1:]))]))

"""The nodes before a slice compute only the tokens that it takes."""

import numpy as np
import pytest

from harness import FULL
from onnx_files import Net, assert_close, expected
from reference import normal

TOKENS, WIDTH, HEADS = 6, 8, 2
END = 2**62


def _linear(n, x, _=None):
    return n.Add(n.MatMul(x, n.weights(WIDTH, WIDTH)), n.rng.normal(0, 0.1, WIDTH))


def _norm(n, x, _=None):
    return n.LayerNormalization(x, n.rng.uniform(0.5, 1.5, WIDTH), epsilon=0.1)


def _swapped(n, x):
    return n.Transpose(x, perm=[1, 0, 2])


def _attention(n, x, other, mask=None):
    def heads(tokens, order):
        return n.Transpose(n.Reshape(_linear(n, tokens), [0, 0, HEADS, WIDTH // HEADS]), perm=order)

    scores = n.MatMul(heads(x, [0, 2, 1, 3]), heads(other, [0, 2, 3, 1]))
    weights = n.Softmax(scores if mask is None else n.Add(scores, mask), axis=-1)
    y = n.Transpose(n.MatMul(weights, heads(other, [0, 2, 1, 3])), perm=[0, 2, 1, 3])
    return n.Reshape(y, [0, 0, WIDTH])


def _products(n, x, other):
    return n.Tanh(n.MatMul(x, n.Transpose(other, perm=[0, 2, 1])))


def _masked_attention(n, x, other):
    mask = _products(n, other, x)
    if n.rng.integers(2):
        mask = n.ReduceMax(mask, axes=[1])
    return _attention(n, x, other, n.Unsqueeze(mask, [1]))


def _as_rows(n, x, other):
    """The tokens are merged with the batch, on either side of it."""
    turn = (lambda y: _swapped(n, y)) if n.rng.integers(2) else (lambda y: y)
    x = turn(x)
    rows = n.Relu(_linear(n, n.Reshape(x, [-1, WIDTH])))
    more = n.Reshape(turn(other), [-1, WIDTH])
    if n.rng.integers(2):
        more = n.Add(rows, n.ReduceMax(n.Mul(rows, more), axes=[1]))
    rows = n.Add(_linear(n, rows), more)
    return turn(n.Reshape(rows, n.Shape(x)))


def _as_one_row(n, x, _):
    flat = n.Flatten(x)
    return n.Reshape(n.Tanh(flat) if n.rng.integers(2) else n.Softmax(flat), n.Shape(x))


def _regrouped(n, x, _):
    """It keeps the size of each axis, and yet mixes the tokens."""
    return n.Reshape(n.Transpose(x, perm=[0, 2, 1]), n.Shape(x))


# Each keeps the shape of `x`. `other` is an earlier value.
STEPS = [
    *[_linear, _norm, _as_rows] * 2,
    _attention,
    _masked_attention,
    _as_one_row,
    _regrouped,
    lambda n, x, other: n.Add(_linear(n, x), other),
    lambda n, x, other: n.Mul(x, n.Sigmoid(other)),
    lambda n, x, other: n.Where(n.Less("input", 0.0), x, other),
    lambda n, x, other: n.MatMul(_products(n, x, other), other),
    lambda n, x, other: n.Sub(x, n.ReduceMean(other, axes=[int(n.rng.integers(1, 3))])),
    lambda n, x, _: n.Softmax(x, axis=int(n.rng.integers(1, 3))),
    lambda n, x, _: n.Div(x, n.Cast(n.size(x, 1), to=1)),
    lambda n, x, _: n.Add(x, n.Gather(x, [0], axis=1)),
]
ENDS = [
    *[lambda n, x: n.Gather(x, 0, axis=1)] * 3,
    lambda n, x: n.Gather(x, -1, axis=1),
    lambda n, x: n.Gather(x, 2, axis=1),
    lambda n, x: n.Slice(x, [1], [3], [1]),
    lambda n, x: n.Slice(x, [-2, 1], [END, 7], [1, 2]),
    lambda n, x: n.Slice(x, [0], [3], [1], [2]),
    lambda n, x: n.Slice(x, [4], [6], [2]),
    lambda n, x: n.Add(n.Gather(x, 0, axis=1), n.Gather(x, 1, axis=1)),
]


def random_chain(seed):
    n = Net([("n", TOKENS, WIDTH), ("n", "t", WIDTH), (1, TOKENS, WIDTH)][seed % 3])
    n.rng = np.random.default_rng(seed)
    values = ["input"]
    for _ in range(n.rng.integers(2, 7)):
        step = STEPS[n.rng.integers(len(STEPS))]
        values.append(step(n, values[-1], str(n.rng.choice(values))))
    outputs = [ENDS[n.rng.integers(len(ENDS))](n, values[-1])]
    if n.rng.integers(4) == 0:
        outputs.append(n.Abs(str(n.rng.choice(values))))
    return n.model(*outputs)


def test_random_chains_agree_with_onnx_runtime_and_stay_batchable(start, client):
    plain = start("--skip-pass=hoist_slices").client
    seeds, narrowed = range(1500 if FULL else 90), 0
    for seed in seeds:
        file, x = random_chain(seed), normal(1 if seed % 3 == 2 else 3, TOKENS, WIDTH)
        model = client.load_onnx(file)
        for y, wanted in zip(model.run(x).values(), expected(file, x), strict=True):
            limit = 2e-5 * max(np.abs(wanted).max(), 1)
            np.testing.assert_allclose(
                y, wanted, rtol=0, atol=limit, err_msg=str(seed), strict=True
            )
        now, before = model.explain(x), plain.load_onnx(file).explain(x)
        assert before.not_batched_reason or not now.not_batched_reason, seed
        narrowed += [r.shape for r in now.regions] != [r.shape for r in before.regions]
    assert narrowed > len(seeds) / 3


@pytest.mark.parametrize("shape", [("n", TOKENS, WIDTH), ("n", "t", WIDTH), (1, TOKENS, WIDTH)])
@pytest.mark.parametrize("token", [0, -1])
def test_the_last_block_of_a_transformer_runs_on_one_token_with_no_copy(client, shape, token):
    n = Net(shape)
    normed = _norm(n, "input")
    x = n.Add("input", _linear(n, _attention(n, normed, normed)))
    x = n.Add(x, _linear(n, n.Relu(_linear(n, _norm(n, x)))))
    file = n.model(_linear(n, n.Gather(_norm(n, x), token, axis=1)))
    batch = 1 if shape[0] == 1 else 3
    x = normal(batch, TOKENS, WIDTH)
    assert_close(client, file, x)
    explanation = client.load_onnx(file).explain(x)
    assert not explanation.not_batched_reason
    tokens = [(r.work, np.prod(r.shape) / (batch * WIDTH)) for r in explanation.regions]
    assert tokens == [
        ("layer_norm", TOKENS),
        ("fully_connected", 1),
        *[("fully_connected", TOKENS)] * 2,
        ("attention", 1),
        ("fully_connected + add", 1),
        ("layer_norm", 1),
        ("fully_connected + relu", 1),
        ("fully_connected + add", 1),
        ("layer_norm", 1),
        ("fully_connected", 1),
    ]


@pytest.mark.parametrize(
    ("kept", "start", "tokens"), [((0, 4), -10, 6), ((0, END), -END, 6), ((-4, END), -4, 3)]
)
def test_a_start_before_the_first_of_any_number_of_tokens(client, kept, start, tokens):
    n = Net(("n", "t", WIDTH))
    x = n.Relu(n.Slice("input", [kept[0]], [kept[1]], [1]))
    assert_close(client, n.model(n.Slice(x, [start], [1], [1])), normal(2, tokens, WIDTH))

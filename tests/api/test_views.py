"""Chains of reshapes and transpositions, which are copied as seldom as they can be."""

import numpy as np
import onnx
import pytest

from harness import FULL
from onnx_files import Net, assert_agrees, assert_close
from reference import normal


def work_of(client, file, x):
    return [region.work for region in client.load_onnx(file).explain(x).regions]


def _regrouped(rng, count):
    """A random shape with so many elements."""
    shape = np.ones(rng.integers(1, 7), int)
    for prime in (2, 3, 5):
        while count % prime == 0:
            shape[rng.integers(len(shape))] *= prime
            count //= prime
    return shape


def random_views(seed):
    """Its layers have small integer weights, so that all results are exact."""
    rng, shape = np.random.default_rng(seed), np.array([2, 4, 6, 5])
    n, x = Net(shape.tolist()), "input"
    has_layers = seed % 4 > 0
    if not has_layers:
        x = n.Cast(x, to=[onnx.TensorProto.INT64, onnx.TensorProto.INT8][seed // 4 % 2])
    outputs, layers = [], 0
    for _ in range(rng.integers(3, 12)):
        step = rng.integers(8 if has_layers and layers < 3 else 5)
        if step < 2:
            shape = _regrouped(rng, shape.prod())
            x = n.Reshape(x, shape)
        elif step < 5:
            order = rng.permutation(len(shape))
            if step == 4:
                order = np.append(rng.permutation(len(shape) - 1), len(shape) - 1)
            x, shape = n.Transpose(x, perm=order.tolist()), shape[order]
        elif step < 7 and len(shape) > 1:
            y = n.MatMul(x, rng.integers(-1, 2, (shape[-1], shape[-1])).astype(float))
            x, layers = n.Add(y, x) if step == 6 else n.Relu(y), layers + 1
        elif 3 <= len(shape) <= 5:
            w = rng.integers(-1, 2, (shape[1], shape[1], *[1] * (len(shape) - 2)))
            x, layers = n.Conv(x, w.astype(float)), layers + 1
        if rng.integers(12) == 0:
            outputs.append(n.Identity(x))
    return n.model(*outputs, n.Identity(x))


def test_random_chains_agree_with_onnx_runtime(client):
    x = np.random.default_rng(0).integers(-3, 4, (2, 4, 6, 5)).astype(np.float32)
    for seed in range(3000 if FULL else 150):
        try:
            assert_agrees(client, random_views(seed), x)
        except AssertionError as error:
            raise AssertionError(f"seed {seed}") from error


def test_patches_are_unfolded_and_folded_with_one_copy_each(client):
    """As in MobileViT."""
    n = Net(("n", 4, 4, 6))
    x = n.Transpose(n.Reshape(n.conv("input", 4, 8), [-1, 2, 3, 2]), perm=[0, 2, 1, 3])
    x = n.Reshape(n.Transpose(n.Reshape(x, [-1, 8, 6, 4]), perm=[0, 3, 2, 1]), [-1, 6, 8])
    x = n.Reshape(n.LayerNormalization(x, np.ones(8)), [-1, 4, 6, 8])
    x = n.Reshape(n.Transpose(x, perm=[0, 3, 2, 1]), [-1, 3, 2, 2])
    x = n.Reshape(n.Transpose(x, perm=[0, 2, 1, 3]), [-1, 8, 4, 6])
    file, x = n.model(n.conv(x, 8, 4)), normal(3, 4, 4, 6)
    assert_close(client, file, x)
    assert work_of(client, file, x)[1:-1] == [
        "convolution",
        "reshape",
        "layer_norm",
        "a pass for convolution",
        "convolution",
    ]


def test_shuffled_channels_stay_last(client):
    n = Net(("n", 4, 3, 5))
    x = n.Transpose(n.Reshape(n.conv("input", 4, 8), [0, 2, 4, 3, 5]), perm=[0, 2, 1, 3, 4])
    half = n.Slice(n.Reshape(x, [0, 8, 3, 5]), [4], [8], [1])
    file, x = n.model(n.conv(half, 4, 4)), normal(2, 4, 3, 5)
    assert_close(client, file, x)
    assert work_of(client, file, x)[1:-1] == ["convolution", "reshape", "convolution"]


@pytest.mark.parametrize("batch", [1, 3])
def test_attention_with_the_tokens_first_takes_no_copy(client, batch):
    """PyTorch's MultiheadAttention with batch_first, which transposes its input and its output."""
    n = Net(("n", 5, 16))
    x = n.LayerNormalization("input", np.ones(16))
    qkv = n.Reshape(n.MatMul(n.Transpose(x, perm=[1, 0, 2]), n.weights(16, 48)), [5, -1, 3, 16])
    q, k, v = (
        n.Reshape(
            n.Transpose(n.Reshape(n.Gather(qkv, i, axis=2), [5, -1, 8]), perm=[1, 0, 2]),
            [-1, 2, 5, 8],
        )
        for i in range(3)
    )
    y = n.MatMul(n.Softmax(n.MatMul(q, n.Transpose(k, perm=[0, 1, 3, 2])), axis=-1), v)
    y = n.MatMul(n.Reshape(n.Transpose(y, perm=[2, 0, 1, 3]), [-1, 16]), n.weights(16, 16))
    y = n.Add(n.Transpose(n.Reshape(y, [5, -1, 16]), perm=[1, 0, 2]), "input")
    file, x = n.model(y), normal(batch, 5, 16)
    assert_close(client, file, x, 1e-4)
    work = ["layer_norm", "fully_connected", "attention", "fully_connected + add"]
    assert work_of(client, file, x) == work

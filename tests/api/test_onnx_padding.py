"""The pass `pad_selections`: which graphs it takes, and that it changes no result."""

import numpy as np
import pytest

from onnx_files import Net, assert_agrees

# A selection among so few rows always gives all their indices, and among more it rounds up.
SHORT, LONG = 600, 1500


def _selected(n):
    """The rows of the input whose first number is positive, each with six numbers."""
    found = n.NonZero(n.Greater(n.Gather("input", 0, axis=1), 0.0))
    return n.GatherND("input", n.Transpose(found))


def _table(n, rows, length=20, value=7.0):
    """With a fixed number of rows, as detectors give their boxes."""
    return n.Pad(rows, n.Concat([0, 0], n.Sub([length], n.size(rows, 0)), [0], axis=0), value)


def _first(n, rows, count=20):
    return n.Slice(rows, [0], [count], [0])


def _input(length, count, seed=0):
    """`count` rows are selected. The others hold what would spoil a result."""
    rng = np.random.default_rng([length, count, seed])
    x = np.float32(rng.integers(1, 40, (length, 6)))
    x[:, 5] = rng.permutation(length) - length
    others = rng.permutation(length)[count:]
    x[others, 0] = -1
    x[others, 5] = rng.choice([np.nan, np.inf, 1e9], len(others))
    return x


def _stages(client, file, x):
    model = client.load_onnx(file)
    before = client.devices()[0].counters.runs
    model.run(x)
    return client.devices()[0].counters.runs - before


def _suppressed(n, rows, most):
    """The rows that non-maximum suppression keeps. Each is a class, a box and a score."""
    boxes, scores = (n.Slice(rows, [start], [end], [1]) for start, end in ((1, 5), (5, 6)))
    scores = n.Unsqueeze(n.Transpose(scores), [0])
    kept = n.NonMaxSuppression(n.Unsqueeze(boxes, [0]), scores, [most], [0.371])
    return n.Gather(rows, n.Gather(kept, 2, axis=1))


@pytest.mark.parametrize(("length", "stages"), [("n", 2), (LONG, 2), (SHORT, 1)])
def test_a_detector_reads_at_most_one_size(each_backend, length, stages):
    n = Net((length, 6))
    file = n.model(_table(n, _suppressed(n, _selected(n), 20)))
    length = LONG if length == "n" else length
    for count in (0, 1, 19, 255, 256, 257, length):
        assert_agrees(each_backend, file, _input(length, count))
    assert _stages(each_backend, file, _input(length, 9)) == stages


def test_an_output_is_cut_to_its_rows(client):
    n = Net(("n", 6))
    kept = _suppressed(n, _selected(n), 20)
    file = n.model(n.Neg(kept), n.Transpose(kept), _first(n, kept, 3))
    for count in (0, 2, 300):
        assert len(assert_agrees(client, file, _input(LONG, count))[0]) == min(count, 20)


# Each takes rows of six numbers, and gives such rows.
KEEP_ROWS_APART = {
    "elementwise": lambda n, x: n.Where(n.Less(x, 9.0), n.Mul(x, [1.0, 2, 3, 4, 5, 6]), n.Relu(x)),
    "integers": lambda n, x: n.Cast(n.Div(99, n.Cast(n.Max(x, 1.0), to=7)), to=1),
    "rearranged": lambda n, x: n.Reshape(
        n.Transpose(n.Reshape(n.Transpose(x), [2, 3, -1]), perm=[2, 1, 0]), [-1, 6]
    ),
    "split": lambda n, x: n.Concat(*n.Split(x, [2, 4], axis=1, outputs=2)[::-1], axis=1),
    "columns": lambda n, x: n.Gather(x, [5, 4, 3, -1, 1, 0], axis=1),
    "row_maximum": lambda n, x: n.Sub(x, n.ReduceMax(x, axes=[1])),
    "sorted_rows": lambda n, x: n.TopK(x, [6], outputs=2)[0],
    "filled": lambda n, x: n.Add(x, n.Expand(2.0, n.Shape(x))),
    "first": lambda n, x: _first(n, x, 5),
    "selected_again": lambda n, x: n.Compress(x, n.Less(n.Gather(x, 1, axis=1), 20.0), axis=0),
    "suppressed": lambda n, x: _suppressed(n, x, 2**63 - 1),
}
MIX_ROWS = {
    "column_maximum": lambda n, x: n.Sub(x, n.ReduceMax(x, axes=[0])),
    "last": lambda n, x: n.Slice(x, [-3], [2**40], [0]),
    "all_but_last": lambda n, x: n.Slice(x, [0], [-1], [0]),
    "reversed": lambda n, x: n.Slice(x, [-1], [-(2**40)], [0], [-1]),
    "from_the_end": lambda n, x: n.Gather(x, n.Expand(-1, n.size(x, 0))),
    "repeated": lambda n, x: n.Concat(x, x, axis=0),
    "reshaped": lambda n, x: n.Transpose(n.Reshape(x, [6, -1])),
    "counted": lambda n, x: n.Add(x, n.Cast(n.size(x, 0), to=1)),
    "running_total": lambda n, x: n.CumSum(x, 0),
    "limited_by_count": lambda n, x: n.Slice(x, [0], n.Div(n.size(x, 0), 2), [0]),
}


@pytest.mark.parametrize("name", [*KEEP_ROWS_APART, *MIX_ROWS])
def test_only_what_keeps_rows_apart_is_padded(client, name):
    for length in (LONG, SHORT):
        n = Net((length, 6))
        rows = (KEEP_ROWS_APART | MIX_ROWS)[name](n, _selected(n))
        file = n.model(_table(n, _first(n, rows)))
        for count in (7, 300):
            assert_agrees(client, file, _input(length, count))
    assert (_stages(client, file, _input(SHORT, 7)) == 1) == (name in KEEP_ROWS_APART)


def test_random_chains_give_the_same_bits_without_the_pass(start, client):
    exact = start("--skip-pass=pad_selections").client
    steps = [*KEEP_ROWS_APART.values()] * 4 + [*MIX_ROWS.values()]
    for seed in range(60):
        rng = np.random.default_rng(seed)
        length = int(rng.choice([40, LONG]))
        n = Net((length, 6))
        rows = _selected(n)
        for index in rng.integers(len(steps), size=3):
            rows = steps[index](n, rows)
        file = n.model(_table(n, _first(n, rows)) if seed % 2 else n.Neg(rows))
        for count in (3, *rng.integers(4, length, 2)):
            x = _input(length, count, seed)
            padded, wanted = (one.load_onnx(file)(x) for one in (client, exact))
            np.testing.assert_array_equal(padded, wanted, err_msg=str(seed), strict=True)

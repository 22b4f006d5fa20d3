"""A state folder of each released format opens whole, and its models give the same results.

`released/format_1/models` is as the server of commit a3a5d18 wrote it. `results.npz` beside it has
each model's input, and the outputs which that server gave on PoCL. Never write them again.
"""

import shutil
from pathlib import Path

import numpy as np

import convd

FORMAT_1 = Path(__file__).parent / "released/format_1"
RESULTS = dict(np.load(FORMAT_1 / "results.npz"))  # By "model/input" and "model/outputs/name".
MODELS = sorted({key.partition("/")[0] for key in RESULTS})
# Another plan may round otherwise.
TOLERANCES = {"conv_float16": 2e-3, "onnx_float16_image": 4e-3}


def assert_as_released(name, model):
    outputs = model.run(RESULTS[f"{name}/input"])
    assert {f"{name}/outputs/{output}" for output in outputs} == {
        key for key in RESULTS if key.startswith(f"{name}/outputs/")
    }
    for output, y in outputs.items():
        expected = RESULTS[f"{name}/outputs/{output}"]
        assert (y.dtype, y.shape) == (expected.dtype, expected.shape)
        size = np.abs(expected).max() if y.dtype.kind == "f" else 0
        np.testing.assert_allclose(y, expected, rtol=0, atol=TOLERANCES.get(name, 1e-5) * size)


def test_format_1_opens_whole_and_gives_the_same_results(start, state_dir):
    shutil.copytree(FORMAT_1 / "models", state_dir / "models")
    client = start().client
    assert [model.name for model in client.models()] == MODELS
    assert len(MODELS) == 7
    for name in MODELS:
        assert_as_released(name, client.model(name))


def documented_graph(client, **options):
    """The example of that commit's docs/models.md."""
    rng = np.random.default_rng(0)
    w1, w2, matrix = (rng.normal(0, 0.3, shape) for shape in [(4, 3, 3, 3), (4, 4, 3, 3), (5, 4)])
    scale, bias, mean, variance = rng.uniform(0.5, 1.5, (4, 4))
    g = convd.Graph()
    x = g.image(mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225))
    x = g.activation(g.batch_norm(g.conv(x, w1, padding=1), scale, bias, mean, variance), "relu")
    x = g.activation(x + g.conv(x, w2, padding=1), "relu")
    logits = g.fully_connected(g.flatten(g.pool(x, "average")), matrix)
    outputs = {"logits": logits, "label": g.reduce(logits, "argmax", 1)}
    return client.create_model(g, outputs, **options)


def test_the_graph_of_the_released_docs_still_runs(client):
    assert_as_released("graph", documented_graph(client))

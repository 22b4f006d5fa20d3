"""The commands that call a server."""

import json
import re

import numpy as np
import pytest
from PIL import Image

from convd import Graph, Quantization
from harness import PIXELS
from reference import normal
from repositories import CONFIG, LABELS, echo_file, gain_file, write, write_gain

A, B = normal(2, 1, 3, 4), normal(2, 1, 3, 4, seed=1)


@pytest.fixture(scope="module")
def model(client):
    g = Graph()
    a, b = (g.input(name, (None, 1, 3, 4)) for name in "ab")
    y = g.activation(g.conv(a, np.full((1, 1, 1, 1), 2)) + b, "relu")
    yield client.create_model(g, {"y": y, "best": g.reduce(y, "argmax", 3)}, name="two")
    client.delete_model("two")


@pytest.fixture
def command(convd, server, model):
    return lambda *args: convd(*args, "--server", server.address)


def test_models(command, model):
    assert re.search(
        rf"two +{model.id[:12]} .* a float32 \[-1, 1, 3, 4\]", command("models").stdout
    )


def test_explain(command, model):
    algorithm = model.explain({"a": A[:1], "b": B[:1]}).algorithm
    text = command("explain", "two").stdout
    assert re.search(rf"y +convolution \+ add \+ relu +float32 \[1, 1, 3, 4\] +{algorithm} ", text)
    assert "prepared weights" in text
    text = command("explain", "two", "5x1x3x4,5x1x3x4", "--profile").stdout
    assert re.search(r"best +argmax +int64 \[5, 1, 3\] +2 passes", text)
    assert "ops/reduce" in text
    assert "[-1, 1, 3, 4]" in command("explain", "two", "1x1x3x5,1x1x3x5").stderr


def test_trace(command, model, tmp_path):
    text = command("explain", "two", "--trace", tmp_path / "trace.json").stdout
    events = json.loads((tmp_path / "trace.json").read_text())
    regions, kernels = ([e for e in events if e["cat"] == kind] for kind in ("region", "kernel"))
    explanation = model.explain({"a": A[:1], "b": B[:1]})
    assert len(kernels) == explanation.launches > 1
    assert re.search(r"\d+ launches", text)
    assert f"launches: {len(kernels)}" in str(explanation)
    assert any(e["name"].endswith("y: convolution + add + relu") for e in regions)
    for slices in (regions, kernels):
        ends = np.cumsum([e["dur"] for e in slices])
        assert [e["ts"] for e in slices] == [0, *ends[:-1]]
        assert ends[-1] == sum(e["dur"] for e in kernels) > 0
    assert (
        "no/trace.json" in command("explain", "two", "--trace", tmp_path / "no/trace.json").stderr
    )


def test_run(command, tmp_path):
    a, b, y, best = (tmp_path / f"{name}.npy" for name in ("a", "b", "y", "best"))
    np.save(a, np.asfortranarray(A))
    np.save(b, B.astype(">f4"))
    result = command("run", "two", f"b={b}", f"a={a}", "-o", y, "-o", f"best={best}")
    assert "int64 [2, 1, 3]" in result.stdout, result.stderr
    expected = np.maximum(2 * A + B, 0)
    np.testing.assert_allclose(np.load(y), expected, rtol=1e-6, strict=True)
    np.testing.assert_array_equal(np.load(best), expected.argmax(3), strict=True)


@pytest.mark.parametrize(
    ("array", "cut", "message"),
    [
        (A, 1, "95 bytes"),
        (A, 220, "not a .npy"),
        (A.astype(np.complex64), 0, "<c8"),
        (A.astype(float), 0, "float64"),
    ],
)
def test_run_refuses_bad_files(command, tmp_path, array, cut, message):
    path = tmp_path / "x.npy"
    np.save(path, array)
    path.write_bytes(path.read_bytes()[: -cut or None])
    result = command("run", "two", path, path)
    assert result.returncode == 1
    assert message in result.stderr


def test_run_refuses_to_write_npy_under_another_format_s_name(command, tmp_path):
    np.save(x := tmp_path / "x.npy", A)
    (picture := tmp_path / "out.png").write_text("kept")
    result = command("run", "two", x, x, "-o", tmp_path / "y.npy", "-o", f"best={picture}")
    assert result.returncode == 1 and "out.png" in result.stderr and ".npy" in result.stderr
    assert picture.read_text() == "kept" and not (tmp_path / "y.npy").exists()


def test_tune_takes_each_input_s_type_from_the_model(start, convd):
    server = start()
    g = Graph()
    pixels, mask = g.input("pixels", [None], np.uint8), g.input("mask", [None], np.float32)
    server.client.create_model(g, {"y": g.cast(pixels, np.float32) * mask}, name="declared")
    # Only uint8 holds this zero point.
    q = Quantization(input_scale=1, weight_scale=1, output_scale=1, input_zero_point=128)
    weights = np.ones((1, 1, 1, 1), np.int8)
    server.client.conv(weights, quantization=q, algorithm="direct", name="quantized")
    for name, shapes in [("declared", "8,8"), ("quantized", "1x1x2x2")]:
        result = convd("tune", name, shapes, "--server", server.address)
        assert re.match(rf"{shapes} on .* us", result.stdout), result.stderr


def test_load_status_and_delete(command, client, tmp_path):
    file = write(tmp_path, {"net.onnx": gain_file(1 + 2**-12)}) / "net.onnx"
    loaded = json.loads(command("load", "net", file, "--float16", "--json").stdout)
    assert loaded["id"] == client.load_onnx(file, float16=True, name="net").id
    np.save(tmp_path / "x.npy", PIXELS)
    (output,) = json.loads(command("run", "net", tmp_path / "x.npy", "--json").stdout)["outputs"]
    assert output["data"] == PIXELS.ravel().tolist()

    report = json.loads(command("status", "--json").stdout)
    (net,) = [model for model in report["models"] if model["name"] == "net"]
    assert report["ready"] and report["devices"][0]["id"] == client.devices()[0].id
    assert (net["state"], net["calls"], net["batched"], net["tuned_regions"]) == (
        "READY",
        1,
        True,
        0,
    )
    assert net["host_bytes"] > 0 and net["device_bytes"] > 0
    assert re.search(r"net +1 +READY +1 +0 .* 1x1x224x224 +yes +0/", command("status").stdout)

    assert "net" in [
        model["name"] for model in json.loads(command("models", "--json").stdout)["models"]
    ]
    assert command("delete", "net").returncode == 0
    assert 'no model has the name "net"' in command("delete", "net").stderr
    assert "absent.onnx" in command("load", "net", tmp_path / "absent.onnx").stderr


def test_a_loaded_model_takes_pictures(command, client, tmp_path):
    file = write(tmp_path, {"net.onnx": echo_file(("n", 3, 2, 2))}) / "net.onnx"
    Image.new("RGB", (9, 5), (10, 20, 30)).save(tmp_path / "photo.png")
    command("load", "pictures", file, "--image-scale=1", "--image-mean=1,2,3")
    result = command("run", "pictures", tmp_path / "photo.png", "-o", tmp_path / "y.npy")
    client.delete_model("pictures")
    assert np.load(tmp_path / "y.npy")[0, :, 1, 1].tolist() == [9, 18, 27], result.stderr


def test_the_commands_manage_a_repository(start, convd, tmp_path):
    folder = write_gain(tmp_path / "m", CONFIG.replace("max_batch_size: 4", "max_batch_size: 1"))
    where = ("--server", start("--models", folder).address)
    assert "max_batch_size leaves no room" in convd("status", *where).stdout
    convd("unload", "gain", *where)
    assert re.search("gain +UNAVAILABLE", convd("status", *where).stdout)
    assert convd("load", "gain", *where).stdout == 'loaded "gain"\n'
    np.save(tmp_path / "x.npy", PIXELS)
    assert LABELS[15] in convd("run", "gain", tmp_path / "x.npy", "--top=1", *where).stdout

"""`convd check`, and the refusals that it shares with the server."""

import onnx
import pytest

import onnx_files
from harness import Code, refused
from onnx_files import Net

# No driver loads under these.
NO_DEVICE = {"OCL_ICD_VENDORS": "/nonexistent", "__EGL_VENDOR_LIBRARY_DIRS": "/nonexistent"}


@pytest.fixture
def check(convd, tmp_path):
    def run(file):
        onnx.save(file, tmp_path / "model.onnx")
        return convd("check", tmp_path / "model.onnx", **NO_DEVICE)

    return run


def test_it_describes_a_model_that_loads(check):
    result = check(onnx_files.classifier())
    assert result.returncode == 0
    for words in ("loads", '"input": float32 [-1, 4, -1, -1]', "[-1, 12]", "Requests are batched"):
        assert words in result.stdout


def test_it_says_why_requests_are_not_batched(check):
    n = Net()
    printed = check(n.model(n.NonZero("input"))).stdout
    assert "2 stages" in printed and "not batched" in printed and "depend on the data" in printed


def test_every_reason_is_given_at_once(check, client):
    n = Net()
    noise = [n.RandomNormalLike("input") for _ in range(3)]
    typed = n.Det("input")
    file = n.model(
        n.Relu(n.Sum(*noise)),
        n.Elu("input", novel=1),
        n.Softmax(typed, axis=7),
        n.Fused(noise[0], domain="mine"),
    )
    file.graph.value_info.append(onnx.helper.make_tensor_value_info(typed, 1, ["n", 4]))
    reasons = [
        ('"/RandomNormalLike_0_0"', "make them an input (and 2 more such nodes)"),
        ('"Det" "/Det_3_0"', "convd check --operators"),
        ('Elu "/Elu_6_0"', 'attribute "novel"'),
        ('Softmax "/Softmax_7_0"', "axis 7"),
        ('"mine.Fused"', "ONNX's own operators"),
    ]
    result = check(file)
    head, *lines = result.stderr.splitlines()
    assert result.returncode == 1 and "5 reasons" in head
    for line, (node, advice) in zip(lines, reasons, strict=True):
        assert node in line and advice in line
    with refused(Code.UNIMPLEMENTED, *lines):
        client.load_onnx(file)


def test_a_file_that_is_no_model_is_named(convd, tmp_path):
    (tmp_path / "notes.onnx").write_text("not a model")
    assert "not an ONNX model" in convd("check", tmp_path / "notes.onnx").stderr
    assert "absent.onnx" in convd("check", tmp_path / "absent.onnx").stderr
    assert "needs a file" in convd("check").stderr

"""Triton's layout and config.pbtxt under --models."""

import numpy as np
import pytest
import tritonclient.grpc as triton
from tritonclient.utils import InferenceServerException

from harness import PIXELS, Code, refused
from repositories import CONFIG, LABELS, gain_file, given, parameters, write, write_gain

UNNAMED = CONFIG.replace('name: "gain"', "")


def models(configs, versions=(1,)):
    files = {}
    for name, config in configs.items():
        files |= {f"{name}/config.pbtxt": config, f"{name}/labels.txt": "\n".join(LABELS)}
        files |= {f"{name}/{version}/model.onnx": gain_file(version) for version in versions}
    return files


def test_version_policies_and_both_layouts(start, tmp_path):
    policies = {
        "default": ("# Nothing is set.", ["10"]),
        "latest": ("version_policy { latest { num_versions: 2 } }", ["2", "10"]),
        "all": ("version_policy: { all {} }", ["1", "2", "10"]),
        "specific": ("version_policy { specific { versions: [1, 2] } }", ["1", "2"]),
    }
    files = models({name: config for name, (config, _) in policies.items()}, (1, 2, 10))
    files |= {"flat.onnx": gain_file(5), "bare/3/model.onnx/model.onnx": gain_file(3)}
    files |= {
        "other/config.pbtxt": 'default_model_filename: "a.onnx"',
        "other/4/a.onnx": gain_file(4),
    }
    strays = ("backup/2024/notes", ".trash/1/model.onnx", "default/011/model.onnx", "default/v12/x")
    server = start("--models", write(tmp_path / "m", files | dict.fromkeys(strays, "no model")))
    served = {name: versions for name, (_, versions) in policies.items()}
    served |= {"bare": ["3"], "other": ["4"]}

    with triton.InferenceServerClient(server.address) as client:
        index = client.get_model_repository_index().models
        assert {model.name for model in index} == {*served, "flat"}
        for name, versions in served.items():
            assert client.get_model_metadata(name).versions == versions
            for version in [*versions, ""]:
                result = client.infer(name, given(triton, PIXELS), model_version=version)
                answered = result.get_response().model_version
                assert answered == (version or versions[-1])
                np.testing.assert_array_equal(result.as_numpy("output"), PIXELS * int(answered))
        with pytest.raises(InferenceServerException, match="only version 2, 10"):
            client.infer("latest", given(triton, PIXELS), model_version="1")
    np.testing.assert_array_equal(server.client.model("all")(PIXELS), 10 * PIXELS)


def test_the_largest_batch_bounds_requests_and_batches(start, tmp_path):
    server = start("--models", write_gain(tmp_path / "m"))
    model = server.wire_client.model("gain")
    with refused(Code.INVALID_ARGUMENT, "5 samples", "max_batch_size is 4"):
        model(np.repeat(PIXELS, 5, 0))
    pair = np.repeat(PIXELS, 2, 0)
    with server.frozen_engine():
        calls = [server.send(model, pair) for _ in range(12)]
    assert all(call.result().outputs[0].data == pair.tobytes() for call in calls)
    with triton.InferenceServerClient(server.address) as client:
        (totals,) = client.get_inference_statistics("gain").model_stats
        assert client.get_model_config("gain").config.max_batch_size == 4
    assert max(batch.batch_size for batch in totals.batch_stats) == 4
    assert totals.inference_count == 24 and totals.execution_count < 12
    for setting in ("dynamic_batching", "instance_group", "intra_op_thread_count"):
        assert server.log.count(setting) == 1


def test_reshapes_parameters_and_files_from_any_editor(start, tmp_path):
    reshaped = """max_batch_size: 0
        input { name: "input" data_type: TYPE_FP32 dims: [-1, 4] reshape { shape: [1, 1, -1, 4] } }
        output { name: "output" dims: 16 reshape { shape: [1, 1, 4, 4] }
                 label_filename: "labels.txt" }"""
    editors = {
        "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n") + "\r\n\r\n",
        "mac": lambda text: text.replace("\n", "\r"),
        "spaces": lambda text: text.replace("\n", " \t\n"),
    }
    files = models({"reshaped": reshaped, "half": parameters(float16="True", tune="2x1x4x4")})
    files["half/1/model.onnx"] = gain_file(1 + 2**-12)
    for name, save in editors.items():
        texts = models({name: UNNAMED}).items()
        files |= {path: save(text) if isinstance(text, str) else text for path, text in texts}
    server = start("--models", write(tmp_path / "m", files))

    assert server.device().counters.tunings > 0
    np.testing.assert_array_equal(server.client.model("half")(PIXELS), PIXELS)
    with triton.InferenceServerClient(server.address) as client:
        y = client.infer("reshaped", given(triton, PIXELS[0, 0])).as_numpy("output")
        np.testing.assert_array_equal(y, PIXELS.ravel(), strict=True)
        assert client.get_model_metadata("reshaped").inputs[0].shape == [-1, 4]
        for name in editors:
            everything = [triton.InferRequestedOutput("output", class_count=99)]
            (classes,) = client.infer(name, given(triton, -PIXELS), "", everything).as_numpy(
                "output"
            )
            assert [text.decode().split(":", 2)[2] for text in classes] == LABELS
            assert client.get_model_config(name).config.max_batch_size == 4


BAD = {
    "typo": ("\nmax_batchsize: 4", "line 2"),
    "cut": (UNNAMED[:150], "config.pbtxt"),
    "utf16": (UNNAMED.encode("utf-16"), "UTF-16"),
    "latin": (parameters(note="é").encode("latin-1"), "UTF-8"),
    "renamed": (CONFIG, "must be that of its folder"),
    "sequence": ("sequence_batching { direct {} }", "sequence_batching is not supported"),
    "ensemble": ('ensemble_scheduling { step [{ model_name: "a" }] }', "image_*"),
    "python": ('backend: "python"', "export the model to ONNX"),
    "decoupled": ("model_transaction_policy { decoupled: true }", "decoupled"),
    "absent": ("version_policy { specific { versions: 7 } }", "version 7"),
    "type": (UNNAMED.replace("TYPE_FP32", "TYPE_INT8"), "TYPE_INT8"),
    "dims": (UNNAMED.replace("1, 4, 4", "3, 4, 4"), "[-1, 3, 4, 4]"),
    "tensor": (UNNAMED.replace('"input"', '"x"'), 'no input "x"'),
    "labels": (UNNAMED.replace("labels.txt", "none.txt"), "none.txt"),
    "escape": (UNNAMED.replace("labels.txt", "../typo/labels.txt"), "within the model's folder"),
    "rooted": ('default_model_filename: "/model.onnx"', "within the model's folder"),
    "option": (parameters(image_means="0.5"), "image_mean, "),
    "number": (parameters(image_scale="1/255"), "not a number"),
    "pictures": (parameters(image_resize="256"), "takes no pictures"),
    "tuning": (parameters(tune="1x3x4x4"), "1x3x4x4"),
    "nested": ("optimization {" + "a {" * 5000, "too deep"),
}


def test_a_failed_start_names_every_bad_model(convd, tmp_path, state_dir):
    files = models({name: config for name, (config, _) in BAD.items()} | {"good": UNNAMED})
    folder = write(tmp_path / "m", files | {"empty/config.pbtxt": "#", "plan/1/model.plan": "x"})
    result = convd("serve", "--listen=127.0.0.1:0", "--state-dir", state_dir, "--models", folder)
    assert result.returncode == 1
    lines = {
        line.split('"')[1]: line for line in result.stderr.splitlines() if "--models has" in line
    }
    causes = {name: words for name, (_, words) in BAD.items()}
    causes |= {"empty": "no folder for a version", "plan": "1/model.onnx"}
    assert set(lines) == set(causes)
    for name, words in causes.items():
        assert words in lines[name]

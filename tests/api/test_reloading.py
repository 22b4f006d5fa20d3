"""Changes of --models while the server runs."""

import re
import shutil

import numpy as np
import pytest
from tritonclient.utils import InferenceServerException

from harness import PIXELS, Code, gain, refused, wait_until
from onnx_files import Net
from repositories import (
    CONFIG,
    REST,
    connect,
    gain_file,
    given,
    json_input,
    onnx_file,
    reload,
    rest,
    write,
    write_gain,
)
from traffic import Traffic

FULL_TOKEN, RUN_TOKEN = "full-0123456789abcdef", "run-0123456789abcdef"


def version_that_answers(server, name="gain"):
    status, reply = rest(server, f"/v2/models/{name}/infer", {"inputs": [json_input(PIXELS)]})
    return int(reply["model_version"]) if status == 200 else None


def verified_calls(server, protocol, seen):
    module, client = connect(server, protocol)
    rng, latest = np.random.default_rng(0), 0
    with client:
        while True:
            x = rng.integers(-9, 10, (rng.integers(1, 3), 1, 4, 4)).astype(np.float32)
            result = client.infer("gain", given(module, x))
            reply = result.get_response()
            version = int(reply.model_version if protocol == "grpc" else reply["model_version"])
            assert version >= latest
            np.testing.assert_array_equal(result.as_numpy("output"), x * version)
            seen.add(latest := version)
            yield


def test_no_call_fails_across_switches_and_bad_files(start, tmp_path):
    folder = write_gain(tmp_path / "m")
    server = start("--models", folder, REST)
    whole = gain_file(99)
    bad_files = [
        {"gain/99/model.onnx": whole[: len(whole) // 2]},
        {"gain/99/model.onnx": whole[:-6]},
        {"gain/99/model.onnx": b""},
        {"gain/99/model.onnx": bytes(len(whole))},
        {"gain/99/model.onnx": "version https://git-lfs.github.com/spec/v1\n"},
        {"gain/99/model.onnx.part": whole},
        {"gain/99/model.onnx": gain_file(99, ("n", 1, 5, 5))},
        {"gain/config.pbtxt": CONFIG[:150]},
        {"gain/config.pbtxt": ""},
        {"gain/99/model.onnx": whole, "gain/labels.txt": b"caf\xe9"},
    ]
    seen = set()
    callers = [verified_calls(server, protocol, seen) for protocol in ("grpc", "grpc", "http")]
    with Traffic([], callers=0, streams=callers) as traffic:
        for version in range(1, 51):
            traffic.wait_for(2)
            if version % 5 == 0:
                write(folder, bad_files[version // 5 - 1])
                reload(server)
                assert version_that_answers(server) == version
                assert server.metric("convd_model_load_failed", model="gain") == 1
                states = {m["state"]: m for m in rest(server, "/v2/repository/index", "")[1]}
                assert (
                    states["READY"]["version"] == str(version) and states["UNAVAILABLE"]["reason"]
                )
                shutil.rmtree(folder / "gain/99", ignore_errors=True)
            write_gain(folder, versions=[version + 1])
            shutil.rmtree(folder / f"gain/{version}")
            if version % 2:
                reload(server)
            else:
                assert rest(server, "/v2/repository/models/gain/load", "")[0] == 200
        traffic.wait_for(2)
    assert seen == set(range(1, 52))
    assert server.metric("convd_model_load_failures_total") == 10
    assert server.metric("convd_model_load_failed") == 0
    wait_until(lambda: server.log.count("failed to load, and serves as before") == 10)
    assert server.log.count("dynamic_batching") == 1
    assert server.http("/metrics")[1].count("convd_model_memory_bytes{") == 1


def test_a_version_takes_no_call_before_it_is_warm(start, tmp_path):
    folder = write_gain(tmp_path / "m")
    server = start("--models", folder, REST, "--models-poll=0.02")
    wait_until(server.serving)

    def index():
        return [(m["version"], m["state"]) for m in rest(server, "/v2/repository/index", "")[1]]

    with server.frozen_engine():
        write(tmp_path, {"2/model.onnx": gain_file(2)})
        (tmp_path / "2").rename(folder / "gain/2")
        wait_until(lambda: index() == [("1", "READY"), ("", "LOADING")])
        assert rest(server, "/v2/models/gain")[1]["versions"] == ["1"]
    wait_until(lambda: index() == [("2", "READY")])


def test_a_load_counts_against_the_queue(start, tmp_path):
    folder = write_gain(tmp_path / "m")
    server = start("--models", folder, REST, "--max-queue-bytes=1000000")
    net = Net(("n", 1, "h", "w"))
    large = onnx_file(net, net.Conv("input", np.ones((300_000, 1, 1, 1), np.float32)))
    write(folder, {"gain/2/model.onnx": large})
    reload(server)
    assert re.search("serves as before.*--max-queue-bytes is 1000000", server.log)
    assert version_that_answers(server) == 1
    write(folder, {"gain/2/model.onnx": gain_file(2)})
    reload(server)
    assert version_that_answers(server) == 2
    assert server.metric("convd_queue_bytes") == 0


def test_a_poll_follows_the_folder(start, tmp_path):
    folder = write_gain(tmp_path / "m")
    server = start("--models", folder, REST, "--models-poll=0.02")
    write(folder, {"flat.onnx": gain_file(3)[:20]})
    wait_until(lambda: server.metric("convd_model_load_failed", model="flat") == 1)
    write(folder, {"flat.onnx": gain_file(3)})
    wait_until(lambda: version_that_answers(server, "flat") == 1)
    (folder / "flat.onnx").unlink()
    wait_until(lambda: version_that_answers(server, "flat") is None)

    write(folder, {"bare/1/model.onnx": gain_file(1)})
    wait_until(lambda: version_that_answers(server, "bare") == 1)
    (folder / "bare/1/model.onnx").unlink()
    wait_until(lambda: server.metric("convd_model_load_failed", model="bare") == 1)
    assert version_that_answers(server, "bare") == 1

    folder.rename(tmp_path / "unmounted")
    wait_until(lambda: "the models stay as they are" in server.log)
    assert version_that_answers(server) == 1


@pytest.mark.parametrize("protocol", ["grpc", "http"])
def test_load_and_unload_need_a_token_that_may_write(start, tmp_path, protocol):
    write(tmp_path, {"tokens": f"{FULL_TOKEN}\n{RUN_TOKEN} run", "out/1/model.onnx": gain_file(1)})
    folder = write_gain(tmp_path / "m")
    server = start("--models", folder, REST, "--token-file", tmp_path / "tokens")
    full, run = ({"headers": {"authorization": f"Bearer {t}"}} for t in (FULL_TOKEN, RUN_TOKEN))
    wait_until(server.serving)
    with connect(server, protocol)[1] as client:
        for change in (client.load_model, client.unload_model):
            with pytest.raises(InferenceServerException, match="this token may not"):
                change("gain", **run)
            for name in ("../out", str(tmp_path / "out"), "gain/1", "."):
                with pytest.raises(InferenceServerException, match="has no model"):
                    change(name, **full)
        with pytest.raises(InferenceServerException, match="put them in the folder"):
            client.load_model("gain", config="{}", **full)

        client.unload_model("gain", **full)
        reload(server)
        assert not client.is_model_ready("gain", **run)
        assert "unloaded" in str(client.get_model_repository_index(**run))
        client.load_model("gain", **full)
        assert client.is_model_ready("gain", "1", **run)


def test_read_only_refuses_the_calls_but_not_the_signal(start, tmp_path):
    folder = write_gain(tmp_path / "m")
    server = start("--models", folder, REST, "--read-only")
    for call in ("load", "unload"):
        assert "--read-only" in rest(server, f"/v2/repository/models/gain/{call}", "")[1]["error"]
    write_gain(folder, versions=[2])
    reload(server)
    assert version_that_answers(server) == 2
    with refused(Code.FAILED_PRECONDITION):
        gain(server.client, 2, name="gain")


def test_the_signal_does_no_harm_without_a_folder(server):
    reload(server)
    assert server.serving()

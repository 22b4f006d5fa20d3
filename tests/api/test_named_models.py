"""A named model is on disk before its creation returns, and stays until it is deleted."""

import fcntl
import hashlib
import os
import resource
import struct
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from convd.v1 import service_pb2 as api
from convd.v1.model_pb2 import Graph
from harness import PIXELS, Code, gain, refused
from reference import normal

# The model "kept", y = 3 x + 0.5, in format 1. Every release must read these very bytes.
FORMAT_1_HEADER = bytes.fromhex(
    "0a046b65707412230a0178121b0a130a00220808011204010101012a0508011201011201781a01791a0179"
)
FORMAT_1_BODY = (
    b"CONVDMDL"
    + struct.pack("<II", 1, len(FORMAT_1_HEADER))
    + FORMAT_1_HEADER
    + struct.pack("<2f", 3, 0.5)
)
FORMAT_1 = FORMAT_1_BODY + hashlib.sha256(FORMAT_1_BODY).digest()


def file_of(state_dir, name):
    (state_dir / "models").mkdir(exist_ok=True)
    return state_dir / "models" / f"{hashlib.sha256(name.encode()).hexdigest()}.model"


def names(server):
    return [model.name for model in server.client.models()]


def test_changes_survive_a_kill(start):
    first = start()
    gain(first.client, 1, name="replaced")
    gain(first.client, 2, name="deleted")
    replacement = gain(first.client, 3, name="replaced")
    first.client.delete_model("deleted")
    first.process.kill()

    second = start()
    assert [(model.name, model.id) for model in second.client.models()] == [
        ("replaced", replacement.id)
    ]
    np.testing.assert_array_equal(second.client.model("replaced")(PIXELS), 3 * PIXELS)
    with refused(Code.NOT_FOUND, "deleted"):
        second.client.delete_model("deleted")


def test_a_handle_by_name_follows_it_and_one_from_weights_keeps_them(client):
    original = gain(client, 11, name="moving")
    by_name = client.model("moving")
    gain(client, 12, name="moving")
    np.testing.assert_array_equal(by_name(PIXELS), 12 * PIXELS)
    np.testing.assert_array_equal(original(PIXELS), 11 * PIXELS)


def test_names_stay_text(start, state_dir):
    odd = sorted(["../up", "/a/b", ".", "..", "{} %s %n", "é", "É", "模型" * 42, " ", "a.model"])
    first = start()
    for name in odd:
        gain(first.client, 1, name=name)
    first.stop()

    assert set(state_dir.glob("models/*")) == {file_of(state_dir, name) for name in odd}
    assert all(path.stat().st_mode & 0o077 == 0 for path in state_dir.glob("models/*"))
    second = start()
    assert names(second) == odd
    page = second.call("ListModels", api.ListModelsRequest(page_size=7))
    rest = second.call("ListModels", api.ListModelsRequest(page_token=page.next_page_token))
    assert [model.name for model in (*page.models, *rest.models)] == odd
    assert (len(page.models), rest.next_page_token) == (7, "")


def test_a_partial_file_goes_unless_another_server_is_writing(start, state_dir):
    partial = file_of(state_dir, "cut").with_suffix(".partial")
    partial.write_bytes(FORMAT_1[:20])
    folder = os.open(partial.parent, os.O_RDONLY)
    fcntl.flock(folder, fcntl.LOCK_SH)
    start()
    assert partial.exists()
    os.close(folder)
    assert names(start()) == [] and not partial.exists()


def test_format_1_loads(start, state_dir):
    file_of(state_dir, "kept").write_bytes(FORMAT_1)
    np.testing.assert_array_equal(start().client.model("kept")(PIXELS), 3 * PIXELS + 0.5)


def test_a_stored_model_opens_even_if_its_declared_shapes_cannot_run(start, state_dir):
    # A second `graph` field merges into the first. It declares 4 channels, where the layer takes 1.
    declared = Graph(
        input_types=[{"name": "x", "dtype": "DATA_TYPE_FLOAT32", "shape": [1, 4, 2, 2]}]
    )
    header = FORMAT_1_HEADER + bytes([0x12, declared.ByteSize()]) + declared.SerializeToString()
    body = b"CONVDMDL" + struct.pack("<II", 1, len(header)) + header + struct.pack("<2f", 3, 0.5)
    file_of(state_dir, "kept").write_bytes(body + hashlib.sha256(body).digest())
    with refused(Code.INVALID_ARGUMENT, "channels"):
        start().client.model("kept")(normal(1, 4, 2, 2))


def test_damaged_files_are_set_aside_and_the_rest_load(start, state_dir):
    file_of(state_dir, "kept").write_bytes(FORMAT_1)
    cut = [FORMAT_1[:length] for length in range(len(FORMAT_1))]
    flipped = [
        FORMAT_1[:at] + bytes([FORMAT_1[at] ^ 1]) + FORMAT_1[at + 1 :]
        for at in range(len(FORMAT_1))
        if at not in (9, 10, 11)  # Those would make it a later format.
    ]
    for index, content in enumerate(cut + flipped):
        file_of(state_dir, str(index)).write_bytes(content)

    server = start()

    assert names(server) == ["kept"]
    aside = [path.read_bytes() for path in state_dir.glob("models/*.damaged")]
    assert sorted(aside) == sorted(cut + flipped)
    assert server.log.count("set aside") == len(aside)


def test_a_later_format_is_left_untouched(start, state_dir):
    later = b"CONVDMDL" + struct.pack("<I", 2) + b"anything"
    file_of(state_dir, "future").write_bytes(later)
    server = start()
    assert "format 2" in server.log
    with refused(Code.FAILED_PRECONDITION, "future"):
        gain(server.client, 1, name="future")
    assert file_of(state_dir, "future").read_bytes() == later


def test_a_failed_write_keeps_the_old_model(start, state_dir):
    server = start()
    gain(server.client, 2, name="kept")
    # The model is in memory already, so the limit meets only its file.
    weights = normal(64, 16, 3, 3)
    server.client.conv(weights)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (4096, resource.RLIM_INFINITY))
    with refused(Code.RESOURCE_EXHAUSTED, "cannot store"):
        server.client.conv(weights, name="kept")
    assert list(state_dir.glob("models/*")) == [file_of(state_dir, "kept")]
    np.testing.assert_array_equal(start().client.model("kept")(PIXELS), 2 * PIXELS)


@pytest.mark.parametrize("flag", ["--max-named-models=1", "--max-named-bytes=10KiB"])
def test_the_limits_count_a_replacement_once(start, flag):
    server = start(flag)
    server.client.conv(normal(16, 16, 3, 3), name="one")
    server.client.conv(normal(16, 16, 3, 3, seed=1), name="one")
    with refused(Code.RESOURCE_EXHAUSTED, flag.partition("=")[0]):
        server.client.conv(normal(16, 16, 3, 3, seed=2), name="two")
    assert names(server) == ["one"]


def test_replacing_is_atomic_for_callers(client):
    gain(client, 1, name="flickering")
    model = client.model("flickering")
    with ThreadPoolExecutor(3) as pool:
        results = pool.map(model, [PIXELS] * 200)
        for turn in range(20):
            gain(client, 1 + turn % 2, name="flickering")
        assert all((y == PIXELS).all() or (y == 2 * PIXELS).all() for y in results)

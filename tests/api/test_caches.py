"""What is kept between requests, seen through the engine's counters."""

from pathlib import Path

import numpy as np
import pytest

import reference
from convd.v1 import service_pb2 as api
from harness import (
    PIXELS,
    Code,
    gain,
    gain_layer,
    process_state,
    refused,
    shared_mappings,
    tensor,
    wait_until,
)
from reference import assert_close, normal
from tools.local_server import resident_bytes


def work(server):
    counters = server.device().counters
    return counters.preparations, counters.compiles, counters.allocations


def test_a_second_request_prepares_compiles_and_allocates_nothing(start):
    server = start(idle_tuning=True)
    x, w = normal(1, 3, 12, 12), normal(4, 3, 3, 3)
    first = server.client.conv(w, algorithm="gemm")(x)
    before = work(server)
    assert before[0] > 0
    np.testing.assert_array_equal(server.client.conv(w.copy(), algorithm="gemm")(x), first)
    assert work(server) == before


def test_conv_finds_its_weights_by_digest(server):
    request = api.ConvRequest(layer=gain_layer(17), input=tensor(PIXELS))
    first = server.call("Conv", request)
    before = work(server)
    assert server.call("Conv", request) == first
    assert work(server) == before


def test_a_created_model_compiles_nothing_for_new_shapes(start, state_dir):
    (state_dir / "cache").unlink()
    server = start(idle_tuning=True)
    conv = server.client.conv(normal(4, 3, 3, 3), algorithm="direct")
    compiles = server.device().counters.compiles
    assert compiles > 0
    for shape in [(1, 3, 3, 3), (5, 3, 40, 17)]:
        conv(normal(*shape))
    assert server.device().counters.compiles == compiles


def test_other_processes_can_compile_the_kernels(start, state_dir):
    (state_dir / "cache").unlink()
    server = start("--compiler-processes=2", devices=["gles"])
    x, w = normal(1, 3, 9, 9), normal(4, 3, 3, 3)
    conv = server.client.conv(w, algorithm="direct")
    tasks = Path(f"/proc/{server.device().engine_pid}/task")
    children = [pid for task in tasks.iterdir() for pid in (task / "children").read_text().split()]
    assert 1 <= len(children) <= 2
    assert_close(conv(x), reference.conv(x, w))
    wait_until(lambda: all(process_state(int(pid)) == "Z" for pid in children))
    assert_close(server.client.conv(w, algorithm="gemv")(x), reference.conv(x, w))


def test_the_same_bytes_in_another_layer_are_another_model(client):
    x, w = normal(1, 4, 16, 16), normal(4, 4, 4, 4)
    assert_close(client.conv(w)(x), reference.conv(x, w))
    assert_close(client.conv(w, dilation=2)(x), reference.conv(x, w, dilation=2))
    assert_close(
        client.conv(w, weight_layout="OHWI")(x), reference.conv(x, w.transpose(0, 3, 1, 2))
    )
    wide = normal(1, 8, 16, 16)
    assert_close(client.conv(w, groups=2)(wide), reference.conv(wide, w, groups=2))


@pytest.mark.parametrize("algorithm", ["gemm", "fft"])
def test_evicted_weights_are_prepared_again(start, algorithm):
    x, weights = normal(1, 3, 12, 12), [normal(4, 3, 3, 3, seed=seed) for seed in range(4)]
    roomy = start()
    conv = roomy.client.conv(weights[0], algorithm=algorithm)
    expected, once = conv(x), roomy.device().counters
    conv(x)
    assert roomy.device().counters.preparations == once.preparations > 0

    budget = 2 * once.weight_cache_bytes
    tight = start(f"--weight-cache-bytes={budget}")
    for w in weights:
        tight.client.conv(w, algorithm=algorithm)(x)
    full = tight.device().counters
    assert full.weight_cache_evictions > 0
    assert full.weight_cache_bytes <= budget
    np.testing.assert_array_equal(tight.client.conv(weights[0], algorithm=algorithm)(x), expected)
    assert tight.device().counters.preparations > full.preparations


def test_an_evicted_model_is_uploaded_again_unseen(start):
    server = start("--model-cache-count=2")
    weights = np.full((1, 1, 1, 1), 5, np.float32)
    oldest, used = server.client.conv(weights), gain(server.client, 6)
    weights[...] = 0  # The handle has its own copy.
    for factor in range(7, 30):
        used(PIXELS)
        gain(server.client, factor)
    server.call("GetModel", api.GetModelRequest(model={"id": used.id}))
    with refused(Code.NOT_FOUND):
        server.call("GetModel", api.GetModelRequest(model={"id": oldest.id}))
    np.testing.assert_array_equal(oldest(PIXELS), 5 * PIXELS)
    # The engine lets go too: two models and the two spare regions are left.
    wait_until(lambda: shared_mappings(server.device().engine_pid) == 4)


def test_failed_creations_leave_nothing(start):
    server = start()
    gain(server.client, 1)(PIXELS)
    pids = server.process.pid, server.device().engine_pid

    def held():
        files = [len(list(Path(f"/proc/{pid}/fd").iterdir())) for pid in pids]
        return server.device().counters.device_bytes, files, [shared_mappings(pid) for pid in pids]

    before, resident = held(), resident_bytes(*pids)
    weights = normal(64, 64, 3, 3)
    for index in range(1000):
        weights.flat[0] = index
        with refused(Code.INVALID_ARGUMENT):
            server.client.conv(weights, **({"algorithm": "magic"} if index % 2 else {"groups": 3}))
    wait_until(lambda: held() == before)
    assert resident_bytes(*pids) - resident < 1000 * weights.nbytes / 4

"""Compiled kernels and tuning results in the state folder."""

import contextlib
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import reference
from harness import PIXELS, gain, wait_until
from reference import assert_close, normal

DAMAGES = {
    "none": None,
    "emptied": lambda data: b"",
    "cut": lambda data: data[:-1],
    "flipped": lambda data: data[:-1] + bytes([data[-1] ^ 1]),
}


@pytest.fixture
def restart(start, state_dir, server):
    """Stops the last server and starts another, on a cache of the test's own."""
    (state_dir / "cache").unlink()
    # PoCL has a cache of its own, so the engine keeps no binaries for it.
    device = server.device().id if server.device().is_gpu else "gles"
    running = []

    def next_server(**options):
        if running:
            running.pop().stop()
        running.append(start(devices=[device], **options))
        return running[0]

    return next_server


def kept(state_dir):
    return {path for path in (state_dir / "cache").rglob("*") if path.is_file()}


def is_tuned(model):
    return model.explain(PIXELS.shape).candidates[0].measured_us > 0


def test_a_restarted_server_compiles_nothing_again(restart):
    for _ in range(2):
        server = restart()
        np.testing.assert_array_equal(gain(server.client, 2)(PIXELS), 2 * PIXELS)
    assert server.device().counters.compiles == 0


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_sound_cache_is_reused_and_a_damaged_one_rebuilt(restart, state_dir, damage):
    def tune():
        server = restart()
        model = gain(server.client, 2, algorithm="direct")
        was_tuned = is_tuned(model)
        model.tune(PIXELS)
        np.testing.assert_array_equal(model(PIXELS), 2 * PIXELS)
        counters = server.device().counters
        return was_tuned, counters.tunings, counters.compiles > 0

    assert tune() == (False, 1, True)
    if DAMAGES[damage]:
        for path in kept(state_dir):
            path.write_bytes(DAMAGES[damage](path.read_bytes()))
        assert tune() == (False, 1, True)
    assert tune() == (True, 0, False)


def test_a_hot_shape_is_tuned_unasked(restart):
    model = gain(restart(idle_tuning=True).client, 2, algorithm="direct")
    assert not is_tuned(model)
    for _ in range(64):
        model(PIXELS)
    wait_until(lambda: is_tuned(model))
    np.testing.assert_array_equal(model(PIXELS), 2 * PIXELS)


def test_a_model_that_waits_for_a_kernel_holds_nobody_up(restart, state_dir):
    x, w = normal(1, 3, 12, 12), normal(4, 3, 3, 3)
    client = restart().client
    gain(client, 2, algorithm="direct")(PIXELS)
    others = kept(state_dir)
    client.conv(w, algorithm="gemm")
    # The next engine reads this kernel for as long as the test keeps the pipe open.
    pipe = min(kept(state_dir) - others)
    pipe.unlink()
    os.mkfifo(pipe)
    writers = []

    def is_being_read():
        with contextlib.suppress(OSError):
            writers.append(os.open(pipe, os.O_WRONLY | os.O_NONBLOCK))
        return writers

    client = restart().client
    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(client.conv, w, algorithm="gemm")
        wait_until(is_being_read)
        try:
            y = gain(client, 2, algorithm="direct")(PIXELS)
            assert not slow.done()
        finally:
            os.close(writers[0])
    np.testing.assert_array_equal(y, 2 * PIXELS)
    assert_close(slow.result()(x), reference.conv(x, w))

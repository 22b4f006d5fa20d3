"""What the server and `convd devices` make of a driver."""

import os

import numpy as np

from convd import Graph
from harness import DEVICE, PIXELS, gain

# PoCL builds every kernel with these flags, and with them fails to.
BROKEN_DRIVER = {"POCL_EXTRA_BUILD_FLAGS": "-Dget_group_id=no_such_function"}


def test_the_check_covers_every_algorithm_and_names_the_driver(convd, server):
    device = server.device()
    report = convd("devices", "--check", f"--device={DEVICE}")
    assert report.returncode == 0, report.stdout
    for words in (device.name, device.driver, os.uname().release, "All checks passed"):
        assert words in report.stdout
    for name in ("gemm", "direct", "depthwise", "gemv", "winograd", "fft"):
        assert f"float16 {name} (" in report.stdout


def test_a_device_on_which_nothing_works_never_serves(convd, tmp_path):
    flags = ["--listen=127.0.0.1:0", "--device=opencl", "--state-dir", tmp_path]
    serving = convd("serve", *flags, **BROKEN_DRIVER)
    assert serving.returncode == 1
    assert "no algorithm works" in serving.stderr and "no_such_function" in serving.stderr


def test_the_memory_flag_is_obeyed_where_the_size_is_a_guess(convd, start):
    assert "4096 MiB assumed" in convd("devices").stdout
    server = start("--device-memory-bytes=6GiB", devices=["gles"])
    assert (gain(server.client, 2)(PIXELS) == 2 * PIXELS).all()
    assert "has only" not in server.log


def test_a_memory_flag_past_the_real_size_is_named(start):
    assert "has only" in start("--device-memory-bytes=100TiB", devices=["opencl"]).log


def test_a_check_that_lacks_memory_fails_no_model(start):
    client = start("--device-memory-bytes=16MiB", devices=["gles"]).client
    taps = np.ones((1, 1, 200_000), np.float32)
    assert client.conv(taps, algorithm="depthwise")(taps).item() == taps.size


def test_a_tuned_shape_runs_though_its_operators_cannot_be_checked(start):
    graph = Graph()
    weights = np.ones((4, 1, 1, 1), np.float32)
    y = graph.softmax(graph.conv(graph.input(), weights, groups=4, algorithm="depthwise"), 1)
    x = np.ones((1, 4, 512, 512), np.float32)
    for _ in range(2):
        server = start("--device-memory-bytes=16MiB", devices=["gles"])
        model = server.client.create_model(graph, y)
        np.testing.assert_allclose(model(x), 0.25, rtol=1e-5)
        model.tune(x)
        assert "cannot be checked in its specialized form" in server.log
        server.stop()

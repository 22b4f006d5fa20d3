"""The engine's host memory for plans is bounded, and goes with their model."""

import numpy as np

import convd
from harness import wait_until
from tools.local_server import resident_bytes

MIB = 2**20
# Each output channel is its input channel, so a chain of any length changes nothing.
IDENTITY = np.pad(np.eye(4, dtype=np.float32)[..., None, None], [(0, 0), (0, 0), (1, 1), (1, 1)])


def chain(client, length, **options):
    graph = convd.Graph()
    x = graph.input()
    for _ in range(length):
        x = graph.conv(x, IDENTITY, padding=1, activation="relu")
    return client.create_model(graph, x, **options)


def run(model, width):
    x = np.ones((1, 4, 2, width), np.float32)
    np.testing.assert_allclose(model(x), x, rtol=1e-3)


def warmed_engine(server):
    """Its pid and its memory, once the driver has compiled the kernels."""
    run(chain(server.client, 3), 2)
    pid = server.device().engine_pid
    return pid, resident_bytes(pid)


def test_a_long_chain_takes_tens_of_mebibytes(start):
    server = start()
    pid, before = warmed_engine(server)
    model = chain(server.client, 2000)
    for width in (2, 3):
        run(model, width)
    assert resident_bytes(pid) - before < 100 * MIB


def test_a_deleted_model_returns_the_memory_of_its_plans(start):
    server = start()
    model = chain(server.client, 151, name="deep")
    for width in range(1, 61):  # Each plan takes most of a MiB.
        run(model, width)
    pid = server.device().engine_pid
    held = resident_bytes(pid)
    server.client.delete_model("deep")
    wait_until(lambda: resident_bytes(pid) < held - 40 * MIB)

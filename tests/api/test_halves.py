"""A local client's large batch runs in halves, the first while the second is being copied."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import convd
from harness import Code, Server, floats, gain, refused, wait_until
from local_peer import LocalPeer

STEP = 1000
BATCH = np.arange(2 * 1_100_000, dtype=np.float32).reshape(2, 1, 1, -1)


def sampler(client, factor=1, **options):
    return gain(client, factor, stride=(1, STEP), algorithm="direct", **options)


def count_runs(server, call):
    """The result of `call`, and how many runs the server queued for it."""
    before = server.metric("convd_batch_requests_sum")
    return call(), server.metric("convd_batch_requests_sum") - before


@pytest.fixture(scope="module")
def server(package, new_state_dir):
    """The runs that other files leave behind would spoil the counts."""
    with Server(package, new_state_dir()) as own:
        yield own


@pytest.fixture(scope="module")
def sampled_sum_and_difference(server):
    graph = convd.Graph()
    a, b = (graph.conv(graph.input(name), [[[[1]]]], stride=(1, STEP)) for name in "ab")
    return server.client.create_model(graph, {"sum": a + b, "difference": a - b})


@settings(max_examples=12)
@given(
    st.sampled_from([(2, 2), (3, 1), (6, 2), (34, 2)]),
    st.sampled_from([lambda x: x, np.asfortranarray, lambda x: x.astype(">f4")]),
)
def test_halves_give_what_the_whole_would(server, sampled_sum_and_difference, case, form):
    samples, expected_runs = case
    a = np.arange(1_122_000, dtype=np.float32).reshape(samples, 1, 1, -1)
    b = a % 7
    inputs = {"b": form(b), "a": a}
    outputs, runs = count_runs(server, lambda: sampled_sum_and_difference.run(inputs))
    assert runs == expected_runs
    np.testing.assert_array_equal(outputs["sum"], (a + b)[..., ::STEP])
    np.testing.assert_array_equal(outputs["difference"], (a - b)[..., ::STEP])


def test_outputs_too_large_for_a_packet_are_joined_too(server):
    model = gain(server.client, 2, stride=(1, 100), algorithm="direct")
    y, runs = count_runs(server, lambda: model(BATCH))
    assert runs == 2
    np.testing.assert_array_equal(y, 2 * BATCH[..., ::100])


def test_samples_that_influence_each_other_run_whole(server):
    graph = convd.Graph()
    x = graph.conv(graph.input(), [[[[1]]]], stride=(1, STEP))
    model = server.client.create_model(graph, x - graph.reduce(x, "max", 0, keepdims=True))
    y, runs = count_runs(server, lambda: model(BATCH))
    assert runs == 1
    np.testing.assert_array_equal(y, (BATCH - BATCH.max(0))[..., ::STEP])


def test_a_server_that_does_not_batch_does_not_halve(start):
    server = start("--max-batch-size=1")
    model = sampler(server.client)
    assert count_runs(server, lambda: model(BATCH))[1] == 1


def test_limits_apply_to_the_whole_and_count_it_once(start):
    server = start("--max-queue-requests=1", "--max-request-operations=3000000")
    model = sampler(server.client)
    y, runs = count_runs(server, lambda: model(BATCH))
    assert runs == 2
    np.testing.assert_array_equal(y, BATCH[..., ::STEP])
    with refused(Code.RESOURCE_EXHAUSTED, "--max-request-operations"):
        model(np.concatenate([BATCH, BATCH]))


def test_the_first_half_runs_before_the_second_is_there(start):
    server = start()
    model, heir = sampler(server.client, 2), sampler(server.client, 3)
    with LocalPeer(server) as peer:
        region, values = peer.allocate(BATCH.nbytes)
        halves = values[: BATCH.size].reshape(BATCH.shape)
        # A run of another model than was announced has no use for that half.
        for sent, factor in [(model, 2), (heir, 3)]:
            halves[0], halves[1] = BATCH[0], 0
            done = server.metric("convd_batch_requests_sum")
            run = peer.start(model, BATCH, region, half_copied=True)
            wait_until(lambda done=done: server.metric("convd_batch_requests_sum") == done + 1)
            wait_until(lambda: server.metric("convd_queue_requests") == 0)
            halves[1] = BATCH[1]
            peer.start(sent, BATCH, region, id=run)
            y = floats(peer.receive()[0].outcome.response.outputs[0])
            np.testing.assert_array_equal(y, factor * BATCH[..., ::STEP])
            assert server.metric("convd_batch_requests_sum") == done + 2


def test_a_run_of_other_memory_than_was_announced_has_no_use_for_that_half(server):
    model = sampler(server.client)
    with LocalPeer(server) as peer:
        region, values = peer.allocate(2 * BATCH.nbytes)
        values[BATCH.size : 2 * BATCH.size] = BATCH.ravel()
        run = peer.start(model, BATCH, region, half_copied=True)
        peer.start(model, BATCH, region, BATCH.nbytes, id=run)
        y = floats(peer.receive()[0].outcome.response.outputs[0])
        np.testing.assert_array_equal(y, BATCH[..., ::STEP])


def test_a_bad_announcement_starts_nothing(server):
    model = sampler(server.client)
    with LocalPeer(server) as peer:
        region, values = peer.allocate(BATCH.nbytes)
        queued = server.metric("convd_queued_runs_total")
        for name, offset in [(0, 0), (region + 1, 0), (region, -4), (region, values.nbytes - 4)]:
            peer.start(model, BATCH, name, offset, half_copied=True)
        ping = peer.send(ping=True)
        assert peer.receive()[0].id == ping
        assert server.metric("convd_queued_runs_total") == queued


def test_halves_end_with_their_run_or_their_client(start):
    server = start()
    model = sampler(server.client)
    with LocalPeer(server) as peer:
        region, _ = peer.allocate(BATCH.nbytes)  # It needs the engine.
        with server.frozen_engine():
            # These occupy the engine, so that the halves wait where they can be cancelled.
            others = [server.send(model, BATCH[..., :width]) for width in range(1, 7)]
            run = peer.start(model, BATCH, region, half_copied=True)
            peer.start(model, BATCH, region, id=run)
            peer.send(id=run, cancel=True)
            assert peer.receive()[0].outcome.error.code == Code.CANCELLED.value[0]
            assert server.metric("convd_queue_requests") == len(others)
            peer.start(model, BATCH, region, half_copied=True)
            wait_until(lambda: server.metric("convd_queue_requests") == len(others) + 1)
            peer.socket.close()
            wait_until(lambda: server.metric("convd_queue_requests") == len(others))

"""Local clients that break the rules harm nobody else, and read nothing of theirs."""

import fcntl
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from convd.v1 import service_pb2 as api
from harness import PIXELS, Code, floats, gain, refused, run_request, shared_mappings, wait_until
from local_peer import LocalPeer, cells, listening, share_request

# Too large for a packet, so that its output lies in shared memory too.
IMAGE = np.ones((1, 1, 96, 96), np.float32)
REGION_BYTES = 64 << 10
F_ADD_SEALS, F_SEAL_WRITE = 1033, 8  # Not every build of Python has them.
INVALID = Code.INVALID_ARGUMENT.value[0]


@pytest.fixture(scope="module")
def double(client):
    return gain(client, 2)


@pytest.fixture(scope="module")
def counting_region(server):
    with LocalPeer(server) as peer:
        region, values = peer.allocate(REGION_BYTES)
        values[:] = np.arange(values.size)
        yield peer, region, values


@given(
    st.integers(-(2**63), 2**63 - 1)
    | st.integers(-70, 70)
    | st.integers(REGION_BYTES - 140, REGION_BYTES + 70)
)
def test_an_input_must_lie_within_its_region(counting_region, double, offset):
    peer, region, values = counting_region
    offset -= offset % 4
    peer.start(double, PIXELS, region, offset)
    outcome = peer.receive()[0].outcome
    if 0 <= offset <= REGION_BYTES - PIXELS.nbytes:
        assert outcome.response.outputs[0].data == (2 * values[offset // 4 :][:16]).tobytes()
    else:
        assert outcome.error.code == INVALID and b"offsets[0]" in outcome.error.message


def test_a_client_names_only_the_regions_that_it_holds(server, double):
    with LocalPeer(server) as owner, LocalPeer(server) as other:
        region, _ = owner.allocate(REGION_BYTES)
        outputs = owner.start(double, IMAGE, region)
        assert owner.receive()[0].region_bytes
        released, _ = owner.allocate(REGION_BYTES)
        owner.send(id=released, release={})
        for peer, name in [(other, region), (other, outputs), (owner, outputs), (owner, released)]:
            peer.start(double, PIXELS, name)
            assert b"does not hold" in peer.receive()[0].outcome.error.message
        for offsets, lengths, words in [
            ([], [64], b"offsets has 0"),
            ([0], [], b"lengths has 0"),
            ([0], [60], b"has 60 bytes"),
            ([0], [64], b"both data and an offset"),
        ]:
            run = run_request(double, PIXELS)
            owner.send(run=run, region=region, offsets=offsets, lengths=lengths)
            assert words in owner.receive()[0].outcome.error.message


def test_a_region_cannot_be_resized_or_sealed(server):
    with LocalPeer(server) as peer:
        peer.send(allocate_bytes=REGION_BYTES)
        _, fd = peer.receive()
        for size in (0, 2 * REGION_BYTES):
            with pytest.raises(PermissionError):
                os.ftruncate(fd, size)
        with pytest.raises(PermissionError):
            fcntl.fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE)


@pytest.mark.parametrize(
    "breach",
    [
        lambda peer, region: peer.socket.send(b"\xff" * 9),
        lambda peer, region: peer.socket.send(b"\x0a\x04\x08\x63\x20\x01" * 12_000),
        lambda peer, region: peer.send(),
        lambda peer, region: peer.send(id=0, ping=True),
        lambda peer, region: peer.send(id=region, allocate_bytes=1),
    ],
    ids=["no message", "too long", "no kind", "no id", "an id in use"],
)
def test_a_breach_of_the_protocol_ends_only_that_connection(server, double, breach):
    with LocalPeer(server) as peer:
        breach(peer, peer.allocate(REGION_BYTES)[0])
        assert peer.is_closed()
    np.testing.assert_array_equal(double(IMAGE), 2 * IMAGE)


def test_the_server_declines_what_it_should_not_connect_to(server):
    port = server.address.rpartition(":")[2]
    for change, words in [
        ({"address": f"localhost:{port}"}, ""),
        ({"address": "127.0.0.1:1"}, "proxy"),
        ({"address": f"ipv4:{server.address},{server.address}"}, "replicas"),
        ({"address": f"replicas.invalid:{port}"}, "replicas"),
        ({"socket_name": "x" * 32}, "hexadecimal"),
        ({"secret": b"short"}, "secret"),
        ({"socket_name": "0" * 32}, "out of reach"),
    ]:
        request = share_request(server.address)
        with listening(request):
            request.MergeFrom(api.ShareMemoryRequest(**change))
            reason = server.call("ShareMemory", request).declined_reason
        assert words in reason and bool(reason) == bool(words)


def test_a_client_that_scribbles_in_a_shared_batch_spoils_and_sees_only_its_own(start):
    server = start()
    model = gain(server.client, 2)
    model(5 * IMAGE)
    with LocalPeer(server) as peer, ThreadPoolExecutor() as pool:
        region, values = peer.allocate(REGION_BYTES)
        engine = server.freeze_engine()
        # Two runs occupy the engine, and the next four wait to share a batch.
        theirs = [server.send(model, 5 * IMAGE) for _ in range(3)]
        peer.start(model, IMAGE, region)
        local = [pool.submit(model, 5 * IMAGE) for _ in range(2)]
        wait_until(lambda: server.metric("convd_queue_requests") == 6)
        stop = threading.Event()

        def scribble():
            while not stop.is_set():
                for value in (np.nan, np.inf, 1):
                    values[:] = value

        pool.submit(scribble)
        try:
            os.kill(engine, signal.SIGCONT)
            reply, fd = peer.receive()
        finally:
            stop.set()
        assert server.metric("convd_batch_requests_bucket", le="2") == 3
        assert server.metric("convd_batch_requests_count") == 4
        for call in theirs:
            assert call.result().outputs[0].data == (10 * IMAGE).tobytes()
        for call in local:
            np.testing.assert_array_equal(call.result(), 10 * IMAGE)
        # All of the memory that came with the reply, not only the output.
        assert reply.region_bytes and 10 not in cells(fd) and 5 not in cells(fd)


def test_a_client_that_dies_leaves_nothing_behind(start):
    server = start()
    model = gain(server.client, 2)
    model(PIXELS)
    engine = server.device().engine_pid
    before = server.metric("convd_shared_bytes"), shared_mappings(engine)
    with LocalPeer(server) as peer:
        region, values = peer.allocate(REGION_BYTES)
        values[:] = 7
        peer.start(model, IMAGE, region)
        assert cells(peer.receive()[1])[0] == 14
        server.freeze_engine()
        for _ in range(9):
            peer.start(model, IMAGE, region)
        wait_until(lambda: server.metric("convd_queue_requests") == 9)
        bystander = server.send(model, IMAGE)
        wait_until(lambda: server.metric("convd_queue_requests") == 10)
    # The bystander's, and those in the engine.
    wait_until(lambda: server.metric("convd_queue_requests") == 3)
    os.kill(engine, signal.SIGCONT)
    np.testing.assert_array_equal(floats(bystander.result().outputs[0]), 2 * IMAGE)
    wait_until(lambda: (server.metric("convd_shared_bytes"), shared_mappings(engine)) == before)
    with LocalPeer(server) as heir:
        region, values = heir.allocate(REGION_BYTES)
        heir.start(model, IMAGE, region)
        assert not values.any() and not cells(heir.receive()[1]).any()


def test_a_client_that_reads_no_replies_is_held_up_alone(server, double):
    with LocalPeer(server) as peer:
        peer.socket.settimeout(0.5)
        with pytest.raises(TimeoutError):
            for _ in range(100_000):
                peer.send(ping=True)
        np.testing.assert_array_equal(double(IMAGE), 2 * IMAGE)


def test_tokens_apply_as_on_the_wire(start, tmp_path):
    tokens, admin, runner = tmp_path / "tokens", "a" * 16, "r" * 16
    tokens.write_text(f"{admin}\n{runner} run\n")
    server = start("--token-file", tokens)
    with refused(Code.UNAUTHENTICATED):
        LocalPeer(server)
    as_runner = [("authorization", f"Bearer {runner}")]
    tuning = api.RunRequest(options={"tune": True})
    with refused(Code.PERMISSION_DENIED, "tune"):
        server.rpc("RunMany")(api.RunManyRequest(runs=[{}, tuning]), metadata=as_runner)
    with LocalPeer(server, metadata=as_runner) as peer:
        peer.send(run=tuning)
        assert peer.receive()[0].outcome.resend
        tokens.write_text(f"{admin}\n")
        assert peer.is_closed()

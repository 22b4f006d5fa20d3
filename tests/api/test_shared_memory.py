"""The Python client on the server's host."""

import asyncio
import contextlib
import dataclasses
import os
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import convd
from harness import LARGE, PATIENCE, PIXELS, Code, ending, gain, refused, script, wait_until
from reference import normal

IMAGE = normal(1, 1, 200, 200)


def region_of(array):
    """The inode of the server's memory that it lies in, or None for other memory."""
    with open("/proc/self/maps") as maps:
        for line in maps:
            start, end = (int(bound, 16) for bound in line.split()[0].split("-"))
            if start <= array.ctypes.data < end:
                return int(line.split()[4]) if "/memfd:convd" in line else None
    raise AssertionError("the array is not mapped")


def is_shared(array):
    return region_of(array) is not None


def test_every_kind_of_call_shares_memory_unless_told_not_to(server):
    async def awaited(**options):
        async with convd.aio.Client(server.address, **options) as client:
            model = await gain(client, 2)
            first = await asyncio.gather(model(IMAGE), model(IMAGE))
            return first + [y async for y in model.map(iter([IMAGE] * 3))]

    for shares in (True, False):
        with convd.Client(server.address, shared_memory=shares) as client:
            model = gain(client, 2)
            results = [model(IMAGE), *model.map([IMAGE] * 3), *model.map(iter([IMAGE] * 3))]
        for y in results + asyncio.run(awaited(shared_memory=shares)):
            np.testing.assert_array_equal(y, 2 * IMAGE)
            assert is_shared(y) == shares and y.flags.writeable


def test_convolve_shares_memory(server):
    before = server.metric("convd_requests_total", method="RunChunked")
    y = server.client.convolve(LARGE[0, 0], [[2]], method="direct", tile=1100)
    np.testing.assert_array_equal(y, 2 * LARGE[0, 0])
    assert server.metric("convd_requests_total", method="RunChunked") == before


def test_convolve_by_grpc_sends_slabs_that_need_no_chunks(server):
    before = server.metric("convd_requests_total", method="RunChunked")
    y = server.wire_client.convolve(LARGE[0, 0], [[2]], method="direct")
    np.testing.assert_array_equal(y, 2 * LARGE[0, 0])
    assert server.metric("convd_requests_total", method="RunChunked") == before


FORMS = [
    lambda x: x,
    np.asfortranarray,
    lambda x: x.astype(">f4"),
    lambda x: np.repeat(x, 2, axis=-1)[..., ::2],
    lambda x: x[::-1].copy()[::-1],
    lambda x: np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape),
]


@pytest.fixture(scope="module")
def sum_and_difference(client):
    graph = convd.Graph()
    a, b = graph.input("a"), graph.input("b")
    return client.create_model(graph, {"sum": a + b, "difference": a - b})


@settings(max_examples=30)
@given(
    st.sampled_from([(3, 5), (41, 51), (1, 800_001), (1500, 1001)]),
    st.sampled_from(FORMS),
    st.sampled_from(FORMS),
)
def test_any_form_of_any_size_gives_the_same_bits(sum_and_difference, shape, form, other_form):
    a = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
    b = a % 7
    first = sum_and_difference.run({"b": form(b), "a": other_form(a)})
    # Views of earlier outputs are inputs like any other.
    second = sum_and_difference.run({"a": first["sum"][::-1], "b": first["difference"][::-1]})
    assert np.array_equal(first["sum"], a + b) and np.array_equal(first["difference"], a - b)
    assert np.array_equal(second["difference"], 2 * b[::-1])


def test_an_output_survives_later_calls_close_and_a_restart(start):
    first = start()
    with convd.Client(first.address, retries=60) as client:
        model = gain(client, 2)
        whole, part, written = model(IMAGE), model(2 * IMAGE)[0, 0, 5:], model(IMAGE)
        written += 1
        assert is_shared(whole) and is_shared(part)
        for factor in range(20):
            np.testing.assert_array_equal(model(factor * IMAGE), 2 * factor * IMAGE)
        first.process.kill()
        first.process.wait()
        start(listen=first.address)
        wait_until(lambda: is_shared(model(-IMAGE)))
    np.testing.assert_array_equal(whole, 2 * IMAGE)
    np.testing.assert_array_equal(part, 4 * IMAGE[0, 0, 5:])
    np.testing.assert_array_equal(written, 2 * IMAGE + 1)


def test_what_is_written_to_outputs_stays_there_and_reaches_no_other(server):
    """The client keeps the last regions mapped, and maps the others again as they leave."""
    with convd.Client(server.address) as client:
        model, held = gain(client, 2), []
        model(IMAGE)
        files = len(os.listdir("/proc/self/fd"))
        for factor in range(60):
            model(-IMAGE).fill(7)  # Its region is used again.
            held.append(model(factor * IMAGE))
            held[-1][..., ::2] += 1
        assert len(os.listdir("/proc/self/fd")) < files + 40
    for factor, y in enumerate(held):
        y[..., 1::2] += 1
        assert is_shared(y) and np.array_equal(y, 2 * factor * IMAGE + 1)


def test_an_output_is_each_process_own_after_a_fork(server):
    program = script(
        """
        import os, sys, numpy as np, convd
        model = convd.Client(sys.argv[1]).conv([[[[2]]]])
        x = np.ones((1, 1, 200, 200), np.float32)
        freed, written, parents = model(x), model(x / 2), model(x)
        written += 1
        readable, writable = os.pipe()
        if os.fork() == 0:
            written += 1
            os.read(readable, 1)
            unchanged = (freed == 2).all() and (parents == 2).all() and (model(x) == 2).all()
            os._exit(not (unchanged and (written == 3).all()))
        del freed
        parents += 1
        assert all((model(5 * x) == 10).all() for _ in range(9))
        os.write(writable, b"!")
        assert os.wait()[1] == 0 and (written == 2).all()
        """,
        server.address,
    )
    with program, ending(program):
        assert program.wait(PATIENCE) == 0


def test_memory_is_reused_bounded_and_given_back(start):
    limit = 48 << 20
    server = start(f"--max-shared-bytes={limit}")
    with convd.Client(server.address) as client:
        model = gain(client, 2)
        # A call may start while the threads that delivered the last output still refer to it.
        # They deliver one output after another, so two regions are always enough.
        used = {region_of(model(LARGE)) for _ in range(20)}
        assert None not in used and len(used) <= 2
        # A user who keeps every output gets copies after a while, and never leaves the fast way.
        kept = [model(factor * LARGE) for factor in range(12)]
        assert is_shared(kept[0]) and not is_shared(kept[-1])
        assert all(np.array_equal(y, 2 * factor * LARGE) for factor, y in enumerate(kept))
        assert server.metric("convd_requests_total", method="RunChunked") == 0
        # Inputs past the limit, and outputs for which it leaves no room, go by gRPC.
        for count, copies in enumerate((12, 6), 1):
            x = np.tile(LARGE, (copies, 1, 1, 1))
            assert np.array_equal(model(x), 2 * x)
            assert server.metric("convd_requests_total", method="RunChunked") == count
            assert server.metric("convd_shared_bytes") <= limit
    wait_until(lambda: server.metric("convd_shared_bytes") == 0)
    assert is_shared(gain(convd.Client(server.address), 2)(IMAGE))  # This client is never closed.
    wait_until(lambda: server.metric("convd_shared_bytes") == 0)


def test_a_server_may_share_no_memory(start):
    y = gain(start("--max-shared-bytes=0").client, 2)(IMAGE)
    assert np.array_equal(y, 2 * IMAGE) and not is_shared(y)


def test_a_client_in_another_network_namespace_uses_the_wire(start, tmp_path):
    unshare = ["unshare", "--map-root-user", "--net"]
    if subprocess.run([*unshare, "true"], check=False).returncode:
        pytest.skip("this user may not make a network namespace")
    server = start(listen=f"unix:{tmp_path}/socket")
    text = """
        import sys, numpy as np, convd
        x = np.ones((1, 1, 1100, 1000), np.float32)
        assert (convd.Client(sys.argv[1]).conv([[[[2]]]])(x) == 2).all()
        """
    for prefix, chunked in [([], 0), (unshare, 1)]:
        program = script(text, server.address, prefix=prefix)
        with program, ending(program):
            assert program.wait(PATIENCE) == 0
        assert server.metric("convd_requests_total", method="RunChunked") == chunked


def test_a_client_takes_only_the_connection_that_has_its_secret():
    with contextlib.ExitStack() as stack:

        def connect(request, first_packet):
            peer = stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
            peer.connect(f"\0convd-{request.socket_name}")
            if first_packet:
                peer.send(first_packet)

        def only_strangers(request):
            connect(request, b"")
            connect(request, bytes(16))

        def strangers_first(request):
            only_strangers(request)
            connect(request, request.secret)

        assert convd._local.connect("", only_strangers) is None
        convd._local.connect("", strangers_first).close()


def test_shared_memory_outlasts_an_engine_and_an_idle_connection(start):
    server = start("--max-connection-age=1")
    model = gain(server.client, 2)
    held = model(IMAGE)
    engine = server.freeze_engine()
    with ThreadPoolExecutor() as pool:
        call = pool.submit(model, 3 * IMAGE)
        wait_until(lambda: server.metric("convd_queue_requests") == 1)
        os.kill(engine, signal.SIGKILL)
        np.testing.assert_array_equal(call.result(), 6 * IMAGE)
    # The new engine could not pin the regions in use, so the server has the client connect anew.
    wait_until(
        lambda: (
            np.array_equal(model(IMAGE), held)
            and server.metric("convd_requests_total", method="ShareMemory") > 1
        )
    )
    wait_until(lambda: server.metric("convd_shared_bytes") == 0)
    assert is_shared(model(-IMAGE))
    np.testing.assert_array_equal(held, 2 * IMAGE)


def test_a_run_that_its_caller_leaves_is_cancelled_on_the_server(start):
    server = start()
    model = gain(server.client, 2)
    hasty = gain(convd.Client(server.address), 2)
    hasty(PIXELS)
    # Only now, since a busy machine may take longer than this to connect.
    connection = hasty._runner.connection
    connection.settings = dataclasses.replace(connection.settings, timeout=0.1)
    engine = server.freeze_engine()
    in_engine = [server.send(model, PIXELS) for _ in range(2)]

    def waiting(count):
        wait_until(lambda: server.metric("convd_queue_requests") == len(in_engine) + count)

    async def awaited_map():
        return await anext(convd.aio.Model(hasty).map([PIXELS]))

    for count, call in enumerate(
        [
            lambda: hasty(PIXELS),
            lambda: next(hasty.map([PIXELS])),
            lambda: asyncio.run(convd.aio.Model(hasty)(PIXELS)),
            lambda: asyncio.run(awaited_map()),
        ],
        1,
    ):
        with refused(Code.DEADLINE_EXCEEDED):
            call()
        wait_until(lambda n=count: server.metric("convd_requests_total", code="CANCELLED") == n)
        waiting(0)

    with ThreadPoolExecutor() as pool:
        calls = [pool.submit(model, PIXELS), pool.submit(list, model.map([PIXELS] * 3))]
        waiting(4)
        server.client.close()
        for call in calls:
            with refused(Code.CANCELLED, "closed"):
                call.result()
    waiting(0)
    os.kill(engine, signal.SIGCONT)


def test_a_server_that_stops_finishes_its_local_runs(start):
    server = start()
    model = gain(server.client, 2)
    model(IMAGE)
    engine = server.freeze_engine()
    with ThreadPoolExecutor() as pool:
        call = pool.submit(model, IMAGE)
        wait_until(lambda: server.metric("convd_queue_requests") == 1)
        server.process.terminate()
        wait_until(lambda: "stopping" in server.log)
        os.kill(engine, signal.SIGCONT)
        assert is_shared(call.result()) and np.array_equal(call.result(), 2 * IMAGE)
    assert server.process.wait(PATIENCE) == 0

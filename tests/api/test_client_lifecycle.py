"""The Python client under slow sources, cancellation, closing and forks."""

import asyncio
import contextlib
import itertools
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import convd
from harness import FULL, LARGE, PATIENCE, PIXELS, Code, ending, gain, refused, script, wait_until
from proxies import MARK, StallingProxy, serving

IMAGE, KERNEL = np.tile(MARK, (16, 8)), [[2]]


def results_of(server, kind, frames, **options):
    """Maps with a gain of 2, as a plain iterator whichever the kind of client and of source."""
    if kind == "threads":
        yield from gain(server.client, 2).map(frames, **options)
        return

    async def awaited_frames():
        while (frame := await asyncio.to_thread(next, frames, None)) is not None:
            yield frame

    with contextlib.closing(asyncio.new_event_loop()) as loop:
        run, client = loop.run_until_complete, convd.aio.Client(server.address)
        source = awaited_frames() if kind == "async source" else frames
        results = run(gain(client, 2)).map(source, **options)
        try:
            while (y := run(anext(results, None))) is not None:
                yield y
        finally:
            run(results.aclose())
            run(client.close())


each_map = pytest.mark.parametrize("kind", ["threads", "asyncio", "async source"])


@each_map
def test_map_yields_a_result_before_the_next_input_exists(server, kind):
    seen = threading.Semaphore(0)

    def camera():
        for index in range(3):
            yield index * PIXELS
            assert seen.acquire(timeout=PATIENCE)

    results = []
    for y in results_of(server, kind, camera()):
        results.append(y)
        seen.release()
    np.testing.assert_array_equal(results, [2 * index * PIXELS for index in range(3)])


@each_map
@pytest.mark.parametrize(
    ("eleventh", "error"),
    [
        (lambda: PIXELS.astype(np.float64), convd.Error),
        (lambda: PIXELS[0], convd.Error),
        (lambda: 1 / 0, ZeroDivisionError),
    ],
    ids=["refused by the client", "refused by the server", "raised by the source"],
)
def test_map_yields_the_results_before_an_error(server, kind, eleventh, error):
    frames = (eleventh() if index == 10 else index * PIXELS for index in range(20))
    results = results_of(server, kind, frames)
    for index in range(10):
        np.testing.assert_array_equal(next(results), 2 * index * PIXELS)
    with pytest.raises(error):
        next(results)


@each_map
@pytest.mark.parametrize("window", [1, 3])
def test_map_reads_no_further_than_its_window(server, kind, window):
    frames = (index * PIXELS for index in itertools.count())
    with contextlib.closing(results_of(server, kind, frames, window=window)) as results:
        np.testing.assert_array_equal(list(itertools.islice(results, 5))[-1], 2 * 4 * PIXELS)
    wait_until(lambda: not frames.gi_running)
    assert 5 <= next(frames).item(0) <= 4 + window


def test_a_map_outlives_those_that_read_parts_of_it(client):
    model = gain(client, 2)
    doubled = model.map((index * PIXELS for index in range(12)), window=2)
    results = [y for _ in range(3) for y in model.map(itertools.islice(doubled, 4))]
    np.testing.assert_array_equal(results, [4 * index * PIXELS for index in range(12)])


@pytest.fixture
def proxy(server):
    handler = StallingProxy(server)
    with serving(handler) as handler.address:
        yield handler


def test_break_cancels_the_rest_of_a_map(proxy):
    with convd.Client(proxy.address) as client:
        for y in gain(client, 2).map([0 * PIXELS, *[PIXELS] * 9], window=4):
            assert not y.any()
            wait_until(lambda: len(proxy.held) == 3)
            break
        wait_until(lambda: not proxy.held)


def test_break_cancels_large_groups_and_spares_another_map(proxy):
    """Such a group has a channel of its own, which is closed to cancel it."""
    stalls = np.tile(PIXELS, (1, 1, 64, 64))
    with convd.Client(proxy.address, retries=0) as client:
        model = gain(client, 2)
        other = model.map(itertools.repeat(0 * stalls + 3), window=8)
        for _ in range(3):
            assert (next(other) == 6).all()
            # The first result comes whichever way the runs are grouped, as a group has at most two.
            for y in model.map([0 * stalls] * 2 + [stalls] * 20, window=8):
                assert not y.any()
                wait_until(lambda: len(proxy.held) >= 3)
                break
            wait_until(lambda: not proxy.held)
        assert all((y == 6).all() for y in itertools.islice(other, 20))
        other.close()


def test_cancelling_a_task_cancels_its_map_or_convolve(proxy):
    async def cancel(work, calls):
        task = asyncio.ensure_future(work)
        await asyncio.to_thread(wait_until, lambda: len(proxy.held) == calls)
        task.cancel()
        await asyncio.to_thread(wait_until, lambda: not proxy.held)

    async def main():
        async with convd.aio.Client(proxy.address) as client:
            await cancel(anext((await gain(client, 2)).map(itertools.repeat(PIXELS), window=3)), 3)
            await cancel(client.convolve(IMAGE, KERNEL), 1)
            await cancel(client.convolve(IMAGE, KERNEL, tile=4), 6)

    asyncio.run(main())


@pytest.mark.parametrize(
    ("call", "held"),
    [("for y in results: pass", 3), ("client.convolve(image, [[2]], tile=4)", 6)],
    ids=["map", "convolve"],
)
def test_ctrl_c_cancels_the_calls_and_lets_the_program_end(proxy, call, held):
    program = script(
        f"""
        import itertools, signal, sys, numpy as np, convd
        signal.signal(signal.SIGINT, signal.default_int_handler)
        image = np.tile(np.float32([1, 2]), (16, 8))
        client = convd.Client(sys.argv[1])
        model, x = client.conv([[[[2]]]]), image[None, None]
        results = model.map(itertools.repeat(x), window=3)
        try:
            {call}
        except KeyboardInterrupt:
            sys.stdin.read()
            # Nor does a map that is left in the middle keep the program from ending.
            unfinished = model.map([0 * x, x])
            next(unfinished)
            sys.exit(3)
        """,
        proxy.address,
    )
    with program, ending(program):
        wait_until(lambda: len(proxy.held) == held)
        program.send_signal(signal.SIGINT)
        wait_until(lambda: not proxy.held)
        program.stdin.close()
        assert program.wait(PATIENCE) == 3


def test_close_ends_the_calls_in_flight_with_an_error(proxy):
    client = convd.Client(proxy.address)
    model = gain(client, 2)
    with ThreadPoolExecutor(4) as pool:
        calls = [
            pool.submit(model, PIXELS),
            pool.submit(model, LARGE),
            pool.submit(list, model.map([PIXELS] * 9, window=3)),
            pool.submit(client.convolve, IMAGE, KERNEL, tile=4),
        ]
        wait_until(lambda: len(proxy.held) == 1 + 1 + 3 + 6)
        client.close()
        for call in calls:
            with refused(Code.CANCELLED, "closed"):
                call.result()
    with refused(Code.FAILED_PRECONDITION, "closed"):
        model(PIXELS)


def test_close_ends_awaited_calls_with_an_error(proxy):
    async def main():
        async with convd.aio.Client(proxy.address) as client:
            call = asyncio.create_task((await gain(client, 2))(PIXELS))
            await asyncio.to_thread(wait_until, lambda: proxy.held)
        with refused(Code.CANCELLED, "closed"):
            await call

    asyncio.run(main())


def test_close_just_as_a_call_starts(server):
    """The token is fetched between the client's own check and grpcio's."""
    client = convd.Client(server.address, token=lambda: client.close() or "token")
    with refused(Code.CANCELLED, "closed"):
        client.devices()


@pytest.mark.parametrize("shared_memory", [True, False])
def test_the_child_of_a_fork_works_while_other_threads_are_in_calls(server, shared_memory):
    program = script(
        """
        import os, sys, threading, numpy as np, convd
        client = convd.Client(sys.argv[1], timeout=100, shared_memory=sys.argv[3] == "True")
        model, x = client.conv([[[[2]]]]), np.ones((1, 1, 4, 4), np.float32)
        calls = [
            lambda: model(x),
            lambda: np.stack(list(model.map([x] * 4))),
            lambda: client.convolve(x[0, 0], [[2]], tile=2),
        ]
        stop = threading.Event()
        threading.excepthook = lambda failure: (print(failure), os._exit(1))

        def repeat(call):
            while not stop.is_set():
                assert (call() == 2).all()

        assert all((call() == 2).all() for call in calls)
        threads = [threading.Thread(target=repeat, args=[call]) for call in calls]
        for thread in threads:
            thread.start()
        for _ in range(int(sys.argv[2])):
            if os.fork() == 0:
                assert all((call() == 2).all() for call in calls)
                client.close()
                with convd.Client(sys.argv[1]) as fresh:
                    assert fresh.devices()
                sys.exit()
            if os.wait()[1]:
                os._exit(1)
        stop.set()
        """,
        server.address,
        "300" if FULL else "5",
        str(shared_memory),
    )
    with program, ending(program):
        assert program.wait(PATIENCE * (10 if FULL else 1)) == 0


def test_a_fork_does_not_wait_for_stalled_calls_or_fail_them(start, server):
    stalled = start()
    gain(stalled.client, 2, name="double")
    engine = stalled.freeze_engine()
    program = script(
        """
        import asyncio, os, sys, numpy as np, convd
        stalled, healthy = sys.argv[1:]
        x, large = (np.ones((1, 1, size, size), np.float32) for size in (4, 1100))

        async def main():
            options = {"retries": 0, "shared_memory": False}
            model = convd.Client(stalled, **options).model("double")
            awaited = await convd.aio.Client(stalled, **options).model("double")
            calls = [lambda: model(x), lambda: model(large), lambda: list(model.map([x]))[0]]
            calls.append(lambda: convd.Client(stalled, retries=0).model("double")(x))
            results = asyncio.gather(awaited(x), *map(asyncio.to_thread, calls))
            await asyncio.to_thread(sys.stdin.read)
            if os.fork() == 0:
                doubled = convd.Client(healthy, timeout=100).conv([[[[2]]]]).map([x] * 9)
                os._exit(not all((y == 2).all() for y in doubled))
            assert os.wait()[1] == 0
            assert all((y == 2).all() for y in await results)

        asyncio.run(main())
        """,
        stalled.address,
        server.address,
    )
    with program, ending(program):
        wait_until(lambda: stalled.metric("convd_queued_runs_total") == 4 + 1)
        program.stdin.close()
        # Those by gRPC are sent again, and the one in shared memory is left alone.
        wait_until(lambda: stalled.metric("convd_queued_runs_total") == 2 * 4 + 1)
        os.kill(engine, signal.SIGCONT)
        assert program.wait(PATIENCE) == 0

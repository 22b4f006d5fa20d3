"""The Python client's map, asyncio, retries and balancing."""

import asyncio
import codecs
import itertools
import os
import pickle
import queue
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import convd
from convd import _grouper
from convd.v1 import service_pb2 as api
from harness import (
    LARGE,
    PATIENCE,
    PIXELS,
    ROOT,
    Code,
    certify,
    ending,
    floats,
    gain,
    refused,
    run_request,
    script,
    wait_until,
)


@pytest.fixture(params=["client", "wire_client"])
def client(server, request):
    return getattr(server, request.param)


def test_map_keeps_order_and_reads_only_a_window_ahead(client):
    read = 0

    def frames():
        nonlocal read
        frame = np.zeros_like(PIXELS)
        for read in itertools.count(1):
            frame[...] = read
            yield frame

    results = gain(client, 2).map(frames(), window=8)
    for index, y in zip(range(1, 100), results, strict=False):
        assert (y == 2 * index).all() and read < index + 8
    results.close()


def test_map_takes_dicts_and_stops_at_an_error(client):
    results = gain(client, 2).map([{"input": PIXELS}, PIXELS[0], PIXELS])
    np.testing.assert_array_equal(next(results)["output"], 2 * PIXELS)
    with refused(Code.INVALID_ARGUMENT, "input.shape"):
        next(results)
    with refused(Code.INVALID_ARGUMENT, "window"):
        next(gain(client, 2).map([PIXELS], window=0))


@pytest.mark.parametrize("source", [list, iter])
def test_map_takes_inputs_of_any_sizes(client, source):
    sizes = np.random.default_rng(0).choice([4, 90, 300, 1100], 40, p=[0.4, 0.3, 0.2, 0.1])
    frames = [LARGE[..., :size, :size] + index for index, size in enumerate(sizes)]
    for x, y in zip(frames, gain(client, 2).map(source(frames)), strict=True):
        assert np.array_equal(y, 2 * x)


@pytest.mark.parametrize("window", [1, 3, 8, 32])
def test_map_of_a_list_gives_every_result_before_a_bad_item(client, window):
    frames = [LARGE[..., :400, :400] + index for index in range(19)]
    results = gain(client, 2).map([*frames, PIXELS.astype(np.float64)], window=window)
    for x in frames:
        assert np.array_equal(next(results), 2 * x)
    with refused(Code.INVALID_ARGUMENT, "float64"):
        next(results)


def test_map_sends_what_is_waiting_in_one_message(start):
    server = start("--model-cache-count=1", "--max-message-bytes=100KiB")
    model = gain(server.wire_client, 2)
    gain(server.wire_client, 3)  # Evicts it.
    frames = [index * PIXELS for index in range(300)]
    np.testing.assert_array_equal(list(model.map(frames)), 2 * np.array(frames))
    assert server.metric("convd_requests_total", method="RunMany", code="OK") > 0
    assert server.metric("convd_requests_total", code="OK") < len(frames)
    # Each of these fits in a message, but no two do.
    frames = [LARGE[..., :150, :150] + index for index in range(40)]
    np.testing.assert_array_equal(list(model.map(frames)), 2 * np.array(frames))


def test_a_group_leaves_when_it_is_full_or_none_is_in_flight(monkeypatch):
    monkeypatch.setattr(_grouper, "_LONGEST_WAIT_SECONDS", 2 * PATIENCE)
    sent, replies = queue.SimpleQueue(), queue.SimpleQueue()
    grouper = _grouper.Grouper(lambda jobs: (sent.put(jobs), replies.get()), window=12)
    for group, size in [("a", 1), ("bcd", 1), ("ef", 3 << 20), ("g", 9 << 20)]:
        for job in group:
            grouper.put(job, size)
        assert sent.get(timeout=PATIENCE) == list(group)
    grouper.put("h", 1)
    grouper.put("i", 1)
    for _ in range(5):
        replies.put(None)
    assert sent.get(timeout=PATIENCE) == ["h", "i"]
    grouper.workers.stop()
    grouper.workers.join()


def test_each_run_of_a_message_has_its_own_outcome(start):
    server = start("--max-message-bytes=10KiB")
    model = server.client.conv([[[[2]]]], padding=18)  # Its output has 6,400 bytes.
    runs = [run_request(model, x) for x in (PIXELS, PIXELS[0], PIXELS)]
    first, bad, last = server.call("RunMany", api.RunManyRequest(runs=runs)).outcomes
    assert bad.error.code == Code.INVALID_ARGUMENT.value[0] and b"input.shape" in bad.error.message
    answered, past_the_limit = sorted([first, last], key=lambda outcome: outcome.resend)
    np.testing.assert_array_equal(floats(answered.response.outputs[0]), model(PIXELS))
    assert past_the_limit.resend
    for count in (0, 257):
        with refused(Code.INVALID_ARGUMENT, "1 to 256"):
            server.call("RunMany", api.RunManyRequest(runs=[{}] * count))


def test_clients_and_models_can_be_pickled(start, tmp_path):
    server = start("--model-cache-count=1")
    evicted, _ = gain(server.client, 2), gain(server.client, 3, name="triple")
    gain(server.client, 4)
    awaited = convd.aio.Client(server.address)
    things = [evicted, server.client, awaited, asyncio.run(awaited.model("triple"))]
    (tmp_path / "things").write_bytes(pickle.dumps(things))
    program = script(
        """
        import asyncio, multiprocessing, pickle, sys, numpy as np
        double, client, awaited, triple = pickle.load(open(sys.argv[1], "rb"))
        x = np.ones((1, 1, 4, 4), np.float32)
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert (np.array(pool.map(double, [x] * 9, chunksize=1)) == 2).all()
        assert (client.model("triple")(x) == asyncio.run(triple(x))).all()
        assert asyncio.run(awaited.models())[0].name == "triple"
        """,
        tmp_path / "things",
    )
    with program, ending(program):
        assert program.wait(PATIENCE) == 0
    # The pool's worker connected once, though each of its tasks brought a copy of the model.
    assert server.metric("convd_requests_total", method="ShareMemory") == 3


def test_the_package_has_the_version_of_the_release():
    assert convd.__version__ == (ROOT / "VERSION").read_text().strip()


def test_asyncio_has_every_call():
    def calls(thing):
        return {name for name in dir(thing) if not name.startswith("_")}

    awaited, blocking = convd.aio.Client("unix:/absent"), convd.Client("unix:/absent")
    assert calls(awaited) == calls(blocking)
    assert calls(awaited.signal) == calls(blocking.signal)
    assert calls(awaited.ndimage) == calls(blocking.ndimage)


def test_asyncio_has_scipys_functions(server):
    async def correlated():
        async with convd.aio.Client(server.address) as client:
            return await client.ndimage.correlate1d(np.float32([1, 2, 4]), [0, 1, 1])

    np.testing.assert_allclose(asyncio.run(correlated()), [3, 6, 8])


def test_asyncio(start):
    server = start("--model-cache-count=1")

    async def frames():
        for index in range(50):
            yield index * PIXELS

    async def main():
        async with convd.aio.Client(server.address, timeout=PATIENCE) as client:
            double = await gain(client, 2)
            await gain(client, 3)  # Evicts it.
            results = await asyncio.gather(*(double(index * PIXELS) for index in range(50)))
            expected = [2 * index * PIXELS for index in range(50)]
            np.testing.assert_array_equal(results, expected)
            np.testing.assert_array_equal([y async for y in double.map(frames())], expected)
            assert list(await double.run({"input": PIXELS})) == ["output"]
            assert (await double.explain(PIXELS.shape)).output_shape == PIXELS.shape
            with refused(Code.INVALID_ARGUMENT, "input.shape"):
                await double(PIXELS[0])

            # Cancelling a task takes its request out of the server's queue.
            engine = server.freeze_engine()
            tasks = []
            for count in range(1, 4):
                tasks.append(asyncio.create_task(double(PIXELS)))
                await asyncio.sleep(0)
                wait_until(lambda n=count: server.metric("convd_queue_requests") == n)
            tasks.pop().cancel()
            await asyncio.sleep(0)
            wait_until(lambda: server.metric("convd_queue_requests") == 2)
            os.kill(engine, signal.SIGCONT)
            np.testing.assert_array_equal(await asyncio.gather(*tasks), [2 * PIXELS] * 2)

    asyncio.run(main())


def test_credential_files_may_be_as_windows_saves_them(start, tmp_path):
    (cert, key), (other, _) = certify(tmp_path, "server"), certify(tmp_path, "other")
    token = tmp_path / "token"
    token.write_text("# For the tests.\r\nsecret-0123456789abcdef\r\n", "utf-8-sig")
    server = start(
        "--tls-cert", cert, "--tls-key", key, "--tls-client-ca", cert, "--token-file", token
    )

    def saved(name, *files):
        pems = (codecs.BOM_UTF8 + file.read_bytes().replace(b"\n", b"\r\n") for file in files)
        (tmp_path / name).write_bytes(b"".join(pems))
        return tmp_path / name

    tls = convd.Tls(ca=saved("ca", other, cert), cert=saved("cert", cert), key=saved("key", key))
    with convd.Client(server.address, tls=tls, token=token.read_text, retries=0) as client:
        assert client.models() == []
    other.write_text(cert.read_text(), "utf-16")
    with refused(Code.INVALID_ARGUMENT, str(other), "PEM", "UTF-8"):
        convd.Client(server.address, tls=convd.Tls(ca=other))


def test_calls_outlast_a_restart_of_the_server(start, tmp_path):
    address = f"unix:{tmp_path}/socket"
    first = start(listen=address)
    with convd.Client(address, retries=60) as client, ThreadPoolExecutor() as pool:
        model = gain(client, 2)
        first.process.kill()
        first.process.wait()
        run, upload = pool.submit(model, PIXELS), pool.submit(gain, client, 3)
        start(listen=address)
        np.testing.assert_array_equal(run.result(), 2 * PIXELS)
        np.testing.assert_array_equal(upload.result()(PIXELS), 3 * PIXELS)


def test_replicas_take_turns_and_each_gets_the_model(start):
    replicas = [start(), start()]
    with convd.Client("ipv4:" + ",".join(replica.address for replica in replicas)) as client:
        wait_until(
            lambda: (
                client.devices()
                and all(replica.metric("convd_requests_total") for replica in replicas)
            )
        )
        model = gain(client, 2)
        for _ in range(40):
            np.testing.assert_array_equal(model(PIXELS), 2 * PIXELS)
    assert min(replica.metric("convd_batch_requests_sum") for replica in replicas) >= 15

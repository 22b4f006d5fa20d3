"""Each way to call a model, timed and verified, for bench/ways.py."""

import asyncio
import itertools
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import convd
from convd.v1 import model_pb2 as pb
from convd.v1 import service_pb2 as api


@dataclass(frozen=True)
class Case:
    """A named model, inputs that take turns, and what their outputs must be close to."""

    model: convd.Model
    inputs: list[Any]
    expected: list[Any]
    tolerance: float  # Of each output's relative L2 error.
    window: int = 32


@dataclass(frozen=True)
class Timing:
    per_second: float
    median_us: float  # From one reply to the next.


class Stopwatch:
    """Numbers the calls for `seconds`, and keeps the last output of each input."""

    def __init__(self, case: Case, seconds: float) -> None:
        self._case, self._seconds = case, seconds
        self._times = [time.perf_counter()]
        self.outputs: dict[int, Any] = {}

    def turns(self) -> Iterator[int]:
        """The index of each input to send. Each is sent at least once."""
        count = len(self._case.inputs)
        for turn in itertools.count():
            if turn >= count and time.perf_counter() > self._times[0] + self._seconds:
                return
            yield turn % count

    def record(self, index: int, y: Any) -> None:
        self.outputs[index % len(self._case.inputs)] = y
        self._times.append(time.perf_counter())

    def timing(self) -> Timing:
        gaps = np.diff(self._times)
        return Timing(1 / float(gaps.mean()), 1e6 * statistics.median(gaps))


def verify(way: str, case: Case, outputs: dict[int, Any]) -> None:
    for index, expected in enumerate(case.expected):
        y = np.reshape(outputs[index], expected.shape)
        # Without BLAS, whose threads would go on spinning while the next way is timed.
        error = np.sqrt(np.square(y - expected).sum() / np.square(expected).sum())
        if not error <= case.tolerance:
            raise SystemExit(f"through {way}, output {index} of {case.model} errs by {error}")


def timed(way: str, case: Case, seconds: float, work: Callable[[Stopwatch], object]) -> Timing:
    """After a warm-up of half as long."""
    work(Stopwatch(case, seconds / 2))
    work(watch := Stopwatch(case, seconds))
    verify(way, case, watch.outputs)
    return watch.timing()


def one_by_one(way: str, case: Case, seconds: float, call: Callable[[Any], Any]) -> Timing:
    def work(watch: Stopwatch) -> None:
        for index in watch.turns():
            watch.record(index, call(case.inputs[index]))

    return timed(way, case, seconds, work)


@dataclass(frozen=True)
class Callers:
    """Each method times one way with a new client. It gives None if that way does not exist."""

    package: Path
    folder: Path
    address: str
    shared_memory: bool
    seconds: float

    def python_call(self, case: Case) -> Timing:
        with self._client() as client:
            return one_by_one("Python", case, self.seconds, client.model(str(case.model.name)))

    def python_map_of_list(self, case: Case) -> Timing:
        # Long enough that it never ends before the time does.
        inputs = case.inputs * int(1 + 100_000 * self.seconds / len(case.inputs))
        with self._client() as client:
            model = client.model(str(case.model.name))

            def work(watch: Stopwatch) -> None:
                results = model.map(inputs, window=case.window)
                for index, y in zip(watch.turns(), results, strict=False):
                    watch.record(index, y)

            return timed("map", case, self.seconds, work)

    def python_map_of_generator(self, case: Case) -> Timing:
        with self._client() as client:
            model = client.model(str(case.model.name))

            def work(watch: Stopwatch) -> None:
                inputs = (case.inputs[index] for index in watch.turns())
                for index, y in enumerate(model.map(inputs, window=case.window)):
                    watch.record(index, y)

            return timed("map", case, self.seconds, work)

    def python_asyncio_tasks(self, case: Case) -> Timing:
        client = convd.aio.Client(self.address, retries=0, shared_memory=self.shared_memory)
        model = asyncio.run(client.model(str(case.model.name)))

        async def work(watch: Stopwatch) -> None:
            turns = watch.turns()

            async def task() -> None:
                for index in turns:
                    watch.record(index, await model(case.inputs[index]))

            await asyncio.gather(*(task() for _ in range(case.window)))

        try:
            return timed("asyncio", case, self.seconds, lambda watch: asyncio.run(work(watch)))
        finally:
            asyncio.run(client.close())

    def go_call(self, case: Case) -> Timing:
        return self._program(["go-calls"], case, api.ModelRef(name=case.model.name), 0)

    def go_map(self, case: Case) -> Timing:
        return self._program(["go-calls"], case, api.ModelRef(name=case.model.name), case.window)

    def cxx_call(self, case: Case, verified: bool = True) -> Timing:
        return self._program(["wire", "calls"], case, api.ModelRef(id=case.model.id), 0, verified)

    def cxx_map(self, case: Case) -> Timing:
        return self._program(["wire", "calls"], case, api.ModelRef(id=case.model.id), case.window)

    def tritonclient(self, case: Case) -> Timing | None:
        try:
            import tritonclient.grpc as triton
        except (ImportError, RuntimeError):
            return None
        if self.shared_memory:
            return None
        with triton.InferenceServerClient(self.address) as client:

            def call(x: Any) -> Any:
                tensor = triton.InferInput(case.model.inputs[0], x.shape, "FP32")
                reply = client.infer(case.model.name, [tensor.set_data_from_numpy(x)])
                return reply.as_numpy(case.model.outputs[0])

            return one_by_one("tritonclient", case, self.seconds, call)

    def command_line(self, case: Case) -> Timing | None:
        if self.shared_memory:
            return None
        first = Case(case.model, case.inputs[:1], case.expected[:1], case.tolerance)
        x, y = self.folder / "x.npy", self.folder / "y.npy"
        np.save(x, first.inputs[0])
        command = [self.package / "bin/convd", "run", case.model.name, x, "-o", y]

        def call(_: Any) -> Any:
            subprocess.check_output([*map(str, command), "--server", self.address])
            return np.load(y)

        return one_by_one("the command line", first, self.seconds, call)

    def _client(self) -> convd.Client:
        return convd.Client(self.address, retries=0, shared_memory=self.shared_memory)

    def _program(
        self, words: list[str], case: Case, model: api.ModelRef, window: int, verified: bool = True
    ) -> Timing:
        message = api.RunManyRequest()
        for x in case.inputs:
            dtype = f"DATA_TYPE_{x.dtype.name.upper()}"
            tensor = pb.Tensor(dtype=dtype, shape=x.shape, data=x.tobytes())
            message.runs.add(model=model, inputs=[tensor])
        requests, replies = self.folder / "requests", self.folder / "replies"
        requests.write_bytes(message.SerializeToString())
        command = [self.package / "bin" / words[0], *words[1:], self.address, requests, replies]
        command += [window, self.seconds, "shared" if self.shared_memory else "tcp"]
        said = subprocess.check_output([*map(str, command)])
        if verified:
            outcomes = api.RunManyResponse.FromString(replies.read_bytes()).outcomes
            outputs = (np.frombuffer(one.response.outputs[0].data, np.float32) for one in outcomes)
            verify(words[0], case, dict(enumerate(outputs)))
        return Timing(*map(float, said.split()))


WAYS: dict[str, Callable[[Callers, Case], Timing | None]] = {
    "Python, call": Callers.python_call,
    "Python, map of a list": Callers.python_map_of_list,
    "Python, map of a generator": Callers.python_map_of_generator,
    "Python, asyncio tasks": Callers.python_asyncio_tasks,
    "Go, Run": Callers.go_call,
    "Go, Map": Callers.go_map,
    "C++, Run": Callers.cxx_call,
    "C++, Map": Callers.cxx_map,
    "tritonclient": Callers.tritonclient,
    "convd run": Callers.command_line,
}

"""The client for asyncio. Its arguments and results are those of `convd.Client`.

Running a model takes no thread, unless it is sent in chunks. Those runs and the rarer calls borrow
one from the event loop. Cancelling a task cancels its calls.
"""

import asyncio
import collections
import contextlib
import functools
import itertools
from collections.abc import AsyncIterable, AsyncIterator, Callable, Coroutine, Iterable
from types import SimpleNamespace
from typing import Any, ParamSpec, TypeVar

from numpy.typing import ArrayLike

from convd import _cancellation as cancellation
from convd import _client, _model
from convd import _copies as copies
from convd import _run_chunks as chunks
from convd._async_pipeline import pipeline
from convd._connection import DEFAULT_RETRIES
from convd._credentials import Tls, Token
from convd._errors import Error
from convd._local import Link, LocalRun
from convd._run_messages import RunRequest, RunResponse
from convd._sender import Sender
from convd._tensors import Array, total_bytes

__all__ = ["Client", "Model"]

_P = ParamSpec("_P")
_T = TypeVar("_T")


def _threaded(call: Callable[_P, _T]) -> Callable[_P, Coroutine[Any, Any, _T]]:
    @functools.wraps(call)
    async def threaded(*args: _P.args, **kwargs: _P.kwargs) -> _T:
        scope = cancellation.CancelScope()
        try:
            return await asyncio.to_thread(lambda: scope.run(call, *args, **kwargs))
        finally:
            scope.cancel()

    return threaded


def _giving_model(call: Callable[_P, _model.Model]) -> Callable[_P, Coroutine[Any, Any, "Model"]]:
    @functools.wraps(call)
    def wrapped(*args: _P.args, **kwargs: _P.kwargs) -> Model:
        return Model(call(*args, **kwargs))

    return _threaded(wrapped)


def _promise(deadline: float | None) -> tuple[asyncio.Future[Any], Callable[[object], None]]:
    """A future, and a function that gives it its result from any thread.

    At the deadline, the result is the error that says so.
    """
    loop = asyncio.get_running_loop()
    future = loop.create_future()

    def resolve(result: object) -> None:
        if not future.done():
            future.set_result(result)

    def deliver(result: object) -> None:
        with contextlib.suppress(RuntimeError):  # The loop may have closed since.
            loop.call_soon_threadsafe(resolve, result)

    if deadline is not None:
        timer = loop.call_later(
            cancellation.left(deadline), lambda: resolve(cancellation.deadline_exceeded())
        )
        future.add_done_callback(lambda _: timer.cancel())
    return future, deliver


class Model:
    """A `convd.Model` whose calls are awaited."""

    def __init__(self, model: _model.Model) -> None:
        self._model = model
        self.id, self.name = model.id, model.name
        self.inputs, self.outputs = model.inputs, model.outputs
        self.explain = _threaded(model.explain)
        self.tune = _threaded(model.tune)
        self.profile = _threaded(model.profile)

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self._model,)

    async def __call__(self, x: ArrayLike) -> Array:
        return _model.only_output(await self._send(x))

    async def run(self, inputs: _model.Inputs) -> dict[str, Array]:
        return (await self._send(inputs)).arrays()

    async def map(
        self,
        inputs: Iterable[_model.Inputs] | AsyncIterable[_model.Inputs],
        *,
        window: int = _model.WINDOW,
    ) -> AsyncIterator[Any]:
        """As `convd.Model.map`, for `async for`."""
        _model.check_window(window)
        runner = self._model._runner
        sender = Sender(runner, window, inputs_last=_model.items_last(inputs), may_wait=False)
        named: collections.deque[bool] = collections.deque()

        def start(x: _model.Inputs) -> asyncio.Future[Any]:
            arrays, deadline = self._model._arrays(x), runner.connection.deadline()
            future, deliver = _promise(deadline)
            named.append(any(arrays))
            sender.submit(arrays, deadline, deliver)
            return future

        async with contextlib.aclosing(pipeline(start, inputs, window)) as results:
            with sender:
                async for result in results:
                    if isinstance(result, BaseException):
                        raise result
                    yield _model.outputs_like(named.popleft(), result)

    async def _send(self, x: _model.Inputs) -> RunResponse:
        """Copies the inputs before it first waits."""
        runner, inputs = self._model._runner, self._model._arrays(x)
        connection = runner.connection
        deadline = connection.deadline()
        if connection.may_link():
            future, deliver = _promise(deadline)

            def stage(link: Link | None, patience: float) -> tuple[Link, LocalRun] | None:
                run = link and link.stage(runner.model, inputs, deliver, patience)
                return (link, run) if link and run else None

            try:
                if not (staged := stage(connection.open_link(), 0)):
                    # A new link or region takes a wait for the server, and so a thread.
                    inputs = copies.snapshot(inputs)
                    staged = await _threaded(
                        lambda: stage(connection.link(deadline), cancellation.left(deadline))
                    )()
                if staged:
                    link, run = staged
                    inputs = run.inputs
                    future.add_done_callback(lambda _: link.cancel(run))
                    link.start(run)
                    if response := runner.settle(await future):
                        return response
            finally:
                future.cancel()
        return await self._send_by_grpc(inputs, deadline)

    async def _send_by_grpc(self, inputs: dict[str, Array], deadline: float | None) -> RunResponse:
        runner, size = self._model._runner, total_bytes(inputs)
        if size >= chunks.SMALLEST_BYTES:
            return await _threaded(runner.run_by_grpc)(copies.snapshot(inputs), deadline)
        request, misses = RunRequest(runner.model, inputs), itertools.count(1)
        while True:
            try:
                return await runner.connection.call_async(
                    "Run", request, RunResponse, deadline, size
                )
            except Error as error:
                uploads = runner.uploads_after(error, next(misses))
            await _threaded(runner.upload_again)(request, uploads)


def _threaded_methods(owner: object) -> SimpleNamespace:
    names = (name for name in dir(owner) if not name.startswith("_"))
    return SimpleNamespace(**{name: _threaded(getattr(owner, name)) for name in names})


class Client:
    """A `convd.Client` whose calls are awaited."""

    def __init__(
        self,
        address: str = "127.0.0.1:50051",
        *,
        timeout: float | None = None,
        retries: int = DEFAULT_RETRIES,
        tls: Tls | None = None,
        token: Token = None,
        shared_memory: bool = True,
    ) -> None:
        options: dict[str, Any] = {
            "timeout": timeout,
            "retries": retries,
            "tls": tls,
            "token": token,
        }
        self.__setstate__(_client.Client(address, shared_memory=shared_memory, **options))

    def __getstate__(self) -> _client.Client:
        return self._client

    def __setstate__(self, client: _client.Client) -> None:
        self._client = client
        self.conv = _giving_model(client.conv)
        self.fully_connected = _giving_model(client.fully_connected)
        self.create_model = _giving_model(client.create_model)
        self.load_onnx = _giving_model(client.load_onnx)
        self.model = _giving_model(client.model)
        self.convert_fully_connected_weights = _threaded(client.convert_fully_connected_weights)
        self.convolve = _threaded(client.convolve)
        self.correlate = _threaded(client.correlate)
        self.richardson_lucy = _threaded(client.richardson_lucy)
        self.signal = _threaded_methods(client.signal)
        self.ndimage = _threaded_methods(client.ndimage)
        self.models = _threaded(client.models)
        self.delete_model = _threaded(client.delete_model)
        self.devices = _threaded(client.devices)
        self.close = _threaded(client.close)

    async def __aenter__(self) -> "Client":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

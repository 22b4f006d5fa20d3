"""The client for asyncio. Its arguments and results are those of `convd.Client`.

Running a model takes no thread. The rarer calls borrow one from the event loop. Cancelling a task
cancels its calls.
"""

import asyncio
import contextlib
import functools
import itertools
from collections.abc import AsyncIterable, AsyncIterator, Callable, Coroutine, Iterable
from typing import Any, ParamSpec, TypeVar

from numpy.typing import ArrayLike

from convd import _client, _model
from convd._async_pipeline import pipeline
from convd._cancellation import CancelScope
from convd._connection import DEFAULT_RETRIES
from convd._credentials import Tls, Token
from convd._errors import Error
from convd._run_messages import RunRequest, RunResponse
from convd._tensors import Array

__all__ = ["Client", "Model"]

_P = ParamSpec("_P")
_T = TypeVar("_T")


def _threaded(call: Callable[_P, _T]) -> Callable[_P, Coroutine[Any, Any, _T]]:
    @functools.wraps(call)
    async def threaded(*args: _P.args, **kwargs: _P.kwargs) -> _T:
        scope = CancelScope()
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


class Model:
    """A `convd.Model` whose calls are awaited."""

    def __init__(self, model: _model.Model) -> None:
        self._model = model
        self.id, self.name = model.id, model.name
        self.inputs, self.outputs = model.inputs, model.outputs
        self.explain = _threaded(model.explain)
        self.tune = _threaded(model.tune)
        self.profile = _threaded(model.profile)

    async def __call__(self, x: ArrayLike) -> Array:
        return _model.only_output(await self._send(self._model._request(x)))

    async def run(self, inputs: _model.Inputs) -> dict[str, Array]:
        return (await self._send(self._model._request(inputs))).arrays()

    async def map(
        self,
        inputs: Iterable[_model.Inputs] | AsyncIterable[_model.Inputs],
        *,
        window: int = _model.WINDOW,
    ) -> AsyncIterator[Any]:
        """As `convd.Model.map`, for `async for`."""
        _model.check_window(window)

        async def finish(request: RunRequest) -> Any:
            return _model.outputs_like(request, await self._send(request))

        results = pipeline(lambda x: finish(self._model._request(x)), inputs, window)
        async with contextlib.aclosing(results):
            async for result in results:
                yield result

    async def _send(self, request: RunRequest) -> RunResponse:
        misses = itertools.count(1)
        while True:
            try:
                return await self._model._connection.call_async("Run", request, RunResponse)
            except Error as error:
                uploads = self._model._uploads_after(error, next(misses))
            await _threaded(self._model._upload_again)(request, uploads)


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
    ) -> None:
        client = _client.Client(address, timeout=timeout, retries=retries, tls=tls, token=token)
        self.conv = _giving_model(client.conv)
        self.fully_connected = _giving_model(client.fully_connected)
        self.create_model = _giving_model(client.create_model)
        self.load_onnx = _giving_model(client.load_onnx)
        self.model = _giving_model(client.model)
        self.convert_fully_connected_weights = _threaded(client.convert_fully_connected_weights)
        self.convolve = _threaded(client.convolve)
        self.correlate = _threaded(client.correlate)
        self.models = _threaded(client.models)
        self.delete_model = _threaded(client.delete_model)
        self.devices = _threaded(client.devices)
        self.close = _threaded(client.close)

    async def __aenter__(self) -> "Client":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

"""`Pipeline` for asyncio: a task takes the place of its reader."""

import asyncio
import contextlib
import queue
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Iterable
from concurrent.futures import Future
from typing import Any, TypeVar

import numpy as np

from convd._pipeline import SOURCE_GRACE_SECONDS, start_thread

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_END = object()


async def pipeline(
    start: Callable[[_Item], asyncio.Future[_Result]],
    items: Iterable[_Item] | AsyncIterable[_Item],
    window: int,
) -> AsyncGenerator[_Result, None]:
    """Yields the result of `start(item)` for each item, in order. Closing it cancels the rest.

    `start` is called before the next item is read, which is at most `window` ahead.
    """
    tasks: asyncio.Queue[asyncio.Future[_Result] | None] = asyncio.Queue()
    room = asyncio.Semaphore(window - 1)

    async def read() -> None:
        try:
            async with contextlib.aclosing(_each(items)) as source:
                async for item in source:
                    tasks.put_nowait(start(item))
                    await room.acquire()
        finally:
            tasks.put_nowait(None)

    reader = asyncio.create_task(read())
    try:
        while task := await tasks.get():
            yield await task
            room.release()
        await reader  # Raises what the source or `start` raised.
    finally:
        queued = (tasks.get_nowait() for _ in range(tasks.qsize()))
        unfinished: list[asyncio.Future[Any]] = [reader, *filter(None, queued)]
        for other in unfinished:
            other.cancel()
        await asyncio.gather(*unfinished, return_exceptions=True)


async def _each(items: Iterable[_Item] | AsyncIterable[_Item]) -> AsyncGenerator[_Item, None]:
    if isinstance(items, AsyncIterable):
        async for item in items:
            yield item
    elif isinstance(items, list | tuple | np.ndarray):
        for item in items:
            yield item
    else:  # It may block, which would stop the event loop and so hold back every result.
        async with contextlib.aclosing(_each_from_thread(items)) as source:
            async for item in source:
                yield item


async def _each_from_thread(items: Iterable[_Item]) -> AsyncGenerator[_Item, None]:
    """Has a thread of its own, because `asyncio.run` would wait for one of the loop's."""
    iterator = iter(items)
    requests: queue.SimpleQueue[Future[Any] | None] = queue.SimpleQueue()

    def read() -> None:
        while request := requests.get():
            try:
                if request.set_running_or_notify_cancel():
                    request.set_result(next(iterator, _END))
            except BaseException as error:
                request.set_exception(error)

    reader = start_thread(read)
    try:
        while True:
            requests.put(request := Future[Any]())
            if (item := await asyncio.wrap_future(request)) is _END:
                return
            yield item
    finally:
        requests.put(None)
        await asyncio.to_thread(reader.join, SOURCE_GRACE_SECONDS)

"""Applies a function to a stream of items on several threads, for `map` and `convolve`."""

import contextvars
import queue
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Generic, TypeVar

from convd._cancellation import CancelScope, Outcome

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

# How long a pipeline that stops waits for its source to finish the item that it is making. The
# caller may go on to use the source, and a generator cannot be entered twice.
SOURCE_GRACE_SECONDS = 0.5


def start_thread(work: Callable[[], object]) -> threading.Thread:
    """The thread has the caller's context variables, and does not keep the program from ending."""
    run = contextvars.copy_context().run
    thread = threading.Thread(target=run, args=(work,), name="convd", daemon=True)
    thread.start()
    return thread


class Pipeline(Generic[_Item, _Result]):
    """Yields `function(item)` for each item, in order. Leaving the `with` block cancels the rest.

    A reader thread takes items from the source, at most `window` ahead of the consumer, and hands
    each to a worker thread. The consumer waits for nothing but the oldest result, so a source
    that blocks delays no result. An exception, of the source or of the function, is raised in its
    place in the order.
    """

    def __init__(
        self, function: Callable[[_Item], _Result], items: Iterable[_Item], window: int
    ) -> None:
        self._function = function
        self._items = items
        self._window = window
        self._scope = CancelScope()
        self._reader: threading.Thread | None = None
        self._workers: list[threading.Thread] = []
        self._idle_workers = threading.Semaphore(0)
        # None ends the jobs and the outcomes. Each entry of `_room` lets one more item be read.
        self._jobs: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._outcomes: queue.SimpleQueue[Outcome[_Result] | None] = queue.SimpleQueue()
        self._room: queue.SimpleQueue[None] = queue.SimpleQueue()

    def __enter__(self) -> "Pipeline[_Item, _Result]":
        return self

    def __iter__(self) -> Iterator[_Result]:
        self._reader = start_thread(self._read)
        while outcome := self._outcomes.get():
            yield outcome.wait()
            self._room.put(None)

    def __exit__(self, *_: object) -> None:
        if sys.is_finalizing():  # The threads are frozen, and may hold grpcio's locks.
            return
        self._scope.cancel()
        self._room.put(None)
        self._jobs.put(None)
        # The garbage collector may close an abandoned `map` on the reader itself.
        if self._reader and self._reader is not threading.current_thread():
            self._reader.join(SOURCE_GRACE_SECONDS)

    def join(self) -> None:
        """After the `with` block, waits until no call of the function is running."""
        for worker in self._workers:
            worker.join()

    def _read(self) -> None:
        try:
            for count, item in enumerate(self._items, 1):
                if not self._scope.cancelled:
                    self._submit(item)
                if count >= self._window:
                    self._room.get()
                if self._scope.cancelled:
                    return
        except BaseException as error:
            failure = Outcome[_Result]()
            failure.fail(error)
            self._outcomes.put(failure)
        finally:
            self._outcomes.put(None)

    def _submit(self, item: _Item) -> None:
        if not self._idle_workers.acquire(blocking=False):
            self._workers.append(start_thread(lambda: self._scope.run(self._work)))
        outcome = Outcome[_Result]()
        self._jobs.put(lambda: outcome.produce(lambda: self._function(item)))
        self._outcomes.put(outcome)

    def _work(self) -> None:
        while job := self._jobs.get():
            job()
            self._idle_workers.release()
        self._jobs.put(None)  # For the next worker.

"""The threads of `map` and `convolve`: one that reads a stream of items, and a few workers."""

import contextvars
import functools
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


class Workers(Generic[_Item]):
    """Up to `most` threads, started as they are needed, that call `work` with each job in turn.

    `work` runs in a scope that `stop` cancels, and must not raise. Any thread may put a job.
    """

    def __init__(self, work: Callable[[_Item], object], most: int) -> None:
        self._work = work
        self._most = most
        self._scope = CancelScope()
        self._context = contextvars.copy_context()
        self._threads: list[threading.Thread] = []
        self._idle: list[None] = []  # An entry for each worker that no job has been put for.
        self._jobs: queue.SimpleQueue[_Item | None] = queue.SimpleQueue()  # None ends them.

    @property
    def stopped(self) -> bool:
        return self._scope.cancelled

    def put(self, job: _Item) -> None:
        if self.stopped:
            return
        self._jobs.put(job)
        try:
            self._idle.pop()
        except IndexError:
            if len(self._threads) < self._most:
                serve = functools.partial(self._scope.run, self._serve)
                self._threads.append(self._context.copy().run(start_thread, serve))

    def stop(self) -> None:
        if not sys.is_finalizing():  # The threads would be frozen, and may hold grpcio's locks.
            self._scope.cancel()
            self._jobs.put(None)

    def join(self) -> None:
        """After `stop`, waits until no call of `work` is running."""
        for thread in self._threads:
            thread.join()

    def _serve(self) -> None:
        while (job := self._jobs.get()) is not None and not self.stopped:
            self._work(job)
            del job  # Its arrays would stay alive while the worker waits.
            if self._jobs.empty():
                self._idle.append(None)
        self._jobs.put(None)  # For the next worker.


class Pipeline(Generic[_Item, _Result]):
    """Starts work on each item, and yields the results in order, within a `with` block.

    A reader thread takes items from the source, at most `window` ahead of the consumer, and calls
    `start` with each. The consumer waits for nothing but the oldest result, so a source that
    blocks delays no result. An exception, of the source or of the work, is raised in its place in
    the order. `start` may leave work for `flush`, which is called before the reader waits for the
    consumer, and at the end. It must not raise.
    """

    def __init__(
        self,
        start: Callable[[_Item], Outcome[_Result]],
        flush: Callable[[], object],
        items: Iterable[_Item],
        window: int,
    ) -> None:
        self._start = start
        self._flush = flush
        self._items = items
        self._window = window
        self._stopped = False
        self._reader: threading.Thread | None = None
        # None ends the outcomes. Each entry of `_room` lets one more item be read.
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
        self._stopped = True
        self._room.put(None)
        # The garbage collector may close an abandoned `map` on the reader itself.
        is_reader = self._reader is threading.current_thread()
        if self._reader and not is_reader and not sys.is_finalizing():
            self._reader.join(SOURCE_GRACE_SECONDS)

    def _read(self) -> None:
        try:
            for count, item in enumerate(self._items, 1):
                if not self._stopped:
                    self._outcomes.put(self._start(item))
                if count >= self._window:
                    if self._room.empty():
                        self._flush()
                    self._room.get()
                if self._stopped:
                    return
        except BaseException as error:
            failure = Outcome[_Result]()
            failure.put(error)
            self._outcomes.put(failure)
        finally:
            self._flush()
            self._outcomes.put(None)

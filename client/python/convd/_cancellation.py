"""Lets one thread cancel the calls and pauses of others.

Work runs in any number of nested scopes, which a context variable lists. Whatever blocks says
how to interrupt it, with `on_cancel`. Nothing here takes a lock, because Ctrl-C can leave a lock
of `threading` or of grpcio held. For the same reason, the user's thread waits only on a
`SimpleQueue`.
"""

import _thread
import contextlib
import contextvars
import math
import queue
import time
from collections.abc import Callable, Iterator
from threading import TIMEOUT_MAX
from typing import Generic, ParamSpec, TypeVar

import grpc

from convd._errors import Error

_P = ParamSpec("_P")
_T = TypeVar("_T")

_scopes: contextvars.ContextVar[tuple["CancelScope", ...]] = contextvars.ContextVar(
    "convd_cancel_scopes", default=()
)


class CancelScope:
    """Work that is cancelled together. Safe to share between threads."""

    def __init__(self) -> None:
        self.cancelled = False
        self._interrupts: set[Callable[[], object]] = set()

    def cancel(self) -> None:
        self.cancelled = True
        for interrupt in self._interrupts.copy():
            interrupt()

    def run(self, work: Callable[_P, _T], /, *args: _P.args, **kwargs: _P.kwargs) -> _T:
        """Calls `work` in this scope, and in those of the caller."""
        outer = _scopes.set((*_scopes.get(), self))
        try:
            return work(*args, **kwargs)
        finally:
            _scopes.reset(outer)


def in_scope() -> bool:
    """Whether another thread can cancel the current work."""
    return bool(_scopes.get())


def raise_if_cancelled() -> None:
    if any(scope.cancelled for scope in _scopes.get()):
        raise Error(grpc.StatusCode.CANCELLED, "the call was cancelled")


@contextlib.contextmanager
def on_cancel(interrupt: Callable[[], object]) -> Iterator[None]:
    """Calls `interrupt`, perhaps twice, if a current scope is cancelled before the block ends."""
    scopes = _scopes.get()
    try:
        for scope in scopes:
            scope._interrupts.add(interrupt)
            if scope.cancelled:
                interrupt()
        yield
    finally:
        for scope in scopes:
            scope._interrupts.discard(interrupt)


def sleep(seconds: float) -> None:
    """As `time.sleep`, but returns early if a current scope is cancelled."""
    woken: queue.SimpleQueue[None] = queue.SimpleQueue()
    with on_cancel(lambda: woken.put(None)), contextlib.suppress(queue.Empty):
        woken.get(timeout=seconds)


def left(deadline: float | None) -> float:
    """The seconds until a time of `time.monotonic`."""
    return math.inf if deadline is None else deadline - time.monotonic()


def deadline_exceeded() -> Error:
    return Error(grpc.StatusCode.DEADLINE_EXCEEDED, "Deadline Exceeded")


class Outcome(Generic[_T]):
    """Carries a result or an exception from one thread to another. The first one put counts."""

    def __init__(self, deadline: float | None = None) -> None:
        self._deadline = deadline
        self._queue: queue.SimpleQueue[_T | BaseException] = queue.SimpleQueue()

    def put(self, result: _T | BaseException) -> None:
        self._queue.put(result)

    def produce(self, work: Callable[[], _T]) -> None:
        try:
            self.put(work())
        except BaseException as error:
            self.put(error)

    def take(self) -> _T | BaseException:
        seconds = left(self._deadline)
        try:
            return self._queue.get(timeout=max(seconds, 0) if seconds < TIMEOUT_MAX else None)
        except queue.Empty:
            raise deadline_exceeded() from None

    def wait(self) -> _T:
        """As `take`, but an exception is raised."""
        result = self.take()
        if isinstance(result, BaseException):
            raise result
        return result


def run_in_thread(work: Callable[[], _T]) -> _T:
    """Keeps `work` out of the reach of Ctrl-C, which cancels it instead."""
    scope, outcome = CancelScope(), Outcome[_T]()
    context = contextvars.copy_context()
    try:
        _thread.start_new_thread(lambda: context.run(scope.run, lambda: outcome.produce(work)), ())
        return outcome.wait()
    except BaseException:
        scope.cancel()
        raise

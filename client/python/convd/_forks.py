"""Keeps calls out of gRPC while the process forks.

gRPC resets its state for the child only if no thread is inside it, and a call in flight keeps one
there. Otherwise the child may hang or abort. So a fork holds back new calls and waits for those in
flight. It interrupts any that take too long, which are then sent again.

As in `_cancellation`, nothing here takes a lock that Ctrl-C could leave held.
"""

import os
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

_T = TypeVar("_T")

_FIRST_GRACE_SECONDS = 1.0
_POLL_SECONDS = 0.005
# Before an interrupted call is sent again, so that a pool of processes interrupts it only once.
RESEND_SECONDS = 0.5

# A fork holds it, so what is done under it is never half done in the child. Hold it briefly.
between_forks = threading.RLock()

_forks: list[None] = []  # An entry for each fork in progress.
_latest = [object()]  # Replaced before and after each fork.
_in_flight: dict[object, "ForkGuard"] = {}  # By a key for each attempt.


class Watch:
    """Tells whether the process has forked since the watch was made."""

    def __init__(self) -> None:
        self._latest, self._start = _latest, _latest[0]

    def has_forked(self) -> bool:
        return self._latest[0] is not self._start


class ForkGuard:
    """All attempts of one call enter gRPC through it. `interrupt` must end the one in flight."""

    def __init__(self, interrupt: Callable[[], object]) -> None:
        self.interrupted = False  # Whether a fork ended the last attempt.
        self._interrupt = interrupt
        self._grace = _FIRST_GRACE_SECONDS

    def run(self, blocking_call: Callable[[], _T]) -> _T:
        key = object()
        try:
            self._enter(key)
            return blocking_call()
        finally:
            _in_flight.pop(key, None)

    def start(self, start_call: Callable[[], Any]) -> Any:
        """For a future or a stream, which stays in flight until gRPC says that it is done."""
        key = object()
        try:
            self._enter(key)
            call = start_call()
            call.add_done_callback(lambda _: _in_flight.pop(key, None))
            return call
        except BaseException:
            _in_flight.pop(key, None)
            raise

    def _enter(self, key: object) -> None:
        if self.interrupted:  # Frequent forks must not keep a long call from ever finishing.
            self._grace *= 2
        self.interrupted = False
        while True:
            # A call and a fork each announce themselves first, so at least one sees the other.
            _in_flight[key] = self
            if not _forks:
                return
            del _in_flight[key]
            while _forks:
                time.sleep(_POLL_SECONDS)


def _wait_for_calls(seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while _in_flight and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)


def _before_fork() -> None:
    _forks.append(None)
    _latest[0] = object()
    _wait_for_calls(max((guard._grace for guard in _in_flight.copy().values()), default=0))
    overdue = _in_flight.copy().values()
    for guard in overdue:
        guard.interrupted = True
    for interrupt in {guard._interrupt for guard in overdue}:
        interrupt()
    _wait_for_calls(_FIRST_GRACE_SECONDS)


def _after_fork_in_parent() -> None:
    _latest[0] = object()
    _forks.pop()


def _after_fork_in_child() -> None:
    _forks.clear()
    _in_flight.clear()


if hasattr(os, "register_at_fork"):  # Windows has no fork.
    # Registered first, so that it is taken last. These run no Python that Ctrl-C could interrupt.
    os.register_at_fork(
        before=between_forks.acquire,
        after_in_parent=between_forks.release,
        after_in_child=between_forks.release,
    )
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=_after_fork_in_parent,
        after_in_child=_after_fork_in_child,
    )

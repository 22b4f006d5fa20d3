"""Joins the runs of a `map` into groups, since a call of grpcio costs as much as many runs."""

import contextlib
import queue
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from convd._pipeline import Workers

_Job = TypeVar("_Job")

_THREADS = 8
_GROUPS_IN_A_WINDOW = 4  # So that some travel while others are made or computed.
_MOST_JOBS, _MOST_BYTES = 64, 8 << 20
_LONGEST_WAIT_SECONDS = 0.004


@dataclass(eq=False)
class _Group(Generic[_Job]):
    jobs: list[_Job] = field(default_factory=list)
    size: int = 0
    closed: queue.SimpleQueue[None] = field(default_factory=queue.SimpleQueue)


class Grouper(Generic[_Job]):
    """Calls `send` with each group, on one of a few workers. Any thread may put a job.

    A job is sent at once if no group is in flight. Otherwise it joins the open group. That is sent
    when it is full, when no other is in flight any more, or after a few milliseconds.
    """

    def __init__(self, send: Callable[[list[_Job]], object], window: int) -> None:
        self.workers = Workers(self._serve, _THREADS)
        self._send = send
        self._most_jobs = min(window // _GROUPS_IN_A_WINDOW, _MOST_JOBS)
        self._lock = threading.Lock()  # For the next two, and for the open group's fields.
        self._open: _Group[_Job] | None = None
        self._in_flight = 0

    def put(self, job: _Job, size: int) -> None:
        with self._lock:
            group = self._open = self._open or _Group()
            group.jobs.append(job)
            group.size += size
            is_new = len(group.jobs) == 1
            if len(group.jobs) >= self._most_jobs or group.size + size > _MOST_BYTES:
                self._close()
        if is_new:
            self.workers.put(group)

    def _close(self) -> None:
        """Needs the lock."""
        if self._open:
            self._in_flight += 1
            self._open.closed.put(None)
            self._open = None

    def _serve(self, group: _Group[_Job]) -> None:
        if self._in_flight:
            with contextlib.suppress(queue.Empty):
                group.closed.get(timeout=_LONGEST_WAIT_SECONDS)
        with self._lock:
            if self._open is group:
                self._close()
        self._send(group.jobs)
        with self._lock:
            self._in_flight -= 1
            if not self._in_flight:
                self._close()

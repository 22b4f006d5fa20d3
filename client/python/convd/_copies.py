"""Copies of large arrays, made without the GIL and on several threads."""

import ctypes
import functools
import itertools
import os
import queue
import threading
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from convd import _tensors as tensors
from convd._tensors import Array

# For less, waking a thread and passing it the GIL cost more than it saves.
_BYTES_FOR_A_THREAD = 1536 << 10
SPLIT_BYTES = 2 * _BYTES_FOR_A_THREAD  # One thread copies a smaller array.
_MOST_THREADS = 8  # More do not copy faster: the memory's bandwidth is spent.
_PIECES_FOR_A_THREAD = 3  # At most. Threads that wake late take fewer.
_LARGEST_COPY_WITH_GIL = 256 << 10

_new_bytes = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_char_p, ctypes.c_ssize_t)(
    ("PyBytes_FromStringAndSize", ctypes.pythonapi)
)
_view_of = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_char_p, ctypes.c_ssize_t, ctypes.c_int)(
    ("PyMemoryView_FromMemory", ctypes.pythonapi)
)
_WRITABLE = 0x200  # PyBUF_WRITE


_Jobs = queue.SimpleQueue[Callable[[], None]]


def _help(jobs: _Jobs) -> None:
    while True:
        jobs.get()()


@functools.cache
def _helpers(pid: int) -> list[_Jobs]:
    """The queues of threads that last as long as the process. The child of a fork has none yet.

    Each has a queue of its own, since those that wait on one queue wake one after another.
    """
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    queues = [_Jobs() for _ in range(min(cores, _MOST_THREADS) - 1)]
    for jobs in queues:
        threading.Thread(target=_help, args=(jobs,), name="convd-copy", daemon=True).start()
    return queues


def copy(target: Array, source: Array) -> None:
    """`target` is dense, and has the shape of `source`, which may have any layout."""
    if source.nbytes < SPLIT_BYTES:
        target[...] = source
        return
    helpers = _helpers_for(source.nbytes)
    threads = len(helpers) + 1
    count = threads * min(source.nbytes // (threads * _BYTES_FOR_A_THREAD), _PIECES_FOR_A_THREAD)
    if source.flags.c_contiguous:
        target, source = target.reshape(-1), source.reshape(-1)
    # The outermost axis that is long enough keeps each piece's cells together.
    lengths = [min(length, count) for length in source.shape]
    axis = lengths.index(max(lengths))
    length, whole = source.shape[axis], (slice(None),) * axis

    def copy_piece(index: int) -> None:
        piece = (*whole, slice(length * index // count, length * (index + 1) // count))
        target[piece] = source[piece]

    _share(copy_piece, count, helpers)


def copy_each(pairs: Sequence[tuple[Array, Array]]) -> None:
    """As `copy` for each target and source, side by side. Each is too small to be split."""

    def copy_pair(index: int) -> None:
        target, source = pairs[index]
        target[...] = source

    _share(copy_pair, len(pairs), _helpers_for(sum([target.nbytes for target, _ in pairs])))


def _helpers_for(size: int) -> list[_Jobs]:
    wanted = size // _BYTES_FOR_A_THREAD - 1
    return _helpers(os.getpid())[:wanted] if wanted > 0 else []


def _share(work: Callable[[int], None], count: int, helpers: list[_Jobs]) -> None:
    """Calls `work` with each index below `count`, which is not 0.

    Any thread takes any index, so the caller does not wait for a helper that is busy.
    """
    taken, finished = itertools.count(), itertools.count(1)
    errors: list[Exception] = []
    done: queue.SimpleQueue[None] = queue.SimpleQueue()

    def take_turns() -> None:
        while (index := next(taken)) < count:
            try:
                work(index)
            except Exception as error:
                errors.append(error)
            if next(finished) == count:
                done.put(None)

    for jobs in helpers:
        jobs.put(take_turns)
    take_turns()
    done.get()
    if errors:
        raise errors[0]


def snapshot(arrays: Mapping[str, Array]) -> dict[str, Array]:
    """Dense, little-endian copies, for a caller that goes on and may change the arrays.

    Each is a view of a bytes object, which `join` copies faster than other memory.
    """
    copies = {}
    for name, x in arrays.items():
        dtype = tensors.little_endian(x.dtype)
        if x.nbytes <= _LARGEST_COPY_WITH_GIL:
            data = tensors.to_bytes(x)
        else:
            data, unfilled = _unfilled_bytes(x.nbytes)
            copy(np.ndarray(x.shape, dtype, unfilled), x)
        copies[name] = np.ndarray(x.shape, dtype, data)
    return copies


def join(parts: Sequence[bytes | memoryview]) -> bytes:
    """As `b"".join`, which holds the GIL unless all parts are bytes. Their items are bytes."""
    size = sum(map(len, parts))
    if size <= _LARGEST_COPY_WITH_GIL or all(type(part) is bytes for part in parts):
        return b"".join(parts)
    joined, unfilled = _unfilled_bytes(size)
    target = np.frombuffer(unfilled, np.uint8)
    for part in parts:
        target[: len(part)] = np.frombuffer(part, np.uint8)
        target = target[len(part) :]
    return joined


def _unfilled_bytes(size: int) -> tuple[bytes, memoryview]:
    """A new bytes object, and a view through which to fill it."""
    _keep_freed_memory()
    # The C API lets the maker of a bytes object fill it, before anybody else has seen it.
    made: bytes = _new_bytes(None, size)
    return made, _view_of(made, size, _WRITABLE)


@functools.cache
def _keep_freed_memory() -> None:
    """Once glibc has freed a block this large, it keeps the memory of smaller ones for reuse.

    Otherwise page faults in the buffers of messages double the client's work.
    """
    np.empty(31 << 20, np.uint8)

"""Copies of large arrays, made without the GIL and on several threads."""

import contextlib
import ctypes
import functools
import os
import queue
import threading
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from convd import _tensors as tensors
from convd._tensors import Array

# A thread takes about as long to wake as this takes to copy.
_BYTES_FOR_A_THREAD = 1 << 20
_MOST_THREADS = 8  # More do not copy faster: the memory's bandwidth is spent.
_LARGEST_COPY_WITH_GIL = 256 << 10

_new_bytes = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_char_p, ctypes.c_ssize_t)(
    ("PyBytes_FromStringAndSize", ctypes.pythonapi)
)
_view_of = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_char_p, ctypes.c_ssize_t, ctypes.c_int)(
    ("PyMemoryView_FromMemory", ctypes.pythonapi)
)
_WRITABLE = 0x200  # PyBUF_WRITE


class _Helpers:
    """Threads that wait for pieces of copies, for as long as the process lasts."""

    def __init__(self) -> None:
        affinity = getattr(os, "sched_getaffinity", None)
        cores = len(affinity(0)) if affinity else os.cpu_count() or 1
        self.count = min(cores, _MOST_THREADS) - 1
        self.jobs: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        for _ in range(self.count):
            threading.Thread(target=self._work, name="convd-copy", daemon=True).start()

    def _work(self) -> None:
        while True:
            self.jobs.get()()


@functools.cache
def _helpers(pid: int) -> _Helpers:
    """By process, since the child of a fork has none of its parent's threads."""
    return _Helpers()


def copy(target: Array, source: Array) -> None:
    """`target` is dense, and has the shape of `source`, which may have any layout."""
    if source.nbytes < 2 * _BYTES_FOR_A_THREAD:
        target[...] = source
        return
    helpers = _helpers(os.getpid())
    count = min(helpers.count + 1, source.nbytes // _BYTES_FOR_A_THREAD)
    if source.flags.c_contiguous:
        target, source = target.reshape(-1), source.reshape(-1)
    # The outermost axis that is long enough keeps each piece's cells together.
    axis = int(np.argmax(np.minimum(source.shape, count)))
    edges = [source.shape[axis] * piece // count for piece in range(count + 1)]
    pieces = [(slice(None),) * axis + (slice(*edges[i : i + 2]),) for i in range(count)]
    copied: queue.SimpleQueue[Exception | None] = queue.SimpleQueue()

    def copy_pieces() -> None:
        """Any thread takes any piece, so the caller does not wait for a helper that is busy."""
        with contextlib.suppress(IndexError):
            while piece := pieces.pop():
                try:
                    target[piece] = source[piece]
                    copied.put(None)
                except Exception as error:
                    copied.put(error)

    for _ in range(count - 1):
        helpers.jobs.put(copy_pieces)
    copy_pieces()
    for _ in range(count):
        if error := copied.get():
            raise error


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

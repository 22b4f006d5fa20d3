"""The memory that a server shares with this process, as NumPy arrays.

An array refers to the owner of its memory, and so does each view of it. So reference counts say
when the memory may be used again, and no call has to.
"""

import ctypes
import functools
import mmap
import os
import threading
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from convd._tensors import Array

# Inputs smaller than this share a region, end to end, so that a batch is uploaded in few pieces.
SHARED_BYTES = 8 << 20
_ALIGNMENT = 64
_MAP_FIXED = 0x10  # Python's `mmap` does not name it.


@functools.cache
def _libc() -> ctypes.CDLL:
    """Python's own `mmap` would keep a file descriptor open for each output that a user holds."""
    libc = ctypes.CDLL(None, use_errno=True)
    size, number = ctypes.c_size_t, ctypes.c_int
    libc.mmap.argtypes = [ctypes.c_void_p, size, number, number, number, ctypes.c_int64]
    libc.mmap.restype = ctypes.c_ssize_t
    libc.munmap.argtypes = [ctypes.c_void_p, size]
    return libc


def _map(address: int | None, size: int, flags: int, fd: int) -> int:
    mapped: int = _libc().mmap(address, size, mmap.PROT_READ | mmap.PROT_WRITE, flags, fd, 0)
    if mapped == -1:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return mapped


class Mapped:
    """A whole memfd, mapped while this object lasts. Raises OSError."""

    address = -1

    def __init__(self, fd: int, size: int, flags: int = 0) -> None:
        self.size = size
        self._unmap = _libc().munmap
        self.address = _map(None, size, mmap.MAP_SHARED | flags, fd)

    def make_private(self, fd: int) -> None:
        """It shows the same bytes, but what is written from now on stays in this process."""
        _map(self.address, self.size, mmap.MAP_PRIVATE | _MAP_FIXED, fd)

    def __del__(self) -> None:
        if self.address != -1:
            self._unmap(self.address, self.size)


class _View:
    __slots__ = ("__array_interface__", "owner")

    def __init__(self, owner: object, interface: dict[str, Any]) -> None:
        self.owner = owner
        self.__array_interface__ = interface


def view(owner: object, address: int, dtype: np.dtype[Any], shape: tuple[int, ...]) -> Array:
    """A writable, little-endian array that keeps `owner` alive."""
    layout = {"version": 3, "data": (address, False), "shape": shape}
    return np.asarray(_View(owner, {**layout, "typestr": "<" + dtype.str[1:]}))


class InputRegion(Mapped):
    def __init__(self, fd: int, size: int, name: int) -> None:
        self.name = name  # The id by which the server knows it.
        super().__init__(fd, size, mmap.MAP_POPULATE)


# A region's name, all its bytes, and an offset. It is in use while a view of those bytes is alive.
Place = tuple[int, Array, int]


class InputRegions:
    """Places inputs one after another in a region, and then in the next. Thread-safe.

    A region is idle again when all of its inputs have been freed. That may happen on any thread
    and at any moment, so it only appends to a list. All else takes the lock.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: list[InputRegion] = []
        # The region that is being filled: its memory, its name, and the bytes that are taken.
        self._open: Callable[[], Array | None] = lambda: None
        self._name = self._used = 0

    def add(self, region: InputRegion) -> None:
        self._idle.append(region)

    def place(self, size: int) -> Place | None:
        """`size` is aligned. Returns None if it needs a new region."""
        with self._lock:
            memory = self._open()
            if memory is None or self._used + size > len(memory):
                # A much larger region is left for the inputs that it was made for.
                most = 2 * max(size, SHARED_BYTES)
                fitting = [region for region in self._idle if size <= region.size <= most]
                if not fitting:
                    return None
                region = fitting[-1]  # The last one used may still be in the cache.
                self._idle.remove(region)
                memory = view(region, region.address, np.dtype(np.uint8), (region.size,))
                weakref.finalize(memory, self._idle.append, region).atexit = False
                self._open, self._name, self._used = weakref.ref(memory), region.name, 0
            self._used += size
            return self._name, memory, self._used - size

    def take_idle(self, smaller_than: float) -> list[InputRegion]:
        with self._lock:
            taken = [region for region in self._idle if region.size < smaller_than]
            for region in taken:
                self._idle.remove(region)
        return taken


def aligned(size: int) -> int:
    return -(-size // _ALIGNMENT) * _ALIGNMENT

"""Whether writing one array changes another, even through two memory maps of one file."""

import os
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from convd._tensors import Array


@dataclass(frozen=True)
class _FilePosition:
    """Where an array's first element lies."""

    file: tuple[int, int]  # Device and inode.
    offset: int
    copy_on_write: bool


def writes_reach(target: Array, other: Array) -> bool:
    if np.shares_memory(target, other):
        return True
    if target.flags.owndata or other.flags.owndata:
        return False
    written, read = _file_position(target), _file_position(other)
    if not written or not read or written.file != read.file or written.copy_on_write:
        return False
    # Where `target` would lie, if it used the other's map. This view is never read.
    address = other.ctypes.data + written.offset - read.offset
    layout = {**target.__array_interface__, "data": (address, True)}
    return np.shares_memory(np.asarray(SimpleNamespace(__array_interface__=layout)), other)


def _file_position(array: Array) -> _FilePosition | None:
    """Linux lists every map of a process. Elsewhere only `np.memmap` tells its file."""
    maps = Path("/proc/self/maps")
    return _listed_position(array, maps.read_bytes()) if maps.exists() else _memmap_position(array)


def _listed_position(array: Array, maps: bytes) -> _FilePosition | None:
    address = array.ctypes.data
    for line in maps.splitlines():
        span, permissions, offset, device, inode, *_ = line.split()
        start, end = (int(bound, 16) for bound in span.split(b"-"))
        if start <= address < end and int(inode):
            file = (int(device.replace(b":", b""), 16), int(inode))
            return _FilePosition(file, int(offset, 16) + address - start, b"p" in permissions)
    return None


def _memmap_position(array: Array) -> _FilePosition | None:
    whole = array
    while isinstance(whole.base, np.ndarray):
        whole = whole.base
    if not isinstance(whole, np.memmap) or not whole.filename or not os.path.exists(whole.filename):
        return None
    status = os.stat(whole.filename)
    offset = whole.offset + array.ctypes.data - whole.ctypes.data
    return _FilePosition((status.st_dev, status.st_ino), offset, whole.mode == "c")

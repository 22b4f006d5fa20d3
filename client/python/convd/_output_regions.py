"""The regions in which a server hands over large outputs.

Mapping a region's pages takes longer than computing and downloading them, and the server uses the
same few regions again and again. So the last ones stay mapped.
"""

import os
from collections.abc import Callable
from typing import NamedTuple

from convd import _forks as forks
from convd._regions import Mapped

_MOST_REGIONS, _MOST_BYTES = 16, 512 << 20


class Outputs:
    """Owns the outputs of one run, and calls `release` when they have been freed.

    Pages that were not written still show the server's, in the child of a fork too. So `release`
    is told whether the process has forked meanwhile: the server must then never write there again.
    """

    region: Mapped

    def __init__(self, release: Callable[[bool], object]) -> None:
        self._release = release
        self._forks = forks.Watch()

    def __del__(self) -> None:
        self._release(self._forks.has_forked())


class _Kept(NamedTuple):
    region: Mapped
    fd: int


class OutputRegions:
    """Thread-safe. Both sides of a fork must call `clear`.

    A region is mapped as shared while it is kept here. It is made private as it leaves, so that
    neither side of a fork sees what the other writes to an output.
    """

    def __init__(self) -> None:
        self._kept: dict[int, _Kept] = {}  # By inode, the least recently used first.

    def map(self, fd: int, size: int) -> Mapped:
        """Raises OSError."""
        inode = os.fstat(fd).st_ino
        with forks.between_forks:
            kept = self._kept.pop(inode, None) or _Kept(Mapped(fd, size), os.dup(fd))
            self._kept[inode] = kept
            while len(self._kept) > _MOST_REGIONS or self._kept_bytes() > _MOST_BYTES:
                self._drop_oldest()
        return kept.region

    def clear(self) -> None:
        with forks.between_forks:
            while self._kept:
                self._drop_oldest()

    def _kept_bytes(self) -> int:
        return sum([kept.region.size for kept in self._kept.values()])

    def _drop_oldest(self) -> None:
        region, fd = self._kept.pop(next(iter(self._kept)))
        try:
            region.make_private(fd)
        finally:
            os.close(fd)

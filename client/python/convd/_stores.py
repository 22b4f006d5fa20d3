"""Goes through an array of Zarr, HDF5 or Dask along the lines of its chunks.

A store unpacks all the chunks that a block touches, perhaps at once. So it is asked for one *tile*
at a time: a box of whole chunks, whose size does not depend on the array's.
"""

import itertools
import math
from collections.abc import Iterator
from typing import Any

Shape = tuple[int, ...]
Block = tuple[slice, ...]

_TILE_BYTES = 8 << 20


def tile_of(array: Any) -> Shape | None:
    """Has at least one chunk. None if the array has no chunks."""
    # Zarr writes a shard at a time. Dask's `chunks` lists the size of every chunk.
    shapes = (getattr(array, name, None) for name in ("shards", "chunksize", "chunks"))
    chunk = next(filter(None, shapes), None)
    if chunk is None or not all(isinstance(size, int) and size > 0 for size in chunk):
        return None
    tile, cell_bytes = list(chunk), max(array.dtype.itemsize, 4)  # Results have 4 bytes or more.
    while 2 * math.prod(map(min, tile, array.shape)) * cell_bytes <= _TILE_BYTES:
        short = [axis for axis, size in enumerate(array.shape) if tile[axis] < size]
        if not short:
            break
        tile[min(reversed(short), key=tile.__getitem__)] *= 2
    return tuple(tile)


def pieces(array: Any, block: Block) -> Iterator[tuple[Block, Block]]:
    """The part of `block` in each tile: where it lies in the array, and where in the block."""
    along = []
    for span, size, step in zip(block, array.shape, tile_of(array) or array.shape, strict=True):
        start, stop, _ = span.indices(size)
        lines = range(start + step - start % step, stop, step) if start < stop else ()
        edges = itertools.pairwise([start, *lines, stop])
        along.append([(slice(a, b), slice(a - start, b - start)) for a, b in edges])
    for spans in itertools.product(*along):
        yield tuple(outer for outer, _ in spans), tuple(inner for _, inner in spans)

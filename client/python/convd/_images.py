"""Arrays as people keep them, read and written a block at a time."""

from typing import Any

import numpy as np

from convd import _stores as stores
from convd import _tensors as tensors
from convd._aliasing import writes_reach
from convd._errors import invalid
from convd._stores import Block, Shape
from convd._tensors import Array

# What NumPy converts, an array of Zarr, HDF5 or Dask, or a FITS section.
AnyArray = Any


def is_stored(array: object) -> bool:
    """Whether it is an array that reads only the part that is asked for."""
    if isinstance(array, np.ndarray | np.generic) or not hasattr(array, "shape"):
        return False
    # A FITS section has no chunks, but names the unit that holds its data.
    return hasattr(array, "chunks") or hasattr(array, "hdu")


def check_numbers(dtype: np.dtype[Any], field: str) -> None:
    if dtype.kind not in "biufc" or dtype.itemsize > (16 if dtype.kind == "c" else 8):
        raise invalid(
            f"{field} has dtype {dtype.name}, but convd takes only booleans, integers, and real "
            "or complex floats of up to 64 bits: convert it with .astype"
        )


def as_parts(array: Array) -> Array:
    """A view in which complex numbers are a last axis, of their two parts."""
    return array[..., np.newaxis].view(array.real.dtype) if array.dtype.kind == "c" else array


def as_complex(parts: Array) -> Array:
    return parts.view(np.result_type(parts.dtype, np.complex64))[..., 0]


class Source:
    """An image to read. A masked one reads as floats, with NaN for its masked values."""

    def __init__(self, image: AnyArray, may_round: bool = False) -> None:
        self.stored = is_stored(image)
        keeps_form = self.stored or np.ma.is_masked(image)
        self.array: Any = image if keeps_form else tensors.as_array(image, "image")
        self.shape: Shape = tuple(self.array.shape)
        # A store's own dtype may be that of its file, before any scaling.
        sample = self._load((slice(0, 1),) * len(self.shape)) if self.stored else self.array
        self.masked = isinstance(sample, np.ma.MaskedArray)
        self.dtype: np.dtype[Any] = sample.dtype
        if may_round and self.dtype.type is np.longdouble:
            self.dtype = np.dtype(np.float64)
        check_numbers(self.dtype, "image")
        if self.masked:
            self.dtype = np.result_type(self.dtype, np.float32)
        self.in_memory = not self.stored and not isinstance(image, np.memmap)

    def read(self, block: Block) -> Array:
        pieces = list(stores.pieces(self.array, block)) if self.stored else []
        if len(pieces) < 2:
            return self._read_at_once(block)
        cells = np.empty([span.stop for span in pieces[-1][1]], self.dtype)
        for in_array, in_block in pieces:
            cells[in_block] = self._read_at_once(in_array)
        return cells

    def _read_at_once(self, block: Block) -> Array:
        cells = self._load(block).astype(self.dtype, copy=False)
        return np.asarray(np.ma.filled(cells, np.nan)) if self.masked else cells

    def _load(self, block: Block) -> Array:
        cells = self.array[block]
        loaded: Array = np.asanyarray(cells.compute() if hasattr(cells, "compute") else cells)
        return loaded


def write(store: Any, block: Block, cells: Array) -> None:
    for in_array, in_block in stores.pieces(store, block):
        store[in_array] = cells[in_block].astype(store.dtype, copy=False)


def check_output(out: Any, shape: Shape, dtype: np.dtype[Any], image: Source) -> None:
    """`dtype` is the result's. An `out` for floats may have any size of float."""
    writable = (
        out.flags.writeable
        if isinstance(out, np.ndarray)
        else is_stored(out) and hasattr(out, "__setitem__") and not getattr(out, "read_only", False)
    )
    if not writable or out.dtype.kind != dtype.kind:
        kind = "complex numbers" if dtype.kind == "c" else "floats"
        raise invalid(f"out must be a writable NumPy, Zarr, HDF5 or Dask array of {kind}")
    if tuple(out.shape) != shape:
        raise invalid(f"out has shape {tuple(out.shape)}, but the result has {shape}")
    if overlap(out, image.array):
        raise invalid("out overlaps image, in memory or in a file, but later slabs still read it")


def overlap(out: Any, image: Any) -> bool:
    if isinstance(out, np.ndarray) and isinstance(image, np.ndarray):
        return writes_reach(out, np.asarray(image))
    # Two handles of one HDF5 dataset have equal ids, and those of one Zarr array one address.
    if hasattr(out, "id") and hasattr(image, "id"):
        return bool(out.id == image.id)
    if hasattr(out, "store_path") and hasattr(image, "store_path"):
        return str(out.store_path) == str(image.store_path)
    return out is image

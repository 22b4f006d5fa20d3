"""Sends convolutions of images to the server, which has all their rules."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import grpc
import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from tqdm import tqdm

from convd import _images as images
from convd import _layers as layers
from convd import _stores as stores
from convd import _tensors as tensors
from convd._connection import Connection
from convd._errors import Error, invalid
from convd._images import AnyArray, Source
from convd._layers import PerAxis
from convd._runner import Runner
from convd._slabs import Slabs
from convd._tensors import Array
from convd.v1 import model_pb2 as pb
from convd.v1 import service_pb2 as api

_REQUESTS_KEPT = 16
# Several slabs of this size keep a network and a device busy, in little memory.
_SLAB_BYTES = 32 << 20
# By gRPC smaller ones are faster: each is about the most that travels as one message.
_GRPC_SLAB_BYTES = 8 << 20
# Through shared memory one slab is faster, since its result needs no copy.
_LARGEST_WHOLE_IMAGE = 256 << 20
_WHOLE_SLAB_BYTES = 640 << 20
_LARGEST_ALIGNED_SLAB = 256 << 20


def filter_of(
    kernel: ArrayLike,
    mode: str = "same",
    boundary: str = "constant",
    *,
    correlate: bool = False,
    axes: PerAxis | None = None,
    origin: PerAxis = 0,
    cval: complex = 0,
) -> api.Filter:
    weights, fill = tensors.as_array(kernel, "kernel"), tensors.as_array(cval, "cval")
    if weights.dtype.type is np.longdouble:  # A kernel is rounded to the image's type anyway.
        weights = weights.astype(np.float64)
    images.check_numbers(weights.dtype, "kernel")
    if fill.size != 1 or fill.dtype.kind not in "biufc":
        raise invalid(f"cval is {cval!r}, but must be one number")
    along = [] if axes is None else layers.per_axis(axes, 1, "axes")
    if axes is not None and not along:
        raise invalid("axes is empty, but a kernel runs along 1 to 3 axes")
    message = api.Filter(
        complex_kernel=weights.dtype.kind == "c",
        correlate=correlate,
        axes=along,
        mode=layers.choice(api.ConvolveMode, mode, "mode"),
        boundary=layers.choice(api.Boundary, boundary, "boundary"),
        origin=layers.per_axis(origin, 1, "origin"),
        cval=fill.item().real,
        cval_imaginary=fill.item().imag,
    )
    tensors.check_message_size([weights])
    tensors.fill(message.kernel, images.as_parts(weights), "kernel")
    return message


def request_of(
    filters: Sequence[api.Filter], dtype: np.dtype[Any] | None, method: str = "auto"
) -> api.ConvolveRequest:
    """`dtype` is the result's, or that of its parts."""
    request = api.ConvolveRequest(
        filters=filters, method=layers.choice(api.ConvolveMethod, method, "method")
    )
    if dtype is not None:
        images.check_numbers(dtype, "the result")
        request.dtype = tensors.describe(np.empty(0, dtype).real.dtype, (), "the result").dtype
    return request


def _float_type(dtype: DTypeLike | None) -> np.dtype[Any] | None:
    if dtype is None:
        return None
    for known in (np.float32, np.float64, np.complex64, np.complex128):
        if np.dtype(known) == dtype:
            return np.dtype(known)
    raise invalid(f"dtype is {dtype!r}, but the result can only be float32 or float64")


def _most_outputs(tile: PerAxis, axes: Sequence[int], rank: int) -> list[int]:
    """Along each axis of the image. The server refuses axes that it lacks."""
    along = axes or range(rank)
    sizes = layers.per_axis(tile, len(along), "tile")
    if len(sizes) != len(along) or min(sizes, default=1) < 1:
        raise invalid(f"tile is {tile!r}, but needs a positive size for each of the axes")
    by_axis = {axis % max(rank, 1): size for axis, size in zip(along, sizes, strict=True)}
    return [by_axis.get(axis, 0) for axis in range(rank)]


class Convolver:
    """Keeps the server's answers to the last requests. Safe to share between threads."""

    def __init__(self, connection: Connection) -> None:
        @functools.lru_cache(_REQUESTS_KEPT)
        def slabs_of(message: bytes) -> Slabs:
            request = api.ConvolveRequest.FromString(message)
            plan = connection.call("Convolve", request, api.ConvolveResponse)
            model = api.ModelRef(id=plan.model_id)
            return Slabs(Runner(connection, model, layers.Upload(request, [])), plan)

        self._connection = connection
        self._slabs_of = slabs_of

    def apply(
        self,
        image: AnyArray,
        kernel: api.Filter,
        *,
        method: str = "auto",
        nan: str = "propagate",
        iterations: int = 0,
        dtype: DTypeLike | None = None,
        out: Any = None,
        tile: PerAxis | None = None,
        progress: bool | None = None,
    ) -> Array:
        """For the client's own methods, whose results are floats."""
        if nan not in ("propagate", "interpolate"):
            raise invalid(f"nan is {nan!r}, but must be one of: propagate, interpolate")
        source = Source(image, may_round=dtype is not None)
        request = request_of([kernel], _float_type(dtype), method)
        request.allow_rounding = request.dtype == pb.DATA_TYPE_FLOAT32
        request.interpolate_nan = nan == "interpolate" or source.masked
        request.iterations = iterations
        if tile is not None:
            request.slabs.max_outputs.extend(_most_outputs(tile, kernel.axes, len(source.shape)))
        return self.run(source, request, out, progress)

    def run(
        self,
        image: Source,
        request: api.ConvolveRequest,
        out: Any = None,
        progress: bool | None = False,
    ) -> Array:
        """Starts again with smaller slabs if the server or its device has no room for these."""
        request.complex_image = image.dtype.kind == "c"
        parts = images.as_parts(np.empty((), image.dtype))
        request.image.CopyFrom(tensors.describe(parts.dtype, image.shape + parts.shape, "image"))
        slabs = self._aligned_slabs(image, request, out)
        if not slabs:
            request.slabs.preferred_bytes = self._preferred_bytes(image, out)
            slabs = self._slabs_of(request.SerializeToString())
        if out is not None:
            images.check_output(out, slabs.shape, slabs.dtype, image)
        while True:
            try:
                return _result(slabs, image, out, progress)
            except Error as error:
                if not _is_too_large(error):
                    raise
                request.slabs.max_bytes = max(slabs.plan.slab_bytes // 2, 1)
                try:
                    slabs = self._slabs_of(request.SerializeToString())
                except Error as refusal:
                    raise (error if _is_too_large(refusal) else refusal) from None

    def _aligned_slabs(self, image: Source, request: api.ConvolveRequest, out: Any) -> Slabs | None:
        """Slabs that are a store's tiles, so that it writes each chunk once, and whole.

        If there are such slabs, `request` is left asking for them.
        """
        store, rank = out if images.is_stored(out) else image.array, len(image.shape)
        tile = stores.tile_of(store) if images.is_stored(store) else None
        if not tile or not 0 < rank <= len(tile) or request.slabs.max_outputs:
            return None
        request.slabs.max_outputs.extend(tile[-rank:])
        slabs = self._slabs_of(request.SerializeToString())
        bare_bytes = math.prod(tile) * (image.dtype.itemsize + slabs.dtype.itemsize)
        # Under a large kernel, such slabs would be mostly halo.
        if slabs.plan.slab_bytes <= min(2 * bare_bytes, _LARGEST_ALIGNED_SLAB):
            return slabs
        request.slabs.ClearField("max_outputs")
        return None

    def _preferred_bytes(self, image: Source, out: object) -> int:
        if image.stored or images.is_stored(out):
            return _SLAB_BYTES // 2  # A store copies each slab again, as it packs or unpacks it.
        if not self._connection.link(self._connection.deadline()):
            return _GRPC_SLAB_BYTES
        size = math.prod(image.shape) * image.dtype.itemsize
        whole = out is None and image.in_memory and size <= _LARGEST_WHOLE_IMAGE
        return _WHOLE_SLAB_BYTES if whole else _SLAB_BYTES


def _is_too_large(error: Error) -> bool:
    return error.code == grpc.StatusCode.RESOURCE_EXHAUSTED and error.retry_after is None


def _result(slabs: Slabs, image: Source, out: Any, progress: bool | None) -> Array:
    if out is None and slabs.is_one and not progress:
        return slabs.run(image.read((slice(None),) * len(image.shape)), writable=True)
    result = np.empty(slabs.shape, slabs.dtype) if out is None else out
    hidden = None if progress is None else not progress
    total, delay = math.prod(slabs.shape), 0 if progress else 1
    with tqdm(total=total, unit="px", unit_scale=True, disable=hidden, delay=delay) as bar:
        slabs.stream(image, result, bar.update)
    return result

"""`Client.convolve` and `Client.correlate`: SciPy's arguments, and the stream of tiles."""

import functools
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import grpc
import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from tqdm import tqdm

from convd import _copies as copies
from convd import _layers as layers
from convd import _tensors as tensors
from convd import _tiles as tiles
from convd._aliasing import writes_reach
from convd._cancellation import Outcome
from convd._connection import Connection
from convd._errors import Error, invalid
from convd._graph import Graph
from convd._layers import PerAxis
from convd._model import Model
from convd._pipeline import Pipeline, Workers
from convd._runner import create
from convd._tensors import Array
from convd._tiles import Shape

_KERNELS_KEPT = 16
_TILES_IN_FLIGHT = 6
_BUSY_SECONDS = 60
# The server's algorithm for each of SciPy's methods. "depthwise" sums each window directly, and
# is the form of that which suits a single channel.
_ALGORITHMS = {"auto": "auto", "direct": "depthwise", "fft": "fft"}


def _run(model: Model, tile: Array) -> Array:
    """Waits its turn at a busy server: one refusal should not undo a whole mosaic."""
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            (output,) = model._runner.run({"": tile[np.newaxis]}).outputs.values()
            return output
        except Error as error:
            if error.retry_after is None or time.monotonic() > deadline:
                raise
            model._runner.connection.sleep(error.retry_after)


@dataclass(frozen=True)
class _Job:
    """Both arrays have their stacks' axes first, at least one, and the longest of them last."""

    model: Model
    image: Array
    out: Array
    kernel: Shape  # With a 1 for the last of the stacks' axes, as `before` has a 0.
    before: Shape  # How far the first output's window starts before the image.
    boundary: str

    @property
    def size(self) -> Shape:
        return self.out.shape[-len(self.kernel) :]

    def do(self, stack: Shape, origin: Shape, tile: Shape) -> int:
        """Returns how many outputs it wrote."""
        dtype = self.image.dtype
        if dtype.kind == "b" or (dtype.kind == "f" and dtype.itemsize > 4):
            dtype = np.dtype(np.uint8 if dtype.kind == "b" else np.float32)
        # All tiles have one shape, so that the server needs one plan.
        x = np.zeros(np.add(tile, self.kernel) - 1, dtype.newbyteorder("<"))
        tiles.cut(self.image[stack], tuple(np.subtract(origin, self.before)), self.boundary, x)
        y = _run(self.model, x).reshape(tile)
        target = self.out[stack][tuple(slice(o, o + t) for o, t in zip(origin, tile, strict=True))]
        target[...] = y[tuple(map(slice, target.shape))]
        return int(target.size)

    def stream(self, tile: Shape, bar: "tqdm[Any]") -> None:
        stacks = np.ndindex(self.out.shape[: -len(self.kernel)])
        places = ((s, origin) for s in stacks for origin in tiles.origins(self.size, tile))
        if math.prod(tile) == self.out.size:
            bar.update(self.do(*next(places), tile))
            return
        copies.keep_freed_memory()
        workers = Workers[Callable[[], None]](lambda jobs: jobs[0](), _TILES_IN_FLIGHT)

        def start(place: tuple[Shape, Shape]) -> Outcome[int]:
            outcome = Outcome[int]()
            workers.put(lambda: outcome.produce(lambda: self.do(*place, tile)))
            return outcome

        try:
            with Pipeline(start, places, _TILES_IN_FLIGHT) as counts:
                for written in counts:
                    bar.update(written)
        finally:
            workers.stop()
            workers.join()  # Nothing may write to `out` once the caller has it back.


def _choice(value: object, field: str, names: Any) -> str:
    if not isinstance(value, str) or value not in names:
        raise invalid(f"{field} is {value!r}, but must be one of: {', '.join(names)}")
    return value


def _image(image: ArrayLike, dtype: DTypeLike | None) -> Array:
    array = tensors.as_array(image, "image")
    if dtype is not None and tensors.input_type(dtype, "the result", True) != np.float32:
        raise invalid(f"dtype is {np.dtype(dtype)}, but the result can only be float32")
    if array.dtype.kind not in "biuf":
        raise invalid(f"image has dtype {array.dtype}, but must hold real numbers")
    if array.dtype.kind == "f" and array.itemsize > 4 and dtype is None:
        raise invalid(
            f"image has dtype {array.dtype.name}, but convd computes in float32: "
            "pass dtype=np.float32 to accept that"
        )
    return array


def _refuse_rounding(array: Array, field: str) -> None:
    if (value := tensors.find_rounded_integer(array)) is not None:
        raise invalid(
            f"{field} has dtype {array.dtype.name} and the value {value}, but convd computes in "
            "float32, which would round it: pass dtype=np.float32 to accept that"
        )


def _axes_and_kernel(image: Array, kernel: Array, axes: PerAxis | None) -> tuple[list[int], Array]:
    """The image's axes that the kernel runs along, as given, and a kernel with just those.

    As in SciPy, the kernel's axes follow the image's order, whatever the order of `axes`.
    """
    shapes = f"image has shape {image.shape} and kernel {kernel.shape}"
    given = range(image.ndim) if axes is None else layers.per_axis(axes, 1, "axes")
    chosen = [axis % image.ndim for axis in given if -image.ndim <= axis < image.ndim]
    if len(set(chosen)) != len(given):
        raise invalid(f"axes is {axes!r}, but must name distinct axes of {image.shape}")
    if kernel.ndim == image.ndim:
        if kernel.size != math.prod(kernel.shape[axis] for axis in chosen):
            raise invalid(f"{shapes}, but the kernel must have size 1 outside axes={axes!r}")
        kernel = np.moveaxis(kernel, chosen, range(len(chosen)))
        kernel = kernel.reshape(kernel.shape[: len(chosen)])
    elif kernel.ndim == len(chosen):
        kernel = kernel.transpose([sorted(chosen).index(axis) for axis in chosen])
    else:
        raise invalid(
            f"{shapes}, so axes must say which {kernel.ndim} it runs along: such as "
            "axes=(0, 1) for a colour image, or axes=(1, 2) for a stack"
        )
    if not 1 <= kernel.ndim <= 3 or 0 in (image.size, kernel.size):
        raise invalid(f"{shapes}, but neither may be empty, and a kernel runs along 1 to 3 axes")
    if not np.isfinite(kernel).all():
        raise invalid("kernel holds a NaN or an infinity, which would spoil every output")
    return chosen, kernel


def _extent(mode: str, n: int, k: int) -> tuple[int, int]:
    """Along one axis: the count of outputs, and the cells that their windows need before."""
    if mode == "valid":
        return abs(n - k) + 1, max(k - n, 0)
    return (n, k // 2) if mode == "same" else (n + k - 1, k - 1)


def _output(out: Array | None, shape: Shape, image: Array) -> Array:
    if out is None:
        return np.empty(shape, np.float32)
    if not isinstance(out, np.ndarray) or out.dtype.kind != "f" or not out.flags.writeable:
        raise invalid("out must be a writable NumPy array of floats")
    if out.shape != shape:
        raise invalid(f"out has shape {out.shape}, but the result has {shape}")
    if writes_reach(out, image):
        raise invalid("out overlaps image, in memory or in a file, but later tiles still read it")
    return out


class Filters:
    """Keeps the last kernels as models. Safe to share between threads."""

    def __init__(self, connection: Connection) -> None:
        @functools.lru_cache(_KERNELS_KEPT)
        def model_of(shape: Shape, data: bytes, algorithm: str) -> Model:
            # Tiles come as [1, stack, ...], which the server cannot join to a batch. Each
            # size of batch would have a plan, and perhaps a spectrum, of its own.
            graph = Graph()
            x = graph.transpose(graph.input(), (1, 0, *range(2, 2 + len(shape))))
            weights = np.frombuffer(data, np.float32).reshape(1, 1, *shape)
            y = graph.conv(graph.cast(x, np.float32), weights, algorithm=algorithm)
            upload = graph.upload(y, float16=False)
            return Model(connection, create(connection, upload), upload)

        self._model_of = model_of

    def apply(
        self,
        image: ArrayLike,
        kernel: ArrayLike,
        mode: str,
        boundary: str,
        *,
        flip: bool,
        method: str = "auto",
        axes: PerAxis | None = None,
        dtype: DTypeLike | None = None,
        out: Array | None = None,
        tile: PerAxis | None = None,
        progress: bool | None = None,
    ) -> Array:
        _choice(mode, "mode", ("full", "same", "valid"))
        _choice(boundary, "boundary", tiles.BOUNDARIES)
        algorithm = _ALGORITHMS[_choice(method, "method", _ALGORITHMS)]
        x, kernel = _image(image, dtype), tensors.as_array(kernel, "kernel")
        along, weights = _axes_and_kernel(x, tensors.as_floats(kernel, "kernel"), axes)
        pairs = [(x.shape[axis], k) for axis, k in zip(along, weights.shape, strict=True)]
        if mode == "valid" and any(n < k for n, k in pairs):
            if any(n > k for n, k in pairs):
                raise invalid(
                    f'mode is "valid", so one of image {x.shape} and kernel {weights.shape} '
                    "must be at least as large as the other on every axis"
                )
            boundary = "constant"  # The two swap their roles, as in SciPy.
        counts, before = zip(*(_extent(mode, n, k) for n, k in pairs), strict=True)
        sizes = dict(zip(along, counts, strict=True))
        result = _output(out, tuple(sizes.get(axis, n) for axis, n in enumerate(x.shape)), x)
        most = None if tile is None else (1, *layers.per_axis(tile, len(along), "tile"))
        if most and (len(most) != 1 + len(along) or min(most) < 1):
            raise invalid(f"tile is {tile!r}, but needs a positive size for each of the axes")
        if dtype is None:
            _refuse_rounding(kernel, "kernel")
            _refuse_rounding(x, "image")

        order = sorted(set(range(x.ndim)) - set(along), key=x.shape.__getitem__) + along
        stacked = (np.newaxis,) if x.ndim == len(along) else ()
        taps = (np.flip(weights) if flip else weights).astype(np.float32)
        model = self._model_of(taps.shape, taps.tobytes(), algorithm)
        x, y = (array.transpose(order)[stacked] for array in (x, result))
        _finish(_Job(model, x, y, (1, *taps.shape), (0, *before), boundary), most, progress)
        return result


def _finish(job: _Job, most: Shape | None, progress: bool | None) -> None:
    """Starts again with smaller tiles if the server or its device has no room for these."""
    most = most or tiles.usual_tile(job.size, job.kernel)
    hidden = None if progress is None else not progress
    delay = 0 if progress else 1
    with tqdm(total=job.out.size, unit="px", unit_scale=True, disable=hidden, delay=delay) as bar:
        while True:
            tile = tiles.even_tile(job.size, most)
            try:
                return job.stream(tile, bar)
            except Error as error:
                too_large = error.code == grpc.StatusCode.RESOURCE_EXHAUSTED
                if not too_large or error.retry_after is not None or max(tile) == 1:
                    raise
            most = tuple((size + 1) // 2 for size in tile)
            bar.reset()

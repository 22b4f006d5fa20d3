"""`Client.ndimage`: the linear filters of `scipy.ndimage`, with its arguments, types and errors.

A filter of several passes is one request, so nothing comes back between them.
"""

import numbers
import operator
import warnings
from collections.abc import Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.polynomial.hermite_e import hermeval
from numpy.typing import ArrayLike, DTypeLike

from convd import _images as images
from convd import _tensors as tensors
from convd._convolve import Convolver, filter_of, request_of
from convd._errors import invalid
from convd._images import AnyArray, Source
from convd._tensors import Array
from convd.v1 import service_pb2 as api

_Item = TypeVar("_Item")
Each: TypeAlias = _Item | Sequence[_Item]  # One for all the axes, or one for each.
Output = Array | DTypeLike | None

_MODES = {name: name for name in ("constant", "reflect", "mirror", "nearest", "wrap")} | {
    "grid-constant": "constant",
    "grid-mirror": "reflect",
    "grid-wrap": "wrap",
}
_LEAST_SIGMA = 1e-15


def _source(image: AnyArray, cval: complex) -> Source:
    source = Source(image)
    if source.masked:
        raise invalid("input has masked values: fill them, or use Client.convolve")
    if source.dtype.kind != "c" and np.iscomplexobj(cval):
        raise ValueError("Cannot provide a complex-valued cval when the input is real.")
    return source


def _each(value: Any, count: int) -> list[Any]:
    if isinstance(value, str) or not np.iterable(value):
        return [value] * count
    values = list(value)
    if len(values) != count:
        raise RuntimeError("sequence argument must have length equal to input rank")
    return values


def _axis(axis: int, image: Source) -> int:
    rank = len(image.shape)
    np.empty((0,) * rank).swapaxes(axis, axis)  # It raises NumPy's AxisError, as SciPy does.
    return axis % rank


def _axes(axes: Any, image: Source) -> list[int]:
    rank = len(image.shape)
    if axes is None:
        return list(range(rank))
    listed: Any = [axes] if np.isscalar(axes) else axes
    if not np.iterable(listed):
        raise ValueError("axes must be an integer, iterable of integers, or None")
    given = [operator.index(axis) for axis in listed]
    for axis in given:
        if not -rank <= axis < rank:
            raise ValueError(f"specified axis: {axis} is out of range")
    if len({axis % rank for axis in given}) < len(given):
        raise ValueError("axes must be unique")
    return [axis % rank for axis in given]


def _filter(
    weights: Array, axes: list[int], mode: Any, cval: complex, origins: list[int], flips: bool
) -> api.Filter:
    """`weights` has the axes in the image's order, and `origins` in that of `axes`."""
    if not isinstance(mode, str) and np.iterable(mode):
        raise RuntimeError("A sequence of modes is not supported")
    if mode not in _MODES:
        raise RuntimeError("boundary mode not supported")
    sizes = [weights.shape[sorted(axes).index(axis)] for axis in axes]
    shifts = []
    for origin, size in zip(origins, sizes, strict=True):
        if not -(size // 2) <= origin <= (size - 1) // 2:
            raise ValueError(
                f"Invalid origin; for {size} weights it must be from {-(size // 2)} to "
                f"{(size - 1) // 2}"
            )
        # The server centres a flipped kernel of an even size as scipy.signal does.
        shifts.append(origin + (1 - size % 2 if flips else 0))
    options: dict[str, Any] = {"axes": axes or None, "origin": shifts, "cval": cval}
    return filter_of(weights, "same", _MODES[mode], correlate=not flips, **options)


def _line(weights: ArrayLike, axis: int, mode: str, cval: complex, origin: int = 0) -> api.Filter:
    return _filter(np.asarray(weights, np.float64), [axis], mode, cval, [origin], flips=False)


def _weights(weights: ArrayLike) -> Array:
    array = tensors.as_array(weights, "weights")
    images.check_numbers(array.dtype, "weights")
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def _gaussian(sigma: float, order: int, truncate: float, radius: int | None) -> Array:
    """The weights to correlate with, for that derivative of the blurred image."""
    radius = int(truncate * float(sigma) + 0.5) if radius is None else radius
    if not isinstance(radius, numbers.Integral) or radius < 0:
        raise ValueError("Radius must be a nonnegative integer.")
    if order < 0:
        raise ValueError("order must be non-negative")
    x = np.arange(-radius, radius + 1) / float(sigma)
    bell = np.exp(-0.5 * x * x)
    return np.asarray(hermeval(x, [0] * order + [1]) / float(sigma) ** order * bell / bell.sum())


def _gaussians(
    axes: list[int], sigma: Any, order: Any, mode: Any, cval: complex, truncate: float, radius: Any
) -> list[api.Filter]:
    each = (_each(value, len(axes)) for value in (sigma, order, mode, radius))
    return [
        _line(_gaussian(width, derivative, truncate, reach), axis, boundary, cval)
        for axis, width, derivative, boundary, reach in zip(axes, *each, strict=True)
        if width > _LEAST_SIGMA
    ]


def _output(output: Any, image: Source, is_complex: bool) -> tuple[np.dtype[Any], Any]:
    """The result's type, and the array to write it to if there is one."""
    if output is None:
        own = np.dtype(image.dtype.name)
        return np.promote_types(own, np.complex64) if is_complex else own, None
    if isinstance(output, type | np.dtype | str):
        dtype, array = np.dtype(output), None
        if is_complex and dtype.kind != "c" and not isinstance(output, str):
            warnings.warn("promoting specified output dtype to complex", stacklevel=4)
            dtype = np.promote_types(dtype, np.complex64)
    else:
        array = output if images.is_stored(output) else np.asarray(output)
        dtype = array.dtype
        if tuple(array.shape) != image.shape:
            raise RuntimeError("output shape not correct")
    if is_complex and dtype.kind != "c":
        raise RuntimeError("output must have complex dtype")
    if dtype.kind not in "biufc":
        raise RuntimeError("output must have numeric dtype")
    return dtype, array


class Ndimage:
    """Each method is the function of that name in `scipy.ndimage`.

    `input` and `output` may also be arrays of Zarr, HDF5 or Dask.
    """

    def __init__(self, convolver: Convolver) -> None:
        self._convolver = convolver

    def convolve(
        self,
        input: AnyArray,
        weights: ArrayLike,
        output: Output = None,
        mode: str = "reflect",
        cval: complex = 0.0,
        origin: Each[int] = 0,
        *,
        axes: Each[int] | None = None,
    ) -> Array:
        return self._dense(input, weights, output, mode, cval, origin, axes, flips=True)

    def correlate(
        self,
        input: AnyArray,
        weights: ArrayLike,
        output: Output = None,
        mode: str = "reflect",
        cval: complex = 0.0,
        origin: Each[int] = 0,
        *,
        axes: Each[int] | None = None,
    ) -> Array:
        return self._dense(input, weights, output, mode, cval, origin, axes, flips=False)

    def convolve1d(
        self,
        input: AnyArray,
        weights: ArrayLike,
        axis: int = -1,
        output: Output = None,
        mode: str = "reflect",
        cval: complex = 0.0,
        origin: int = 0,
    ) -> Array:
        return self._along(input, weights, axis, output, mode, cval, origin, flips=True)

    def correlate1d(
        self,
        input: AnyArray,
        weights: ArrayLike,
        axis: int = -1,
        output: Output = None,
        mode: str = "reflect",
        cval: complex = 0.0,
        origin: int = 0,
    ) -> Array:
        return self._along(input, weights, axis, output, mode, cval, origin, flips=False)

    def gaussian_filter(
        self,
        input: AnyArray,
        sigma: Each[float],
        order: Each[int] = 0,
        output: Output = None,
        mode: Each[str] = "reflect",
        cval: complex = 0.0,
        truncate: float = 4.0,
        *,
        radius: Each[int | None] = None,
        axes: Each[int] | None = None,
    ) -> Array:
        image = _source(input, cval)
        chain = _gaussians(_axes(axes, image), sigma, order, mode, cval, truncate, radius)
        return self._run(image, [chain], output)

    def gaussian_laplace(
        self,
        input: AnyArray,
        sigma: Each[float],
        output: Output = None,
        mode: Each[str] = "reflect",
        cval: complex = 0.0,
        *,
        axes: Each[int] | None = None,
        truncate: float = 4.0,
        radius: Each[int | None] = None,
    ) -> Array:
        image = _source(input, cval)
        along, every = _axes(axes, image), _axes(None, image)
        # As in SciPy, sigma follows the order of `axes` only if those are not all.
        named = along if len(along) < len(every) else every
        sigmas = dict(zip(named, _each(sigma, len(along)), strict=True))
        widths = [sigmas.get(axis, 0) for axis in every]
        chains = [
            _gaussians(every, widths, [2 * (a == axis) for a in every], own, cval, truncate, radius)
            for axis, own in zip(along, _each(mode, len(along)), strict=True)
        ]
        return self._run(image, chains or [[]], output)

    def uniform_filter(
        self,
        input: AnyArray,
        size: Each[int] = 3,
        output: Output = None,
        mode: Each[str] = "reflect",
        cval: complex = 0.0,
        origin: Each[int] = 0,
        *,
        axes: Each[int] | None = None,
    ) -> Array:
        image = _source(input, cval)
        along = _axes(axes, image)
        each = (_each(value, len(along)) for value in (size, origin, mode))
        chain = [
            _line(np.full(int(cells), 1 / int(cells)), axis, boundary, cval, shift)
            for axis, cells, shift, boundary in zip(along, *each, strict=True)
            if cells > 1
        ]
        return self._run(image, [chain], output)

    def sobel(
        self,
        input: AnyArray,
        axis: int = -1,
        output: Output = None,
        mode: Each[str] = "reflect",
        cval: complex = 0.0,
    ) -> Array:
        image = _source(input, cval)
        first, modes = _axis(axis, image), _each(mode, len(image.shape))
        chain = [_line([-1, 0, 1], first, modes[first], cval)]
        chain += [_line([1, 2, 1], a, own, cval) for a, own in enumerate(modes) if a != first]
        return self._run(image, [chain], output)

    def _dense(
        self,
        input: AnyArray,
        weights: ArrayLike,
        output: Output,
        mode: str,
        cval: complex,
        origin: Each[int],
        axes: Each[int] | None,
        flips: bool,
    ) -> Array:
        image, kernel = _source(input, cval), _weights(weights)
        along = _axes(axes, image)
        if len(along) == len(image.shape):  # SciPy then ignores their order.
            along.sort()
        origins, rank = _each(origin, len(along)), np.count_nonzero(kernel.shape)
        if rank != len(along) or kernel.ndim != rank:
            raise RuntimeError(f"weights.ndim ({rank}) must match len(axes) ({len(along)})")
        if not along:  # Empty axes would mean all.
            kernel, along = kernel.reshape((1,) * len(image.shape)), _axes(None, image)
            origins = [0] * len(along)
        return self._run(image, [[_filter(kernel, along, mode, cval, origins, flips)]], output)

    def _along(
        self,
        input: AnyArray,
        weights: ArrayLike,
        axis: int,
        output: Output,
        mode: str,
        cval: complex,
        origin: int,
        flips: bool,
    ) -> Array:
        image, kernel = _source(input, cval), _weights(weights)
        if kernel.ndim != 1 or kernel.size == 0:
            raise RuntimeError("no filter weights given")
        line = _filter(kernel, [_axis(axis, image)], mode, cval, [origin], flips)
        return self._run(image, [[line]], output)

    def _run(self, image: Source, chains: list[list[api.Filter]], output: Output) -> Array:
        """Adds the results of the chains of filters. An empty chain gives the image."""
        filters: list[api.Filter] = []
        for chain in chains:
            filters += chain or [filter_of(np.ones((1,) * len(image.shape)))]
            filters[-max(len(chain), 1)].starts_chain = True
        is_complex = image.dtype.kind == "c" or any(each.complex_kernel for each in filters)
        dtype, out = _output(output, image, is_complex)
        request = request_of(filters, dtype)
        result: Array
        if 0 in image.shape:
            result = np.zeros(image.shape, dtype)
        elif out is None or images.overlap(out, image.array) or (dtype.kind == "c") != is_complex:
            result = self._convolver.run(image, request).astype(dtype, copy=False)
        else:
            result = self._convolver.run(image, request, out)
        if out is not None and result is not out:
            out[...], result = result, out
        return result

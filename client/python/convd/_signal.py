"""`Client.signal`: the convolutions of `scipy.signal`, with its arguments, types and errors."""

import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from convd import _images as images
from convd import _tensors as tensors
from convd._convolve import Convolver, filter_of, request_of
from convd._tensors import Array

_BOUNDARIES = {
    "fill": "constant",
    "pad": "constant",
    "wrap": "wrap",
    "circular": "wrap",
    "symm": "reflect",
    "symmetric": "reflect",
}


def _operands(in1: ArrayLike, in2: ArrayLike) -> tuple[Array, Array]:
    a, b = tensors.as_array(in1, "in1"), tensors.as_array(in2, "in2")
    images.check_numbers(a.dtype, "in1")
    images.check_numbers(b.dtype, "in2")
    if a.ndim != b.ndim:
        raise ValueError("in1 and in2 should have the same dimensionality")
    return a, b


def _swaps(mode: str, a: Array, b: Array, axes: Iterable[int]) -> bool:
    """Checks the mode. In "valid", the larger array is the image."""
    if mode not in ("full", "same", "valid"):
        raise ValueError("acceptable mode flags are 'valid', 'same', or 'full'")
    signs = {np.sign(a.shape[axis] - b.shape[axis]) for axis in axes}
    if mode == "valid" and signs >= {-1, 1}:
        raise ValueError(
            "For 'valid' mode, one must be at least as large as the other in every dimension"
        )
    return mode == "valid" and -1 in signs


def _axes(axes: Any, rank: int) -> list[int]:
    if axes is None:
        return list(range(rank))
    try:
        given = [operator.index(axis) for axis in (axes if np.iterable(axes) else [axes])]
    except TypeError:
        raise ValueError("axes must be a scalar or iterable of integers") from None
    if not given:
        raise ValueError("when provided, axes cannot be empty")
    if not all(-rank <= axis < rank for axis in given):
        raise ValueError("axes exceeds dimensionality of input")
    if len({axis % rank for axis in given}) < len(given):
        raise ValueError("all axes must be unique")
    return [axis % rank for axis in given]


def _fill(value: ArrayLike, dtype: np.dtype[Any]) -> complex:
    fill = np.asarray(value)
    if fill.size != 1:
        raise ValueError("`fillvalue` must be scalar or an array with one element")
    if fill.dtype.kind == "c" and dtype.kind != "c":
        raise ValueError(f"could not cast `fillvalue` directly to the output type ({dtype})")
    return complex(fill.astype(dtype).item())


class Signal:
    """Each method is the function of that name in `scipy.signal`. Integer results are exact."""

    def __init__(self, convolver: Convolver) -> None:
        self._convolver = convolver

    def convolve(
        self, in1: ArrayLike, in2: ArrayLike, mode: str = "full", method: str = "auto"
    ) -> Array:
        return self._whole(in1, in2, mode, method, correlate=False)

    def correlate(
        self, in1: ArrayLike, in2: ArrayLike, mode: str = "full", method: str = "auto"
    ) -> Array:
        return self._whole(in1, in2, mode, method, correlate=True)

    def convolve2d(
        self,
        in1: ArrayLike,
        in2: ArrayLike,
        mode: str = "full",
        boundary: str = "fill",
        fillvalue: ArrayLike = 0,
    ) -> Array:
        return self._planar(in1, in2, mode, boundary, fillvalue, correlate=False)

    def correlate2d(
        self,
        in1: ArrayLike,
        in2: ArrayLike,
        mode: str = "full",
        boundary: str = "fill",
        fillvalue: ArrayLike = 0,
    ) -> Array:
        return self._planar(in1, in2, mode, boundary, fillvalue, correlate=True)

    def fftconvolve(
        self,
        in1: ArrayLike,
        in2: ArrayLike,
        mode: str = "full",
        axes: int | Sequence[int] | None = None,
    ) -> Array:
        a, b = _operands(in1, in2)
        if a.size == 0 or b.size == 0:
            return np.array([])
        along = [axis for axis in _axes(axes, a.ndim) if 1 not in (a.shape[axis], b.shape[axis])]
        if any(
            axis not in along and n != k and 1 not in (n, k)
            for axis, (n, k) in enumerate(zip(a.shape, b.shape, strict=True))
        ):
            raise ValueError(f"incompatible shapes for in1 and in2: {a.shape} and {b.shape}")
        _swaps(mode, a, b, along)
        if mode == "same":  # The result has in1's shape, even where that is broadcast.
            for axis in np.flatnonzero(np.equal(a.shape, 1)):
                b = b.take([(b.shape[axis] - 1) // 2], axis)
        elif b.size > a.size:
            a, b = b, a
        if not along:  # A product, which is a convolution along an axis of one cell.
            dtype = np.result_type(a, b)
            return self._run(a[..., None], b[..., None], dtype, mode, axes=-1)[..., 0][()]
        floats = (x.dtype if x.dtype.kind in "fc" else np.float64 for x in (a, b))
        return self._run(a, b, np.result_type(*floats, np.float32), mode, axes=along)

    def oaconvolve(
        self,
        in1: ArrayLike,
        in2: ArrayLike,
        mode: str = "full",
        axes: int | Sequence[int] | None = None,
    ) -> Array:
        return self.fftconvolve(in1, in2, mode, axes)

    def _whole(
        self, in1: ArrayLike, in2: ArrayLike, mode: str, method: str, *, correlate: bool
    ) -> Array:
        a, b = _operands(in1, in2)
        _swaps(mode, a, b, range(a.ndim))
        if method not in ("auto", "direct", "fft"):
            raise ValueError("Acceptable method flags are 'auto', 'direct', or 'fft'.")
        if a.size == 0 or b.size == 0:
            raise ValueError("in1 and in2 cannot be empty")
        if not correlate and mode != "same" and b.size > a.size:
            a, b = b, a
        # "auto" takes the FFT wherever that is faster, and keeps it accurate.
        method = "direct" if method == "direct" else "auto"
        return self._run(a, b, np.result_type(a, b), mode, method, correlate=correlate)[()]

    def _planar(
        self,
        in1: ArrayLike,
        in2: ArrayLike,
        mode: str,
        boundary: str,
        fillvalue: ArrayLike,
        *,
        correlate: bool,
    ) -> Array:
        if not np.ndim(in1) == np.ndim(in2) == 2:
            name = "correlate2d" if correlate else "convolve2d"
            raise ValueError(f"{name} inputs must both be 2-D arrays")
        a, b = _operands(in1, in2)
        if _swaps(mode, a, b, (0, 1)) and correlate:
            a, b = a.conj(), b.conj()  # correlate2d conjugates the smaller array.
        if boundary not in _BOUNDARIES:
            raise ValueError(
                "Acceptable boundary flags are 'fill', 'circular' (or 'wrap'), "
                "and 'symmetric' (or 'symm')."
            )
        dtype = np.result_type(a, b)
        cval = _fill(fillvalue, dtype) if _BOUNDARIES[boundary] == "constant" else 0
        # correlate2d centres an even kernel one cell from where correlate does.
        origin = [k % 2 - 1 for k in b.shape] if correlate and mode == "same" else 0
        options: dict[str, Any] = {"correlate": correlate, "origin": origin, "cval": cval}
        a = a.astype(dtype, copy=False) if cval.imag else a
        return self._run(a, b, dtype, mode, boundary=_BOUNDARIES[boundary], **options)

    def _run(
        self,
        image: Array,
        kernel: Array,
        dtype: np.dtype[Any],
        mode: str,
        method: str = "auto",
        **options: Any,
    ) -> Array:
        request = request_of([filter_of(kernel, mode, **options)], dtype, method)
        return self._convolver.run(images.Source(image), request)

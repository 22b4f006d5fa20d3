"""Arrays to and from the API's tensors."""

import functools
import operator
from collections.abc import Iterable, Mapping
from typing import Any

import grpc
import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from convd._errors import Error, invalid
from convd.v1 import model_pb2 as pb

Array = NDArray[Any]

_INPUT_TYPES = (np.float32, np.float16, np.int8, np.uint8)
_MESSAGE_BYTES = 2**31 - 2**20  # Protobuf's limit, less room for the other fields.


def integer(value: Any, field: str, bits: int = 64) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise invalid(f"{field} has {value!r}, but takes only integers") from None
    if not -(2 ** (bits - 1)) <= number < 2 ** (bits - 1):
        raise invalid(f"{field} has {number}, which does not fit in {bits} bits")
    return number


def integers(values: Any, field: str) -> list[int]:
    if not np.iterable(values):
        raise invalid(f"{field} is {values!r}, but must be a sequence of integers")
    return [integer(value, field) for value in values]


def as_array(value: ArrayLike, field: str) -> Array:
    if type(value) is np.ndarray:
        return value
    if np.ma.is_masked(value):
        raise invalid(f"{field} has masked values: choose what they are with .filled(value)")
    if hasattr(value, "detach"):  # PyTorch's parameters refuse to convert without it.
        value = value.detach()
    try:
        return np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        hint = "; for a PyTorch tensor, pass .float().cpu()" if hasattr(value, "cpu") else ""
        raise invalid(f"{field} does not convert to a NumPy array ({error}){hint}") from None


def as_floats(value: ArrayLike, field: str) -> Array:
    """A constant in float16 if it is so already, and otherwise in float32."""
    array = as_array(value, field)
    if array.dtype.kind not in "biuf":
        raise invalid(f"{field} has dtype {array.dtype}, but must hold real numbers")
    if array.dtype.name in ("float16", "float32"):
        return array
    with np.errstate(over="ignore"):
        narrow = array.astype(np.float32)
    if (np.isinf(narrow) & np.isfinite(array)).any():
        raise invalid(f"{field} has a value beyond the range of float32")
    return narrow


def as_int32(value: ArrayLike, field: str) -> Array:
    array = as_array(value, field)
    if array.dtype.kind not in "iu" or (array.astype(np.int32) != array).any():
        raise invalid(f"{field} of a quantized layer must be integers that fit in int32")
    return array.astype(np.int32)


def input_type(dtype: DTypeLike, field: str, of_layer: bool) -> np.dtype[Any]:
    try:
        known: np.dtype[Any] = np.dtype(dtype)
    except TypeError:
        raise invalid(f"{field} has dtype {dtype!r}, which is no NumPy dtype") from None
    if known.type not in _INPUT_TYPES and (of_layer or known.kind not in "biu"):
        raise invalid(
            f"{field} has dtype {known.name}, but convd computes in float32 and float16, or in "
            "int8 and uint8 for quantized layers: convert it with .astype(np.float32)"
        )
    return known


def is_plain_input(array: Array) -> bool:
    """Whether it passes `input_type` and `check_message_size`, for any model."""
    return array.dtype.type in _INPUT_TYPES and array.nbytes <= _MESSAGE_BYTES


def describe(dtype: np.dtype[Any], shape: Any, field: str) -> pb.Tensor:
    """A tensor without data."""
    number = _number_of(dtype)
    if number is None:
        raise invalid(f"{field} has dtype {dtype}: convert it with .astype(np.float32)")
    return pb.Tensor(dtype=number, shape=integers(shape, f"the shape of {field}"))


@functools.lru_cache(64)
def _number_of(dtype: np.dtype[Any]) -> "pb.DataType | None":
    return getattr(pb, f"DATA_TYPE_{dtype.name.upper()}", None)


def describe_input(name: str, array: Array) -> pb.Tensor:
    tensor = describe(array.dtype, array.shape, name or "input")
    tensor.name = name
    return tensor


@functools.cache
def little_endian(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return dtype.newbyteorder("<")


def dense(array: Array) -> Array:
    """Row-major and little-endian: the array itself, if it is so already."""
    return np.ascontiguousarray(array, little_endian(array.dtype))


def bytes_of(array: Array) -> memoryview:
    """Those of the array itself, if it is dense."""
    return dense(array).reshape(-1).view(np.uint8).data


def total_bytes(arrays: Mapping[str, Array]) -> int:
    return sum([array.nbytes for array in arrays.values()])


def to_bytes(array: Array) -> bytes:
    """Row-major and little-endian, whatever the array is."""
    return array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()


def check_message_size(arrays: Iterable[Array]) -> None:
    size = sum([array.nbytes for array in arrays])
    if size > _MESSAGE_BYTES:
        raise Error(
            grpc.StatusCode.RESOURCE_EXHAUSTED,
            f"the request has {size} bytes, but a gRPC message holds under 2 GiB: split it",
        )


def fill(tensor: pb.Tensor, array: Array, field: str) -> None:
    """Writes into a request's own tensor, which saves a copy."""
    tensor.MergeFrom(describe(array.dtype, array.shape, field))
    tensor.data = to_bytes(array)


def dtype_of(tensor: pb.Tensor) -> np.dtype[Any]:
    return _dtype(tensor.dtype)


@functools.cache
def _dtype(number: int) -> np.dtype[Any]:
    return np.dtype(pb.DataType.Name(number).removeprefix("DATA_TYPE_").lower())


def to_array(tensor: pb.Tensor) -> Array:
    """A writable array in native byte order."""
    dtype = dtype_of(tensor)
    return np.frombuffer(tensor.data, dtype.newbyteorder("<")).reshape(tensor.shape).astype(dtype)

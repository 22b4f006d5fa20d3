"""Turns the arguments of `conv` and `fully_connected` into a model to upload.

Only what the messages cannot express is refused here. The server has the rules.
"""

import functools
import numbers
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from convd import _tensors as tensors
from convd._errors import invalid
from convd._tensors import Array
from convd.v1 import model_pb2 as pb
from convd.v1 import service_pb2 as api

PerAxis = int | Sequence[int]
Padding = int | str | Sequence[int | Sequence[int]]
Activation = str | tuple[str] | tuple[str, float] | tuple[str, float, float] | None

_CHUNK_BYTES = 1 << 20


@dataclass(frozen=True, kw_only=True)
class Quantization:
    """real = scale * (stored - zero_point).

    The weights' scale and zero point are one number, or one for each output
    channel. The bias is int32, with scale `input_scale * weight_scale`.
    """

    input_scale: float
    weight_scale: ArrayLike
    output_scale: float
    input_zero_point: int = 0
    weight_zero_point: ArrayLike = 0
    output_zero_point: int = 0


@dataclass(frozen=True)
class Upload:
    """A graph and a copy of its constants' data, in order; an ONNX model and its files; or the
    request of a convolution, which is sent as it is.
    """

    source: pb.Graph | api.Onnx | api.ConvolveRequest
    parts: list[bytes]

    def messages(self, name: str) -> Iterator[api.CreateModelRequest]:
        if isinstance(self.source, pb.Graph):
            yield api.CreateModelRequest(name=name, graph=self.source)
        elif isinstance(self.source, api.Onnx):
            yield api.CreateModelRequest(name=name, onnx=self.source)
        for data in self.parts:
            for start in range(0, len(data), _CHUNK_BYTES):
                yield api.CreateModelRequest(chunk=data[start : start + _CHUNK_BYTES])


def text(value: object, field: str) -> str:
    if not isinstance(value, str) or not value or any("\ud800" <= c <= "\udfff" for c in value):
        raise invalid(f"{field} is {value!r}, but must be a string of Unicode text, not empty")
    return value


@functools.cache
def _choices(enum: Any) -> tuple[str, list[str]]:
    """The prefix that the names share, and the names."""
    unspecified, *names = enum.keys()
    return unspecified.removesuffix("UNSPECIFIED"), names


def choice(enum: Any, value: object, field: str) -> str:
    """The name in the API's `enum` for what a user typed, in either case."""
    prefix, names = _choices(enum)
    name = f"{prefix}{str(value).upper()}"
    if name not in names:
        known = ", ".join(name.removeprefix(prefix) for name in names)
        known = known if "layout" in field else known.lower()
        raise invalid(f"{field} is {value!r}, but must be one of: {known}")
    return name


def real(value: Any, field: str) -> float:
    array = tensors.as_floats(value, field)
    if array.size != 1:
        raise invalid(f"{field} is {value!r}, but must be one number")
    return float(array.item())


def per_axis(value: Any, count: int, field: str) -> list[int]:
    if np.iterable(value):
        return tensors.integers(value, field)
    return [tensors.integer(value, field)] * count


def set_padding(conv: pb.Convolution | pb.Pool, padding: Any, rank: int) -> None:
    if isinstance(padding, str):
        if padding.lower() not in ("valid", "same"):
            raise invalid(f'padding is {padding!r}, but the only names are "valid" and "same"')
        if padding.lower() == "same":
            conv.padding_mode = pb.PADDING_MODE_SAME
        return
    axes = list(padding) if np.iterable(padding) else [padding] * rank
    pairs = [per_axis(axis, 2, "padding") for axis in axes]
    if len(pairs) != rank or any(len(pair) != 2 for pair in pairs):
        raise invalid(
            f"padding is {padding!r}, but needs a number or a (before, after) pair for each "
            f"of the {rank} spatial axes"
        )
    conv.pads_before.extend(pair[0] for pair in pairs)
    conv.pads_after.extend(pair[1] for pair in pairs)


def convolution(
    rank: int,
    *,
    stride: PerAxis,
    padding: Padding,
    dilation: PerAxis,
    groups: int,
    weight_layout: str,
    rounding: str,
    transposed: bool,
    output_padding: PerAxis,
) -> pb.Layer:
    conv = pb.Convolution(
        weight_layout=choice(pb.WeightLayout, weight_layout, "weight_layout"),
        strides=per_axis(stride, rank, "stride"),
        dilations=per_axis(dilation, rank, "dilation"),
        rounding=choice(pb.Rounding, rounding, "rounding"),
        groups=tensors.integer(groups, "groups"),
        transposed=bool(transposed),
        output_padding=per_axis(output_padding, rank, "output_padding"),
    )
    if 1 <= rank <= 3:  # Otherwise the weights are at fault, as the server will say.
        set_padding(conv, padding, rank)
    return pb.Layer(convolution=conv)


def fully_connected(trained_layout: str, feature_shape: Sequence[int] | None) -> pb.Layer:
    dense = pb.FullyConnected(
        trained_layout=choice(pb.Layout, trained_layout, "trained_layout"),
        feature_shape=tensors.integers(
            () if feature_shape is None else feature_shape, "feature_shape"
        ),
    )
    return pb.Layer(fully_connected=dense)


def activation_of(activation: Activation) -> pb.Activation:
    parts: Sequence[Any] = activation if isinstance(activation, tuple | list) else [activation]
    if not 1 <= len(parts) <= 3 or not all(isinstance(p, numbers.Real) for p in parts[1:]):
        raise invalid(f"activation is {activation!r}, but must be a name and up to two numbers")
    kind = "identity" if parts[0] is None else parts[0]
    result = pb.Activation(kind=choice(pb.ActivationKind, kind, "activation"))
    for field, value in zip(("alpha", "beta"), parts[1:], strict=False):
        setattr(result, field, real(value, "activation"))
    return result


def _float_constants(weights: Array, bias: ArrayLike | None) -> dict[str, Array]:
    if weights.dtype.name in ("int8", "uint8"):
        raise invalid(
            f"weights has dtype {weights.dtype}: pass quantization=convd.Quantization(...), "
            "or convert it with .astype(np.float32)"
        )
    constants = {"weights": tensors.as_floats(weights, "weights")}
    if bias is not None:
        constants["bias"] = tensors.as_floats(bias, "bias")
    return constants


def _quantize(
    layer: pb.Layer, weights: Array, bias: ArrayLike | None, q: Quantization
) -> dict[str, Array]:
    if not isinstance(q, Quantization):
        raise invalid(f"quantization is {q!r}, but must be a convd.Quantization")
    layer.quantization.input_scale = real(q.input_scale, "input_scale")
    layer.quantization.output_scale = real(q.output_scale, "output_scale")
    layer.quantization.input_zero_point = tensors.integer(
        q.input_zero_point, "input_zero_point", 32
    )
    layer.quantization.output_zero_point = tensors.integer(
        q.output_zero_point, "output_zero_point", 32
    )
    constants = {"weights": weights}
    if bias is not None:
        constants["bias"] = tensors.as_int32(bias, "bias")
    scales = tensors.as_floats(q.weight_scale, "weight_scale")
    constants["weight_scales"] = scales.astype(np.float32).ravel()
    zero_points = tensors.as_int32(q.weight_zero_point, "weight_zero_point").ravel()
    # Tensor cores take only weights without one.
    if zero_points.any() or zero_points.size not in (1, scales.size):
        constants["weight_zero_points"] = zero_points
    return constants


def complete(
    layer: pb.Layer,
    weights: Array,
    bias: ArrayLike | None,
    *,
    activation: Activation,
    layout: str,
    algorithm: str,
    fast_math: bool,
    quantization: Quantization | None,
) -> list[bytes]:
    """Completes `layer`, which has its operation, and returns its constants' data."""
    layer.MergeFrom(
        pb.Layer(
            activation=activation_of(activation),
            layout=choice(pb.Layout, layout, "layout"),
            algorithm=text(algorithm, "algorithm"),
            fast_math=bool(fast_math),
        )
    )
    if quantization is None:
        constants = _float_constants(weights, bias)
    else:
        constants = _quantize(layer, weights, bias, quantization)
    for field, array in constants.items():
        getattr(layer, field).CopyFrom(tensors.describe(array.dtype, array.shape, field))
    return [tensors.to_bytes(array) for array in constants.values()]


def single_layer(layer: pb.Layer, weights: Array, bias: ArrayLike | None, **options: Any) -> Upload:
    """A graph from "input" to "output". The `options` are those of `complete`."""
    constants = complete(layer, weights, bias, **options)
    node = pb.Node(layer=layer, inputs=["input"], output="output")
    return Upload(pb.Graph(inputs=["input"], nodes=[node], outputs=["output"]), constants)

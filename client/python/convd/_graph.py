"""Builds a graph, layer by layer. The server checks it, and folds and fuses it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from convd import _layers as layers
from convd import _tensors as tensors
from convd._errors import invalid
from convd._layers import Activation, Padding, PerAxis, Quantization
from convd.v1 import model_pb2 as pb

_END = 2**40  # Past that of any axis.


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor of a `Graph`. It has + - * / ** and @, with values, arrays and numbers."""

    graph: "Graph"
    name: str

    __array_ufunc__ = None  # So that NumPy leaves `array + value` to the methods below.

    def __add__(self, other: "Operand") -> "Value":
        return self.graph.elementwise("add", self, other)

    def __sub__(self, other: "Operand") -> "Value":
        return self.graph.elementwise("subtract", self, other)

    def __rsub__(self, other: "Operand") -> "Value":
        return self.graph.elementwise("subtract", other, self)

    def __mul__(self, other: "Operand") -> "Value":
        return self.graph.elementwise("multiply", self, other)

    def __truediv__(self, other: "Operand") -> "Value":
        return self.graph.elementwise("divide", self, other)

    def __rtruediv__(self, other: "Operand") -> "Value":
        return self.graph.elementwise("divide", other, self)

    def __pow__(self, other: "Operand") -> "Value":
        return self.graph.elementwise("power", self, other)

    def __rpow__(self, other: "Operand") -> "Value":
        return self.graph.elementwise("power", other, self)

    def __matmul__(self, other: "Operand") -> "Value":
        return self.graph.matmul(self, other)

    def __rmatmul__(self, other: "Operand") -> "Value":
        return self.graph.matmul(other, self)

    def __neg__(self) -> "Value":
        return self * -1

    __radd__ = __add__
    __rmul__ = __mul__


Operand = Value | ArrayLike


def _sizes(values: Any, field: str) -> list[pb.Size]:
    return [pb.Size(value=size) for size in tensors.integers(values, field)]


def _dtype(dtype: DTypeLike) -> pb.DataType:
    return tensors.describe(tensors.input_type(dtype, "dtype", False), (), "dtype").dtype


def _layout_text(layout: str) -> str:
    return layers.choice(pb.Layout, layout, "layout").removeprefix("LAYOUT_").lower()


def _attribute(name: str, value: str | ArrayLike) -> pb.Attribute:
    if isinstance(value, str):
        return pb.Attribute(name=name, text=value)
    array = tensors.as_array(value, name).ravel()
    if array.dtype.kind in "biu":
        return pb.Attribute(name=name, integers=[int(x) for x in array])
    return pb.Attribute(name=name, numbers=[pb.Size(value=layers.real(x, name)) for x in array])


class Graph:
    """Each method adds a node and returns its value. `Client.create_model` uploads the result.

    `layout` says where channels stand, for every method that needs to know.
    """

    def __init__(self, layout: str = "NCHW") -> None:
        self._layout = layers.choice(pb.Layout, layout, "layout")
        self._layout_name = layout
        self._channel_axis = 1 if self._layout == "LAYOUT_NCHW" else -1
        self._proto = pb.Graph()
        self._constants: list[bytes] = []

    def input(
        self,
        name: str = "input",
        shape: Sequence[int | None] | None = None,
        dtype: DTypeLike = np.float32,
    ) -> Value:
        """With a `shape`, in which None is any size, requests must match it and `dtype`."""
        self._proto.inputs.append(layers.text(name, "name"))
        if shape is not None:
            sizes = tensors.integers([-1 if size is None else size for size in shape], "shape")
            self._proto.input_types.add(name=name, dtype=_dtype(dtype), shape=sizes)
        return Value(self, name)

    def image(
        self,
        name: str = "input",
        *,
        mean: ArrayLike = 0.0,
        std: ArrayLike = 1.0,
        scale: float = 1 / 255,
        layout: str = "NHWC",
    ) -> Value:
        """An input of uint8 images in `layout`, as (pixel * scale - mean) / std in the graph's."""
        return self.operator(
            "normalize_image",
            self.input(name, [None] * 4, np.uint8),
            input_layout=_layout_text(layout),
            layout=_layout_text(self._layout_name),
            scale=layers.real(scale, "scale"),
            mean=tensors.as_floats(mean, "mean"),
            std=tensors.as_floats(std, "std"),
        )

    def constant(self, value: ArrayLike) -> Value:
        """float16 stays so, and other real types become float32."""
        array = tensors.as_floats(value, "a constant")
        self._constants.append(tensors.to_bytes(array))
        return self._op(constant=tensors.describe(array.dtype, array.shape, "a constant"))

    def conv(
        self,
        x: Value,
        weights: ArrayLike,
        bias: ArrayLike | None = None,
        stride: PerAxis = 1,
        padding: Padding = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        *,
        weight_layout: str = "OIHW",
        rounding: str = "floor",
        transposed: bool = False,
        output_padding: PerAxis = 0,
        **options: Any,
    ) -> Value:
        """As `Client.conv`. The `options` are activation, algorithm, fast_math and quantization."""
        layer = layers.convolution(
            np.ndim(tensors.as_array(weights, "weights")) - 2,
            stride=stride,
            padding=padding,
            dilation=dilation,
            groups=groups,
            weight_layout=weight_layout,
            rounding=rounding,
            transposed=transposed,
            output_padding=output_padding,
        )
        return self._layer(layer, x, weights, bias, **options)

    def fully_connected(
        self,
        x: Value,
        weights: ArrayLike,
        bias: ArrayLike | None = None,
        *,
        trained_layout: str | None = None,
        feature_shape: Sequence[int] | None = None,
        **options: Any,
    ) -> Value:
        """As `Client.fully_connected`, but `trained_layout` defaults to the graph's layout."""
        layer = layers.fully_connected(trained_layout or self._layout_name, feature_shape)
        return self._layer(layer, x, weights, bias, **options)

    def convolve(
        self,
        x: Value,
        kernel: ArrayLike,
        mode: str = "full",
        boundary: str = "constant",
        *,
        method: str = "auto",
        cval: float = 0,
        origin: PerAxis = 0,
        axes: PerAxis | None = None,
        correlate: bool = False,
    ) -> Value:
        """As `Client.convolve`, or `Client.correlate`, in float32.

        By default the kernel runs along the last axes of `x`. Unless the graph's inputs have
        shapes, `axes` must be negative.
        """
        weights = tensors.as_floats(kernel, "kernel")
        return self.operator(
            "convolve",
            x,
            weights,
            mode=layers.text(mode, "mode"),
            boundary=layers.text(boundary, "boundary"),
            method=layers.text(method, "method"),
            cval=layers.real(cval, "cval"),
            origin=layers.per_axis(origin, 1, "origin"),
            axes=range(-weights.ndim, 0) if axes is None else layers.per_axis(axes, 1, "axes"),
            correlate=bool(correlate),
            allow_rounding=True,
        )

    def activation(self, x: Value, activation: Activation) -> Value:
        """`activation` is a name, or a name with its parameters: ("clamp", 0, 6)."""
        return self._op(x, activation=layers.activation_of(activation))

    def elementwise(self, kind: str, *operands: Operand) -> Value:
        """Of two operands: add, subtract, multiply, divide, power, minimum, maximum or prelu.

        Of one: exp, log, erf, floor, ceil or round.
        """
        chosen = layers.choice(pb.ElementwiseKind, kind, "kind")
        return self._op(*operands, elementwise=pb.Elementwise(kind=chosen))

    def matmul(self, a: Operand, b: Operand) -> Value:
        return self._op(a, b, mat_mul=pb.MatMul())

    def pool(
        self,
        x: Value,
        kind: str,
        window: PerAxis | None = None,
        stride: PerAxis | None = None,
        padding: Padding = 0,
        dilation: PerAxis = 1,
        *,
        rounding: str = "floor",
        count_padding: bool = True,
    ) -> Value:
        """As PyTorch pools, for the `kind` "max" or "average". One number makes a 2-D window.

        With no `window` it is global, and leaves sizes of 1.
        """
        pool = pb.Pool(kind=layers.choice(pb.PoolKind, kind, "kind"), layout=self._layout)
        if window is not None:
            pool.window.extend(layers.per_axis(window, 2, "window"))
            rank = len(pool.window)
            pool.strides.extend(
                layers.per_axis(window if stride is None else stride, rank, "stride")
            )
            pool.dilations.extend(layers.per_axis(dilation, rank, "dilation"))
            layers.set_padding(pool, padding, rank)
            pool.MergeFrom(pb.Pool(rounding=layers.choice(pb.Rounding, rounding, "rounding")))
            pool.count_padding = bool(count_padding)
        return self._op(x, pool=pool)

    def batch_norm(
        self,
        x: Value,
        scale: ArrayLike,
        bias: ArrayLike,
        mean: ArrayLike,
        variance: ArrayLike,
        epsilon: float = 1e-5,
    ) -> Value:
        """After a layer it costs nothing: the server folds it into the weights."""
        given = {"scale": scale, "bias": bias, "mean": mean, "variance": variance}
        return self.operator(
            "batch_norm",
            x,
            *(tensors.as_floats(values, field).ravel() for field, values in given.items()),
            axis=self._channel_axis,
            epsilon=layers.real(epsilon, "epsilon"),
        )

    def instance_norm(
        self, x: Value, scale: ArrayLike = 1.0, bias: ArrayLike = 0.0, epsilon: float = 1e-5
    ) -> Value:
        space = (2, -1) if self._channel_axis == 1 else (1, -2)
        return self._affine(self._normalize(x, "standard", *space, epsilon), scale, bias)

    def layer_norm(
        self,
        x: Value,
        scale: ArrayLike = 1.0,
        bias: ArrayLike = 0.0,
        axis: int = -1,
        epsilon: float = 1e-5,
    ) -> Value:
        """Over `axis` and all after it."""
        return self._normalize(x, "standard", axis, -1, epsilon) * scale + bias

    def local_response_norm(
        self, x: Value, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
    ) -> Value:
        norm = pb.LocalResponseNorm(
            layout=self._layout,
            size=tensors.integer(size, "size"),
            alpha=layers.real(alpha, "alpha"),
            beta=layers.real(beta, "beta"),
            bias=layers.real(bias, "bias"),
        )
        return self._op(x, local_response_norm=norm)

    def softmax(self, x: Value, axis: int = -1, *, log: bool = False) -> Value:
        return self._normalize(x, "log_softmax" if log else "softmax", axis, axis, 0)

    def reduce(
        self, x: Value, kind: str, axis: PerAxis | None = None, keepdims: bool = False
    ) -> Value:
        """The mean, sum, max, min, argmax or argmin, as NumPy's."""
        reduction = pb.Reduction(
            kind=layers.choice(pb.ReductionKind, kind, "kind"),
            axes=[] if axis is None else layers.per_axis(axis, 1, "axis"),
            keep_axes=bool(keepdims),
        )
        return self._op(x, reduction=reduction)

    def concat(self, values: Sequence[Operand], axis: int) -> Value:
        return self._op(*values, concat=pb.Concat(axis=tensors.integer(axis, "axis")))

    def slice(
        self, x: Value, axis: int, start: int | None = None, stop: int | None = None, step: int = 1
    ) -> Value:
        """[start:stop:step] along one axis."""
        first, last = (0, _END) if tensors.integer(step, "step") > 0 else (_END, -_END)
        cut = pb.Slice(
            axes=[tensors.integer(axis, "axis")],
            starts=_sizes([first if start is None else start], "start"),
            ends=_sizes([last if stop is None else stop], "stop"),
            steps=[step],
        )
        return self._op(x, slice=cut)

    def split(self, x: Value, sizes: Sequence[int], axis: int) -> list[Value]:
        bounds = accumulate(tensors.integers(sizes, "sizes"), initial=0)
        return [self.slice(x, axis, start, stop) for start, stop in pairwise(bounds)]

    def pad(
        self,
        x: Value,
        widths: Sequence[Sequence[int]],
        mode: str = "constant",
        value: float = 0.0,
    ) -> Value:
        """As `numpy.pad`, with a (before, after) pair for each axis.

        `mode` is "constant", "edge", "reflect" or "wrap".
        """
        pairs = [layers.per_axis(pair, 2, "widths") for pair in widths]
        if any(len(pair) != 2 for pair in pairs):
            raise invalid(f"widths is {widths!r}, but needs a (before, after) pair for each axis")
        pad = pb.Pad(
            mode=layers.choice(pb.PadMode, mode, "mode"),
            axes=range(len(pairs)),
            before=_sizes([pair[0] for pair in pairs], "widths"),
            after=_sizes([pair[1] for pair in pairs], "widths"),
            value=layers.real(value, "value"),
        )
        return self._op(x, pad=pad)

    def resize(
        self,
        x: Value,
        size: PerAxis | None = None,
        scale: float | Sequence[float] | None = None,
        mode: str = "nearest",
        *,
        align_corners: bool = False,
    ) -> Value:
        """As PyTorch's `interpolate`: "nearest", "linear" or "cubic". One number means 2-D."""
        if (size is None) == (scale is None):
            raise invalid("resize takes either size or scale")
        resize = pb.Resize(interpolation=layers.choice(pb.Interpolation, mode, "mode"))
        if size is not None:
            resize.sizes.extend(_sizes(layers.per_axis(size, 2, "size"), "size"))
        else:
            scales = tensors.as_floats(scale, "scale")  # type: ignore[arg-type]
            resize.scales.extend(
                pb.Size(value=s) for s in np.resize(scales, scales.shape or 2).flat
            )
        first = 2 if self._channel_axis == 1 else 1
        resize.axes.extend(range(first, first + len(resize.sizes) + len(resize.scales)))
        if resize.interpolation == pb.INTERPOLATION_NEAREST:
            resize.coordinates = pb.COORDINATES_ASYMMETRIC
            resize.nearest_mode = pb.NEAREST_MODE_FLOOR
        elif align_corners:
            resize.coordinates = pb.COORDINATES_ALIGN_CORNERS
        return self._op(x, resize=resize)

    def depth_to_space(self, x: Value, block: int) -> Value:
        """As PyTorch's `pixel_shuffle`."""
        shuffle = pb.DepthToSpace(
            layout=self._layout, block=tensors.integer(block, "block"), channels_first=True
        )
        return self._op(x, depth_to_space=shuffle)

    def reshape(self, x: Value, shape: Sequence[int]) -> Value:
        """0 keeps the size on that axis, and one -1 takes what is left."""
        return self._op(x, reshape=pb.Reshape(shape=_sizes(shape, "shape")))

    def flatten(self, x: Value) -> Value:
        """To [N, all the rest]."""
        return self.reshape(x, (0, -1))

    def transpose(self, x: Value, axes: Sequence[int]) -> Value:
        return self._op(x, transpose=pb.Transpose(axes=tensors.integers(axes, "axes")))

    def cast(self, x: Value, dtype: DTypeLike) -> Value:
        """To an integer type it rounds towards zero, and saturates."""
        return self._op(x, cast=pb.Cast(dtype=_dtype(dtype)))

    def operator(self, kind: str, /, *operands: Operand, **attributes: str | ArrayLike) -> Value:
        """Any operator with one output, by the names that docs/models.md lists."""
        named = pb.NamedOperator(
            type=layers.text(kind, "kind"),
            attributes=[_attribute(name, value) for name, value in attributes.items()],
        )
        inputs = [self._name_of(x) for x in operands]
        return self._add(pb.Node(op=pb.Operator(named=named), inputs=inputs), kind)

    def upload(self, outputs: Value | Mapping[str, Value], float16: bool) -> layers.Upload:
        """For `Client.create_model`."""
        named = outputs if isinstance(outputs, Mapping) else {"output": outputs}
        names = {self._name_of(x): layers.text(name, "an output") for name, x in named.items()}
        if len(names) < len(named) or names.keys() & self._proto.inputs:
            raise invalid("outputs must be distinct values, and no inputs")
        graph = pb.Graph(outputs=names.values(), compute_float16=bool(float16))
        graph.MergeFrom(self._proto)
        for node in graph.nodes:
            node.inputs[:] = [names.get(name, name) for name in node.inputs]
            node.output = names.get(node.output, node.output)
        return layers.Upload(graph, list(self._constants))

    def _name_of(self, operand: Operand) -> str:
        value = operand if isinstance(operand, Value) else self.constant(operand)
        if value.graph is not self:
            raise invalid(f"the value {value.name!r} belongs to another graph")
        return value.name

    def _add(self, node: pb.Node, kind: str) -> Value:
        node.output = f"{kind}#{len(self._proto.nodes)}"
        self._proto.nodes.append(node)
        return Value(self, node.output)

    def _op(self, *operands: Operand, **operator: Any) -> Value:
        node = pb.Node(op=pb.Operator(**operator), inputs=[self._name_of(x) for x in operands])
        return self._add(node, *operator)

    def _layer(
        self,
        layer: pb.Layer,
        x: Value,
        weights: ArrayLike,
        bias: ArrayLike | None,
        *,
        activation: Activation = None,
        algorithm: str = "auto",
        fast_math: bool = False,
        quantization: Quantization | None = None,
    ) -> Value:
        inputs = [self._name_of(x)]
        self._constants += layers.complete(
            layer,
            tensors.as_array(weights, "weights"),
            bias,
            activation=activation,
            layout=self._layout_name,
            algorithm=algorithm,
            fast_math=fast_math,
            quantization=quantization,
        )
        return self._add(pb.Node(layer=layer, inputs=inputs), str(layer.WhichOneof("operation")))

    def _normalize(self, x: Value, kind: str, first: int, last: int, epsilon: float) -> Value:
        norm = pb.Normalization(
            kind=layers.choice(pb.NormalizationKind, kind, "kind"),
            first_axis=tensors.integer(first, "axis"),
            last_axis=tensors.integer(last, "axis"),
            epsilon=layers.real(epsilon, "epsilon"),
        )
        return self._op(x, normalization=norm)

    def _affine(self, x: Value, scale: ArrayLike, shift: ArrayLike) -> Value:
        """Each is one number, or one for each channel."""
        for kind, values in (("ELEMENTWISE_KIND_MULTIPLY", scale), ("ELEMENTWISE_KIND_ADD", shift)):
            step = pb.Elementwise(kind=kind, axis=self._channel_axis)
            x = self._op(x, tensors.as_floats(values, "scale or bias").ravel(), elementwise=step)
        return x

from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class DataType(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    DATA_TYPE_UNSPECIFIED: _ClassVar[DataType]
    DATA_TYPE_FLOAT32: _ClassVar[DataType]
    DATA_TYPE_FLOAT16: _ClassVar[DataType]
    DATA_TYPE_INT8: _ClassVar[DataType]
    DATA_TYPE_UINT8: _ClassVar[DataType]
    DATA_TYPE_INT32: _ClassVar[DataType]
    DATA_TYPE_INT16: _ClassVar[DataType]
    DATA_TYPE_UINT16: _ClassVar[DataType]
    DATA_TYPE_UINT32: _ClassVar[DataType]
    DATA_TYPE_INT64: _ClassVar[DataType]
    DATA_TYPE_UINT64: _ClassVar[DataType]
    DATA_TYPE_FLOAT64: _ClassVar[DataType]
    DATA_TYPE_BOOL: _ClassVar[DataType]

class Layout(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    LAYOUT_UNSPECIFIED: _ClassVar[Layout]
    LAYOUT_NCHW: _ClassVar[Layout]
    LAYOUT_NHWC: _ClassVar[Layout]

class WeightLayout(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    WEIGHT_LAYOUT_UNSPECIFIED: _ClassVar[WeightLayout]
    WEIGHT_LAYOUT_OIHW: _ClassVar[WeightLayout]
    WEIGHT_LAYOUT_OHWI: _ClassVar[WeightLayout]
    WEIGHT_LAYOUT_HWIO: _ClassVar[WeightLayout]

class PaddingMode(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    PADDING_MODE_UNSPECIFIED: _ClassVar[PaddingMode]
    PADDING_MODE_EXPLICIT: _ClassVar[PaddingMode]
    PADDING_MODE_SAME: _ClassVar[PaddingMode]
    PADDING_MODE_SAME_LOWER: _ClassVar[PaddingMode]

class Rounding(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    ROUNDING_UNSPECIFIED: _ClassVar[Rounding]
    ROUNDING_FLOOR: _ClassVar[Rounding]
    ROUNDING_CEIL: _ClassVar[Rounding]

class ActivationKind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    ACTIVATION_KIND_UNSPECIFIED: _ClassVar[ActivationKind]
    ACTIVATION_KIND_IDENTITY: _ClassVar[ActivationKind]
    ACTIVATION_KIND_LINEAR: _ClassVar[ActivationKind]
    ACTIVATION_KIND_RELU: _ClassVar[ActivationKind]
    ACTIVATION_KIND_BOUNDED_RELU: _ClassVar[ActivationKind]
    ACTIVATION_KIND_CLAMP: _ClassVar[ActivationKind]
    ACTIVATION_KIND_LEAKY_RELU: _ClassVar[ActivationKind]
    ACTIVATION_KIND_ELU: _ClassVar[ActivationKind]
    ACTIVATION_KIND_SOFTPLUS: _ClassVar[ActivationKind]
    ACTIVATION_KIND_SIGMOID: _ClassVar[ActivationKind]
    ACTIVATION_KIND_TANH: _ClassVar[ActivationKind]
    ACTIVATION_KIND_HARD_SWISH: _ClassVar[ActivationKind]
    ACTIVATION_KIND_SWISH: _ClassVar[ActivationKind]
    ACTIVATION_KIND_GELU: _ClassVar[ActivationKind]
    ACTIVATION_KIND_ABS: _ClassVar[ActivationKind]
    ACTIVATION_KIND_SQUARE: _ClassVar[ActivationKind]
    ACTIVATION_KIND_SQRT: _ClassVar[ActivationKind]

class SizeOperation(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    SIZE_OPERATION_UNSPECIFIED: _ClassVar[SizeOperation]
    SIZE_OPERATION_ADD: _ClassVar[SizeOperation]
    SIZE_OPERATION_SUBTRACT: _ClassVar[SizeOperation]
    SIZE_OPERATION_MULTIPLY: _ClassVar[SizeOperation]
    SIZE_OPERATION_DIVIDE: _ClassVar[SizeOperation]
    SIZE_OPERATION_POWER: _ClassVar[SizeOperation]
    SIZE_OPERATION_MINIMUM: _ClassVar[SizeOperation]
    SIZE_OPERATION_MAXIMUM: _ClassVar[SizeOperation]
    SIZE_OPERATION_EQUAL: _ClassVar[SizeOperation]
    SIZE_OPERATION_LESS: _ClassVar[SizeOperation]
    SIZE_OPERATION_FLOOR: _ClassVar[SizeOperation]
    SIZE_OPERATION_CEIL: _ClassVar[SizeOperation]
    SIZE_OPERATION_TRUNCATE: _ClassVar[SizeOperation]
    SIZE_OPERATION_TO_FLOAT32: _ClassVar[SizeOperation]

class ElementwiseKind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    ELEMENTWISE_KIND_UNSPECIFIED: _ClassVar[ElementwiseKind]
    ELEMENTWISE_KIND_ADD: _ClassVar[ElementwiseKind]
    ELEMENTWISE_KIND_SUBTRACT: _ClassVar[ElementwiseKind]
    ELEMENTWISE_KIND_MULTIPLY: _ClassVar[ElementwiseKind]
    ELEMENTWISE_KIND_DIVIDE: _ClassVar[ElementwiseKind]
    ELEMENTWISE_KIND_POWER: _ClassVar[ElementwiseKind]
    ELEMENTWISE_KIND_MINIMUM: _ClassVar[ElementwiseKind]
    ELEMENTWISE_KIND_MAXIMUM: _ClassVar[ElementwiseKind]
    ELEMENTWISE_KIND_PRELU: _ClassVar[ElementwiseKind]
    ELEMENTWISE_KIND_EXP: _ClassVar[ElementwiseKind]
    ELEMENTWISE_KIND_LOG: _ClassVar[ElementwiseKind]
    ELEMENTWISE_KIND_ERF: _ClassVar[ElementwiseKind]
    ELEMENTWISE_KIND_FLOOR: _ClassVar[ElementwiseKind]
    ELEMENTWISE_KIND_CEIL: _ClassVar[ElementwiseKind]
    ELEMENTWISE_KIND_ROUND: _ClassVar[ElementwiseKind]

class PoolKind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    POOL_KIND_UNSPECIFIED: _ClassVar[PoolKind]
    POOL_KIND_MAX: _ClassVar[PoolKind]
    POOL_KIND_AVERAGE: _ClassVar[PoolKind]

class NormalizationKind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    NORMALIZATION_KIND_UNSPECIFIED: _ClassVar[NormalizationKind]
    NORMALIZATION_KIND_STANDARD: _ClassVar[NormalizationKind]
    NORMALIZATION_KIND_SOFTMAX: _ClassVar[NormalizationKind]
    NORMALIZATION_KIND_LOG_SOFTMAX: _ClassVar[NormalizationKind]

class ReductionKind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    REDUCTION_KIND_UNSPECIFIED: _ClassVar[ReductionKind]
    REDUCTION_KIND_MEAN: _ClassVar[ReductionKind]
    REDUCTION_KIND_SUM: _ClassVar[ReductionKind]
    REDUCTION_KIND_MAX: _ClassVar[ReductionKind]
    REDUCTION_KIND_MIN: _ClassVar[ReductionKind]
    REDUCTION_KIND_ARGMAX: _ClassVar[ReductionKind]
    REDUCTION_KIND_ARGMIN: _ClassVar[ReductionKind]

class PadMode(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    PAD_MODE_UNSPECIFIED: _ClassVar[PadMode]
    PAD_MODE_CONSTANT: _ClassVar[PadMode]
    PAD_MODE_EDGE: _ClassVar[PadMode]
    PAD_MODE_REFLECT: _ClassVar[PadMode]
    PAD_MODE_WRAP: _ClassVar[PadMode]

class Interpolation(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    INTERPOLATION_UNSPECIFIED: _ClassVar[Interpolation]
    INTERPOLATION_NEAREST: _ClassVar[Interpolation]
    INTERPOLATION_LINEAR: _ClassVar[Interpolation]
    INTERPOLATION_CUBIC: _ClassVar[Interpolation]

class Coordinates(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    COORDINATES_UNSPECIFIED: _ClassVar[Coordinates]
    COORDINATES_HALF_PIXEL: _ClassVar[Coordinates]
    COORDINATES_HALF_PIXEL_SYMMETRIC: _ClassVar[Coordinates]
    COORDINATES_PYTORCH_HALF_PIXEL: _ClassVar[Coordinates]
    COORDINATES_ALIGN_CORNERS: _ClassVar[Coordinates]
    COORDINATES_ASYMMETRIC: _ClassVar[Coordinates]
    COORDINATES_TF_CROP_AND_RESIZE: _ClassVar[Coordinates]

class NearestMode(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    NEAREST_MODE_UNSPECIFIED: _ClassVar[NearestMode]
    NEAREST_MODE_ROUND_PREFER_FLOOR: _ClassVar[NearestMode]
    NEAREST_MODE_ROUND_PREFER_CEIL: _ClassVar[NearestMode]
    NEAREST_MODE_FLOOR: _ClassVar[NearestMode]
    NEAREST_MODE_CEIL: _ClassVar[NearestMode]
    NEAREST_MODE_CEIL_IF_SHRINKING: _ClassVar[NearestMode]
DATA_TYPE_UNSPECIFIED: DataType
DATA_TYPE_FLOAT32: DataType
DATA_TYPE_FLOAT16: DataType
DATA_TYPE_INT8: DataType
DATA_TYPE_UINT8: DataType
DATA_TYPE_INT32: DataType
DATA_TYPE_INT16: DataType
DATA_TYPE_UINT16: DataType
DATA_TYPE_UINT32: DataType
DATA_TYPE_INT64: DataType
DATA_TYPE_UINT64: DataType
DATA_TYPE_FLOAT64: DataType
DATA_TYPE_BOOL: DataType
LAYOUT_UNSPECIFIED: Layout
LAYOUT_NCHW: Layout
LAYOUT_NHWC: Layout
WEIGHT_LAYOUT_UNSPECIFIED: WeightLayout
WEIGHT_LAYOUT_OIHW: WeightLayout
WEIGHT_LAYOUT_OHWI: WeightLayout
WEIGHT_LAYOUT_HWIO: WeightLayout
PADDING_MODE_UNSPECIFIED: PaddingMode
PADDING_MODE_EXPLICIT: PaddingMode
PADDING_MODE_SAME: PaddingMode
PADDING_MODE_SAME_LOWER: PaddingMode
ROUNDING_UNSPECIFIED: Rounding
ROUNDING_FLOOR: Rounding
ROUNDING_CEIL: Rounding
ACTIVATION_KIND_UNSPECIFIED: ActivationKind
ACTIVATION_KIND_IDENTITY: ActivationKind
ACTIVATION_KIND_LINEAR: ActivationKind
ACTIVATION_KIND_RELU: ActivationKind
ACTIVATION_KIND_BOUNDED_RELU: ActivationKind
ACTIVATION_KIND_CLAMP: ActivationKind
ACTIVATION_KIND_LEAKY_RELU: ActivationKind
ACTIVATION_KIND_ELU: ActivationKind
ACTIVATION_KIND_SOFTPLUS: ActivationKind
ACTIVATION_KIND_SIGMOID: ActivationKind
ACTIVATION_KIND_TANH: ActivationKind
ACTIVATION_KIND_HARD_SWISH: ActivationKind
ACTIVATION_KIND_SWISH: ActivationKind
ACTIVATION_KIND_GELU: ActivationKind
ACTIVATION_KIND_ABS: ActivationKind
ACTIVATION_KIND_SQUARE: ActivationKind
ACTIVATION_KIND_SQRT: ActivationKind
SIZE_OPERATION_UNSPECIFIED: SizeOperation
SIZE_OPERATION_ADD: SizeOperation
SIZE_OPERATION_SUBTRACT: SizeOperation
SIZE_OPERATION_MULTIPLY: SizeOperation
SIZE_OPERATION_DIVIDE: SizeOperation
SIZE_OPERATION_POWER: SizeOperation
SIZE_OPERATION_MINIMUM: SizeOperation
SIZE_OPERATION_MAXIMUM: SizeOperation
SIZE_OPERATION_EQUAL: SizeOperation
SIZE_OPERATION_LESS: SizeOperation
SIZE_OPERATION_FLOOR: SizeOperation
SIZE_OPERATION_CEIL: SizeOperation
SIZE_OPERATION_TRUNCATE: SizeOperation
SIZE_OPERATION_TO_FLOAT32: SizeOperation
ELEMENTWISE_KIND_UNSPECIFIED: ElementwiseKind
ELEMENTWISE_KIND_ADD: ElementwiseKind
ELEMENTWISE_KIND_SUBTRACT: ElementwiseKind
ELEMENTWISE_KIND_MULTIPLY: ElementwiseKind
ELEMENTWISE_KIND_DIVIDE: ElementwiseKind
ELEMENTWISE_KIND_POWER: ElementwiseKind
ELEMENTWISE_KIND_MINIMUM: ElementwiseKind
ELEMENTWISE_KIND_MAXIMUM: ElementwiseKind
ELEMENTWISE_KIND_PRELU: ElementwiseKind
ELEMENTWISE_KIND_EXP: ElementwiseKind
ELEMENTWISE_KIND_LOG: ElementwiseKind
ELEMENTWISE_KIND_ERF: ElementwiseKind
ELEMENTWISE_KIND_FLOOR: ElementwiseKind
ELEMENTWISE_KIND_CEIL: ElementwiseKind
ELEMENTWISE_KIND_ROUND: ElementwiseKind
POOL_KIND_UNSPECIFIED: PoolKind
POOL_KIND_MAX: PoolKind
POOL_KIND_AVERAGE: PoolKind
NORMALIZATION_KIND_UNSPECIFIED: NormalizationKind
NORMALIZATION_KIND_STANDARD: NormalizationKind
NORMALIZATION_KIND_SOFTMAX: NormalizationKind
NORMALIZATION_KIND_LOG_SOFTMAX: NormalizationKind
REDUCTION_KIND_UNSPECIFIED: ReductionKind
REDUCTION_KIND_MEAN: ReductionKind
REDUCTION_KIND_SUM: ReductionKind
REDUCTION_KIND_MAX: ReductionKind
REDUCTION_KIND_MIN: ReductionKind
REDUCTION_KIND_ARGMAX: ReductionKind
REDUCTION_KIND_ARGMIN: ReductionKind
PAD_MODE_UNSPECIFIED: PadMode
PAD_MODE_CONSTANT: PadMode
PAD_MODE_EDGE: PadMode
PAD_MODE_REFLECT: PadMode
PAD_MODE_WRAP: PadMode
INTERPOLATION_UNSPECIFIED: Interpolation
INTERPOLATION_NEAREST: Interpolation
INTERPOLATION_LINEAR: Interpolation
INTERPOLATION_CUBIC: Interpolation
COORDINATES_UNSPECIFIED: Coordinates
COORDINATES_HALF_PIXEL: Coordinates
COORDINATES_HALF_PIXEL_SYMMETRIC: Coordinates
COORDINATES_PYTORCH_HALF_PIXEL: Coordinates
COORDINATES_ALIGN_CORNERS: Coordinates
COORDINATES_ASYMMETRIC: Coordinates
COORDINATES_TF_CROP_AND_RESIZE: Coordinates
NEAREST_MODE_UNSPECIFIED: NearestMode
NEAREST_MODE_ROUND_PREFER_FLOOR: NearestMode
NEAREST_MODE_ROUND_PREFER_CEIL: NearestMode
NEAREST_MODE_FLOOR: NearestMode
NEAREST_MODE_CEIL: NearestMode
NEAREST_MODE_CEIL_IF_SHRINKING: NearestMode

class Tensor(_message.Message):
    __slots__ = ("dtype", "shape", "data", "name")
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    dtype: DataType
    shape: _containers.RepeatedScalarFieldContainer[int]
    data: bytes
    name: str
    def __init__(self, dtype: _Optional[_Union[DataType, str]] = ..., shape: _Optional[_Iterable[int]] = ..., data: _Optional[bytes] = ..., name: _Optional[str] = ...) -> None: ...

class Activation(_message.Message):
    __slots__ = ("kind", "alpha", "beta")
    KIND_FIELD_NUMBER: _ClassVar[int]
    ALPHA_FIELD_NUMBER: _ClassVar[int]
    BETA_FIELD_NUMBER: _ClassVar[int]
    kind: ActivationKind
    alpha: float
    beta: float
    def __init__(self, kind: _Optional[_Union[ActivationKind, str]] = ..., alpha: _Optional[float] = ..., beta: _Optional[float] = ...) -> None: ...

class Quantization(_message.Message):
    __slots__ = ("input_scale", "input_zero_point", "output_scale", "output_zero_point")
    INPUT_SCALE_FIELD_NUMBER: _ClassVar[int]
    INPUT_ZERO_POINT_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_SCALE_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_ZERO_POINT_FIELD_NUMBER: _ClassVar[int]
    input_scale: float
    input_zero_point: int
    output_scale: float
    output_zero_point: int
    def __init__(self, input_scale: _Optional[float] = ..., input_zero_point: _Optional[int] = ..., output_scale: _Optional[float] = ..., output_zero_point: _Optional[int] = ...) -> None: ...

class Convolution(_message.Message):
    __slots__ = ("weight_layout", "strides", "dilations", "padding_mode", "pads_before", "pads_after", "rounding", "groups", "transposed", "output_padding")
    WEIGHT_LAYOUT_FIELD_NUMBER: _ClassVar[int]
    STRIDES_FIELD_NUMBER: _ClassVar[int]
    DILATIONS_FIELD_NUMBER: _ClassVar[int]
    PADDING_MODE_FIELD_NUMBER: _ClassVar[int]
    PADS_BEFORE_FIELD_NUMBER: _ClassVar[int]
    PADS_AFTER_FIELD_NUMBER: _ClassVar[int]
    ROUNDING_FIELD_NUMBER: _ClassVar[int]
    GROUPS_FIELD_NUMBER: _ClassVar[int]
    TRANSPOSED_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_PADDING_FIELD_NUMBER: _ClassVar[int]
    weight_layout: WeightLayout
    strides: _containers.RepeatedScalarFieldContainer[int]
    dilations: _containers.RepeatedScalarFieldContainer[int]
    padding_mode: PaddingMode
    pads_before: _containers.RepeatedScalarFieldContainer[int]
    pads_after: _containers.RepeatedScalarFieldContainer[int]
    rounding: Rounding
    groups: int
    transposed: bool
    output_padding: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, weight_layout: _Optional[_Union[WeightLayout, str]] = ..., strides: _Optional[_Iterable[int]] = ..., dilations: _Optional[_Iterable[int]] = ..., padding_mode: _Optional[_Union[PaddingMode, str]] = ..., pads_before: _Optional[_Iterable[int]] = ..., pads_after: _Optional[_Iterable[int]] = ..., rounding: _Optional[_Union[Rounding, str]] = ..., groups: _Optional[int] = ..., transposed: bool = ..., output_padding: _Optional[_Iterable[int]] = ...) -> None: ...

class FullyConnected(_message.Message):
    __slots__ = ("trained_layout", "feature_shape")
    TRAINED_LAYOUT_FIELD_NUMBER: _ClassVar[int]
    FEATURE_SHAPE_FIELD_NUMBER: _ClassVar[int]
    trained_layout: Layout
    feature_shape: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, trained_layout: _Optional[_Union[Layout, str]] = ..., feature_shape: _Optional[_Iterable[int]] = ...) -> None: ...

class Layer(_message.Message):
    __slots__ = ("convolution", "fully_connected", "layout", "weights", "bias", "weight_scales", "weight_zero_points", "activation", "quantization", "fast_math", "algorithm", "add_after_activation", "integer_sum")
    CONVOLUTION_FIELD_NUMBER: _ClassVar[int]
    FULLY_CONNECTED_FIELD_NUMBER: _ClassVar[int]
    LAYOUT_FIELD_NUMBER: _ClassVar[int]
    WEIGHTS_FIELD_NUMBER: _ClassVar[int]
    BIAS_FIELD_NUMBER: _ClassVar[int]
    WEIGHT_SCALES_FIELD_NUMBER: _ClassVar[int]
    WEIGHT_ZERO_POINTS_FIELD_NUMBER: _ClassVar[int]
    ACTIVATION_FIELD_NUMBER: _ClassVar[int]
    QUANTIZATION_FIELD_NUMBER: _ClassVar[int]
    FAST_MATH_FIELD_NUMBER: _ClassVar[int]
    ALGORITHM_FIELD_NUMBER: _ClassVar[int]
    ADD_AFTER_ACTIVATION_FIELD_NUMBER: _ClassVar[int]
    INTEGER_SUM_FIELD_NUMBER: _ClassVar[int]
    convolution: Convolution
    fully_connected: FullyConnected
    layout: Layout
    weights: Tensor
    bias: Tensor
    weight_scales: Tensor
    weight_zero_points: Tensor
    activation: Activation
    quantization: Quantization
    fast_math: bool
    algorithm: str
    add_after_activation: bool
    integer_sum: IntegerSum
    def __init__(self, convolution: _Optional[_Union[Convolution, _Mapping]] = ..., fully_connected: _Optional[_Union[FullyConnected, _Mapping]] = ..., layout: _Optional[_Union[Layout, str]] = ..., weights: _Optional[_Union[Tensor, _Mapping]] = ..., bias: _Optional[_Union[Tensor, _Mapping]] = ..., weight_scales: _Optional[_Union[Tensor, _Mapping]] = ..., weight_zero_points: _Optional[_Union[Tensor, _Mapping]] = ..., activation: _Optional[_Union[Activation, _Mapping]] = ..., quantization: _Optional[_Union[Quantization, _Mapping]] = ..., fast_math: bool = ..., algorithm: _Optional[str] = ..., add_after_activation: bool = ..., integer_sum: _Optional[_Union[IntegerSum, _Mapping]] = ...) -> None: ...

class IntegerSum(_message.Message):
    __slots__ = ("own_gain", "residual_gain", "shift", "low")
    OWN_GAIN_FIELD_NUMBER: _ClassVar[int]
    RESIDUAL_GAIN_FIELD_NUMBER: _ClassVar[int]
    SHIFT_FIELD_NUMBER: _ClassVar[int]
    LOW_FIELD_NUMBER: _ClassVar[int]
    own_gain: float
    residual_gain: float
    shift: float
    low: float
    def __init__(self, own_gain: _Optional[float] = ..., residual_gain: _Optional[float] = ..., shift: _Optional[float] = ..., low: _Optional[float] = ...) -> None: ...

class Dimension(_message.Message):
    __slots__ = ("input", "axis")
    INPUT_FIELD_NUMBER: _ClassVar[int]
    AXIS_FIELD_NUMBER: _ClassVar[int]
    input: int
    axis: int
    def __init__(self, input: _Optional[int] = ..., axis: _Optional[int] = ...) -> None: ...

class SizeTerm(_message.Message):
    __slots__ = ("number", "dimension", "operation")
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    DIMENSION_FIELD_NUMBER: _ClassVar[int]
    OPERATION_FIELD_NUMBER: _ClassVar[int]
    number: float
    dimension: Dimension
    operation: SizeOperation
    def __init__(self, number: _Optional[float] = ..., dimension: _Optional[_Union[Dimension, _Mapping]] = ..., operation: _Optional[_Union[SizeOperation, str]] = ...) -> None: ...

class Size(_message.Message):
    __slots__ = ("value", "terms")
    VALUE_FIELD_NUMBER: _ClassVar[int]
    TERMS_FIELD_NUMBER: _ClassVar[int]
    value: float
    terms: _containers.RepeatedCompositeFieldContainer[SizeTerm]
    def __init__(self, value: _Optional[float] = ..., terms: _Optional[_Iterable[_Union[SizeTerm, _Mapping]]] = ...) -> None: ...

class Elementwise(_message.Message):
    __slots__ = ("kind", "axis")
    KIND_FIELD_NUMBER: _ClassVar[int]
    AXIS_FIELD_NUMBER: _ClassVar[int]
    kind: ElementwiseKind
    axis: int
    def __init__(self, kind: _Optional[_Union[ElementwiseKind, str]] = ..., axis: _Optional[int] = ...) -> None: ...

class Pool(_message.Message):
    __slots__ = ("kind", "layout", "window", "strides", "dilations", "padding_mode", "pads_before", "pads_after", "rounding", "count_padding")
    KIND_FIELD_NUMBER: _ClassVar[int]
    LAYOUT_FIELD_NUMBER: _ClassVar[int]
    WINDOW_FIELD_NUMBER: _ClassVar[int]
    STRIDES_FIELD_NUMBER: _ClassVar[int]
    DILATIONS_FIELD_NUMBER: _ClassVar[int]
    PADDING_MODE_FIELD_NUMBER: _ClassVar[int]
    PADS_BEFORE_FIELD_NUMBER: _ClassVar[int]
    PADS_AFTER_FIELD_NUMBER: _ClassVar[int]
    ROUNDING_FIELD_NUMBER: _ClassVar[int]
    COUNT_PADDING_FIELD_NUMBER: _ClassVar[int]
    kind: PoolKind
    layout: Layout
    window: _containers.RepeatedScalarFieldContainer[int]
    strides: _containers.RepeatedScalarFieldContainer[int]
    dilations: _containers.RepeatedScalarFieldContainer[int]
    padding_mode: PaddingMode
    pads_before: _containers.RepeatedScalarFieldContainer[int]
    pads_after: _containers.RepeatedScalarFieldContainer[int]
    rounding: Rounding
    count_padding: bool
    def __init__(self, kind: _Optional[_Union[PoolKind, str]] = ..., layout: _Optional[_Union[Layout, str]] = ..., window: _Optional[_Iterable[int]] = ..., strides: _Optional[_Iterable[int]] = ..., dilations: _Optional[_Iterable[int]] = ..., padding_mode: _Optional[_Union[PaddingMode, str]] = ..., pads_before: _Optional[_Iterable[int]] = ..., pads_after: _Optional[_Iterable[int]] = ..., rounding: _Optional[_Union[Rounding, str]] = ..., count_padding: bool = ...) -> None: ...

class Normalization(_message.Message):
    __slots__ = ("kind", "first_axis", "last_axis", "epsilon")
    KIND_FIELD_NUMBER: _ClassVar[int]
    FIRST_AXIS_FIELD_NUMBER: _ClassVar[int]
    LAST_AXIS_FIELD_NUMBER: _ClassVar[int]
    EPSILON_FIELD_NUMBER: _ClassVar[int]
    kind: NormalizationKind
    first_axis: int
    last_axis: int
    epsilon: float
    def __init__(self, kind: _Optional[_Union[NormalizationKind, str]] = ..., first_axis: _Optional[int] = ..., last_axis: _Optional[int] = ..., epsilon: _Optional[float] = ...) -> None: ...

class LocalResponseNorm(_message.Message):
    __slots__ = ("layout", "size", "alpha", "beta", "bias")
    LAYOUT_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    ALPHA_FIELD_NUMBER: _ClassVar[int]
    BETA_FIELD_NUMBER: _ClassVar[int]
    BIAS_FIELD_NUMBER: _ClassVar[int]
    layout: Layout
    size: int
    alpha: float
    beta: float
    bias: float
    def __init__(self, layout: _Optional[_Union[Layout, str]] = ..., size: _Optional[int] = ..., alpha: _Optional[float] = ..., beta: _Optional[float] = ..., bias: _Optional[float] = ...) -> None: ...

class Reduction(_message.Message):
    __slots__ = ("kind", "axes", "keep_axes", "last_index")
    KIND_FIELD_NUMBER: _ClassVar[int]
    AXES_FIELD_NUMBER: _ClassVar[int]
    KEEP_AXES_FIELD_NUMBER: _ClassVar[int]
    LAST_INDEX_FIELD_NUMBER: _ClassVar[int]
    kind: ReductionKind
    axes: _containers.RepeatedScalarFieldContainer[int]
    keep_axes: bool
    last_index: bool
    def __init__(self, kind: _Optional[_Union[ReductionKind, str]] = ..., axes: _Optional[_Iterable[int]] = ..., keep_axes: bool = ..., last_index: bool = ...) -> None: ...

class MatMul(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Concat(_message.Message):
    __slots__ = ("axis",)
    AXIS_FIELD_NUMBER: _ClassVar[int]
    axis: int
    def __init__(self, axis: _Optional[int] = ...) -> None: ...

class Slice(_message.Message):
    __slots__ = ("axes", "starts", "ends", "steps")
    AXES_FIELD_NUMBER: _ClassVar[int]
    STARTS_FIELD_NUMBER: _ClassVar[int]
    ENDS_FIELD_NUMBER: _ClassVar[int]
    STEPS_FIELD_NUMBER: _ClassVar[int]
    axes: _containers.RepeatedScalarFieldContainer[int]
    starts: _containers.RepeatedCompositeFieldContainer[Size]
    ends: _containers.RepeatedCompositeFieldContainer[Size]
    steps: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, axes: _Optional[_Iterable[int]] = ..., starts: _Optional[_Iterable[_Union[Size, _Mapping]]] = ..., ends: _Optional[_Iterable[_Union[Size, _Mapping]]] = ..., steps: _Optional[_Iterable[int]] = ...) -> None: ...

class Pad(_message.Message):
    __slots__ = ("mode", "axes", "before", "after", "value")
    MODE_FIELD_NUMBER: _ClassVar[int]
    AXES_FIELD_NUMBER: _ClassVar[int]
    BEFORE_FIELD_NUMBER: _ClassVar[int]
    AFTER_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    mode: PadMode
    axes: _containers.RepeatedScalarFieldContainer[int]
    before: _containers.RepeatedCompositeFieldContainer[Size]
    after: _containers.RepeatedCompositeFieldContainer[Size]
    value: float
    def __init__(self, mode: _Optional[_Union[PadMode, str]] = ..., axes: _Optional[_Iterable[int]] = ..., before: _Optional[_Iterable[_Union[Size, _Mapping]]] = ..., after: _Optional[_Iterable[_Union[Size, _Mapping]]] = ..., value: _Optional[float] = ...) -> None: ...

class Resize(_message.Message):
    __slots__ = ("axes", "sizes", "scales", "interpolation", "coordinates", "nearest_mode", "cubic_coefficient", "exclude_outside", "antialias", "region", "extrapolation_value")
    AXES_FIELD_NUMBER: _ClassVar[int]
    SIZES_FIELD_NUMBER: _ClassVar[int]
    SCALES_FIELD_NUMBER: _ClassVar[int]
    INTERPOLATION_FIELD_NUMBER: _ClassVar[int]
    COORDINATES_FIELD_NUMBER: _ClassVar[int]
    NEAREST_MODE_FIELD_NUMBER: _ClassVar[int]
    CUBIC_COEFFICIENT_FIELD_NUMBER: _ClassVar[int]
    EXCLUDE_OUTSIDE_FIELD_NUMBER: _ClassVar[int]
    ANTIALIAS_FIELD_NUMBER: _ClassVar[int]
    REGION_FIELD_NUMBER: _ClassVar[int]
    EXTRAPOLATION_VALUE_FIELD_NUMBER: _ClassVar[int]
    axes: _containers.RepeatedScalarFieldContainer[int]
    sizes: _containers.RepeatedCompositeFieldContainer[Size]
    scales: _containers.RepeatedCompositeFieldContainer[Size]
    interpolation: Interpolation
    coordinates: Coordinates
    nearest_mode: NearestMode
    cubic_coefficient: float
    exclude_outside: bool
    antialias: bool
    region: _containers.RepeatedScalarFieldContainer[float]
    extrapolation_value: float
    def __init__(self, axes: _Optional[_Iterable[int]] = ..., sizes: _Optional[_Iterable[_Union[Size, _Mapping]]] = ..., scales: _Optional[_Iterable[_Union[Size, _Mapping]]] = ..., interpolation: _Optional[_Union[Interpolation, str]] = ..., coordinates: _Optional[_Union[Coordinates, str]] = ..., nearest_mode: _Optional[_Union[NearestMode, str]] = ..., cubic_coefficient: _Optional[float] = ..., exclude_outside: bool = ..., antialias: bool = ..., region: _Optional[_Iterable[float]] = ..., extrapolation_value: _Optional[float] = ...) -> None: ...

class DepthToSpace(_message.Message):
    __slots__ = ("layout", "block", "channels_first")
    LAYOUT_FIELD_NUMBER: _ClassVar[int]
    BLOCK_FIELD_NUMBER: _ClassVar[int]
    CHANNELS_FIRST_FIELD_NUMBER: _ClassVar[int]
    layout: Layout
    block: int
    channels_first: bool
    def __init__(self, layout: _Optional[_Union[Layout, str]] = ..., block: _Optional[int] = ..., channels_first: bool = ...) -> None: ...

class Reshape(_message.Message):
    __slots__ = ("shape",)
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    shape: _containers.RepeatedCompositeFieldContainer[Size]
    def __init__(self, shape: _Optional[_Iterable[_Union[Size, _Mapping]]] = ...) -> None: ...

class Expand(_message.Message):
    __slots__ = ("shape",)
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    shape: _containers.RepeatedCompositeFieldContainer[Size]
    def __init__(self, shape: _Optional[_Iterable[_Union[Size, _Mapping]]] = ...) -> None: ...

class Range(_message.Message):
    __slots__ = ("dtype", "start", "step", "count")
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    START_FIELD_NUMBER: _ClassVar[int]
    STEP_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    dtype: DataType
    start: Size
    step: Size
    count: Size
    def __init__(self, dtype: _Optional[_Union[DataType, str]] = ..., start: _Optional[_Union[Size, _Mapping]] = ..., step: _Optional[_Union[Size, _Mapping]] = ..., count: _Optional[_Union[Size, _Mapping]] = ...) -> None: ...

class Transpose(_message.Message):
    __slots__ = ("axes",)
    AXES_FIELD_NUMBER: _ClassVar[int]
    axes: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, axes: _Optional[_Iterable[int]] = ...) -> None: ...

class Cast(_message.Message):
    __slots__ = ("dtype", "wrap")
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    WRAP_FIELD_NUMBER: _ClassVar[int]
    dtype: DataType
    wrap: bool
    def __init__(self, dtype: _Optional[_Union[DataType, str]] = ..., wrap: bool = ...) -> None: ...

class Attribute(_message.Message):
    __slots__ = ("name", "integers", "numbers", "text")
    NAME_FIELD_NUMBER: _ClassVar[int]
    INTEGERS_FIELD_NUMBER: _ClassVar[int]
    NUMBERS_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    name: str
    integers: _containers.RepeatedScalarFieldContainer[int]
    numbers: _containers.RepeatedCompositeFieldContainer[Size]
    text: str
    def __init__(self, name: _Optional[str] = ..., integers: _Optional[_Iterable[int]] = ..., numbers: _Optional[_Iterable[_Union[Size, _Mapping]]] = ..., text: _Optional[str] = ...) -> None: ...

class NamedOperator(_message.Message):
    __slots__ = ("type", "attributes")
    TYPE_FIELD_NUMBER: _ClassVar[int]
    ATTRIBUTES_FIELD_NUMBER: _ClassVar[int]
    type: str
    attributes: _containers.RepeatedCompositeFieldContainer[Attribute]
    def __init__(self, type: _Optional[str] = ..., attributes: _Optional[_Iterable[_Union[Attribute, _Mapping]]] = ...) -> None: ...

class Operator(_message.Message):
    __slots__ = ("constant", "activation", "elementwise", "pool", "normalization", "local_response_norm", "reduction", "mat_mul", "concat", "slice", "pad", "resize", "depth_to_space", "reshape", "expand", "range", "transpose", "cast", "named")
    CONSTANT_FIELD_NUMBER: _ClassVar[int]
    ACTIVATION_FIELD_NUMBER: _ClassVar[int]
    ELEMENTWISE_FIELD_NUMBER: _ClassVar[int]
    POOL_FIELD_NUMBER: _ClassVar[int]
    NORMALIZATION_FIELD_NUMBER: _ClassVar[int]
    LOCAL_RESPONSE_NORM_FIELD_NUMBER: _ClassVar[int]
    REDUCTION_FIELD_NUMBER: _ClassVar[int]
    MAT_MUL_FIELD_NUMBER: _ClassVar[int]
    CONCAT_FIELD_NUMBER: _ClassVar[int]
    SLICE_FIELD_NUMBER: _ClassVar[int]
    PAD_FIELD_NUMBER: _ClassVar[int]
    RESIZE_FIELD_NUMBER: _ClassVar[int]
    DEPTH_TO_SPACE_FIELD_NUMBER: _ClassVar[int]
    RESHAPE_FIELD_NUMBER: _ClassVar[int]
    EXPAND_FIELD_NUMBER: _ClassVar[int]
    RANGE_FIELD_NUMBER: _ClassVar[int]
    TRANSPOSE_FIELD_NUMBER: _ClassVar[int]
    CAST_FIELD_NUMBER: _ClassVar[int]
    NAMED_FIELD_NUMBER: _ClassVar[int]
    constant: Tensor
    activation: Activation
    elementwise: Elementwise
    pool: Pool
    normalization: Normalization
    local_response_norm: LocalResponseNorm
    reduction: Reduction
    mat_mul: MatMul
    concat: Concat
    slice: Slice
    pad: Pad
    resize: Resize
    depth_to_space: DepthToSpace
    reshape: Reshape
    expand: Expand
    range: Range
    transpose: Transpose
    cast: Cast
    named: NamedOperator
    def __init__(self, constant: _Optional[_Union[Tensor, _Mapping]] = ..., activation: _Optional[_Union[Activation, _Mapping]] = ..., elementwise: _Optional[_Union[Elementwise, _Mapping]] = ..., pool: _Optional[_Union[Pool, _Mapping]] = ..., normalization: _Optional[_Union[Normalization, _Mapping]] = ..., local_response_norm: _Optional[_Union[LocalResponseNorm, _Mapping]] = ..., reduction: _Optional[_Union[Reduction, _Mapping]] = ..., mat_mul: _Optional[_Union[MatMul, _Mapping]] = ..., concat: _Optional[_Union[Concat, _Mapping]] = ..., slice: _Optional[_Union[Slice, _Mapping]] = ..., pad: _Optional[_Union[Pad, _Mapping]] = ..., resize: _Optional[_Union[Resize, _Mapping]] = ..., depth_to_space: _Optional[_Union[DepthToSpace, _Mapping]] = ..., reshape: _Optional[_Union[Reshape, _Mapping]] = ..., expand: _Optional[_Union[Expand, _Mapping]] = ..., range: _Optional[_Union[Range, _Mapping]] = ..., transpose: _Optional[_Union[Transpose, _Mapping]] = ..., cast: _Optional[_Union[Cast, _Mapping]] = ..., named: _Optional[_Union[NamedOperator, _Mapping]] = ...) -> None: ...

class Node(_message.Message):
    __slots__ = ("layer", "inputs", "output", "op", "shape_inputs", "more_outputs")
    LAYER_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_FIELD_NUMBER: _ClassVar[int]
    OP_FIELD_NUMBER: _ClassVar[int]
    SHAPE_INPUTS_FIELD_NUMBER: _ClassVar[int]
    MORE_OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    layer: Layer
    inputs: _containers.RepeatedScalarFieldContainer[str]
    output: str
    op: Operator
    shape_inputs: _containers.RepeatedScalarFieldContainer[str]
    more_outputs: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, layer: _Optional[_Union[Layer, _Mapping]] = ..., inputs: _Optional[_Iterable[str]] = ..., output: _Optional[str] = ..., op: _Optional[_Union[Operator, _Mapping]] = ..., shape_inputs: _Optional[_Iterable[str]] = ..., more_outputs: _Optional[_Iterable[str]] = ...) -> None: ...

class Graph(_message.Message):
    __slots__ = ("inputs", "nodes", "outputs", "input_types", "output_types", "compute_float16")
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    NODES_FIELD_NUMBER: _ClassVar[int]
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    INPUT_TYPES_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_TYPES_FIELD_NUMBER: _ClassVar[int]
    COMPUTE_FLOAT16_FIELD_NUMBER: _ClassVar[int]
    inputs: _containers.RepeatedScalarFieldContainer[str]
    nodes: _containers.RepeatedCompositeFieldContainer[Node]
    outputs: _containers.RepeatedScalarFieldContainer[str]
    input_types: _containers.RepeatedCompositeFieldContainer[Tensor]
    output_types: _containers.RepeatedCompositeFieldContainer[Tensor]
    compute_float16: bool
    def __init__(self, inputs: _Optional[_Iterable[str]] = ..., nodes: _Optional[_Iterable[_Union[Node, _Mapping]]] = ..., outputs: _Optional[_Iterable[str]] = ..., input_types: _Optional[_Iterable[_Union[Tensor, _Mapping]]] = ..., output_types: _Optional[_Iterable[_Union[Tensor, _Mapping]]] = ..., compute_float16: bool = ...) -> None: ...

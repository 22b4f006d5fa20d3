from convd.v1 import model_pb2 as _model_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class ConvolveMode(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    CONVOLVE_MODE_UNSPECIFIED: _ClassVar[ConvolveMode]
    CONVOLVE_MODE_FULL: _ClassVar[ConvolveMode]
    CONVOLVE_MODE_SAME: _ClassVar[ConvolveMode]
    CONVOLVE_MODE_VALID: _ClassVar[ConvolveMode]

class Boundary(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    BOUNDARY_UNSPECIFIED: _ClassVar[Boundary]
    BOUNDARY_CONSTANT: _ClassVar[Boundary]
    BOUNDARY_REFLECT: _ClassVar[Boundary]
    BOUNDARY_MIRROR: _ClassVar[Boundary]
    BOUNDARY_NEAREST: _ClassVar[Boundary]
    BOUNDARY_WRAP: _ClassVar[Boundary]

class ConvolveMethod(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    CONVOLVE_METHOD_UNSPECIFIED: _ClassVar[ConvolveMethod]
    CONVOLVE_METHOD_AUTO: _ClassVar[ConvolveMethod]
    CONVOLVE_METHOD_DIRECT: _ClassVar[ConvolveMethod]
    CONVOLVE_METHOD_FFT: _ClassVar[ConvolveMethod]
CONVOLVE_MODE_UNSPECIFIED: ConvolveMode
CONVOLVE_MODE_FULL: ConvolveMode
CONVOLVE_MODE_SAME: ConvolveMode
CONVOLVE_MODE_VALID: ConvolveMode
BOUNDARY_UNSPECIFIED: Boundary
BOUNDARY_CONSTANT: Boundary
BOUNDARY_REFLECT: Boundary
BOUNDARY_MIRROR: Boundary
BOUNDARY_NEAREST: Boundary
BOUNDARY_WRAP: Boundary
CONVOLVE_METHOD_UNSPECIFIED: ConvolveMethod
CONVOLVE_METHOD_AUTO: ConvolveMethod
CONVOLVE_METHOD_DIRECT: ConvolveMethod
CONVOLVE_METHOD_FFT: ConvolveMethod

class ModelRef(_message.Message):
    __slots__ = ("id", "name")
    ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    id: str
    name: str
    def __init__(self, id: _Optional[str] = ..., name: _Optional[str] = ...) -> None: ...

class Model(_message.Message):
    __slots__ = ("id", "name", "graph", "constant_bytes")
    ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    GRAPH_FIELD_NUMBER: _ClassVar[int]
    CONSTANT_BYTES_FIELD_NUMBER: _ClassVar[int]
    id: str
    name: str
    graph: _model_pb2.Graph
    constant_bytes: int
    def __init__(self, id: _Optional[str] = ..., name: _Optional[str] = ..., graph: _Optional[_Union[_model_pb2.Graph, _Mapping]] = ..., constant_bytes: _Optional[int] = ...) -> None: ...

class RunOptions(_message.Message):
    __slots__ = ("tune", "profile", "device")
    TUNE_FIELD_NUMBER: _ClassVar[int]
    PROFILE_FIELD_NUMBER: _ClassVar[int]
    DEVICE_FIELD_NUMBER: _ClassVar[int]
    tune: bool
    profile: bool
    device: str
    def __init__(self, tune: bool = ..., profile: bool = ..., device: _Optional[str] = ...) -> None: ...

class KernelTime(_message.Message):
    __slots__ = ("name", "device_us")
    NAME_FIELD_NUMBER: _ClassVar[int]
    DEVICE_US_FIELD_NUMBER: _ClassVar[int]
    name: str
    device_us: float
    def __init__(self, name: _Optional[str] = ..., device_us: _Optional[float] = ...) -> None: ...

class Profile(_message.Message):
    __slots__ = ("device_us", "floor_us", "kernels")
    DEVICE_US_FIELD_NUMBER: _ClassVar[int]
    FLOOR_US_FIELD_NUMBER: _ClassVar[int]
    KERNELS_FIELD_NUMBER: _ClassVar[int]
    device_us: float
    floor_us: float
    kernels: _containers.RepeatedCompositeFieldContainer[KernelTime]
    def __init__(self, device_us: _Optional[float] = ..., floor_us: _Optional[float] = ..., kernels: _Optional[_Iterable[_Union[KernelTime, _Mapping]]] = ...) -> None: ...

class RunReport(_message.Message):
    __slots__ = ("device", "algorithms", "profile")
    DEVICE_FIELD_NUMBER: _ClassVar[int]
    ALGORITHMS_FIELD_NUMBER: _ClassVar[int]
    PROFILE_FIELD_NUMBER: _ClassVar[int]
    device: str
    algorithms: _containers.RepeatedScalarFieldContainer[str]
    profile: Profile
    def __init__(self, device: _Optional[str] = ..., algorithms: _Optional[_Iterable[str]] = ..., profile: _Optional[_Union[Profile, _Mapping]] = ...) -> None: ...

class ConvRequest(_message.Message):
    __slots__ = ("layer", "input", "options")
    LAYER_FIELD_NUMBER: _ClassVar[int]
    INPUT_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    layer: _model_pb2.Layer
    input: _model_pb2.Tensor
    options: RunOptions
    def __init__(self, layer: _Optional[_Union[_model_pb2.Layer, _Mapping]] = ..., input: _Optional[_Union[_model_pb2.Tensor, _Mapping]] = ..., options: _Optional[_Union[RunOptions, _Mapping]] = ...) -> None: ...

class ConvResponse(_message.Message):
    __slots__ = ("model_id", "output", "report")
    MODEL_ID_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_FIELD_NUMBER: _ClassVar[int]
    REPORT_FIELD_NUMBER: _ClassVar[int]
    model_id: str
    output: _model_pb2.Tensor
    report: RunReport
    def __init__(self, model_id: _Optional[str] = ..., output: _Optional[_Union[_model_pb2.Tensor, _Mapping]] = ..., report: _Optional[_Union[RunReport, _Mapping]] = ...) -> None: ...

class Filter(_message.Message):
    __slots__ = ("kernel", "complex_kernel", "correlate", "axes", "mode", "boundary", "origin", "cval", "cval_imaginary", "starts_chain")
    KERNEL_FIELD_NUMBER: _ClassVar[int]
    COMPLEX_KERNEL_FIELD_NUMBER: _ClassVar[int]
    CORRELATE_FIELD_NUMBER: _ClassVar[int]
    AXES_FIELD_NUMBER: _ClassVar[int]
    MODE_FIELD_NUMBER: _ClassVar[int]
    BOUNDARY_FIELD_NUMBER: _ClassVar[int]
    ORIGIN_FIELD_NUMBER: _ClassVar[int]
    CVAL_FIELD_NUMBER: _ClassVar[int]
    CVAL_IMAGINARY_FIELD_NUMBER: _ClassVar[int]
    STARTS_CHAIN_FIELD_NUMBER: _ClassVar[int]
    kernel: _model_pb2.Tensor
    complex_kernel: bool
    correlate: bool
    axes: _containers.RepeatedScalarFieldContainer[int]
    mode: ConvolveMode
    boundary: Boundary
    origin: _containers.RepeatedScalarFieldContainer[int]
    cval: float
    cval_imaginary: float
    starts_chain: bool
    def __init__(self, kernel: _Optional[_Union[_model_pb2.Tensor, _Mapping]] = ..., complex_kernel: bool = ..., correlate: bool = ..., axes: _Optional[_Iterable[int]] = ..., mode: _Optional[_Union[ConvolveMode, str]] = ..., boundary: _Optional[_Union[Boundary, str]] = ..., origin: _Optional[_Iterable[int]] = ..., cval: _Optional[float] = ..., cval_imaginary: _Optional[float] = ..., starts_chain: bool = ...) -> None: ...

class SlabLimits(_message.Message):
    __slots__ = ("preferred_bytes", "max_bytes", "max_outputs")
    PREFERRED_BYTES_FIELD_NUMBER: _ClassVar[int]
    MAX_BYTES_FIELD_NUMBER: _ClassVar[int]
    MAX_OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    preferred_bytes: int
    max_bytes: int
    max_outputs: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, preferred_bytes: _Optional[int] = ..., max_bytes: _Optional[int] = ..., max_outputs: _Optional[_Iterable[int]] = ...) -> None: ...

class ConvolveRequest(_message.Message):
    __slots__ = ("image", "complex_image", "filters", "method", "interpolate_nan", "dtype", "allow_rounding", "iterations", "slabs")
    IMAGE_FIELD_NUMBER: _ClassVar[int]
    COMPLEX_IMAGE_FIELD_NUMBER: _ClassVar[int]
    FILTERS_FIELD_NUMBER: _ClassVar[int]
    METHOD_FIELD_NUMBER: _ClassVar[int]
    INTERPOLATE_NAN_FIELD_NUMBER: _ClassVar[int]
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    ALLOW_ROUNDING_FIELD_NUMBER: _ClassVar[int]
    ITERATIONS_FIELD_NUMBER: _ClassVar[int]
    SLABS_FIELD_NUMBER: _ClassVar[int]
    image: _model_pb2.Tensor
    complex_image: bool
    filters: _containers.RepeatedCompositeFieldContainer[Filter]
    method: ConvolveMethod
    interpolate_nan: bool
    dtype: _model_pb2.DataType
    allow_rounding: bool
    iterations: int
    slabs: SlabLimits
    def __init__(self, image: _Optional[_Union[_model_pb2.Tensor, _Mapping]] = ..., complex_image: bool = ..., filters: _Optional[_Iterable[_Union[Filter, _Mapping]]] = ..., method: _Optional[_Union[ConvolveMethod, str]] = ..., interpolate_nan: bool = ..., dtype: _Optional[_Union[_model_pb2.DataType, str]] = ..., allow_rounding: bool = ..., iterations: _Optional[int] = ..., slabs: _Optional[_Union[SlabLimits, _Mapping]] = ...) -> None: ...

class Span(_message.Message):
    __slots__ = ("start", "count")
    START_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    start: int
    count: int
    def __init__(self, start: _Optional[int] = ..., count: _Optional[int] = ...) -> None: ...

class Cut(_message.Message):
    __slots__ = ("reads", "skip", "writes")
    READS_FIELD_NUMBER: _ClassVar[int]
    SKIP_FIELD_NUMBER: _ClassVar[int]
    WRITES_FIELD_NUMBER: _ClassVar[int]
    reads: _containers.RepeatedCompositeFieldContainer[Span]
    skip: int
    writes: Span
    def __init__(self, reads: _Optional[_Iterable[_Union[Span, _Mapping]]] = ..., skip: _Optional[int] = ..., writes: _Optional[_Union[Span, _Mapping]] = ...) -> None: ...

class AxisCuts(_message.Message):
    __slots__ = ("cuts",)
    CUTS_FIELD_NUMBER: _ClassVar[int]
    cuts: _containers.RepeatedCompositeFieldContainer[Cut]
    def __init__(self, cuts: _Optional[_Iterable[_Union[Cut, _Mapping]]] = ...) -> None: ...

class ConvolveResponse(_message.Message):
    __slots__ = ("output", "complex_output", "model_id", "axes", "slab_bytes")
    OUTPUT_FIELD_NUMBER: _ClassVar[int]
    COMPLEX_OUTPUT_FIELD_NUMBER: _ClassVar[int]
    MODEL_ID_FIELD_NUMBER: _ClassVar[int]
    AXES_FIELD_NUMBER: _ClassVar[int]
    SLAB_BYTES_FIELD_NUMBER: _ClassVar[int]
    output: _model_pb2.Tensor
    complex_output: bool
    model_id: str
    axes: _containers.RepeatedCompositeFieldContainer[AxisCuts]
    slab_bytes: int
    def __init__(self, output: _Optional[_Union[_model_pb2.Tensor, _Mapping]] = ..., complex_output: bool = ..., model_id: _Optional[str] = ..., axes: _Optional[_Iterable[_Union[AxisCuts, _Mapping]]] = ..., slab_bytes: _Optional[int] = ...) -> None: ...

class ImageInput(_message.Message):
    __slots__ = ("name", "scale", "mean", "std", "layout")
    NAME_FIELD_NUMBER: _ClassVar[int]
    SCALE_FIELD_NUMBER: _ClassVar[int]
    MEAN_FIELD_NUMBER: _ClassVar[int]
    STD_FIELD_NUMBER: _ClassVar[int]
    LAYOUT_FIELD_NUMBER: _ClassVar[int]
    name: str
    scale: float
    mean: _containers.RepeatedScalarFieldContainer[float]
    std: _containers.RepeatedScalarFieldContainer[float]
    layout: _model_pb2.Layout
    def __init__(self, name: _Optional[str] = ..., scale: _Optional[float] = ..., mean: _Optional[_Iterable[float]] = ..., std: _Optional[_Iterable[float]] = ..., layout: _Optional[_Union[_model_pb2.Layout, str]] = ...) -> None: ...

class ExternalFile(_message.Message):
    __slots__ = ("location", "size_bytes")
    LOCATION_FIELD_NUMBER: _ClassVar[int]
    SIZE_BYTES_FIELD_NUMBER: _ClassVar[int]
    location: str
    size_bytes: int
    def __init__(self, location: _Optional[str] = ..., size_bytes: _Optional[int] = ...) -> None: ...

class Onnx(_message.Message):
    __slots__ = ("size_bytes", "external_files", "compute_float16", "fast_math", "images")
    SIZE_BYTES_FIELD_NUMBER: _ClassVar[int]
    EXTERNAL_FILES_FIELD_NUMBER: _ClassVar[int]
    COMPUTE_FLOAT16_FIELD_NUMBER: _ClassVar[int]
    FAST_MATH_FIELD_NUMBER: _ClassVar[int]
    IMAGES_FIELD_NUMBER: _ClassVar[int]
    size_bytes: int
    external_files: _containers.RepeatedCompositeFieldContainer[ExternalFile]
    compute_float16: bool
    fast_math: bool
    images: _containers.RepeatedCompositeFieldContainer[ImageInput]
    def __init__(self, size_bytes: _Optional[int] = ..., external_files: _Optional[_Iterable[_Union[ExternalFile, _Mapping]]] = ..., compute_float16: bool = ..., fast_math: bool = ..., images: _Optional[_Iterable[_Union[ImageInput, _Mapping]]] = ...) -> None: ...

class CreateModelRequest(_message.Message):
    __slots__ = ("name", "graph", "onnx", "chunk")
    NAME_FIELD_NUMBER: _ClassVar[int]
    GRAPH_FIELD_NUMBER: _ClassVar[int]
    ONNX_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    name: str
    graph: _model_pb2.Graph
    onnx: Onnx
    chunk: bytes
    def __init__(self, name: _Optional[str] = ..., graph: _Optional[_Union[_model_pb2.Graph, _Mapping]] = ..., onnx: _Optional[_Union[Onnx, _Mapping]] = ..., chunk: _Optional[bytes] = ...) -> None: ...

class CreateModelResponse(_message.Message):
    __slots__ = ("model",)
    MODEL_FIELD_NUMBER: _ClassVar[int]
    model: Model
    def __init__(self, model: _Optional[_Union[Model, _Mapping]] = ...) -> None: ...

class RunRequest(_message.Message):
    __slots__ = ("model", "inputs", "options")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    model: ModelRef
    inputs: _containers.RepeatedCompositeFieldContainer[_model_pb2.Tensor]
    options: RunOptions
    def __init__(self, model: _Optional[_Union[ModelRef, _Mapping]] = ..., inputs: _Optional[_Iterable[_Union[_model_pb2.Tensor, _Mapping]]] = ..., options: _Optional[_Union[RunOptions, _Mapping]] = ...) -> None: ...

class RunResponse(_message.Message):
    __slots__ = ("model_id", "outputs", "report")
    MODEL_ID_FIELD_NUMBER: _ClassVar[int]
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    REPORT_FIELD_NUMBER: _ClassVar[int]
    model_id: str
    outputs: _containers.RepeatedCompositeFieldContainer[_model_pb2.Tensor]
    report: RunReport
    def __init__(self, model_id: _Optional[str] = ..., outputs: _Optional[_Iterable[_Union[_model_pb2.Tensor, _Mapping]]] = ..., report: _Optional[_Union[RunReport, _Mapping]] = ...) -> None: ...

class Chunk(_message.Message):
    __slots__ = ("index", "data")
    INDEX_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    index: int
    data: bytes
    def __init__(self, index: _Optional[int] = ..., data: _Optional[bytes] = ...) -> None: ...

class RunChunkedRequest(_message.Message):
    __slots__ = ("head", "chunk")
    HEAD_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    head: RunRequest
    chunk: Chunk
    def __init__(self, head: _Optional[_Union[RunRequest, _Mapping]] = ..., chunk: _Optional[_Union[Chunk, _Mapping]] = ...) -> None: ...

class RunChunkedResponse(_message.Message):
    __slots__ = ("head", "chunk")
    HEAD_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    head: RunResponse
    chunk: Chunk
    def __init__(self, head: _Optional[_Union[RunResponse, _Mapping]] = ..., chunk: _Optional[_Union[Chunk, _Mapping]] = ...) -> None: ...

class RunManyRequest(_message.Message):
    __slots__ = ("runs",)
    RUNS_FIELD_NUMBER: _ClassVar[int]
    runs: _containers.RepeatedCompositeFieldContainer[RunRequest]
    def __init__(self, runs: _Optional[_Iterable[_Union[RunRequest, _Mapping]]] = ...) -> None: ...

class RunError(_message.Message):
    __slots__ = ("code", "message", "retry_after_ms")
    CODE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    RETRY_AFTER_MS_FIELD_NUMBER: _ClassVar[int]
    code: int
    message: bytes
    retry_after_ms: int
    def __init__(self, code: _Optional[int] = ..., message: _Optional[bytes] = ..., retry_after_ms: _Optional[int] = ...) -> None: ...

class RunOutcome(_message.Message):
    __slots__ = ("response", "error", "resend")
    RESPONSE_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    RESEND_FIELD_NUMBER: _ClassVar[int]
    response: RunResponse
    error: RunError
    resend: bool
    def __init__(self, response: _Optional[_Union[RunResponse, _Mapping]] = ..., error: _Optional[_Union[RunError, _Mapping]] = ..., resend: bool = ...) -> None: ...

class RunManyResponse(_message.Message):
    __slots__ = ("outcomes",)
    OUTCOMES_FIELD_NUMBER: _ClassVar[int]
    outcomes: _containers.RepeatedCompositeFieldContainer[RunOutcome]
    def __init__(self, outcomes: _Optional[_Iterable[_Union[RunOutcome, _Mapping]]] = ...) -> None: ...

class ShareMemoryRequest(_message.Message):
    __slots__ = ("address", "socket_name", "secret")
    ADDRESS_FIELD_NUMBER: _ClassVar[int]
    SOCKET_NAME_FIELD_NUMBER: _ClassVar[int]
    SECRET_FIELD_NUMBER: _ClassVar[int]
    address: str
    socket_name: str
    secret: bytes
    def __init__(self, address: _Optional[str] = ..., socket_name: _Optional[str] = ..., secret: _Optional[bytes] = ...) -> None: ...

class ShareMemoryResponse(_message.Message):
    __slots__ = ("declined_reason",)
    DECLINED_REASON_FIELD_NUMBER: _ClassVar[int]
    declined_reason: str
    def __init__(self, declined_reason: _Optional[str] = ...) -> None: ...

class ExplainRequest(_message.Message):
    __slots__ = ("model", "graph", "inputs", "device")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    GRAPH_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    DEVICE_FIELD_NUMBER: _ClassVar[int]
    model: ModelRef
    graph: _model_pb2.Graph
    inputs: _containers.RepeatedCompositeFieldContainer[_model_pb2.Tensor]
    device: str
    def __init__(self, model: _Optional[_Union[ModelRef, _Mapping]] = ..., graph: _Optional[_Union[_model_pb2.Graph, _Mapping]] = ..., inputs: _Optional[_Iterable[_Union[_model_pb2.Tensor, _Mapping]]] = ..., device: _Optional[str] = ...) -> None: ...

class Candidate(_message.Message):
    __slots__ = ("algorithm", "variant", "estimated_us", "measured_us", "memory_bytes", "reason")
    ALGORITHM_FIELD_NUMBER: _ClassVar[int]
    VARIANT_FIELD_NUMBER: _ClassVar[int]
    ESTIMATED_US_FIELD_NUMBER: _ClassVar[int]
    MEASURED_US_FIELD_NUMBER: _ClassVar[int]
    MEMORY_BYTES_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    algorithm: str
    variant: str
    estimated_us: float
    measured_us: float
    memory_bytes: int
    reason: str
    def __init__(self, algorithm: _Optional[str] = ..., variant: _Optional[str] = ..., estimated_us: _Optional[float] = ..., measured_us: _Optional[float] = ..., memory_bytes: _Optional[int] = ..., reason: _Optional[str] = ...) -> None: ...

class NodeExplanation(_message.Message):
    __slots__ = ("candidates",)
    CANDIDATES_FIELD_NUMBER: _ClassVar[int]
    candidates: _containers.RepeatedCompositeFieldContainer[Candidate]
    def __init__(self, candidates: _Optional[_Iterable[_Union[Candidate, _Mapping]]] = ...) -> None: ...

class Region(_message.Message):
    __slots__ = ("nodes", "work", "launches", "candidates", "output")
    NODES_FIELD_NUMBER: _ClassVar[int]
    WORK_FIELD_NUMBER: _ClassVar[int]
    LAUNCHES_FIELD_NUMBER: _ClassVar[int]
    CANDIDATES_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_FIELD_NUMBER: _ClassVar[int]
    nodes: _containers.RepeatedScalarFieldContainer[str]
    work: str
    launches: int
    candidates: _containers.RepeatedCompositeFieldContainer[Candidate]
    output: _model_pb2.Tensor
    def __init__(self, nodes: _Optional[_Iterable[str]] = ..., work: _Optional[str] = ..., launches: _Optional[int] = ..., candidates: _Optional[_Iterable[_Union[Candidate, _Mapping]]] = ..., output: _Optional[_Union[_model_pb2.Tensor, _Mapping]] = ...) -> None: ...

class ExplainResponse(_message.Message):
    __slots__ = ("model_id", "device", "outputs", "nodes", "prepared_bytes", "scratch_bytes", "io_bytes", "plan", "not_batched_reason", "regions")
    MODEL_ID_FIELD_NUMBER: _ClassVar[int]
    DEVICE_FIELD_NUMBER: _ClassVar[int]
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    NODES_FIELD_NUMBER: _ClassVar[int]
    PREPARED_BYTES_FIELD_NUMBER: _ClassVar[int]
    SCRATCH_BYTES_FIELD_NUMBER: _ClassVar[int]
    IO_BYTES_FIELD_NUMBER: _ClassVar[int]
    PLAN_FIELD_NUMBER: _ClassVar[int]
    NOT_BATCHED_REASON_FIELD_NUMBER: _ClassVar[int]
    REGIONS_FIELD_NUMBER: _ClassVar[int]
    model_id: str
    device: str
    outputs: _containers.RepeatedCompositeFieldContainer[_model_pb2.Tensor]
    nodes: _containers.RepeatedCompositeFieldContainer[NodeExplanation]
    prepared_bytes: int
    scratch_bytes: int
    io_bytes: int
    plan: str
    not_batched_reason: str
    regions: _containers.RepeatedCompositeFieldContainer[Region]
    def __init__(self, model_id: _Optional[str] = ..., device: _Optional[str] = ..., outputs: _Optional[_Iterable[_Union[_model_pb2.Tensor, _Mapping]]] = ..., nodes: _Optional[_Iterable[_Union[NodeExplanation, _Mapping]]] = ..., prepared_bytes: _Optional[int] = ..., scratch_bytes: _Optional[int] = ..., io_bytes: _Optional[int] = ..., plan: _Optional[str] = ..., not_batched_reason: _Optional[str] = ..., regions: _Optional[_Iterable[_Union[Region, _Mapping]]] = ...) -> None: ...

class ConvertFullyConnectedWeightsRequest(_message.Message):
    __slots__ = ("weights", "feature_shape", "trained_layout", "layout")
    WEIGHTS_FIELD_NUMBER: _ClassVar[int]
    FEATURE_SHAPE_FIELD_NUMBER: _ClassVar[int]
    TRAINED_LAYOUT_FIELD_NUMBER: _ClassVar[int]
    LAYOUT_FIELD_NUMBER: _ClassVar[int]
    weights: _model_pb2.Tensor
    feature_shape: _containers.RepeatedScalarFieldContainer[int]
    trained_layout: _model_pb2.Layout
    layout: _model_pb2.Layout
    def __init__(self, weights: _Optional[_Union[_model_pb2.Tensor, _Mapping]] = ..., feature_shape: _Optional[_Iterable[int]] = ..., trained_layout: _Optional[_Union[_model_pb2.Layout, str]] = ..., layout: _Optional[_Union[_model_pb2.Layout, str]] = ...) -> None: ...

class ConvertFullyConnectedWeightsResponse(_message.Message):
    __slots__ = ("weights",)
    WEIGHTS_FIELD_NUMBER: _ClassVar[int]
    weights: _model_pb2.Tensor
    def __init__(self, weights: _Optional[_Union[_model_pb2.Tensor, _Mapping]] = ...) -> None: ...

class GetModelRequest(_message.Message):
    __slots__ = ("model",)
    MODEL_FIELD_NUMBER: _ClassVar[int]
    model: ModelRef
    def __init__(self, model: _Optional[_Union[ModelRef, _Mapping]] = ...) -> None: ...

class GetModelResponse(_message.Message):
    __slots__ = ("model",)
    MODEL_FIELD_NUMBER: _ClassVar[int]
    model: Model
    def __init__(self, model: _Optional[_Union[Model, _Mapping]] = ...) -> None: ...

class ListModelsRequest(_message.Message):
    __slots__ = ("page_size", "page_token")
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    page_size: int
    page_token: str
    def __init__(self, page_size: _Optional[int] = ..., page_token: _Optional[str] = ...) -> None: ...

class ListModelsResponse(_message.Message):
    __slots__ = ("models", "next_page_token")
    MODELS_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    models: _containers.RepeatedCompositeFieldContainer[Model]
    next_page_token: str
    def __init__(self, models: _Optional[_Iterable[_Union[Model, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class DeleteModelRequest(_message.Message):
    __slots__ = ("model",)
    MODEL_FIELD_NUMBER: _ClassVar[int]
    model: ModelRef
    def __init__(self, model: _Optional[_Union[ModelRef, _Mapping]] = ...) -> None: ...

class DeleteModelResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ListDevicesRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class EngineCounters(_message.Message):
    __slots__ = ("runs", "compiles", "allocations", "preparations", "weight_cache_hits", "weight_cache_evictions", "weight_cache_bytes", "device_bytes", "tunings")
    RUNS_FIELD_NUMBER: _ClassVar[int]
    COMPILES_FIELD_NUMBER: _ClassVar[int]
    ALLOCATIONS_FIELD_NUMBER: _ClassVar[int]
    PREPARATIONS_FIELD_NUMBER: _ClassVar[int]
    WEIGHT_CACHE_HITS_FIELD_NUMBER: _ClassVar[int]
    WEIGHT_CACHE_EVICTIONS_FIELD_NUMBER: _ClassVar[int]
    WEIGHT_CACHE_BYTES_FIELD_NUMBER: _ClassVar[int]
    DEVICE_BYTES_FIELD_NUMBER: _ClassVar[int]
    TUNINGS_FIELD_NUMBER: _ClassVar[int]
    runs: int
    compiles: int
    allocations: int
    preparations: int
    weight_cache_hits: int
    weight_cache_evictions: int
    weight_cache_bytes: int
    device_bytes: int
    tunings: int
    def __init__(self, runs: _Optional[int] = ..., compiles: _Optional[int] = ..., allocations: _Optional[int] = ..., preparations: _Optional[int] = ..., weight_cache_hits: _Optional[int] = ..., weight_cache_evictions: _Optional[int] = ..., weight_cache_bytes: _Optional[int] = ..., device_bytes: _Optional[int] = ..., tunings: _Optional[int] = ...) -> None: ...

class Device(_message.Message):
    __slots__ = ("id", "backend", "name", "vendor", "driver", "is_gpu", "keeps_nan", "memory_bytes", "ready", "engine_pid", "engine_restarts", "counters")
    ID_FIELD_NUMBER: _ClassVar[int]
    BACKEND_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    VENDOR_FIELD_NUMBER: _ClassVar[int]
    DRIVER_FIELD_NUMBER: _ClassVar[int]
    IS_GPU_FIELD_NUMBER: _ClassVar[int]
    KEEPS_NAN_FIELD_NUMBER: _ClassVar[int]
    MEMORY_BYTES_FIELD_NUMBER: _ClassVar[int]
    READY_FIELD_NUMBER: _ClassVar[int]
    ENGINE_PID_FIELD_NUMBER: _ClassVar[int]
    ENGINE_RESTARTS_FIELD_NUMBER: _ClassVar[int]
    COUNTERS_FIELD_NUMBER: _ClassVar[int]
    id: str
    backend: str
    name: str
    vendor: str
    driver: str
    is_gpu: bool
    keeps_nan: bool
    memory_bytes: int
    ready: bool
    engine_pid: int
    engine_restarts: int
    counters: EngineCounters
    def __init__(self, id: _Optional[str] = ..., backend: _Optional[str] = ..., name: _Optional[str] = ..., vendor: _Optional[str] = ..., driver: _Optional[str] = ..., is_gpu: bool = ..., keeps_nan: bool = ..., memory_bytes: _Optional[int] = ..., ready: bool = ..., engine_pid: _Optional[int] = ..., engine_restarts: _Optional[int] = ..., counters: _Optional[_Union[EngineCounters, _Mapping]] = ...) -> None: ...

class ListDevicesResponse(_message.Message):
    __slots__ = ("devices",)
    DEVICES_FIELD_NUMBER: _ClassVar[int]
    devices: _containers.RepeatedCompositeFieldContainer[Device]
    def __init__(self, devices: _Optional[_Iterable[_Union[Device, _Mapping]]] = ...) -> None: ...

"""The messages of Run and RunMany, with one copy of each tensor. Protobuf's would make three."""

import functools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import grpc
import numpy as np

from convd import _copies as copies
from convd import _tensors as tensors
from convd import _wire as wire
from convd._errors import Error
from convd._tensors import Array
from convd.v1 import model_pb2 as pb
from convd.v1 import service_pb2 as api

_CODES = {code.value[0]: code for code in grpc.StatusCode}
# Up to this size, Protobuf's copies cost less than finding the fields in Python.
_PARSED_BYTES = 256 << 10


@functools.lru_cache(1024)
def input_start(name: str, dtype: np.dtype[Any], shape: tuple[int, ...], length: int) -> bytes:
    """An input of RunRequest, up to the `length` bytes of its data."""
    tensor = tensors.describe(dtype, shape, name or "input")
    tensor.name = name
    start = tensor.SerializeToString() + wire.head(pb.Tensor.DATA_FIELD_NUMBER, length)
    return wire.head(api.RunRequest.INPUTS_FIELD_NUMBER, len(start) + length) + start


def _data_of(x: Array) -> bytes | memoryview:
    """The bytes object of a snapshot, or else a view."""
    is_dense = x.flags.c_contiguous and x.dtype == tensors.little_endian(x.dtype)
    owner: object = x.base
    if is_dense and type(owner) is bytes and len(owner) == x.nbytes:
        return owner
    return tensors.bytes_of(x)


def request_parts(
    model: api.ModelRef, inputs: Mapping[str, Array], options: api.RunOptions | None = None
) -> list[bytes | memoryview]:
    """Joined, they are a RunRequest. They refer to the inputs that are dense."""
    parts: list[bytes | memoryview] = [
        wire.field(api.RunRequest.MODEL_FIELD_NUMBER, model.SerializeToString())
    ]
    if options is not None:
        parts.append(api.RunRequest(options=options).SerializeToString())
    for name, x in inputs.items():
        parts += [input_start(name, x.dtype, x.shape, x.nbytes), _data_of(x)]
    return parts


class RunRequest:
    """Holds a copy of the inputs. `model` may be changed between calls."""

    def __init__(
        self,
        model: api.ModelRef,
        inputs: Mapping[str, Array],
        options: api.RunOptions | None = None,
    ) -> None:
        self._bytes = copies.join(request_parts(model, inputs, options))
        self._first_model = model
        self.model = api.RunRequest(model=model).model

    def SerializeToString(self) -> bytes:
        if self.model == self._first_model:
            return self._bytes
        # A later field replaces an earlier one.
        return self._bytes + api.RunRequest(model=self.model).SerializeToString()


def _array(tensor: pb.Tensor, data: bytes | bytearray | memoryview) -> Array:
    return np.ndarray(tensor.shape[:], tensors.little_endian(tensors.dtype_of(tensor)), data)


@dataclass(slots=True)
class RunResponse:
    outputs: dict[str, Array]  # They may be read-only views of the message.
    report: api.RunReport

    @classmethod
    def of(cls, message: api.RunResponse) -> "RunResponse":
        # NumPy would let go of the GIL for this copy, and take far longer to get it back.
        outputs = {y.name: _array(y, bytearray(y.data)) for y in message.outputs[:]}
        return cls(outputs, message.report)

    @classmethod
    def FromString(cls, message: bytes | memoryview) -> "RunResponse":
        if len(message) <= _PARSED_BYTES:
            return cls.of(api.RunResponse.FromString(bytes(message)))
        outputs = {}
        rest, fields = wire.split(memoryview(message), api.RunResponse.OUTPUTS_FIELD_NUMBER)
        for field in fields:
            description, data = wire.split(field, pb.Tensor.DATA_FIELD_NUMBER)
            tensor = pb.Tensor.FromString(description)
            outputs[tensor.name] = _array(tensor, data[-1] if data else b"")
        return cls(outputs, api.RunResponse.FromString(rest).report)

    def arrays(self) -> dict[str, Array]:
        """Writable, and in native byte order."""
        return {
            name: y if y.flags.writeable and y.dtype.isnative else y.astype(y.dtype.type)
            for name, y in self.outputs.items()
        }


# None means that the run is to be sent again, as a gRPC call of its own.
RunOutcome = RunResponse | Error | None


def outcome_of(message: api.RunOutcome) -> RunOutcome:
    if message.HasField("response"):
        return RunResponse.of(message.response)
    if not message.HasField("error"):
        return None
    error = message.error
    retry_after = error.retry_after_ms / 1000 or None
    return Error(_CODES[error.code], error.message.decode(errors="replace"), retry_after)


class RunManyRequest:
    """Holds a copy of the inputs of each run."""

    def __init__(self, model: api.ModelRef, runs: Iterable[Mapping[str, Array]]) -> None:
        parts: list[bytes | memoryview] = []
        for inputs in runs:
            run = request_parts(model, inputs)
            parts += [wire.head(api.RunManyRequest.RUNS_FIELD_NUMBER, sum(map(len, run))), *run]
        self._bytes = copies.join(parts)

    def SerializeToString(self) -> bytes:
        return self._bytes


@dataclass(frozen=True)
class RunManyResponse:
    outcomes: list[RunOutcome]

    @classmethod
    def FromString(cls, message: bytes) -> "RunManyResponse":
        if len(message) <= _PARSED_BYTES:
            return cls([*map(outcome_of, api.RunManyResponse.FromString(message).outcomes)])
        outcomes: list[RunOutcome] = []
        for field in wire.find(memoryview(message), [api.RunManyResponse.OUTCOMES_FIELD_NUMBER]):
            rest, response = wire.split(field, api.RunOutcome.RESPONSE_FIELD_NUMBER)
            if response:
                outcomes.append(RunResponse.FromString(response[-1]))
            else:
                outcomes.append(outcome_of(api.RunOutcome.FromString(rest)))
        return cls(outcomes)

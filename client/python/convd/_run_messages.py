"""Run's request and response, with one copy of each tensor. Protobuf's would make three or four."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from convd import _tensors as tensors
from convd import _wire as wire
from convd._tensors import Array
from convd.v1 import model_pb2 as pb
from convd.v1 import service_pb2 as api


class RunRequest:
    """Holds a copy of the inputs. `model` may be changed between calls."""

    def __init__(
        self,
        model: api.ModelRef,
        inputs: Mapping[str, Array],
        options: api.RunOptions | None = None,
    ) -> None:
        head = api.RunRequest(model=model, options=options)
        parts: list[bytes | memoryview] = [head.SerializeToString()]
        for name, array in inputs.items():
            start = tensors.describe_input(name, array).SerializeToString()
            start += wire.head(pb.Tensor.DATA_FIELD_NUMBER, array.nbytes)
            parts.append(wire.head(api.RunRequest.INPUTS_FIELD_NUMBER, len(start) + array.nbytes))
            parts += [start, tensors.dense(array).data]
        self._bytes = b"".join(parts)
        self._first_model = model
        self.model = head.model
        self.by_name = any(inputs)

    def SerializeToString(self) -> bytes:
        if self.model == self._first_model:
            return self._bytes
        # A later field replaces an earlier one.
        return self._bytes + api.RunRequest(model=self.model).SerializeToString()


@dataclass(frozen=True)
class RunResponse:
    outputs: dict[str, Array]  # They may be read-only views of the message.
    report: api.RunReport

    @classmethod
    def FromString(cls, message: bytes) -> "RunResponse":
        outputs = {}
        rest, fields = wire.split(memoryview(message), api.RunResponse.OUTPUTS_FIELD_NUMBER)
        for field in fields:
            description, data = wire.split(field, pb.Tensor.DATA_FIELD_NUMBER)
            tensor = pb.Tensor.FromString(description)
            dtype = tensors.dtype_of(tensor).newbyteorder("<")
            outputs[tensor.name] = np.frombuffer(data[-1], dtype).reshape(tensor.shape)
        return cls(outputs, api.RunResponse.FromString(rest).report)

    def arrays(self) -> dict[str, Array]:
        """Writable, and in native byte order."""
        return {
            name: np.require(y, y.dtype.newbyteorder("="), "W") for name, y in self.outputs.items()
        }

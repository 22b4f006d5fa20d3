"""RunChunked's messages.

grpcio copies each message several times, and a large one into fresh pages. Chunks take turns in
the same few pages, and their copies overlap their transfer.
"""

from collections.abc import Iterator, Mapping

import grpc
import numpy as np

from convd import _copies as copies
from convd import _tensors as tensors
from convd import _wire as wire
from convd._errors import Error
from convd._run_messages import RunResponse
from convd._tensors import Array
from convd.v1 import model_pb2 as pb
from convd.v1 import service_pb2 as api

# Below this, one message costs less than a stream and its thread.
SMALLEST_BYTES = 4 << 20
_CHUNK_BYTES = 1 << 20


class ChunkedRequest:
    """Refers to the inputs, and copies none that is dense. `model` may be changed between calls."""

    def __init__(
        self, model: api.ModelRef, inputs: Mapping[str, Array], options: api.RunOptions | None
    ) -> None:
        descriptions = [tensors.describe_input(name, x) for name, x in inputs.items()]
        self._head = api.RunRequest(model=model, inputs=descriptions, options=options)
        self._data = [tensors.bytes_of(x) for x in inputs.values()]
        self.model = self._head.model

    def messages(self) -> Iterator[bytes]:
        yield api.RunChunkedRequest(head=self._head).SerializeToString()
        for index, data in enumerate(self._data):
            for at in range(0, len(data), _CHUNK_BYTES):
                part = data[at : at + _CHUNK_BYTES]
                start = api.Chunk(index=index).SerializeToString()
                start += wire.head(api.Chunk.DATA_FIELD_NUMBER, len(part))
                field = wire.head(api.RunChunkedRequest.CHUNK_FIELD_NUMBER, len(start) + len(part))
                yield copies.join((field, start, part))


def _empty(tensor: pb.Tensor) -> Array:
    return np.empty(tensor.shape, tensors.dtype_of(tensor).newbyteorder("<"))


def join(messages: Iterator[bytes]) -> RunResponse:
    head = api.RunChunkedResponse.FromString(next(messages)).head
    outputs = [_empty(tensor) for tensor in head.outputs]
    unfilled = [tensors.bytes_of(y) for y in outputs]
    for message in messages:
        (field,) = wire.find(memoryview(message), [api.RunChunkedResponse.CHUNK_FIELD_NUMBER])
        rest, (data,) = wire.split(field, api.Chunk.DATA_FIELD_NUMBER)
        index = api.Chunk.FromString(rest).index
        unfilled[index][: len(data)] = data
        unfilled[index] = unfilled[index][len(data) :]
    if any(unfilled):
        raise Error(grpc.StatusCode.DATA_LOSS, "the reply ended before its outputs were whole")
    names = (tensor.name for tensor in head.outputs)
    return RunResponse(dict(zip(names, outputs, strict=True)), head.report)

"""Where the inputs of a run lie in a region, and what its LocalRequest says about them.

Runs of one model mostly have the same types and shapes, so this is worked out once for them all.
"""

import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from convd import _regions as regions
from convd import _run_messages as messages
from convd import _tensors as tensors
from convd import _wire as wire
from convd._tensors import Array
from convd.v1 import local_pb2 as local
from convd.v1 import service_pb2 as api

_Input = tuple[str, np.dtype[Any], tuple[int, ...]]  # A name, a type and a shape.


class Layout:
    def __init__(self, model: bytes, inputs: tuple[_Input, ...]) -> None:
        sizes = [math.prod(shape) * dtype.itemsize for _, dtype, shape in inputs]
        self.size = sum(sizes)
        self.has_halves = all(shape and shape[0] % 2 == 0 for *_, shape in inputs)
        self.room = 0  # The size with the gaps that align the inputs.
        # Each has its type as it is stored, and then its offset from the first.
        self.inputs: list[tuple[str, np.dtype[Any], tuple[int, ...], int]] = []
        run = wire.field(api.RunRequest.MODEL_FIELD_NUMBER, model)
        for (name, dtype, shape), size in zip(inputs, sizes, strict=True):
            self.inputs.append((name, tensors.little_endian(dtype), shape, self.room))
            self.room += regions.aligned(size)
            run += messages.input_start(name, dtype, shape, 0)
        self._fields = local.LocalRequest(lengths=sizes).SerializeToString()
        self._fields += wire.field(local.LocalRequest.RUN_FIELD_NUMBER, run)

    @functools.lru_cache(256)  # noqa: B019 (it keeps only small things alive)
    def fields_at(self, region: int, offset: int) -> bytes:
        """All of the LocalRequest but its id, for inputs that lie there."""
        offsets = [offset + start for *_, start in self.inputs]
        return local.LocalRequest(region=region, offsets=offsets).SerializeToString() + self._fields


_layout = functools.lru_cache(256)(Layout)


def layout_of(model: api.ModelRef, inputs: Mapping[str, Array]) -> Layout:
    types = tuple([(name, x.dtype, x.shape) for name, x in inputs.items()])
    return _layout(model.SerializeToString(), types)

"""Streams an image through a model, in the slabs that the server has listed."""

import collections
import itertools
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from convd import _images as images
from convd import _tensors as tensors
from convd._cancellation import Outcome
from convd._errors import Error
from convd._images import Source
from convd._pipeline import Workers
from convd._runner import Runner
from convd._stores import Block, Shape
from convd._tensors import Array
from convd.v1 import service_pb2 as api

_MOST_IN_FLIGHT = 6
_MOST_FOR_A_STORE = 2  # One is convolved while the other is read or written.
_BYTES_IN_FLIGHT = 256 << 20
_BUSY_SECONDS = 60


def _slice(span: api.Span) -> slice:
    return slice(span.start, span.start + span.count)


def _gather(image: Source, cuts: Sequence[api.Cut], known: Block = ()) -> Array:
    """A view, unless the slab wraps around the image's edge."""
    if len(known) == len(cuts):
        return image.read(known)
    parts = [_gather(image, cuts, (*known, _slice(span))) for span in cuts[len(known)].reads]
    return parts[0] if len(parts) == 1 else np.concatenate(parts, len(known))


@dataclass(frozen=True)
class _Slab:
    cells: Array
    kept: Block  # The part of its result that no cut has spoiled.
    block: Block  # Where that part belongs.
    result: Outcome[Array | None]  # None if it has been written there.


@dataclass(frozen=True)
class Slabs:
    """The server's answer for one convolution of images of one type and shape."""

    runner: Runner
    plan: api.ConvolveResponse

    @property
    def shape(self) -> Shape:
        return tuple(self.plan.output.shape[: -1 if self.plan.complex_output else None])

    @property
    def dtype(self) -> np.dtype[Any]:
        part = tensors.dtype_of(self.plan.output)
        return np.result_type(part, np.complex64) if self.plan.complex_output else part

    @property
    def is_one(self) -> bool:
        return all(len(axis.cuts) == 1 for axis in self.plan.axes)

    def run(self, slab: Array, writable: bool = False) -> Array:
        """Waits its turn at a busy server: one refusal should not undo a whole mosaic."""
        deadline = time.monotonic() + _BUSY_SECONDS
        while True:
            try:
                response = self.runner.run({"": images.as_parts(slab)})
                (y,) = (response.arrays() if writable else response.outputs).values()
                return images.as_complex(y) if self.plan.complex_output else y
            except Error as error:
                if error.retry_after is None or time.monotonic() > deadline:
                    raise
                self.runner.connection.sleep(error.retry_after)

    def stream(self, image: Source, out: Any, advance: Callable[[int], object]) -> None:
        """Only this thread uses a store, so the memory for reading and writing never adds up."""
        # A bank of kernels may give the result more axes than the image.
        banks = (slice(None),) * (len(self.shape) - len(image.shape))
        most = _MOST_FOR_A_STORE if image.stored or images.is_stored(out) else _MOST_IN_FLIGHT
        in_flight = min(max(_BYTES_IN_FLIGHT // self.plan.slab_bytes, 2), most)
        workers = Workers[Callable[[], None]](lambda job: job(), in_flight)
        started: collections.deque[_Slab] = collections.deque()

        def convolve(slab: _Slab) -> Array | None:
            result = self.run(slab.cells)[slab.kept]
            if not isinstance(out, np.ndarray):
                return result
            out[slab.block] = result
            return None

        def start(cuts: Sequence[api.Cut]) -> None:
            block = (*banks, *(_slice(cut.writes) for cut in cuts))
            kept = (*banks, *(slice(cut.skip, cut.skip + cut.writes.count) for cut in cuts))
            started.append(slab := _Slab(_gather(image, cuts), kept, block, Outcome()))
            workers.put(lambda: slab.result.produce(lambda: convolve(slab)))

        def finish_oldest() -> None:
            slab = started.popleft()
            if (result := slab.result.wait()) is not None:
                images.write(out, slab.block, result)
            advance(np.broadcast_to(0, self.shape)[slab.block].size)

        try:
            for cuts in itertools.product(*(axis.cuts for axis in self.plan.axes)):
                start(cuts)
                if len(started) == in_flight:
                    finish_oldest()
            while started:
                finish_oldest()
        finally:
            workers.stop()
            workers.join()  # Nothing may write to `out` once the caller has it back.

"""A model on the server."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import grpc
import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from convd import _reports as reports
from convd import _run_chunks as chunks
from convd import _tensors as tensors
from convd._connection import Connection, Response, Result
from convd._errors import Error, invalid
from convd._layers import Upload
from convd._pipeline import Pipeline
from convd._run_messages import RunRequest, RunResponse
from convd._tensors import Array
from convd.v1 import service_pb2 as api

Inputs = ArrayLike | Mapping[str, ArrayLike]

WINDOW = 32
# A busy server may evict a model again between its upload and its use.
_MOST_MISSES = 8


def create(connection: Connection, upload: Upload, name: str = "") -> api.Model:
    return connection.upload(
        "CreateModel", lambda: upload.messages(name), api.CreateModelResponse
    ).model


def only_output(response: RunResponse) -> Array:
    if len(response.outputs) != 1:
        raise invalid(f"the model has {len(response.outputs)} outputs: use run()")
    (output,) = response.arrays().values()
    return output


def outputs_like(request: RunRequest, response: RunResponse) -> Array | dict[str, Array]:
    """By name if the inputs were."""
    return response.arrays() if request.by_name else only_output(response)


def check_window(window: int) -> None:
    if tensors.integer(window, "window") < 1:
        raise invalid(f"window is {window}, but must be at least 1")


class Model:
    """Made by a `Client`, and as safe to share between threads.

    One from `Client.model` means whatever has that name when it is run. Any other
    always means the weights it was given: it keeps a copy, and uploads that again
    if the server has lost it.
    """

    def __init__(self, connection: Connection, info: api.Model, upload: Upload | None) -> None:
        self.id: str = info.id
        self.name: str | None = info.name or None
        self.inputs: list[str] = list(info.graph.inputs)
        self.outputs: list[str] = list(info.graph.outputs)
        self._connection = connection
        self._upload = upload
        self._ref = api.ModelRef(id=info.id) if upload else api.ModelRef(name=info.name)
        nodes = info.graph.nodes
        # Operators take more types than layers do, and the server knows which.
        self._layers_only = all(node.HasField("layer") for node in nodes)
        weights = (node.layer.weights for node in nodes if node.HasField("layer"))
        self._dtype = next(map(tensors.dtype_of, weights), np.dtype(np.float32))
        self._dtypes = {tensor.name: tensors.dtype_of(tensor) for tensor in info.graph.input_types}

    def __repr__(self) -> str:
        return f"<convd.Model {self.name or self.id[:12]}>"

    def __call__(self, x: ArrayLike) -> Array:
        """Runs a model of one input and one output. A layer keeps x's dtype and layout."""
        return only_output(self._run(x))

    def run(self, inputs: Inputs) -> dict[str, Array]:
        """Runs the model on arrays by name, and returns its outputs by name."""
        return self._run(inputs).arrays()

    def map(self, inputs: Iterable[Inputs], *, window: int = WINDOW) -> Iterator[Any]:
        """Yields the result of each input in order: an array for an array, a dict for a dict.

        Up to `window` requests are in flight, for the server to batch. `inputs` is read no
        further ahead than that, and may be endless or reuse one array. A background thread reads
        it, so that a slow source delays no result. An error is raised after the results before
        it. Leaving the loop cancels the requests in flight.
        """
        check_window(window)

        def finish(request: RunRequest) -> Any:
            return outputs_like(request, self._call("Run", request, RunResponse))

        with Pipeline(finish, map(self._request, inputs), window) as results:
            yield from results

    def explain(self, shape: Inputs, dtype: DTypeLike | None = None) -> reports.Explanation:
        """Says how the model would run on an input of this shape, or on this array.

        For a shape, `dtype` defaults to what the model declares, or else to that of its weights.
        """
        request = api.ExplainRequest(model=self._ref)
        for name, x in _by_name(shape).items():
            kind, sizes = self._type_and_shape(x, dtype, name)
            request.inputs.add(name=name).MergeFrom(tensors.describe(kind, sizes, name or "input"))
        return reports.explanation(self._call("Explain", request, api.ExplainResponse))

    def tune(self, shape: Inputs, dtype: DTypeLike | None = None) -> reports.Profile:
        """Measures the candidates for this shape, or array, and keeps the fastest.

        The server does it anyway for shapes in frequent use, when it is idle.
        """
        self.explain(shape, dtype)  # Refuses a bad shape before any array is made.
        inputs = {
            name: _random(*self._type_and_shape(x, dtype, name)) if _is_shape(x) else x
            for name, x in _by_name(shape).items()
        }
        return reports.profile(self._run(inputs, api.RunOptions(tune=True, profile=True)).report)

    def profile(self, inputs: Inputs) -> reports.Profile:
        """Times the model's kernels on the device, with this input."""
        return reports.profile(self._run(inputs, api.RunOptions(profile=True)).report)

    def _type_and_shape(
        self, x: Any, dtype: DTypeLike | None, name: str
    ) -> tuple[np.dtype[Any], Any]:
        if not _is_shape(x):
            array = tensors.as_array(x, name or "input")
            dtype, x = array.dtype, array.shape
        elif dtype is None:
            dtype = self._dtypes.get(name or self.inputs[0], self._dtype)
        return tensors.input_type(dtype, name or "input", self._layers_only), x

    def _run(self, inputs: Inputs, options: api.RunOptions | None = None) -> RunResponse:
        arrays = self._arrays(inputs)
        if sum(x.nbytes for x in arrays.values()) < chunks.SMALLEST_BYTES:
            return self._call("Run", RunRequest(self._ref, arrays, options), RunResponse)
        request = chunks.ChunkedRequest(self._ref, arrays, options)
        return self._uploading(
            request, lambda: self._connection.exchange("RunChunked", request.messages, chunks.join)
        )

    def _request(self, inputs: Inputs) -> RunRequest:
        """For a caller that goes on meanwhile, and may change the arrays."""
        return RunRequest(self._ref, self._arrays(inputs))

    def _arrays(self, inputs: Inputs) -> dict[str, Array]:
        arrays = {
            name: tensors.as_array(x, name or "input") for name, x in _by_name(inputs).items()
        }
        tensors.check_message_size(list(arrays.values()))
        for name, array in arrays.items():
            tensors.input_type(array.dtype, name or "input", self._layers_only)
        return arrays

    def _call(self, method: str, request: Any, response: type[Response]) -> Response:
        return self._uploading(request, lambda: self._connection.call(method, request, response))

    def _uploading(self, request: Any, send: Callable[[], Result]) -> Result:
        """Calls `send`, and again with the model uploaded and `request` mended if it was lost."""
        misses = itertools.count(1)
        while True:
            try:
                return send()
            except Error as error:
                uploads = self._uploads_after(error, next(misses))
            self._upload_again(request, uploads)

    def _uploads_after(self, error: Error, misses: int) -> list[Upload]:
        """Raises `error` if no upload can mend it.

        They grow in number, because replicas take calls in turn: single uploads could
        always reach one replica and the runs another.
        """
        if error.code != grpc.StatusCode.NOT_FOUND or self._upload is None or misses > _MOST_MISSES:
            raise error
        return [self._upload] * misses

    def _upload_again(self, request: Any, uploads: list[Upload]) -> None:
        for upload in uploads:
            # Another release of the server may give the same model another id.
            self._ref = api.ModelRef(id=create(self._connection, upload).id)
        request.model.CopyFrom(self._ref)


def _by_name(inputs: Inputs) -> dict[str, Any]:
    """A lone input has the empty name, and goes by order."""
    if isinstance(inputs, Mapping):
        return {str(name): x for name, x in inputs.items()}
    return {"": inputs}


def _is_shape(x: Any) -> bool:
    return isinstance(x, tuple | list) and all(np.isscalar(size) for size in x)


def _random(dtype: np.dtype[Any], shape: tuple[int, ...]) -> Array:
    """Zeros would hide a wrong result, and let a GPU clock higher than real data does."""
    tensors.check_message_size([np.broadcast_to(dtype.type(0), shape)])
    rng = np.random.default_rng(0)
    if dtype.kind == "f":
        return rng.standard_normal(shape, np.float32).astype(dtype, copy=False)
    return rng.integers(0, 256, shape, np.uint8).astype(dtype)

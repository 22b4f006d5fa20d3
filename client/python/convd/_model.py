"""A model on the server."""

import collections
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from convd import _reports as reports
from convd import _tensors as tensors
from convd._cancellation import Outcome
from convd._connection import Connection
from convd._errors import invalid
from convd._layers import Upload
from convd._pipeline import Pipeline
from convd._run_messages import RunResponse
from convd._runner import Runner
from convd._sender import Sender
from convd._tensors import Array
from convd.v1 import service_pb2 as api

Inputs = ArrayLike | Mapping[str, ArrayLike]

WINDOW = 32


def only_output(response: RunResponse) -> Array:
    if len(response.outputs) != 1:
        raise invalid(f"the model has {len(response.outputs)} outputs: use run()")
    (output,) = response.arrays().values()
    return output


def outputs_like(by_name: bool, response: RunResponse) -> Array | dict[str, Array]:
    """By name if the inputs were."""
    return response.arrays() if by_name else only_output(response)


def items_last(inputs: object) -> bool:
    """Whether reading an item leaves the earlier ones as they are, unlike a generator's."""
    return type(inputs) in (list, tuple) or isinstance(inputs, np.ndarray)


def check_window(window: int) -> None:
    if tensors.integer(window, "window") < 1:
        raise invalid(f"window is {window}, but must be at least 1")


class Model:
    """Made by a `Client`, and as safe to share between threads.

    One from `Client.model` means whatever has that name when it is run. Any other
    always means the weights it was given: it keeps a copy, and uploads that again
    if the server has lost it. A pickled model has those weights too, and the client's arguments.
    """

    def __init__(self, connection: Connection, info: api.Model, upload: Upload | None) -> None:
        self.id: str = info.id
        self.name: str | None = info.name or None
        self.inputs: list[str] = list(info.graph.inputs)
        self.outputs: list[str] = list(info.graph.outputs)
        ref = api.ModelRef(id=info.id) if upload else api.ModelRef(name=info.name)
        self._runner = Runner(connection, ref, upload)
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
        return only_output(self._runner.run(self._arrays(x)))

    def run(self, inputs: Inputs) -> dict[str, Array]:
        """Runs the model on arrays by name, and returns its outputs by name."""
        return self._runner.run(self._arrays(inputs)).arrays()

    def map(self, inputs: Iterable[Inputs], *, window: int = WINDOW) -> Iterator[Any]:
        """Yields the result of each input in order: an array for an array, a dict for a dict.

        Up to `window` requests are in flight, for the server to batch. `inputs` is read no
        further ahead than that, and may be endless or reuse one array. A background thread reads
        it, so that a slow source delays no result. An error is raised after the results before
        it. Leaving the loop cancels the requests in flight.
        """
        check_window(window)
        sender = Sender(self._runner, window, inputs_last=items_last(inputs), may_wait=True)
        named: collections.deque[bool] = collections.deque()

        def start(x: Inputs) -> Outcome[RunResponse]:
            arrays, deadline = self._arrays(x), self._runner.connection.deadline()
            outcome: Outcome[RunResponse] = Outcome(deadline)
            named.append(any(arrays))
            sender.submit(arrays, deadline, outcome.put)
            return outcome

        with Pipeline(start, sender.flush, inputs, window) as responses, sender:
            for response in responses:
                yield outputs_like(named.popleft(), response)

    def explain(self, shape: Inputs, dtype: DTypeLike | None = None) -> reports.Explanation:
        """Says how the model would run on an input of this shape, or on this array.

        For a shape, `dtype` defaults to what the model declares, or else to that of its weights.
        """
        request = api.ExplainRequest(model=self._runner.model)
        for name, x in _by_name(shape).items():
            kind, sizes = self._type_and_shape(x, dtype, name)
            request.inputs.add(name=name).MergeFrom(tensors.describe(kind, sizes, name or "input"))
        return reports.explanation(self._runner.call("Explain", request, api.ExplainResponse))

    def tune(self, shape: Inputs, dtype: DTypeLike | None = None) -> reports.Profile:
        """Measures the candidates for this shape, or array, and keeps the fastest.

        The server does it anyway for shapes in frequent use, in the background.
        """
        self.explain(shape, dtype)  # Refuses a bad shape before any array is made.
        inputs = {
            name: _random(*self._type_and_shape(x, dtype, name)) if _is_shape(x) else x
            for name, x in _by_name(shape).items()
        }
        return self._profile(inputs, tune=True)

    def profile(self, inputs: Inputs) -> reports.Profile:
        """Times the model's kernels on the device, with this input."""
        return self._profile(inputs, tune=False)

    def _type_and_shape(
        self, x: Any, dtype: DTypeLike | None, name: str
    ) -> tuple[np.dtype[Any], Any]:
        if not _is_shape(x):
            array = tensors.as_array(x, name or "input")
            dtype, x = array.dtype, array.shape
        elif dtype is None:
            dtype = self._dtypes.get(name or self.inputs[0], self._dtype)
        return tensors.input_type(dtype, name or "input", self._layers_only), x

    def _profile(self, inputs: Inputs, tune: bool) -> reports.Profile:
        options = api.RunOptions(tune=tune, profile=True)
        return reports.profile(self._runner.run_by_grpc(self._arrays(inputs), None, options).report)

    def _arrays(self, inputs: Inputs) -> dict[str, Array]:
        if type(inputs) is np.ndarray and tensors.is_plain_input(inputs):
            return {"": inputs}  # The usual case, quickly.
        arrays = _by_name(inputs)
        for name, x in arrays.items():
            arrays[name] = array = tensors.as_array(x, name or "input")
            tensors.input_type(array.dtype, name or "input", self._layers_only)
        tensors.check_message_size(arrays.values())
        return arrays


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

"""Takes one run to the server: through shared memory if it can, and otherwise by gRPC."""

import itertools
from collections.abc import Callable, Mapping
from typing import Any, cast

import grpc

from convd import _cancellation as cancellation
from convd import _run_chunks as chunks
from convd._connection import Connection, Response, Result, Settings
from convd._errors import Error
from convd._layers import Upload
from convd._run_messages import RunOutcome, RunRequest, RunResponse
from convd._tensors import Array, total_bytes
from convd.v1 import service_pb2 as api

# A busy server may evict a model again between its upload and its use.
_MOST_MISSES = 8


def create(connection: Connection, upload: Upload, name: str = "") -> api.Model:
    if isinstance(upload.source, api.ConvolveRequest):
        plan = connection.call("Convolve", upload.source, api.ConvolveResponse)
        return api.Model(id=plan.model_id)
    return connection.upload(
        "CreateModel", lambda: upload.messages(name), api.CreateModelResponse
    ).model


class Runner:
    """Makes the calls of one model, and uploads it again if it has an `upload`. Thread-safe."""

    def __init__(self, connection: Connection, model: api.ModelRef, upload: Upload | None) -> None:
        self.connection = connection
        self.model = model
        self._upload = upload

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self.connection.settings, self.model, self._upload)

    def run(self, inputs: Mapping[str, Array]) -> RunResponse:
        deadline = self.connection.deadline()
        outcome = cancellation.Outcome[RunOutcome](deadline)
        link = self.connection.link(deadline)
        run = link and link.stage(self.model, inputs, outcome.put, cancellation.left(deadline))
        if link and run:
            try:
                with cancellation.on_cancel(lambda: outcome.put(None)):
                    link.start(run)
                    response = self.settle(cast(RunOutcome, outcome.take()))
            finally:
                link.cancel(run)
            if response:
                return response
        return self.run_by_grpc(inputs, deadline)

    def settle(self, outcome: RunOutcome) -> RunResponse | None:
        """Raises a final error. Returns None if `run_by_grpc` may yet succeed."""
        if isinstance(outcome, RunResponse):
            return outcome
        self.connection.raise_if_stopped()
        if outcome and not (self._was_lost(outcome) or self.connection.would_retry(outcome)):
            raise outcome
        return None

    def run_by_grpc(
        self,
        inputs: Mapping[str, Array],
        deadline: float | None,
        options: api.RunOptions | None = None,
    ) -> RunResponse:
        size, connection = total_bytes(inputs), self.connection
        if size < chunks.SMALLEST_BYTES:
            whole = RunRequest(self.model, inputs, options)
            return self._uploading(
                whole, lambda: connection.call("Run", whole, RunResponse, deadline, size)
            )
        cut = chunks.ChunkedRequest(self.model, inputs, options)
        return self._uploading(
            cut,
            lambda: connection.exchange("RunChunked", cut.messages, chunks.join, deadline, size),
        )

    def call(self, method: str, request: Any, response: type[Response]) -> Response:
        return self._uploading(request, lambda: self.connection.call(method, request, response))

    def uploads_after(self, error: Error, misses: int) -> list[Upload]:
        """Raises `error` if no upload can mend it.

        They grow in number, because replicas take calls in turn: single uploads could
        always reach one replica and the runs another.
        """
        if self._upload is None or not self._was_lost(error) or misses > _MOST_MISSES:
            raise error
        return [self._upload] * misses

    def upload_again(self, request: Any, uploads: list[Upload]) -> None:
        for upload in uploads:
            # Another release of the server may give the same model another id.
            self.model = api.ModelRef(id=create(self.connection, upload).id)
        request.model.CopyFrom(self.model)

    def _was_lost(self, error: Error) -> bool:
        return error.code == grpc.StatusCode.NOT_FOUND and self._upload is not None

    def _uploading(self, request: Any, send: Callable[[], Result]) -> Result:
        """Calls `send`, and again with the model uploaded and `request` mended if it was lost."""
        misses = itertools.count(1)
        while True:
            try:
                return send()
            except Error as error:
                uploads = self.uploads_after(error, next(misses))
            self.upload_again(request, uploads)


def _restore(settings: Settings, model: api.ModelRef, upload: Upload | None) -> Runner:
    return Runner(Connection.shared(settings), model, upload)

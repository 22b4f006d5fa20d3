"""Calls by name, with retries. Generated service stubs would demand one version of grpcio."""

import asyncio
import contextlib
import functools
import os
import random
import time
from collections.abc import Callable, Iterator
from typing import Any, Protocol, TypeVar

import grpc
from google.protobuf.message import Message

from convd import _cancellation as cancellation
from convd import _credentials as credentials
from convd._credentials import Tls, Token
from convd._errors import Error
from convd._forks import RESEND_SECONDS, ForkGuard


class Request(Protocol):
    def SerializeToString(self) -> bytes: ...


class Parsed(Protocol):
    @classmethod
    def FromString(cls, message: bytes, /) -> Any: ...


Response = TypeVar("Response", bound=Parsed)
Result = TypeVar("Result")
_Options = dict[str, Any]  # grpcio's keyword arguments for one attempt.

DEFAULT_RETRIES = 8
_FIRST_PAUSE = 0.05
_LONGEST_PAUSE = 2.0

_CHANNEL_OPTIONS = (
    # The server states the limits.
    ("grpc.max_send_message_length", -1),
    ("grpc.max_receive_message_length", -1),
    # A proxy set for the web would otherwise get even the loopback traffic.
    ("grpc.enable_http_proxy", 0),
    # Over all the addresses of a name, and soon again over one that comes back.
    ("grpc.lb_policy_name", "round_robin"),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.dns_min_time_between_resolutions_ms", 5000),
    # While a call waits, a server that is silent for 10 s gets a ping, and 10 s to answer it.
    # Otherwise its calls are retried elsewhere. Which timeout counts depends on grpcio's release.
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.keepalive_timeout_ms", 10_000),
    ("grpc.http2.ping_timeout_ms", 10_000),
    ("grpc.http2.max_pings_without_data", 0),
    # Channels would otherwise share connections, even those that a child inherits from a fork.
    ("grpc.use_local_subchannel_pool", 1),
)

# How grpcio ends a call. The last is for one that starts while the channel closes.
_CALL_FAILURES = (grpc.RpcError, grpc.FutureCancelledError, ValueError)


def _is_transient(code: grpc.StatusCode, message: str) -> bool:
    """Whether a failure that the client did not cause says that the server has gone."""
    # gRPC cancels the calls that reach a server as it stops. A proxy resets the stream of a
    # server that died in the middle of its reply.
    return code in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED) or (
        code == grpc.StatusCode.INTERNAL and "RST_STREAM" in message
    )


class _Attempts:
    """The attempts of one call, which share its deadline."""

    def __init__(
        self, address: str, timeout: float | None, retries: int, fork_guard: ForkGuard
    ) -> None:
        self.fork_guard = fork_guard
        self._address = address
        self._deadline = None if timeout is None else time.monotonic() + timeout
        self._retries = retries
        self._failures = 0

    def time_left(self) -> float | None:
        return None if self._deadline is None else self._deadline - time.monotonic()

    def pause_after(self, failure: grpc.RpcError) -> float:
        """Seconds until the next attempt. Raises the failure if there is to be none."""
        code, message = failure.code(), failure.details() or ""
        if _is_transient(code, message) and self._failures < self._retries:
            pause = min(_FIRST_PAUSE * 2.0 ** min(self._failures, 16), _LONGEST_PAUSE)
            pause *= random.uniform(0.6, 1)
            self._failures += 1
            if (left := self.time_left()) is None or pause < left:
                return pause
        # gRPC's own messages do not say what to do.
        if "all backends failing" in message:
            message = (
                f"no server answers at {self._address}: is `convd serve` running, with the "
                f"same choice of TLS? ({message})"
            )
        elif "larger than max" in message:
            message = f"the request passes the server's --max-message-bytes ({message})"
        trailers: Any = failure.trailing_metadata() or ()
        hint = dict(trailers).get("grpc-retry-pushback-ms")
        raise Error(code, message, None if hint is None else int(hint) / 1000) from None


class Connection:
    """Safe to share between threads, and with the children of a fork.

    A blocking call ends with `Error` when the connection is closed or its scope is cancelled.
    """

    def __init__(
        self, address: str, *, timeout: float | None, retries: int, tls: Tls | None, token: Token
    ) -> None:
        self._address = address
        self._timeout = timeout
        self._retries = retries
        self._token = token
        self._lifetime = cancellation.CancelScope()
        if tls is None:
            self._open = functools.partial(grpc.insecure_channel, address, _CHANNEL_OPTIONS)
        else:
            secrets = credentials.channel_credentials(tls)
            self._open = functools.partial(grpc.secure_channel, address, secrets, _CHANNEL_OPTIONS)
        # By process id. A child opens its own channel, and neither uses nor closes its parent's,
        # whose sockets the two processes share.
        self._channels = {os.getpid(): self._open()}

    def close(self) -> None:
        self._lifetime.cancel()
        if channel := self._channels.get(os.getpid()):
            channel.close()

    def sleep(self, seconds: float) -> None:
        """A pause between calls, which ends as they do."""
        self._lifetime.run(cancellation.sleep, seconds)
        self._raise_if_stopped()

    def call(self, method: str, request: Request, response: type[Response]) -> Response:
        def attempt(guard: ForkGuard, options: _Options) -> Any:
            if not cancellation.in_scope():  # Quicker than a future, and Ctrl-C cancels it.
                return guard.run(lambda: self._unary(method, response)(request, **options))
            call = guard.start(lambda: self._unary(method, response).future(request, **options))
            return _finish(call, lambda call: call.result())

        result: Response = self._retry(attempt)
        return result

    def upload(
        self, method: str, requests: Callable[[], Iterator[Message]], response: type[Response]
    ) -> Response:
        """`requests` is called for each attempt."""

        def start(options: _Options) -> Any:
            rpc = _rpc(self._channel().stream_unary, method, response)
            return rpc.future(requests(), **options)

        result: Response = self._retry_stream(start, lambda call: call.result())
        return result

    def exchange(
        self,
        method: str,
        requests: Callable[[], Iterator[bytes]],
        read: Callable[[Iterator[bytes]], Result],
    ) -> Result:
        """Streams serialized messages both ways. Both functions are called for each attempt."""

        def start(options: _Options) -> Any:
            rpc: Any = self._channel().stream_stream(_path(method))
            return rpc(requests(), **options)

        return self._retry_stream(start, read)

    async def call_async(self, method: str, request: Request, response: type[Response]) -> Response:
        """Takes no thread while it waits. Cancelling it cancels the call."""

        def start(guard: ForkGuard, options: _Options) -> Any:
            return guard.start(lambda: self._unary(method, response).future(request, **options))

        attempts = self._attempts()
        while True:
            options = self._options(attempts)
            try:
                result: Response = await _result(start(attempts.fork_guard, options))
                return result
            except _CALL_FAILURES as failure:
                pause = self._pause_after(failure, attempts)
            await asyncio.sleep(pause)

    def _retry(self, attempt: Callable[[ForkGuard, _Options], Result]) -> Result:
        attempts = self._attempts()
        while True:
            options = self._options(attempts)
            try:
                return attempt(attempts.fork_guard, options)
            except _CALL_FAILURES as failure:
                pause = self._pause_after(failure, attempts)
            self.sleep(pause)

    def _retry_stream(
        self, start: Callable[[_Options], Any], read: Callable[[Any], Result]
    ) -> Result:
        """Ctrl-C in grpcio's code for streams can leave a lock held, and hang all later calls."""

        def attempt(guard: ForkGuard, options: _Options) -> Result:
            return cancellation.run_in_thread(
                lambda: _finish(guard.start(lambda: start(options)), read)
            )

        return self._retry(attempt)

    def _attempts(self) -> _Attempts:
        return _Attempts(self._address, self._timeout, self._retries, ForkGuard(self._reconnect))

    def _options(self, attempts: _Attempts) -> _Options:
        """Raises if there is to be no further attempt."""
        if self._lifetime.cancelled:
            raise Error(grpc.StatusCode.FAILED_PRECONDITION, "the client is closed")
        cancellation.raise_if_cancelled()
        return {"metadata": credentials.metadata(self._token), "timeout": attempts.time_left()}

    def _pause_after(self, failure: Exception, attempts: _Attempts) -> float:
        self._raise_if_stopped()
        if attempts.fork_guard.interrupted:
            return RESEND_SECONDS
        if not isinstance(failure, grpc.RpcError):
            raise failure
        return attempts.pause_after(failure)

    def _raise_if_stopped(self) -> None:
        if self._lifetime.cancelled:
            raise Error(
                grpc.StatusCode.CANCELLED, "the client was closed during the call"
            ) from None
        cancellation.raise_if_cancelled()

    def _reconnect(self) -> None:
        """Ends every call in flight. Nothing else can end a blocking one."""
        if not self._lifetime.cancelled:
            old, self._channels[os.getpid()] = self._channel(), self._open()
            old.close()

    def _unary(self, method: str, response: type[Parsed]) -> Any:
        return _rpc(self._channel().unary_unary, method, response)

    def _channel(self) -> grpc.Channel:
        pid = os.getpid()
        return self._channels.get(pid) or self._channels.setdefault(pid, self._open())


def _path(method: str) -> str:
    return f"/convd.v1.ConvService/{method}"


def _rpc(kind: Callable[..., Any], method: str, response: type[Parsed]) -> Any:
    return kind(
        _path(method),
        request_serializer=lambda message: message.SerializeToString(),
        response_deserializer=response.FromString,
    )


def _finish(call: Any, read: Callable[[Any], Result]) -> Result:
    """Reads a call that has started. Cancelling a current scope cancels it."""
    try:
        with cancellation.on_cancel(call.cancel):
            return read(call)
    finally:
        call.cancel()


async def _result(call: "grpc.Future[Result]") -> Result:
    loop, ended = asyncio.get_running_loop(), asyncio.Event()

    def wake(_: object) -> None:
        with contextlib.suppress(RuntimeError):  # The loop may have closed since.
            loop.call_soon_threadsafe(ended.set)

    try:
        call.add_done_callback(wake)
        await ended.wait()
        return call.result()
    finally:
        call.cancel()

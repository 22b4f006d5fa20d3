"""Calls by name. Generated service stubs would demand one version of grpcio."""

import _thread
import asyncio
import contextlib
import functools
import os
import queue
import random
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, TypeVar

import grpc
from google.protobuf.message import Message

from convd._errors import Error, invalid


class Request(Protocol):
    def SerializeToString(self) -> bytes: ...


class Parsed(Protocol):
    @classmethod
    def FromString(cls, message: bytes, /) -> Any: ...


Response = TypeVar("Response", bound=Parsed)
Result = TypeVar("Result")
Token = str | Callable[[], str] | None

DEFAULT_RETRIES = 8
_FIRST_PAUSE = 0.05
_LONGEST_PAUSE = 2.0

_OPTIONS = (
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
)


@dataclass(frozen=True, kw_only=True)
class Tls:
    """Paths of PEM files. Without `ca`, gRPC's public authorities are trusted.

    `cert` and `key` are the client's own, for a server that asks for them.
    """

    ca: str | os.PathLike[str] | None = None
    cert: str | os.PathLike[str] | None = None
    key: str | os.PathLike[str] | None = None


def _credentials(tls: Tls) -> grpc.ChannelCredentials:
    if not isinstance(tls, Tls):
        raise invalid(f"tls is {tls!r}, but must be a convd.Tls")
    if (tls.cert is None) != (tls.key is None):
        raise invalid("tls needs both cert and key, or neither")
    try:
        pems = [path and Path(path).read_bytes() for path in (tls.ca, tls.key, tls.cert)]
    except OSError as error:
        raise invalid(f"tls names a file that cannot be read: {error}") from None
    return grpc.ssl_channel_credentials(*(pem or None for pem in pems))


class _Attempts:
    """Those of one call, which share its deadline."""

    def __init__(self, address: str, timeout: float | None, retries: int) -> None:
        self._address = address
        self._deadline = None if timeout is None else time.monotonic() + timeout
        self._retries = retries
        self._failures = 0

    def time_left(self) -> float | None:
        return None if self._deadline is None else self._deadline - time.monotonic()

    def pause_after(self, failure: grpc.RpcError) -> float:
        """Seconds until the next attempt. Raises the failure if there is to be none."""
        code, message = failure.code(), failure.details() or ""
        # So a proxy reports a server that died in the middle of its reply.
        broken = code == grpc.StatusCode.INTERNAL and "RST_STREAM" in message
        if (code == grpc.StatusCode.UNAVAILABLE or broken) and self._failures < self._retries:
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
    def __init__(
        self, address: str, *, timeout: float | None, retries: int, tls: Tls | None, token: Token
    ) -> None:
        self._attempts = functools.partial(_Attempts, address, timeout, retries)
        self._token = token
        self._closed = False
        if tls is None:
            self._channel = grpc.insecure_channel(address, _OPTIONS)
        else:
            self._channel = grpc.secure_channel(address, _credentials(tls), _OPTIONS)

    def close(self) -> None:
        self._closed = True
        self._channel.close()

    def call(self, method: str, request: Request, response: type[Response]) -> Response:
        return self._invoke(self._channel.unary_unary, method, lambda: request, response)

    def upload(
        self, method: str, requests: Callable[[], Iterator[Message]], response: type[Response]
    ) -> Response:
        """`requests` is called for each attempt."""
        return self._invoke(self._channel.stream_unary, method, requests, response)

    def exchange(
        self,
        method: str,
        requests: Callable[[], Iterator[bytes]],
        read: Callable[[Iterator[bytes]], Result],
    ) -> Result:
        """Streams serialized messages both ways. Both functions are called for each attempt."""

        def attempt(**options: Any) -> Result:
            rpc: Any = self._channel.stream_stream(self._path(method))
            return _read_aside(lambda: rpc(requests(), **options), read)

        return self._retry(attempt)

    async def call_async(self, method: str, request: Request, response: type[Response]) -> Response:
        """Takes no thread while it waits. Cancelling it cancels the call."""
        attempts = self._attempts()
        while True:
            rpc = self._rpc(self._channel.unary_unary, method, response)
            call = rpc.future(request, timeout=attempts.time_left(), metadata=self._metadata())
            try:
                await _ended(call)
                result: Response = call.result()
                return result
            except grpc.RpcError as failure:
                await asyncio.sleep(attempts.pause_after(failure))
            finally:
                call.cancel()

    def _invoke(
        self,
        kind: Callable[..., Any],
        method: str,
        request: Callable[[], object],
        response: type[Response],
    ) -> Response:
        result: Response = self._retry(
            lambda **options: self._rpc(kind, method, response)(request(), **options)
        )
        return result

    def _retry(self, attempt: Callable[..., Result]) -> Result:
        attempts = self._attempts()
        while True:
            try:
                return attempt(timeout=attempts.time_left(), metadata=self._metadata())
            except grpc.RpcError as failure:
                time.sleep(attempts.pause_after(failure))

    def _path(self, method: str) -> str:
        if self._closed:
            raise Error(grpc.StatusCode.FAILED_PRECONDITION, "the client is closed")
        return f"/convd.v1.ConvService/{method}"

    def _rpc(self, kind: Callable[..., Any], method: str, response: type[Parsed]) -> Any:
        return kind(
            self._path(method),
            request_serializer=lambda message: message.SerializeToString(),
            response_deserializer=response.FromString,
        )

    def _metadata(self) -> list[tuple[str, str]]:
        token = self._token() if callable(self._token) else self._token
        if token is None:
            return []
        if not isinstance(token, str) or not re.fullmatch("[!-~]+", token.strip()):
            raise invalid("token must be one word of ASCII characters")
        return [("authorization", f"Bearer {token.strip()}")]


def _read_aside(start: Callable[[], Any], read: Callable[[Any], Result]) -> Result:
    """Starts a streaming call and reads it, on another thread.

    Ctrl-C in grpcio's code for streams, or in `threading`, can leave a lock held and hang all
    later calls. It is safe in a `SimpleQueue`.
    """
    outcome: queue.SimpleQueue[Result | BaseException] = queue.SimpleQueue()
    calls = []
    abandoned = False

    def work() -> None:
        try:
            calls.append(start())
            if abandoned:
                calls[0].cancel()
            result = read(calls[0])
            calls.clear()  # On the caller's thread, its finalizer could swallow a Ctrl-C.
            outcome.put(result)
        except BaseException as error:
            outcome.put(error)

    try:
        _thread.start_new_thread(work, ())
        result = outcome.get()
        if isinstance(result, BaseException):
            raise result
        return result
    except BaseException:
        abandoned = True
        for call in calls:
            call.cancel()
        raise


async def _ended(call: "grpc.Future[Any]") -> None:
    loop, ended = asyncio.get_running_loop(), asyncio.Event()

    def wake(_: object) -> None:
        with contextlib.suppress(RuntimeError):  # The loop may have closed since.
            loop.call_soon_threadsafe(ended.set)

    call.add_done_callback(wake)
    await ended.wait()

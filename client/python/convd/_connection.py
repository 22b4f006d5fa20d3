"""Calls by name, with retries. Generated service stubs would demand one version of grpcio."""

import asyncio
import contextlib
import functools
import itertools
import os
import random
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

import grpc
from google.protobuf.message import Message

from convd import _cancellation as cancellation
from convd import _credentials as credentials
from convd import _local as local
from convd._credentials import Tls, Token
from convd._errors import Error
from convd._forks import RESEND_SECONDS, ForkGuard
from convd.v1 import service_pb2 as api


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
# One connection carries less than a network or a GPU can take, so large requests take turns.
_LANES, LARGE_BYTES = 4, 256 << 10
_SHARE_MEMORY_SECONDS = 2.0  # For that call. Runs go by gRPC if it takes longer.
# Until the next attempt to share memory, after a server has declined and after a failed call.
_PAUSE_IF_DECLINED, _PAUSE_IF_FAILED = 60.0, 0.5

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
        self, address: str, deadline: float | None, retries: int, fork_guard: ForkGuard
    ) -> None:
        self.fork_guard = fork_guard
        self._address = address
        self._deadline = deadline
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


@dataclass(frozen=True)
class Settings:
    """The arguments of `Client`. Two are equal only if one is a copy of the other."""

    address: str = field(compare=False)
    timeout: float | None = field(compare=False)
    retries: int = field(compare=False)
    tls: Tls | None = field(compare=False)
    token: Token = field(compare=False, repr=False)
    shared_memory: bool = field(compare=False)
    key: uuid.UUID = field(default_factory=uuid.uuid4)


@dataclass
class _Sockets:
    """What one process has open.

    The child of a fork opens its own, and neither uses nor closes its parent's channels, whose
    sockets the two processes share.
    """

    channels: dict[int, grpc.Channel] = field(default_factory=dict)  # By lane.
    # Lanes beyond those that take turns carry one call at a time. These carry none now.
    idle_lanes: list[int] = field(default_factory=list)
    link: local.Link | None = None
    linking: dict[None, object] = field(default_factory=dict)  # Has an entry while a thread tries.
    next_link_time: float = 0

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        # Its thread would keep it open. As Python exits, the modules may be gone already.
        if self.link and not is_finalizing():
            self.link.close()


class Connection:
    """Safe to share between threads, and with the children of a fork.

    A blocking call ends with `Error` when the connection is closed or its scope is cancelled.
    Its `deadline` is by default the one that `deadline()` gives, and `size` counts the bytes of
    its tensors.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._lifetime = cancellation.CancelScope()
        address = settings.address
        if settings.tls is None:
            self._open = functools.partial(grpc.insecure_channel, address, _CHANNEL_OPTIONS)
        else:
            secrets = credentials.channel_credentials(settings.tls)
            self._open = functools.partial(grpc.secure_channel, address, secrets, _CHANNEL_OPTIONS)
        self._shares_memory = settings.shared_memory and sys.platform == "linux"
        self._lanes = itertools.cycle(range(_LANES))
        self._new_lanes = itertools.count(_LANES)
        self._processes = {os.getpid(): _Sockets({0: self._open()})}

    @staticmethod
    @functools.lru_cache(16)
    def shared(settings: Settings) -> "Connection":
        """One for all unpickled models of a client, as a worker gets a copy with each task."""
        return Connection(settings)

    def close(self) -> None:
        self._lifetime.cancel()
        sockets = self._sockets()
        if sockets.link:
            sockets.link.close()
        for channel in list(sockets.channels.values()):
            channel.close()

    def deadline(self) -> float | None:
        """For a call that starts now."""
        timeout = self.settings.timeout
        return None if timeout is None else time.monotonic() + timeout

    def sleep(self, seconds: float) -> None:
        """A pause between calls, which ends as they do."""
        self._lifetime.run(cancellation.sleep, seconds)
        self.raise_if_stopped()

    def raise_if_stopped(self) -> None:
        if self._lifetime.cancelled:
            raise Error(
                grpc.StatusCode.CANCELLED, "the client was closed during the call"
            ) from None
        cancellation.raise_if_cancelled()

    def would_retry(self, error: Error) -> bool:
        return self.settings.retries > 0 and _is_transient(error.code, error.message)

    def open_link(self) -> local.Link | None:
        """The local connection, if there is one now."""
        link = self._sockets().link
        return link if link and not link.closed else None

    def may_link(self) -> bool:
        """Whether `link` would give a local connection, or at least ask for one."""
        is_due = time.monotonic() >= self._sockets().next_link_time
        return bool(self.open_link()) or (
            self._shares_memory and is_due and not self._lifetime.cancelled
        )

    def link(self, deadline: float | None) -> local.Link | None:
        """As `open_link`, but it asks the server for one if that is due."""
        if not self._shares_memory:
            return None
        if link := self.open_link():
            return link
        sockets, turn = self._sockets(), object()
        try:
            while not (link := self.open_link()) and self.may_link():
                if sockets.linking.setdefault(None, turn) is turn:
                    return self.open_link() or self._ask_for_link(sockets, deadline)
                self.sleep(0.001)
            return link
        finally:
            if sockets.linking.get(None) is turn:
                sockets.linking.clear()

    def _ask_for_link(self, sockets: _Sockets, deadline: float | None) -> local.Link | None:
        deadline = time.monotonic() + min(cancellation.left(deadline), _SHARE_MEMORY_SECONDS)

        def ask(request: api.ShareMemoryRequest) -> str:
            attempt = self._unary_attempt("ShareMemory", request, api.ShareMemoryResponse, 0)
            response: api.ShareMemoryResponse = self._retry(attempt, deadline, retries=0)
            return response.declined_reason

        try:
            sockets.link, pause = local.connect(self.settings.address, ask), _PAUSE_IF_DECLINED
        except Error as error:
            self.raise_if_stopped()
            is_final = error.code == grpc.StatusCode.UNIMPLEMENTED
            sockets.link, pause = None, _PAUSE_IF_DECLINED if is_final else _PAUSE_IF_FAILED
        if not sockets.link:
            sockets.next_link_time = time.monotonic() + pause
        elif self._lifetime.cancelled:
            sockets.link.close()
        return sockets.link

    def call(
        self,
        method: str,
        request: Request,
        response: type[Response],
        deadline: float | None = None,
        size: int = 0,
    ) -> Response:
        result: Response = self._retry(
            self._unary_attempt(method, request, response, size), deadline
        )
        return result

    def call_on_own_lane(
        self, method: str, request: Request, response: type[Response], deadline: float | None
    ) -> Response:
        """As `call`, for a worker that sends large requests one after another.

        grpcio starts a thread for nearly each call that can be cancelled. This one is a blocking
        call instead, on a channel that carries no other. Cancelling it closes that channel.
        """

        def attempt(options: _Options) -> Response:
            with self._own_channel() as channel:
                rpc = _rpc(channel.unary_unary, method, response)
                result: Response = rpc(request, **options)
                return result

        return self._retry(lambda guard, options: guard.run(lambda: attempt(options)), deadline)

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
        deadline: float | None,
        size: int,
    ) -> Result:
        """Streams serialized messages both ways. Both functions are called for each attempt."""

        def start(options: _Options) -> Any:
            rpc: Any = self._channel(size).stream_stream(_path(method))
            return rpc(requests(), **options)

        return self._retry_stream(start, read, deadline)

    async def call_async(
        self,
        method: str,
        request: Request,
        response: type[Response],
        deadline: float | None,
        size: int,
    ) -> Response:
        """Takes no thread while it waits. Cancelling it cancels the call."""

        def start(guard: ForkGuard, options: _Options) -> Any:
            return guard.start(
                lambda: self._unary(method, response, size).future(request, **options)
            )

        attempts = self._attempts(deadline, None)
        while True:
            options = self._options(attempts)
            try:
                result: Response = await _result(start(attempts.fork_guard, options))
                return result
            except _CALL_FAILURES as failure:
                pause = self._pause_after(failure, attempts)
            await asyncio.sleep(pause)

    def _unary_attempt(
        self, method: str, request: Request, response: type[Parsed], size: int
    ) -> Callable[[ForkGuard, _Options], Any]:
        def attempt(guard: ForkGuard, options: _Options) -> Any:
            rpc = functools.partial(self._unary, method, response, size)
            if not cancellation.in_scope():  # Quicker than a future, and Ctrl-C cancels it.
                return guard.run(lambda: rpc()(request, **options))
            call = guard.start(lambda: rpc().future(request, **options))
            return _finish(call, lambda call: call.result())

        return attempt

    def _retry(
        self,
        attempt: Callable[[ForkGuard, _Options], Result],
        deadline: float | None,
        retries: int | None = None,
    ) -> Result:
        attempts = self._attempts(deadline, retries)
        while True:
            options = self._options(attempts)
            try:
                return attempt(attempts.fork_guard, options)
            except _CALL_FAILURES as failure:
                pause = self._pause_after(failure, attempts)
            self.sleep(pause)

    def _retry_stream(
        self,
        start: Callable[[_Options], Any],
        read: Callable[[Any], Result],
        deadline: float | None = None,
    ) -> Result:
        """Ctrl-C in grpcio's code for streams can leave a lock held, and hang all later calls."""

        def attempt(guard: ForkGuard, options: _Options) -> Result:
            return cancellation.run_in_thread(
                lambda: _finish(guard.start(lambda: start(options)), read)
            )

        return self._retry(attempt, deadline)

    def _attempts(self, deadline: float | None, retries: int | None) -> _Attempts:
        retries = self.settings.retries if retries is None else retries
        guard = ForkGuard(self._reconnect)
        return _Attempts(self.settings.address, deadline or self.deadline(), retries, guard)

    def _options(self, attempts: _Attempts) -> _Options:
        """Raises if there is to be no further attempt."""
        if self._lifetime.cancelled:
            raise Error(grpc.StatusCode.FAILED_PRECONDITION, "the client is closed")
        cancellation.raise_if_cancelled()
        metadata = credentials.metadata(self.settings.token)
        return {"metadata": metadata, "timeout": attempts.time_left()}

    def _pause_after(self, failure: Exception, attempts: _Attempts) -> float:
        self.raise_if_stopped()
        if attempts.fork_guard.interrupted:
            return RESEND_SECONDS
        if not isinstance(failure, grpc.RpcError):
            raise failure
        return attempts.pause_after(failure)

    def _reconnect(self) -> None:
        """Ends every gRPC call in flight. Nothing else can end a blocking one."""
        if not self._lifetime.cancelled:
            sockets = self._sockets()
            old, sockets.channels = sockets.channels, {}
            for channel in list(old.values()):
                channel.close()

    def _unary(self, method: str, response: type[Parsed], size: int) -> Any:
        return _rpc(self._channel(size).unary_unary, method, response)

    def _channel(self, size: int = 0) -> grpc.Channel:
        return self._channel_of(next(self._lanes) if size >= LARGE_BYTES else 0)

    @contextlib.contextmanager
    def _own_channel(self) -> Iterator[grpc.Channel]:
        sockets = self._sockets()
        try:
            lane = sockets.idle_lanes.pop()
        except IndexError:
            lane = next(self._new_lanes)
        channel = self._channel_of(lane)
        held = {lane: channel}  # Whoever removes it either closes it or gives it back.

        def close() -> None:
            if held.pop(lane, None):
                sockets.channels.pop(lane, None)
                channel.close()

        try:
            with cancellation.on_cancel(close):
                yield channel
        finally:
            if held.pop(lane, None):
                sockets.idle_lanes.append(lane)

    def _channel_of(self, lane: int) -> grpc.Channel:
        channels = self._sockets().channels
        if lane not in channels:
            channels.setdefault(lane, self._open())
            if self._lifetime.cancelled:  # `close` may have missed it.
                channels[lane].close()
        return channels[lane]

    def _sockets(self) -> _Sockets:
        pid = os.getpid()
        return self._processes.get(pid) or self._processes.setdefault(pid, _Sockets())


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

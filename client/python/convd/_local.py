"""Runs through a Unix socket and shared memory, when the server is on this host.

proto/convd/v1/local.proto has the protocol. Nothing here retries: a run that cannot go this way,
or whose socket closes, ends with None, and its caller sends it by gRPC.
"""

import contextlib
import contextvars
import ctypes
import functools
import itertools
import math
import os
import queue
import secrets
import socket
import struct
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from convd import _copies as copies
from convd import _regions as regions
from convd import _run_messages as messages
from convd import _tensors as tensors
from convd import _wire as wire
from convd._local_layout import Layout, layout_of
from convd._output_regions import OutputRegions, Outputs
from convd._run_messages import RunOutcome, RunResponse
from convd._tensors import Array
from convd.v1 import local_pb2 as local
from convd.v1 import service_pb2 as api

_PACKET_BYTES = 64 << 10
_REQUEST_BYTES = 32 << 10  # Leaves a packet room for releases.
MOST_GROUPED_RUNS = 8
_GROUPED_REQUEST_BYTES = _REQUEST_BYTES // MOST_GROUPED_RUNS
_RELEASES_IN_A_PACKET = 1024
_INLINE_BYTES = 16 << 10  # Inputs up to this size travel in the packet.
# A ping has an idle server wake its threads. They spin while inputs of these sizes are copied.
_WAKING_BYTES = 2 << 20, 32 << 20
_HALVED_BYTES = 8 << 20  # The server may start on half of such inputs while the rest is copied.
# As gRPC's keepalive: a server that is silent for 10 s gets a ping, and 10 s to answer it.
_TICK_SECONDS, _TICKS_TO_PING, _TICKS_TO_GIVE_UP = 5, 2, 4
# Each time that the GIL passes to the thread of replies and back, a caller loses the time for a
# copy of an image. So while one is copying and this many runs are in flight, replies may gather.
_BUSY_RUNS, _GATHER_SECONDS = 8, 0.0005
_PACKETS_AT_A_TIME = 16  # Each may hold a descriptor open.

_REQUESTS = local.ClientPacket.REQUESTS_FIELD_NUMBER
_HALF_COPIED = wire.number(local.LocalRequest.HALF_COPIED_FIELD_NUMBER, True)
_FD = struct.Struct("i")
# Not every system has them.
_NO_SIGNAL, _DONT_WAIT = (int(getattr(socket, f"MSG_{x}", 0)) for x in ("NOSIGNAL", "DONTWAIT"))

_Handler = Callable[[local.LocalReply | None, int], object]  # Takes a reply and its memfd.

_links: "weakref.WeakSet[Link]" = weakref.WeakSet()


@dataclass(eq=False, slots=True)
class LocalRun:
    id: int
    request: bytes  # As a packet of its own.
    inputs: dict[str, Array]  # Copies, which never change. The run drops them when it ends.
    deliver: Callable[[RunOutcome], object]  # Called once, on any thread. It must not block.
    uncopied: list[tuple[Array, Array]] | None = None  # Targets and sources, for `start_group`.


def connect(address: str, ask: Callable[[api.ShareMemoryRequest], str]) -> "Link | None":
    """`ask` makes the call ShareMemory, and returns the reason if the server declines."""
    request = api.ShareMemoryRequest(
        address=address, socket_name=secrets.token_hex(16), secret=secrets.token_bytes(16)
    )
    with (
        contextlib.suppress(OSError),
        socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener,
    ):
        listener.bind(f"\0convd-{request.socket_name}")
        listener.listen()
        listener.setblocking(False)
        if ask(request):
            return None
        # The server's secret is there by now. Other processes may have connected too.
        while True:
            with listener.accept()[0] as peer, contextlib.suppress(OSError):
                peer.setblocking(False)
                if secrets.compare_digest(peer.recv(_PACKET_BYTES), request.secret):
                    return Link(peer.dup())
    return None


def _packet(**request: object) -> bytes:
    return local.ClientPacket(requests=[request]).SerializeToString()


@functools.cache
def _send_with_gil() -> Callable[[int, bytes, int, int], int]:
    size, number = ctypes.c_size_t, ctypes.c_int
    prototype = ctypes.PYFUNCTYPE(ctypes.c_ssize_t, number, ctypes.c_char_p, size, number)
    return prototype(("send", ctypes.PyDLL(None)))


def _send_at_once(peer: socket.socket, packet: bytes) -> bool:
    """Returns whether it could. It keeps the GIL, which takes longer to get back than this does."""
    flags = _DONT_WAIT | _NO_SIGNAL
    return _send_with_gil()(peer.fileno(), packet, len(packet), flags) >= 0


class Link:
    """A local connection. Safe to share between threads.

    Callers copy their inputs and send their packets themselves, which needs no lock because a
    packet is sent whole or not at all. One thread reads the replies, and calls the handler that
    `_waiting` has for each. Whoever removes a handler from there is the one to call it.
    """

    def __init__(self, peer: socket.socket) -> None:
        self.closed = False  # It takes no more runs, though replies may still come.
        self._socket = peer
        self._ids = itertools.count(1)
        self._waiting: dict[int, _Handler] = {}
        self._regions = regions.InputRegions()
        self._output_regions = OutputRegions()
        self._is_copying = False  # Whether a caller is. It is only a hint.
        self._overdue_region = 0  # The id of a request whose caller has stopped waiting.
        self._releases: list[tuple[int, bool]] = []  # They go with the next packet.
        peer.setblocking(True)
        peer.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", _TICK_SECONDS, 0))
        _links.add(self)
        run = contextvars.Context().run  # The thread serves every caller, so it is in no scope.
        threading.Thread(target=run, args=(self._read,), name="convd-local", daemon=True).start()

    def __del__(self) -> None:
        self._socket.close()  # Any sooner, a thread could send on a descriptor that was reused.

    def close(self) -> None:
        self.closed = True
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def stage(
        self,
        model: api.ModelRef,
        inputs: Mapping[str, Array],
        deliver: Callable[[RunOutcome], object],
        patience: float,
        may_group: bool = False,
    ) -> LocalRun | None:
        """Copies the inputs. If that needs a new region, it waits up to `patience` seconds.

        With `may_group`, inputs that only one thread would copy are left `uncopied`.
        """
        layout, name = layout_of(model, inputs), next(self._ids)
        if layout.size <= _INLINE_BYTES:
            staged = copies.snapshot(inputs)
            message = b"".join(messages.request_parts(model, staged))
            fields = wire.field(local.LocalRequest.RUN_FIELD_NUMBER, message)
        elif place := self._regions.place(layout.room) or self._grow(layout.room, patience):
            region, memory, offset = place
            staged, fields = {}, layout.fields_at(region, offset)
            for key, dtype, shape, start in layout.inputs:
                staged[key] = np.ndarray(shape, dtype, memory, offset + start)
        else:
            return None
        body = wire.number(local.LocalRequest.ID_FIELD_NUMBER, name) + fields
        if len(body) > _REQUEST_BYTES:
            return None
        run = LocalRun(name, wire.field(_REQUESTS, body), staged, deliver)
        if layout.size <= _INLINE_BYTES:
            return run
        if may_group and layout.size < copies.SPLIT_BYTES and len(body) <= _GROUPED_REQUEST_BYTES:
            run.uncopied = [(staged[key], x) for key, x in inputs.items()]
        else:
            self._copy(staged, inputs, layout, body)
        return run

    def _copy(
        self, staged: dict[str, Array], inputs: Mapping[str, Array], layout: Layout, request: bytes
    ) -> None:
        """The server of a lone run gets ready meanwhile."""
        is_alone = not (self._waiting or self._is_copying)
        if is_alone and _WAKING_BYTES[0] <= layout.size <= _WAKING_BYTES[1]:
            self._send(_packet(id=next(self._ids), ping=True), flags=_DONT_WAIT)
        self._is_copying = True
        try:
            if is_alone and layout.size >= _HALVED_BYTES and layout.has_halves:
                for key, target in staged.items():
                    copies.copy(target[: len(target) // 2], inputs[key][: len(target) // 2])
                self._send(wire.field(_REQUESTS, request + _HALF_COPIED), flags=_DONT_WAIT)
                for key, target in staged.items():
                    copies.copy(target[len(target) // 2 :], inputs[key][len(target) // 2 :])
            else:
                for key, target in staged.items():
                    copies.copy(target, inputs[key])
        finally:
            self._is_copying = False

    def start(self, run: LocalRun) -> None:
        self._waiting[run.id] = functools.partial(self._finish, run)
        self._send(run.request, [run.id])

    def start_group(self, runs: Sequence[LocalRun]) -> None:
        """Copies the inputs of up to `MOST_GROUPED_RUNS` side by side, and sends one packet."""
        self._is_copying = True
        try:
            copies.copy_each([pair for run in runs for pair in run.uncopied or ()])
        finally:
            self._is_copying = False
        for run in runs:
            run.uncopied = None
            self._waiting[run.id] = functools.partial(self._finish, run)
        self._send(b"".join([run.request for run in runs]), [run.id for run in runs])

    def cancel(self, run: LocalRun) -> None:
        """Never waits. It does nothing to a run that has ended."""
        if run.id in self._waiting:
            self._send(_packet(id=run.id, cancel=True), flags=_DONT_WAIT)

    def _send(self, packet: bytes, ids: Sequence[int] = (), flags: int = 0) -> None:
        """`ids` are those of the requests that wait for a reply."""
        releases = self._take_releases() if self._releases else []
        if releases:  # They come first, so that the server can use the same memory for these runs.
            freed = (_packet(id=name, release={"retire": retire}) for name, retire in releases)
            packet = b"".join(freed) + packet
        try:
            if packet and not _send_at_once(self._socket, packet):
                self._socket.send(packet, flags | _NO_SIGNAL)
        except BlockingIOError:
            self._releases.extend(releases)
        except OSError:
            self.closed = True
            self._give_up(ids)

    def _take_releases(self) -> list[tuple[int, bool]]:
        releases: list[tuple[int, bool]] = []
        with contextlib.suppress(IndexError):
            while len(releases) < _RELEASES_IN_A_PACKET:
                releases.append(self._releases.pop())
        return releases

    def _give_up(self, ids: Iterable[int]) -> None:
        for name in ids:
            if handler := self._waiting.pop(name, None):
                handler(None, -1)

    def _grow(self, room: int, patience: float) -> regions.Place | None:
        if patience <= 0 or self._overdue_region in self._waiting:
            return None
        size, name = max(room, regions.SHARED_BYTES), next(self._ids)
        arrived: queue.SimpleQueue[bool] = queue.SimpleQueue()

        def take(reply: local.LocalReply | None, fd: int) -> None:
            try:
                if reply is not None and reply.region_bytes:
                    self._regions.add(regions.InputRegion(fd, reply.region_bytes, name))
            except OSError:
                self._releases.append((name, False))
            arrived.put(fd >= 0)

        self._free_idle_regions(smaller_than=size)
        self._waiting[name] = take
        self._send(_packet(id=name, allocate_bytes=size), [name])
        try:
            # The server has its engines pin a region, and one that is busy or hung may be slow.
            granted = arrived.get(timeout=min(patience, 3 + size / 2**29))
        except queue.Empty:
            self._overdue_region, granted = name, False
        return self._regions.place(room) if granted else None

    def _free_idle_regions(self, smaller_than: float) -> None:
        self._releases.extend((idle.name, False) for idle in self._regions.take_idle(smaller_than))

    def _finish(self, run: LocalRun, reply: local.LocalReply | None, fd: int) -> None:
        outcome: RunOutcome = None
        try:
            if reply is not None and reply.region_bytes:
                outcome = self._map_outputs(reply, fd)
            elif reply is not None:
                outcome = messages.outcome_of(reply.outcome)
        except (OSError, MemoryError):  # This process is short of descriptors or of memory.
            pass
        finally:
            run.inputs = {}  # The caller's next run may need their room at once.
            run.deliver(outcome)

    def _map_outputs(self, reply: local.LocalReply, fd: int) -> RunResponse:
        name, releases = reply.id, self._releases  # An output must not keep the link alive.
        owner = Outputs(lambda retire: releases.append((name, retire)))
        owner.region = self._output_regions.map(fd, reply.region_bytes)
        outputs = {}
        for tensor, offset in zip(reply.outcome.response.outputs, reply.offsets, strict=True):
            dtype = tensors.dtype_of(tensor)
            y = regions.view(owner, owner.region.address + offset, dtype, tuple(tensor.shape))
            outputs[tensor.name] = np.array(y) if reply.copy else y
        return RunResponse(outputs, reply.outcome.response.report)

    def _read(self) -> None:
        try:
            silent_ticks = 0
            while silent_ticks < _TICKS_TO_GIVE_UP:
                try:
                    if not self._receive():
                        return
                    silent_ticks = 0
                except BlockingIOError:
                    self._output_regions.clear()  # The server may have freed them.
                    silent_ticks = silent_ticks + 1 if self._waiting else 0
                    ping = _packet(id=next(self._ids), ping=True)
                    # Otherwise it sends only the releases that no run has taken along.
                    packet = ping if silent_ticks == _TICKS_TO_PING else b""
                    self._send(packet, flags=_DONT_WAIT)
        except OSError:
            pass
        finally:
            self.close()
            self._give_up(list(self._waiting))
            self._regions.take_idle(math.inf)
            self._output_regions.clear()

    def _receive(self) -> bool:
        """Handles a packet, or several under load. Returns False at the end of the stream."""
        is_busy = len(self._waiting) >= _BUSY_RUNS
        if is_busy and self._is_copying:
            time.sleep(_GATHER_SECONDS)
        packets = [self._read_packet(0)]
        try:
            with contextlib.suppress(OSError):  # The next call meets any lasting failure again.
                while is_busy and len(packets) < _PACKETS_AT_A_TIME and packets[-1][0]:
                    packets.append(self._read_packet(_DONT_WAIT))
            for packet, fd in packets:
                for reply in local.ServerPacket.FromString(packet).replies[:]:
                    if handler := self._waiting.pop(reply.id, None):
                        handler(reply, fd)
        finally:
            for _, fd in packets:
                if fd >= 0:
                    os.close(fd)
        return bool(packets[-1][0])

    def _read_packet(self, flags: int) -> tuple[bytes, int]:
        """With its descriptor, or -1."""
        space, flags = socket.CMSG_LEN(_FD.size), flags | int(socket.MSG_CMSG_CLOEXEC)
        packet, control, _, _ = self._socket.recvmsg(_PACKET_BYTES, space, flags)
        return packet, _FD.unpack(control[0][2])[0] if control and control[0][2] else -1


def _make_outputs_private() -> None:
    for link in _links:
        link._output_regions.clear()


def _leave_links_to_the_parent() -> None:
    """The server must see a link close when the process that opened it ends."""
    for link in _links:
        link.closed = True
        link._socket.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_links_to_the_parent)
    os.register_at_fork(after_in_parent=_make_outputs_private, after_in_child=_make_outputs_private)

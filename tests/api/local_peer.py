"""A local connection made without the client library, so that a test can send anything on it."""

import contextlib
import itertools
import mmap
import os
import secrets
import socket

import numpy as np

from convd.v1 import local_pb2 as local
from convd.v1 import service_pb2 as api
from harness import PATIENCE, run_request


def share_request(address):
    return api.ShareMemoryRequest(
        address=address, socket_name=secrets.token_hex(16), secret=secrets.token_bytes(16)
    )


def listening(request):
    listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    listener.bind(f"\0convd-{request.socket_name}")
    listener.listen()
    return listener


class LocalPeer(contextlib.ExitStack):
    def __init__(self, server, **call_options):
        super().__init__()
        request, self._ids = share_request(server.address), itertools.count(1)
        with listening(request) as listener:
            response = server.rpc("ShareMemory")(request, timeout=PATIENCE, **call_options)
            assert not response.declined_reason
            self.socket = self.enter_context(listener.accept()[0])
        self.socket.settimeout(PATIENCE)
        assert self.socket.recv(64) == request.secret

    def send(self, **request):
        """Returns the request's id."""
        request.setdefault("id", next(self._ids))
        self.socket.send(local.ClientPacket(requests=[request]).SerializeToString())
        return request["id"]

    def receive(self):
        """A packet's one reply, and its memfd if it has one."""
        packet, fds, _, _ = socket.recv_fds(self.socket, 1 << 16, 1)
        for fd in fds:
            self.callback(os.close, fd)
        (reply,) = local.ServerPacket.FromString(packet).replies
        return reply, fds[0] if fds else None

    def allocate(self, size):
        """The id of a new region, and its float32 cells."""
        region = self.send(allocate_bytes=size)
        return region, cells(self.receive()[1])

    def start(self, model, x, region, offset=0, **fields):
        """Runs on what the region holds. `x` only gives the type and the shape."""
        run = run_request(model, x)
        run.inputs[0].ClearField("data")
        return self.send(run=run, region=region, offsets=[offset], lengths=[x.nbytes], **fields)

    def is_closed(self):
        try:
            return self.socket.recv(1 << 16) == b""
        except ConnectionResetError:
            return True


def cells(fd):
    return np.frombuffer(mmap.mmap(fd, 0), np.float32)

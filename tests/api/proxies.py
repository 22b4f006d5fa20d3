"""Proxies that put faults between a client and a real server."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np

from harness import PATIENCE, Code

# `StallingProxy` holds the runs whose data has these two values in a row.
MARK = np.float32([1, 2])


@contextlib.contextmanager
def serving(proxy):
    """Gives the address of the proxy, on loopback."""
    listener = grpc.server(ThreadPoolExecutor(64), [proxy])
    port = listener.add_insecure_port("127.0.0.1:0")
    listener.start()
    try:
        yield f"127.0.0.1:{port}"
    finally:
        listener.stop(0).wait()


class StallingProxy(grpc.GenericRpcHandler):
    """Passes calls to a server, but holds each run with `MARK` until its caller cancels it."""

    def __init__(self, server):
        self._channel = server.channel
        self.held = set()
        self.address = ""

    def service(self, details):
        def handle(requests, context):
            messages, ended = list(requests), threading.Event()
            if "/Run" in details.method and MARK.tobytes() in b"".join(messages):
                self.held.add(ended)
                if context.add_callback(ended.set):
                    ended.wait(2 * PATIENCE)
                self.held.remove(ended)
            else:
                yield from self._channel.stream_stream(details.method)(iter(messages))

        return grpc.stream_stream_rpc_method_handler(handle)


class CancellingProxy(grpc.GenericRpcHandler):
    """Cancels every second call, as a server that stops would, and passes on the others."""

    def __init__(self, server):
        self._channel = server.channel
        self.calls = 0

    def service(self, details):
        def handle(requests, context):
            self.calls += 1
            if self.calls % 2:
                context.abort(Code.CANCELLED, "CANCELLED")
            yield from self._channel.stream_stream(details.method)(requests)

        return grpc.stream_stream_rpc_method_handler(handle)

"""A fresh server for a benchmark."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

import convd
from tools.local_server import LocalServer


@contextlib.contextmanager
def fresh_server(package: Path, device: str) -> Iterator[tuple[LocalServer, convd.Client]]:
    """It has an empty state folder, and tunes only when asked. Prints the device that it took."""
    flags = ["--device", device, "--no-idle-tuning"]
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalServer(package / "bin/convd", Path(folder), flags) as server,
        convd.Client(server.address) as client,
    ):
        (found,) = client.devices()
        print(f"convd: {found.id}, {found.name}, driver {found.driver}")
        yield server, client

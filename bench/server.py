"""A fresh server for a benchmark."""

import contextlib
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import convd
from tools.local_server import LocalServer


@contextlib.contextmanager
def fresh_server(
    package: Path,
    device: str,
    flags: Sequence[str] = ("--no-idle-tuning",),
    timeout: float | None = None,
) -> Iterator[tuple[LocalServer, convd.Client]]:
    """It has an empty state folder. Prints the device that it took. `timeout` is the client's."""
    flags = ["--device", device, *flags]
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalServer(package / "bin/convd", Path(folder), flags) as server,
        convd.Client(server.address, timeout=timeout) as client,
    ):
        (found,) = client.devices()
        print(f"convd: {found.id}, {found.name}, driver {found.driver}")
        yield server, client

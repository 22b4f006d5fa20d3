"""Runs `convd serve` on a free loopback port, for the demo and the tests."""

import contextlib
import http.client
import re
import resource
import subprocess
import threading
from collections.abc import Sequence
from pathlib import Path


def resident_bytes(*pids: int) -> int:
    """Of these processes together."""
    pages = sum(int(Path(f"/proc/{pid}/statm").read_text().split()[1]) for pid in pids)
    return pages * resource.getpagesize()


class LocalServer:
    """Starts a server and waits until it listens. Leaving the `with` block stops it."""

    def __init__(
        self, convd: Path, state_dir: Path, flags: Sequence[str] = (), listen: str = "127.0.0.1:0"
    ) -> None:
        command = [str(convd), "serve", "--listen", listen, "--state-dir", str(state_dir)]
        command += ["--http-listen", "127.0.0.1:0"]
        self.process = subprocess.Popen(
            [*command, *flags], stderr=subprocess.PIPE, text=True, errors="replace"
        )
        self.address = ""
        self.http_url = ""
        self.rest_address = ""
        self.log = ""
        self._settled = threading.Event()
        self._reader = threading.Thread(target=self._read_log, daemon=True)
        self._reader.start()
        self._settled.wait(timeout=120)
        if not self.address:
            self.stop()
            raise RuntimeError(f"the server did not start:\n{self.log}")

    def _read_log(self) -> None:
        assert self.process.stderr
        with self.process.stderr as lines:
            for line in lines:
                self.log += line
                if found := re.search(r"probes and metrics on (http://[\d.:]+)", line):
                    self.http_url = found[1]
                if found := re.search(r"KServe v2 on https?://([\d.:]+)", line):
                    self.rest_address = found[1]
                if found := re.search(r'(?:\] |:")listening on ([^"\n]+)', line):
                    self.address = found[1]
                    self._settled.set()
        self._settled.set()

    def http(self, path: str) -> tuple[int, str]:
        """The status and the body of a probe or of /metrics."""
        server = http.client.HTTPConnection(self.http_url.removeprefix("http://"), timeout=120)
        with contextlib.closing(server):
            server.request("GET", path)
            reply = server.getresponse()
            return reply.status, reply.read().decode()

    def metric(self, name: str, **labels: str) -> float:
        """The sum of the series of `name` that have these labels."""
        series = re.findall(rf"^{name}(\{{.*\}})? (\S+)$", self.http("/metrics")[1], re.MULTILINE)
        wanted = [f'{label}="{value}"' for label, value in labels.items()]
        return sum(float(value) for has, value in series if all(one in has for one in wanted))

    def stop(self) -> int:
        """Sends SIGTERM, and returns the exit status."""
        self.process.terminate()
        try:
            self.process.wait(timeout=30)
        finally:
            self.process.kill()
        self._reader.join(timeout=30)
        return self.process.returncode

    def __enter__(self) -> "LocalServer":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

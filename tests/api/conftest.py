"""Every test here runs against a real server, from an unpacked package.

CONVD_PACKAGE is the package's folder, and CONVD_DEVICE what --device takes. CONVD_FULL=1 runs
the tests of endurance at their full length.
"""

import contextlib
import os
import subprocess
from pathlib import Path

import hypothesis
import pytest

from harness import PATIENCE, Server

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session")
def package():
    if "CONVD_PACKAGE" not in os.environ:
        pytest.fail("set CONVD_PACKAGE to an unpacked package, or run ./dev test python")
    return Path(os.environ["CONVD_PACKAGE"]).resolve()


@pytest.fixture(scope="session")
def kernel_cache(tmp_path_factory):
    """Shared by all servers, so that each kernel is compiled once."""
    return tmp_path_factory.mktemp("kernels")


def _state_dir(parent, kernel_cache):
    folder = parent / "state"
    folder.mkdir()
    (folder / "cache").symlink_to(kernel_cache)
    return folder


@pytest.fixture
def state_dir(tmp_path, kernel_cache):
    return _state_dir(tmp_path, kernel_cache)


@pytest.fixture(scope="session")
def new_state_dir(tmp_path_factory, kernel_cache):
    """Makes state folders, for servers that outlast a test."""
    return lambda: _state_dir(tmp_path_factory.mktemp("server"), kernel_cache)


@pytest.fixture
def start(package, state_dir):
    """Starts servers of the test's own, with flags, all on one state folder."""
    with contextlib.ExitStack() as servers:
        yield lambda *flags, **options: servers.enter_context(
            Server(package, state_dir, flags, **options)
        )


@pytest.fixture
def convd(package):
    """Runs the program to its end."""

    def run(*args, **variables):
        command = [package / "bin/convd", *args]
        environment = {**os.environ, **variables}
        return subprocess.run(
            command, capture_output=True, text=True, timeout=PATIENCE, env=environment
        )

    return run


@pytest.fixture(scope="session")
def server(package, tmp_path_factory, kernel_cache):
    """One with default limits, for tests that do it no harm."""
    with Server(package, _state_dir(tmp_path_factory.mktemp("shared"), kernel_cache)) as shared:
        yield shared
        assert shared.device().engine_restarts == 0, shared.log


@pytest.fixture(scope="session")
def client(server):
    return server.client


@pytest.fixture(scope="session", params=["opencl", "gles"])
def each_backend(request, package, tmp_path_factory, kernel_cache):
    """A client of a server on each backend in turn."""
    state_dir = _state_dir(tmp_path_factory.mktemp(request.param), kernel_cache)
    with Server(package, state_dir, devices=[request.param]) as shared:
        yield shared.client
        assert shared.device().engine_restarts == 0, shared.log

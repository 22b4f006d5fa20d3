"""Builds with Clang's sanitizers, for the fuzzers and the server's tests."""

from __future__ import annotations

import contextlib
import os
import shlex
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from tools.dev import environment as env
from tools.dev import packaging

FUZZERS = (
    "convolve_request",
    "descriptors",
    "inference_protocol",
    "onnx_import",
    "picture_files",
    "repository_config",
    "rest_inference",
)
# Apart from the ordinary one, so that neither build discards the other.
OUTPUT_BASE = env.keyed("sanitized", str(env.ROOT))


def _clang() -> Path:
    """A program, because Bazel asks the compiler for its include paths with no flags."""
    env.ensure("clang")
    command = [str(env.prefix("clang") / "bin/clang"), *env.clang_flags()]
    script = f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n'
    folder = env.keyed("sanitizing-clang", script)

    def write() -> None:
        folder.mkdir()
        (folder / "clang").write_text(script)
        (folder / "clang").chmod(0o755)

    return env.make_once(folder, write) / "clang"


def _bazel(*args: str) -> None:
    env.ensure(*env.FOR_BAZEL)
    command = ["bazel", f"--output_base={OUTPUT_BASE}", "--max_idle_secs=600", *args]
    env.run(command, CC=str(_clang()))


def _build(*targets: str) -> list[Path]:
    """Builds under ASan and UBSan."""
    _bazel("build", "--config=sanitize", *targets)
    (folder,) = OUTPUT_BASE.glob("execroot/*/bazel-out/k8-opt/bin")
    return [folder / target.removeprefix("//").replace(":", "/") for target in targets]


@contextlib.contextmanager
def package() -> Iterator[Path]:
    """A folder that the tests can take for an unpacked package."""
    with tempfile.TemporaryDirectory() as temporary:
        (folder := Path(temporary) / "bin").mkdir()
        for program in _build(packaging.SERVER, packaging.ENGINE):
            shutil.copy(program, folder)
        yield folder.parent


def test_threads(args: list[str]) -> None:
    """Runs the tests tagged "tsan" under ThreadSanitizer. `args` go to `bazel test`."""
    _bazel("test", "--config=tsan", "//tests/server:all", *args)


def fuzz(seconds: int, names: list[str]) -> None:
    """An input that fails is left in dist/."""
    programs = _build(*(f"//tests/fuzz:{name}" for name in names or FUZZERS))
    env.ensure("python")
    packaging.DIST.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as seeds:
        env.run(
            ["python", "tests/fuzz/seeds.py", seeds], PYTHONPATH=str(env.ROOT / "client/python")
        )
        for program in programs:
            env.say(f"fuzzing {program.name} for {seconds} s")
            flags = [f"-max_total_time={seconds}", "-max_len=8192", "-timeout=30", "-seed=1"]
            flags += ["-verbosity=0", "-print_final_stats=1"]
            flags += [f"-artifact_prefix={packaging.DIST / program.name}-"]
            env.run([program, *flags, os.path.join(seeds, program.name)])

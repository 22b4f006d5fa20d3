"""Other people's clients, for the tests and the benchmarks: curl, Prometheus and perf_analyzer."""

from __future__ import annotations

import shlex
from pathlib import Path

from tools.dev import environment as env

PERF_ANALYZER = "perf-analyzer==2.60.0"


def folder() -> Path:
    """It has the three programs."""
    env.ensure("peers", "python")
    prefix = env.prefix("peers")
    target = env.keyed("peer-programs", f"{prefix} {PERF_ANALYZER}")

    def install() -> None:
        wheel = ["--platform=manylinux_2_38_x86_64", "--only-binary=:all:", "--no-deps"]
        wheel.append("--root-user-action=ignore")
        env.output(["python", "-m", "pip", "install", *wheel, "--target", target, PERF_ANALYZER])
        libc = prefix / env.COMPILER / "sysroot/lib64"
        command = [f"{libc}/ld-linux-x86-64.so.2", "--library-path", f"{libc}:{prefix}/lib"]
        command.append(f"{target}/perf_analyzer/bin/perf_analyzer")
        (programs := target / "programs").mkdir()
        (programs / "perf_analyzer").write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
        (programs / "perf_analyzer").chmod(0o755)
        for name in ("curl", "prometheus"):
            (programs / name).symlink_to(prefix / "bin" / name)

    return env.make_once(target, install) / "programs"

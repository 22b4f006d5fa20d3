"""Pinned conda-forge environments, kept outside the checkout."""

from __future__ import annotations

import asyncio
import fcntl
import functools
import hashlib
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SPECS = ROOT / "tools" / "env"
CACHE = Path.home() / ".cache" / "convd"
RATTLER = "py-rattler>=0.25,<0.31"  # 0.25 is the last for Python 3.9.
QUIET = ("--noshow_progress", "--ui_event_filters=-info")
COMPILER = "x86_64-conda-linux-gnu"
FOR_BAZEL = ("bazel", "cxx", "httplib", "pictures")  # The environments that any build needs.
# The environments that also have packages from PyPI, and the files that list those.
REQUIREMENTS = {"python": "requirements", "keras": "keras-requirements"}


def say(message: str) -> None:
    print(f"dev: {message}", file=sys.stderr, flush=True)


def keyed(name: str, content: str) -> Path:
    return CACHE / f"{name}-{hashlib.sha256(content.encode()).hexdigest()[:10]}"


def make_once(folder: Path, make: Callable[[], object]) -> Path:
    """Calls `make` to fill `folder`, unless an earlier call finished."""
    done = folder / ".complete"
    if not done.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with open(f"{folder}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not done.exists():
                say(f"installing {folder}")
                shutil.rmtree(folder, ignore_errors=True)
                make()
                done.touch()
    return folder


def _specs(name: str) -> list[str]:
    lines = (SPECS / f"{name}.txt").read_text().splitlines()
    return [line for line in lines if line and not line.startswith("#")]


def prefix(name: str) -> Path:
    """Where environment `name` lies. A changed spec gets a new place."""
    extra = _specs(REQUIREMENTS[name]) if name in REQUIREMENTS else []
    return keyed(name, "\n".join(_specs(name) + extra))


def _pip(python: str | Path, *args: str | Path) -> None:
    quiet = {**os.environ, "PIP_ROOT_USER_ACTION": "ignore"}
    subprocess.run(
        [python, "-m", "pip", "install", *args], check=True, stdout=sys.stderr, env=quiet
    )


def _create(name: str) -> None:
    site = keyed("rattler", RATTLER + sys.version)
    make_once(site, lambda: _pip(sys.executable, "--target", site, RATTLER))
    sys.path.insert(0, str(site))
    import rattler

    async def install() -> None:
        records = await rattler.solve(
            ["conda-forge"], _specs(name), virtual_packages=rattler.VirtualPackage.detect()
        )
        say(f"{name}: {len(records)} packages, {sum(r.size or 0 for r in records) >> 20} MB")
        await rattler.install(records, prefix(name), show_progress=True)

    asyncio.run(install())
    if name in REQUIREMENTS:
        _pip(prefix(name) / "bin/python", "-r", SPECS / f"{REQUIREMENTS[name]}.txt")


def ensure(*names: str) -> None:
    for name in names:
        make_once(prefix(name), functools.partial(_create, name))


def variables() -> dict[str, str]:
    """The process environment of every command.

    It is the same whichever environments exist yet, so Bazel's caches hold.
    """
    cxx, bazel = prefix("cxx"), prefix("bazel")
    folders = [prefix(name) / "bin" for name in ("python", "cxx", "clang", "go", "bazel")]
    return {
        **os.environ,
        "PATH": os.pathsep.join([*map(str, folders), os.environ["PATH"]]),
        "JAVA_HOME": str(bazel / "lib/jvm"),
        "CC": str(cxx / f"bin/{COMPILER}-gcc"),
        "AR": str(cxx / f"bin/{COMPILER}-ar"),
        # As toolchain headers, the libraries' thousands of files need not be
        # linked into each action's sandbox.
        "BAZEL_CXXOPTS": f"-std=c++20:-isystem:{cxx}/include",
        "CONVD_CXX_PREFIX": str(cxx),
        "CONVD_GLES_PREFIX": str(bazel),
        "CONVD_HTTPLIB_PREFIX": str(prefix("httplib")),
        "CONVD_PICTURES_PREFIX": str(prefix("pictures")),
        "CGO_ENABLED": "0",
        "GOROOT": str(prefix("go") / "go"),
        "POCL_CACHE_DIR": os.environ.get("POCL_CACHE_DIR", str(CACHE / "pocl-cache")),
        "MESA_SHADER_CACHE_DIR": os.environ.get("MESA_SHADER_CACHE_DIR", str(CACHE / "mesa-cache")),
    }


def clang_flags() -> list[str]:
    """They give Clang the C and C++ libraries of the ordinary build."""
    cxx = prefix("cxx")
    flags = ["--no-default-config", f"--target={COMPILER}", f"--gcc-toolchain={cxx}"]
    return [*flags, f"--sysroot={cxx}/{COMPILER}/sysroot"]


def run(command: Sequence[str | Path], cwd: Path = ROOT, **extra: str) -> None:
    subprocess.run(command, check=True, cwd=cwd, env={**variables(), **extra})


def output(command: Sequence[str | Path], cwd: Path = ROOT) -> str:
    return subprocess.check_output(command, cwd=cwd, env=variables(), text=True)


def go_tool(package: str) -> Path:
    """The program that `go install` makes of `package`, which has a version."""
    ensure("go")
    name = package.partition("@")[0].rpartition("/")[2]
    folder = keyed(name, package)
    return make_once(folder, lambda: run(["go", "install", package], GOBIN=str(folder))) / name


def bazel(*args: str) -> list[str]:
    """The command line for Bazel. CONVD_BAZEL_OUTPUT_BASE allows builds side by side."""
    ensure(*FOR_BAZEL)
    base = os.environ.get("CONVD_BAZEL_OUTPUT_BASE")
    if not base:
        return ["bazel", *args]
    links = ["--config=no_symlinks"] if args[:1] in (("build",), ("test",), ("run",)) else []
    return ["bazel", f"--output_base={base}", *args[:1], *links, *args[1:]]


def build(*targets: str) -> list[Path]:
    """Builds the targets, and returns their files."""
    run(bazel("build", *targets))
    query = bazel("cquery", *QUIET, "--output=files", " + ".join(targets))
    root = execution_root()
    return [root / line for line in output(query).splitlines()]


def execution_root() -> Path:
    return Path(output(bazel("info", *QUIET, "execution_root")).strip())

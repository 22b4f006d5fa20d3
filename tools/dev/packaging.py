"""Programs that run outside the checkout, and the files in dist/."""

from __future__ import annotations

import contextlib
import itertools
import json
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from tools.dev import environment as env

SERVER = "//server:convd"
ENGINE = "//server:convd-engine"
DIST = env.ROOT / "dist"
VERSION = (env.ROOT / "VERSION").read_text().strip()
NAME = f"convd-{VERSION}-linux-x86_64"
HEADER_ONLY = ("cli11", "cpp-httplib", "nlohmann_json")
CXX_CLIENT_HEADERS = ("client.h", "options.h", "tensor.h")  # The public ones.
# What the C++ client shares with the server.
CXX_CLIENT_IMPORTS = (
    "common/mutex.h",
    "common/status_macros.h",
    "ipc/file_descriptor.h",
    "ipc/unix_socket.cc",
    "ipc/unix_socket.h",
)


def _copy_stripped(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    env.run([f"{env.COMPILER}-strip", "-o", target, source])
    target.chmod(0o755)


def bundle(programs: list[Path], folder: Path) -> set[Path]:
    """Copies programs to `folder`/bin and their libraries, which it returns, to `folder`/lib.

    The C library and the drivers' loaders are the host's.
    """
    needed = re.findall(r"=> (.+) \(0x", env.output(["ldd", *programs]))
    ours = tuple(str(env.prefix(name) / "lib") for name in ("cxx", "pictures"))
    # By name, since both environments have zlib.
    libraries = set({Path(p).name: Path(p) for p in needed if p.startswith(ours)}.values())
    for library in libraries:  # Each looks for the others beside itself already.
        _copy_stripped(library, folder / "lib" / library.name)
    for program in programs:
        target = folder / "bin" / program.name
        _copy_stripped(program, target)
        env.run(["patchelf", "--set-rpath", "$ORIGIN/../lib", target])
    return libraries


def _copy_licenses(libraries: set[Path], folder: Path) -> None:
    files = {f"lib/{library.name}" for library in libraries}
    environments = ("cxx", "httplib", "pictures")
    records = [env.prefix(name).glob("conda-meta/*.json") for name in environments]
    for path in itertools.chain(*records):
        record = json.loads(path.read_text())
        if record["name"] in HEADER_ONLY or files.intersection(record["files"]):
            target = folder / record["name"]
            if target.exists():  # Each environment has the C++ runtime.
                continue
            texts = Path(record["extracted_package_dir"]) / "info/licenses"
            if texts.exists():
                shutil.copytree(texts, target)
            target.mkdir(parents=True, exist_ok=True)
            (target / "ABOUT").write_text(
                f"{record['name']} {record['version']}: {record['license']}\n"
            )


def _copy_cxx_client(top: Path) -> None:
    """As sources, which convdConfig.cmake compiles with the user's own gRPC."""
    client = env.ROOT / "client/cpp"
    folders = {client / "convdConfig.cmake": top / "lib/cmake/convd"}
    folders |= {env.ROOT / name: (top / "src" / name).parent for name in CXX_CLIENT_IMPORTS}
    for path in (client / "convd").iterdir():
        folders[path] = top / ("include" if path.name in CXX_CLIENT_HEADERS else "src") / "convd"
    for path, folder in folders.items():
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, folder)


def write_tarball() -> Path:
    programs = env.build(SERVER, ENGINE)
    DIST.mkdir(exist_ok=True)
    tarball = DIST / f"{NAME}.tar.gz"
    with tempfile.TemporaryDirectory() as temporary:
        top = Path(temporary) / NAME
        _copy_licenses(bundle(programs, top), top / "licenses")
        for name in ("LICENSE", "README.md", "CHANGELOG.md"):
            shutil.copy(env.ROOT / name, top)
        shutil.copytree(env.ROOT / "docs", top / "docs")
        shutil.copytree(env.ROOT / "proto/convd/v1", top / "proto/convd/v1")
        _copy_cxx_client(top)
        env.run(["tar", "--owner=0", "--group=0", "-czf", tarball, "-C", temporary, NAME])
    return tarball


def write_wheel() -> Path:
    env.ensure("python")
    env.output(
        ["python", "-m", "build", "--wheel", "--no-isolation", "--outdir", DIST, "client/python"]
    )
    return DIST / f"convd-{VERSION}-py3-none-any.whl"


def add_callers(folder: Path) -> None:
    """Adds to a package the programs in C++ and Go that the benchmarks call it with."""
    bundle(env.build("//bench/serving:wire"), folder)
    env.ensure("go")
    go_build = ["go", "build", "-buildvcs=false", "-ldflags=-s", "-o", str(folder / "bin/go-calls")]
    env.run([*go_build, "./internal/calls"], env.ROOT / "client/go")


@contextlib.contextmanager
def unpacked() -> Iterator[Path]:
    """Makes both packages, and gives the server's, unpacked outside the checkout."""
    tarball = write_tarball()
    write_wheel()
    with tempfile.TemporaryDirectory() as temporary:
        env.run(["tar", "-xzf", tarball, "-C", temporary])
        yield Path(temporary) / NAME

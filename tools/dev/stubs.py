"""The clients' generated code, committed so that a client installs from git."""

from __future__ import annotations

import shutil
import tempfile
from pathlib import Path

from tools.dev import environment as env

PROTOC_GEN_GO = "google.golang.org/protobuf/cmd/protoc-gen-go@v1.36.12"
PROTOC_GEN_GO_GRPC = "google.golang.org/grpc/cmd/protoc-gen-go-grpc@v1.6.2"
SOURCES = ("convd/v1/local.proto", "convd/v1/model.proto", "convd/v1/service.proto")


def _generate(folder: Path) -> None:
    env.ensure("protoc")
    python, go = folder / "python", folder / "go"
    python.mkdir()
    go.mkdir()
    options = ",".join(["module=convd", *(f"M{source}=convd/convdpb" for source in SOURCES)])
    env.run(
        [
            env.prefix("protoc") / "bin/protoc",
            "--proto_path=proto",
            f"--python_out={python}",
            f"--pyi_out={python}",
            f"--plugin={env.go_tool(PROTOC_GEN_GO)}",
            f"--plugin={env.go_tool(PROTOC_GEN_GO_GRPC)}",
            f"--go_out={options}:{go}",
            f"--go-grpc_out={options}:{go}",
            *SOURCES,
        ]
    )


def check(fix: bool) -> bool:
    """Whether the committed files are current. With `fix`, makes them so."""
    current = True
    with tempfile.TemporaryDirectory() as temporary:
        _generate(Path(temporary))
        for fresh in filter(Path.is_file, Path(temporary).rglob("*")):
            committed = env.ROOT / "client" / fresh.relative_to(temporary)
            if fix:
                committed.parent.mkdir(exist_ok=True)
                shutil.copyfile(fresh, committed)
            elif not committed.exists() or committed.read_bytes() != fresh.read_bytes():
                print(f"{committed.relative_to(env.ROOT)} is out of date")
                current = False
    return current

"""clang-tidy with Bazel's flags, in parallel, skipping what passed as it is."""

from __future__ import annotations

import functools
import hashlib
import json
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tools.dev import environment as env

PASSED = env.CACHE / "clang-tidy-passed"
_INCLUDE = re.compile(r'^#include "(.+)"', re.MULTILINE)
_WITH_VALUE = ("-iquote", "-isystem")


def _package_of(path: Path) -> str:
    folder = next(parent for parent in path.parents if (env.ROOT / parent / "BUILD").exists())
    return f"//{folder}:all"


def _compile_flags(targets: list[str]) -> dict[str, list[str]]:
    """For each source, the flags that say what it means, without GCC's others."""
    query = f"mnemonic(CppCompile, {' + '.join(targets)})"
    actions = json.loads(env.output(env.bazel("aquery", *env.QUIET, "--output=jsonproto", query)))
    flags = {}
    for action in actions.get("actions", []):
        args = action["arguments"]
        flags[args[args.index("-c") + 1]] = [
            arg
            for before, arg in zip(args, args[1:])
            if before in _WITH_VALUE or arg.startswith((*_WITH_VALUE, "-I", "-D", "-std="))
        ]
    return flags


def _digest(root: Path, source: str, flags: list[str]) -> str:
    """Covers the source and each header of ours that it reaches. The flags name the rest."""
    folders = [folder for flag, folder in zip(flags, flags[1:]) if flag in _WITH_VALUE]
    folders = [folder for folder in folders if not os.path.isabs(folder)]
    digest = hashlib.sha256(repr([flags, env.prefix("clang")]).encode())
    names = [".clang-tidy", source]
    for name in names:  # It grows as headers are found.
        for path in (env.ROOT / name, *(root / folder / name for folder in folders)):
            if path.is_file():
                text = path.read_text()
                digest.update(f"{name}\0{text}\0".encode())
                names += [found for found in _INCLUDE.findall(text) if found not in names]
                break
    return digest.hexdigest()


def _check_one(root: Path, source: str, flags: list[str]) -> bool:
    marker = PASSED / _digest(root, source, flags)
    if marker.exists():
        return True
    env.say(f"clang-tidy {source}")
    command = ["clang-tidy", "--quiet", f"--config-file={env.ROOT}/.clang-tidy", source, "--"]
    command += [*flags, "-Wno-everything", "-Wthread-safety", *env.clang_flags()]
    result = subprocess.run(
        command, cwd=root, env=env.variables(), capture_output=True, text=True, check=False
    )
    if result.returncode != 0:
        print((result.stdout or result.stderr).replace(f"{root}/", ""), flush=True)
        return False
    marker.touch()
    return True


def check(sources: list[Path]) -> bool:
    """Checks .cc files, given from the root, and the headers that they include."""
    targets = sorted({_package_of(source) for source in sources})
    # Generated headers, and no object files.
    env.run(
        env.bazel(
            "build",
            *env.QUIET,
            "--show_result=0",
            "--output_groups=compilation_prerequisites_INTERNAL_",
            *targets,
        )
    )
    flags = _compile_flags(targets)
    names = [str(source) for source in sources]
    if unbuilt := [name for name in names if name not in flags]:
        print(f"no target compiles {', '.join(unbuilt)}")
        return False
    PASSED.mkdir(exist_ok=True)
    check_one = functools.partial(_check_one, env.execution_root())
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return all(list(pool.map(check_one, names, map(flags.__getitem__, names))))

"""Builds, tests and runs convd. Each command installs what it needs.

./dev demo [IMAGE]             run a filter bank on a photograph
./dev serve [FLAG...]          build and start the server
./dev test [cxx|python|go] [ARG...]
                               all tests, or one kind with arguments for its runner
./dev sanitize [ARG...]        the server's tests under ASan and UBSan
./dev fuzz [SECONDS [NAME...]] run each fuzzer for so long, likewise
./dev tsan [ARG...]            the C++ tests of concurrency under ThreadSanitizer
./dev exports [NAME...]        export real networks, and check each against ONNX Runtime
./dev lint [--fix] [PATH...]   check, or format and regenerate the clients' stubs
./dev package                  write the tarball and the wheel to dist/
./dev bench [ARG...]           time the layers beside cuDNN; needs PyTorch with CUDA
./dev bench ghz [ARG...]       start a server and load it with ghz
./dev bench serving [ARG...]   time the server beside a bare echo and PyTorch; needs that too
./dev bench ways [ARG...]      time each client, over shared memory and TCP; needs that too
./dev bench kserve [ARG...]    time gRPC, HTTP and JPEGs with perf_analyzer; needs torchvision
./dev bench kit DIR            write the programs that those need, for another host
./dev bundle DIR TARGET...     copy programs with their libraries, for another host
./dev bazel ARG...             run Bazel
./dev run COMMAND...           run anything in the build environment
"""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NoReturn

from tools.dev import drivers, packaging, peers, sanitizers
from tools.dev import environment as env
from tools.dev.lint import lint

GHZ = "github.com/bojand/ghz/cmd/ghz@v0.121.0"
SERVER_TESTS = [
    "bad_input",
    "batching",
    "chunks",
    "clients",
    "faults",
    "halves",
    "local_protocol",
    "model_uploads",
    "monitoring",
    "named_models",
    "pictures",
    "recovery",
    "reloading",
    "rest",
    "rpcs",
    "security",
    "shared_memory",
    "stuck_engines",
]
IMPORT_PATH = os.pathsep.join([str(env.ROOT), str(env.ROOT / "client/python")])


def _usage() -> NoReturn:
    sys.exit(__doc__)


def _become(command: list[str], **extra: str) -> NoReturn:
    """Takes the place of ./dev, so that signals reach the command itself."""
    os.execvpe(command[0], command, {**env.variables(), **extra})


def demo(args: list[str]) -> None:
    env.ensure("python")
    (convd,) = env.build(packaging.SERVER)
    command = ["python", str(env.ROOT / "examples/demo.py"), "--convd", str(convd), *args]
    _become(command, PYTHONPATH=IMPORT_PATH, **drivers.some_device(convd))


def serve(args: list[str]) -> None:
    (convd,) = env.build(packaging.SERVER)
    _become([str(convd), "serve", *args], **drivers.some_device(convd))


def _test_cxx(args: list[str]) -> None:
    env.ensure("clang")
    env.run(env.bazel("test", *(args or ["//..."])))
    if not args:
        _test_on_intel_runtime()


def _test_on_intel_runtime() -> None:
    """Runs the conformance suite in two shards, since each keeps only one core busy."""
    (conformance,) = env.build("//tests/engine:conformance_test")
    command = [str(conformance), "--gtest_filter=*KeepsTheContract*opencl*", "--gtest_brief"]
    variables = {**drivers.intel_runtime(), "GTEST_TOTAL_SHARDS": "2"}

    def run_shard(index: str) -> None:
        env.run(command, env.ROOT, GTEST_SHARD_INDEX=index, **variables)

    with ThreadPoolExecutor() as pool:
        list(pool.map(run_shard, ["0", "1"]))


def _test_python(args: list[str], package: Path, **extra: str) -> None:
    env.ensure("cmake", "deploy")
    env.run(
        ["python", "-m", "pytest", "--numprocesses=2", "--dist=worksteal", *args],
        env.ROOT,
        CONVD_PACKAGE=str(package),
        CONVD_GHZ=str(env.go_tool(GHZ)),
        CONVD_CMAKE_TOOLS=str(env.prefix("cmake") / "bin"),
        CONVD_PEERS=str(peers.folder()),
        CONVD_DEPLOY_TOOLS=str(env.prefix("deploy") / "bin"),
        **extra,
    )


def _test_go(args: list[str], package: Path) -> None:
    env.ensure("go")
    command = ["go", "test", "-count=1", "./...", *args]
    env.run(command, cwd=env.ROOT / "client/go", CONVD_PACKAGE=str(package))


def test(args: list[str]) -> None:
    kind, *rest = args or ["all"]
    if kind not in ("all", "cxx", "python", "go"):
        _usage()
    drivers.install_for_tests()
    if kind in ("all", "cxx"):
        _test_cxx(rest)
    if kind == "cxx":
        return
    with packaging.unpacked() as folder:
        if kind in ("all", "go"):
            _test_go(rest, folder)
        if kind in ("all", "python"):
            _test_python(rest, folder)


def sanitize(args: list[str]) -> None:
    drivers.install_for_tests()
    env.ensure("python")
    with sanitizers.package() as folder:
        tests = args or [f"tests/api/test_{name}.py" for name in SERVER_TESTS]
        _test_python(tests, folder, CONVD_SANITIZED="1")


def fuzz(args: list[str]) -> None:
    seconds, *names = args or ["600"]
    if not seconds.isdigit() or int(seconds) == 0:
        _usage()
    sanitizers.fuzz(int(seconds), names)


def tsan(args: list[str]) -> None:
    sanitizers.test_threads(args)


def exports(args: list[str]) -> None:
    env.ensure("exports")
    if "--quick" not in args:
        env.ensure("keras")
    (convd,) = env.build(packaging.SERVER)
    python = str(env.prefix("exports") / "bin/python")
    _become(
        [python, "-m", "tools.exports.check", "--convd", str(convd), *args],
        PYTHONPATH=IMPORT_PATH,
        CONVD_KERAS_PYTHON=str(env.prefix("keras") / "bin/python"),
        # Otherwise ultralytics calls home, installs packages, and writes to ~/.config.
        YOLO_OFFLINE="true",
        YOLO_AUTOINSTALL="false",
        YOLO_CONFIG_DIR=str(env.prefix("exports")),
        **drivers.some_device(convd),
    )


def package(args: list[str]) -> None:
    if args:
        _usage()
    print(packaging.write_tarball(), packaging.write_wheel(), sep="\n")


def bench(args: list[str]) -> None:
    if args[:1] == ["kit"]:
        if len(args) != 2:
            _usage()
        bundle([args[1], packaging.SERVER, packaging.ENGINE])
        packaging.add_callers(Path(args[1]).resolve())
        return
    with packaging.unpacked() as folder:
        if args[:1] == ["ghz"]:
            script = ["python", "bench/serving/ghz.py", "--ghz", str(env.go_tool(GHZ))]
            env.run(
                [*script, "--package", folder, *args[1:]],
                env.ROOT,
                **drivers.some_device(folder / "bin/convd"),
            )
            return
        # The others run in the caller's own Python, which has PyTorch.
        if args[:1] == ["serving"]:
            packaging.bundle(env.build("//bench/serving:wire"), folder)
            command = [
                sys.executable,
                str(env.ROOT / "bench/serving/run.py"),
                "--package",
                str(folder),
            ]
            command += ["--out", str(packaging.DIST), *args[1:]]
        elif args[:1] == ["kserve"]:
            command = [sys.executable, str(env.ROOT / "bench/kserve.py"), "--package", str(folder)]
            command += ["--perf-analyzer", str(peers.folder() / "perf_analyzer"), *args[1:]]
        elif args[:1] == ["ways"]:
            packaging.add_callers(folder)
            command = [sys.executable, str(env.ROOT / "bench/ways.py"), "--package", str(folder)]
            command += args[1:]
        else:
            command = [sys.executable, str(env.ROOT / "bench/layers.py"), "--package", str(folder)]
            command += ["--layers", str(env.ROOT / "bench/layers.csv")]
            command += ["--out", str(packaging.DIST / "layers.csv"), *args]
        subprocess.run(command, check=True, env={**os.environ, "PYTHONPATH": IMPORT_PATH})


def bundle(args: list[str]) -> None:
    if len(args) < 2:
        _usage()
    packaging.bundle(env.build(*args[1:]), Path(args[0]).resolve())


def bazel(args: list[str]) -> None:
    env.ensure("clang")
    os.chdir(env.ROOT)
    _become(env.bazel(*args))


def run(args: list[str]) -> None:
    if not args:
        _usage()
    env.ensure(*env.FOR_BAZEL, "clang", "go", "python")
    _become(args)


COMMANDS: dict[str, Callable[[list[str]], None]] = {
    command.__name__: command
    for command in (
        demo,
        serve,
        test,
        sanitize,
        fuzz,
        tsan,
        exports,
        lint,
        package,
        bench,
        bundle,
        bazel,
        run,
    )
}


def main() -> int:
    name, *args = sys.argv[1:] or ["help"]
    if name in ("help", "-h", "--help"):
        print(__doc__)
        return 0
    if name not in COMMANDS:
        _usage()
    try:
        COMMANDS[name](args)
    except subprocess.CalledProcessError as error:
        env.say(f"{Path(error.cmd[0]).name} failed")
        return error.returncode
    except KeyboardInterrupt:
        return 130
    return 0

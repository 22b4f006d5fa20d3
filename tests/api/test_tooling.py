"""Other programs against the server. These need the environment of ./dev, and its dist/."""

import dataclasses
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from bench.callers import WAYS, Callers, Case
from harness import DEVICE, PATIENCE, PIXELS, ROOT, examples, gain

VERSION = (ROOT / "VERSION").read_text().strip()


def run(*command, **options):
    return subprocess.check_output(command, text=True, timeout=PATIENCE, **options)


def test_ghz_scenarios_fail_no_call(package):
    options = ["--package", package, "--ghz", os.environ["CONVD_GHZ"], "--device", DEVICE]
    table = run(sys.executable, ROOT / "bench/serving/ghz.py", *options, "--requests=40")
    header, *rows = (line.split() for line in table.splitlines()[1:])
    columns = dict(zip(header, zip(*rows, strict=True), strict=True))
    assert len(rows) == 5 and set(columns["ok"]) == {"40"} and set(columns["failed"]) == {"0"}


@pytest.mark.parametrize(
    "source",
    [
        f"{ROOT}/dist/convd-{VERSION}-py3-none-any.whl",
        f"git+{ROOT.as_uri()}#subdirectory=client/python",
    ],
    ids=["wheel", "git"],
)
def test_the_client_installs(server, tmp_path, source):
    offline = ["--no-index", "--no-deps", "--no-build-isolation"]
    run(sys.executable, "-m", "pip", "install", *offline, "--target", tmp_path, source)
    assert (tmp_path / "convd/py.typed").exists()
    program = f"""if True:
        import convd, numpy as np
        with convd.Client({server.address!r}) as client:
            print(convd.__file__, client.conv([[[[3]]]])(np.float32([[[[2]]]])).item())
    """
    assert run(sys.executable, "-c", program, cwd=tmp_path) == f"{tmp_path}/convd/__init__.py 6.0\n"


def around_the_example(name, language):
    """A program of tests/api/programs, with the example of docs/convolve.md in its place."""
    (example,) = examples("convolve.md", language)
    return (ROOT / "tests/api/programs" / name).read_text().replace("EXAMPLE", example)


def test_the_go_example_of_images_runs_as_typed(server, tmp_path):
    program, picture = tmp_path / "main.go", tmp_path / "blurred.png"
    program.write_text(around_the_example("convolve.go.in", "go"))
    subprocess.run(["go", "build", "-o", tmp_path, program], cwd=ROOT / "client/go", check=True)
    assert run(tmp_path / "main", server.address, picture) == "[[5 7 8]] [3 6 9] <nil>\n"
    assert (np.asarray(Image.open(picture)) / 257).round().tolist() == [[50, 70, 80]]  # 16 bits.


def test_cxx_programs_build_against_the_package_and_run(server, package, tmp_path):
    """One runs a layer, and one is the example of images. They share a build, which is slow."""
    shutil.copytree(ROOT / "examples/cpp", tmp_path, dirs_exist_ok=True)
    (tmp_path / "blur.cc").write_text(around_the_example("convolve.cc.in", "cpp"))
    with open(tmp_path / "CMakeLists.txt", "a") as project:
        project.write("add_executable(blur blur.cc)\ntarget_link_libraries(blur convd::client)\n")
    libraries = os.environ["CONVD_CXX_PREFIX"]
    variables = {
        **os.environ,
        "PATH": os.pathsep.join([os.environ["CONVD_CMAKE_TOOLS"], os.environ["PATH"]]),
        "CXX": os.environ["CC"].removesuffix("gcc") + "g++",
        "CMAKE_PREFIX_PATH": os.pathsep.join([str(package), libraries]),
        "LDFLAGS": f"-Wl,-rpath,{libraries}/lib",
    }
    for arguments in (["-G", "Ninja", "-B", "build"], ["--build", "build"]):
        subprocess.run(["cmake", *arguments], cwd=tmp_path, env=variables, check=True)
    assert run(tmp_path / "build/edges", server.address).split() == list("050003")
    # Under a kernel of ones, an output counts the cells of its window that lie in the image.
    counts = [float(word) for word in run(tmp_path / "build/blur", server.address).split()]
    assert counts == pytest.approx([64 * 512 * 512, 8 * 17 * 17, 15 * 33 * 33], rel=1e-5)


def test_the_benchmark_of_the_clients_refuses_a_wrong_reply(server, package, tmp_path):
    model = gain(server.client, 2, name="timed")
    callers = Callers(package, tmp_path, server.address, shared_memory=False, seconds=0.01)
    right = Case(model, [PIXELS, -PIXELS], [2 * PIXELS, -2 * PIXELS], 0)
    for name, way in WAYS.items():
        if not name.startswith(("Go", "C++")):  # Their programs are not in the package.
            assert way(callers, right).per_second > 0
            with pytest.raises(SystemExit, match="errs by"):
                way(callers, dataclasses.replace(right, expected=right.expected[::-1]))
    server.client.delete_model("timed")


def test_the_demo_filters_a_users_picture(package, tmp_path):
    grey = np.random.default_rng(0).integers(0, 256, (96, 160), np.uint8)
    Image.fromarray(grey).save(tmp_path / "mine.png")
    printed = run(
        sys.executable,
        ROOT / "examples/demo.py",
        "mine.png",
        "--convd",
        package / "bin/convd",
        "--device",
        DEVICE,
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": f"{ROOT}:{ROOT}/client/python"},
    )
    assert all(f"{label}:" in printed for label in ("device", "plan", "cold", "warm"))
    sheet = np.asarray(Image.open(tmp_path / "convd-demo.png"), int)
    assert sheet.shape == (2 * 96, 4 * 160)
    below_label = sheet[48:96]
    assert np.abs(below_label[:, :160] - grey[48:]).max() <= 1  # "original"
    assert below_label[:-8, 168:312].std() < grey.std() / 5  # "blur"

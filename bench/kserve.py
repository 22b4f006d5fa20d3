"""Loads ResNet-50 through KServe v2 with perf_analyzer: gRPC, binary HTTP and JPEGs.

It prints the rate of HTTP over that of gRPC, and the rate of JPEGs over the rate at which
this host's cores can decode them. The goal for each is 0.7.
"""

import argparse
import base64
import contextlib
import io
import json
import os
import statistics
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from multiprocessing.pool import Pool
from pathlib import Path

import numpy as np
import onnxruntime
import skimage.data
from PIL import Image

from bench.server import fresh_server
from tools.local_server import LocalServer

# The commonest sizes of ImageNet's photographs.
SIZES = [(500, 375), (500, 333), (375, 500), (333, 500), (500, 334), (640, 480), (400, 300)]
BATCHES = (1, 2, 4, 8, 16, 32)
CALLS = "convd_model_requests_total"
CORES = len(os.sched_getaffinity(0))


def export_resnet50(file: Path) -> None:
    import torch

    from bench.network_zoo import export
    from bench.serving.work import build

    file.write_bytes(export(build("resnet50"), torch.zeros(1, 3, 224, 224)))


def write_repository(folder: Path, file: Path) -> None:
    """Two names for one model, since perf_analyzer sends the type that the metadata lists."""
    options = {"float16": "true", "image_mean": "0", "image_resize": "256"}
    entry = 'parameters {{ key: "{}" value {{ string_value: "{}" }} }}\n'
    config = "max_batch_size: 32\n" + "".join(entry.format(*pair) for pair in options.items())
    files = 'input { name: "input" data_type: TYPE_STRING dims: 1 }'
    for name, text in {"pixels": config, "jpegs": config + files}.items():
        (folder / name / "1").mkdir(parents=True)
        (folder / name / "1/model.onnx").symlink_to(file.resolve())
        (folder / name / "config.pbtxt").write_text(text)


def jpeg(size: tuple[int, int]) -> bytes:
    file = io.BytesIO()
    Image.fromarray(skimage.data.astronaut()).resize(size).save(file, "JPEG", quality=96)
    return file.getvalue()


def verify(server: LocalServer, file: Path, jpegs: list[bytes]) -> None:
    """perf_analyzer reads no reply, so this checks one for each picture."""
    session = onnxruntime.InferenceSession(file)
    for data in jpegs:
        image = Image.open(io.BytesIO(data))
        width, height = (256 * side // min(image.size) for side in image.size)
        pixels = np.asarray(image.resize((width, height), Image.Resampling.BILINEAR))
        top, left = round((height - 224) / 2), round((width - 224) / 2)
        x = pixels[None, top : top + 224, left : left + 224].transpose(0, 3, 1, 2)
        expected = session.run(None, {"input": x.astype(np.float32) / 255})[0].ravel()
        url = f"http://{server.rest_address}/v2/models/jpegs/infer"
        with urllib.request.urlopen(url, data) as reply:
            y = np.array(json.load(reply)["outputs"][0]["data"])
        if np.linalg.norm(y - expected) > 0.02 * np.linalg.norm(expected):
            raise SystemExit("a reply differs from ONNX Runtime's")


def decoding_rate(jpegs: list[bytes], seconds: float) -> float:
    """Of one core, through Pillow's libjpeg-turbo."""
    count, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < seconds:
        Image.open(io.BytesIO(jpegs[count % len(jpegs)])).load()
        count += 1
    return count / elapsed


@contextlib.contextmanager
def load(args: argparse.Namespace, server: LocalServer, *flags: str) -> Iterator[None]:
    """Runs perf_analyzer, within one window that never ends. At the end of each, it would stop
    to sort its records, which takes seconds at these rates."""
    command = [args.perf_analyzer, *flags, f"--concurrency-range={args.callers}"]
    command += ["--measurement-interval=3600000"]
    under_way = server.metric(CALLS) + 4 * args.callers
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as generator:
        try:
            while server.metric(CALLS) < under_way and generator.poll() is None:
                time.sleep(0.05)
            time.sleep(args.seconds / 4)
            yield
            if generator.poll() is not None:
                raise SystemExit(f"perf_analyzer has failed:\n{server.log}")
        finally:
            generator.kill()


def reply_rate(server: LocalServer, seconds: float) -> float:
    """By the server's own count. No call may fail meanwhile."""

    def failures() -> int:
        lines = server.http("/metrics")[1].splitlines()
        failed = [line for line in lines if line.startswith(CALLS) and 'code="OK"' not in line]
        return sum(int(float(line.split()[-1])) for line in failed)

    failed_before = failures()
    start, before = time.perf_counter(), server.metric(CALLS)
    time.sleep(seconds)
    rate = (server.metric(CALLS) - before) / (time.perf_counter() - start)
    if failures() > failed_before:
        raise SystemExit(f"some calls failed:\n{server.log}")
    return rate


def measure(
    args: argparse.Namespace, server: LocalServer, folder: Path, jpegs: list[bytes], pool: Pool
) -> dict[str, float]:
    inputs = [
        {"input": {"b64": base64.b64encode(len(j).to_bytes(4, "little") + j).decode()}}
        for j in jpegs
    ]
    (folder / "jpegs.json").write_text(json.dumps({"data": inputs}))
    grpc = ("-i", "grpc", "-u", server.address)
    http = ("-i", "http", "-u", server.rest_address)
    rates = {}
    for name, flags in {
        "gRPC": (*grpc, "-m", "pixels"),
        "HTTP": (*http, "-m", "pixels"),
        "JPEGs": (*http, "-m", "jpegs", f"--input-data={folder}/jpegs.json"),
    }.items():
        with load(args, server, *flags):
            rates[name] = reply_rate(server, args.seconds)
    while server.metric("convd_queue_requests") > 0:  # The cores must be idle.
        time.sleep(0.05)
    tasks = [(jpegs, args.seconds)] * CORES
    rates["decoding"] = sum(pool.starmap(decoding_rate, tasks, chunksize=1))
    print(", ".join(f"{name} {rate:.0f}" for name, rate in rates.items()), flush=True)
    return rates


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--package", type=Path, required=True)
    parser.add_argument("--perf-analyzer", default="perf_analyzer")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--onnx", type=Path, help="another network, whose `input` is Nx3x224x224")
    parser.add_argument("--tune", type=int, nargs="*", default=BATCHES, help="batch sizes")
    parser.add_argument("--callers", type=int, default=64)
    parser.add_argument("--seconds", type=float, default=2, help="of each measuring window")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()

    jpegs = [jpeg(size) for size in SIZES]
    rng = np.random.default_rng(0)
    # The pool forks before gRPC has threads.
    with Pool(CORES) as pool, tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        file = args.onnx or folder / "resnet50.onnx"
        if not args.onnx:
            export_resnet50(file)
        write_repository(folder / "models", file)
        # Idle tuning would take cores from the decoding that is timed between the loads.
        flags = [f"--models={folder}/models", "--rest-listen=127.0.0.1:0", "--no-idle-tuning"]
        with fresh_server(args.package, args.device, flags) as (server, client):
            for batch in args.tune:
                client.model("pixels").tune(rng.integers(0, 256, (batch, 224, 224, 3), np.uint8))
                print(f"tuned for {batch}", flush=True)
            verify(server, file, jpegs)
            rounds = [measure(args, server, folder, jpegs, pool) for _ in range(args.rounds)]
            verify(server, file, jpegs)

    rates = {name: statistics.median(one[name] for one in rounds) for name in rounds[0]}
    print(f"The JPEGs have {statistics.mean(map(len, jpegs)) / 1000:.0f} kB on average.")
    for name, rate in rates.items():
        print(f"{name:9} {rate:8.0f} a second")
    print(f"HTTP over gRPC: {rates['HTTP'] / rates['gRPC']:.2f}")
    print(f"JPEGs over decoding: {rates['JPEGs'] / rates['decoding']:.2f}")


if __name__ == "__main__":
    main()

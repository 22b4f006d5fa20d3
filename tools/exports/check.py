"""Exports networks as people do, and checks that convd agrees with ONNX Runtime on each."""

import argparse
import contextlib
import io
import logging
import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from numpy.typing import NDArray
from onnxruntime import quantization

import convd
from tools.exports.zoo import NETWORKS, Network, Shape, Wrapped
from tools.local_server import LocalServer

Array = NDArray[Any]

TOLERANCE = 2e-4
# Few and small enough for each change.
QUICK = (
    "transformers-vit.dynamo",
    "transformers-detr.torchscript",
    "ultralytics-yolo11-nms.*",
    "crnn-lstm.*",
)


def noise(shape: Shape, seed: int = 0) -> Array:
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def export(network: Network, exporter: str, path: Path) -> None:
    if network.build is None:
        script, name = Path(__file__).with_name("keras_zoo.py"), path.name.partition(".")[0]
        quiet = {**os.environ, "TF_CPP_MIN_LOG_LEVEL": "3", "TF_ENABLE_ONEDNN_OPTS": "0"}
        subprocess.run(
            [os.environ["CONVD_KERAS_PYTHON"], script, name, path], check=True, env=quiet
        )
        return
    torch.manual_seed(0)
    first, second = network.shapes
    free = [axis for axis, size in enumerate(first) if size != second[axis]]
    options: dict[str, Any] = {
        "dynamo": False,
        "opset_version": 17,
        "dynamic_axes": {"input": free},
    }
    if exporter == "dynamo":
        options = {
            "dynamic_shapes": (dict.fromkeys(free, torch.export.Dim.AUTO),),
            "external_data": False,
        }
    # The tracer would make tensors of the defaults of its other arguments.
    module = Wrapped(network.build(), lambda net, x: net(x))
    with torch.no_grad(), contextlib.redirect_stdout(io.StringIO()):
        torch.onnx.export(
            module.eval(),
            (torch.from_numpy(noise(first)),),
            path,
            input_names=["input"],
            **options,
        )


def quantize(source: Path, form: str, shape: Shape, path: Path) -> None:
    if form == "dynamic":
        quantization.quantize_dynamic(source, path, weight_type=quantization.QuantType.QUInt8)
        return

    class Samples:
        batches = iter([{"input": noise(shape, seed)} for seed in range(4)])

        def get_next(self) -> dict[str, Array] | None:
            return next(self.batches, None)

    if form == "qdq":
        quantization.quantize_static(source, path, Samples(), per_channel=True)
    else:
        # With all 8 bits, ONNX Runtime's sums saturate on some processors.
        quantization.quantize_static(
            source,
            path,
            Samples(),
            quantization.QuantFormat.QOperator,
            activation_type=quantization.QuantType.QUInt8,
            reduce_range=True,
        )


def files(folder: Path, patterns: list[str]) -> Iterator[tuple[Path, Network]]:
    """Those whose names match. It writes each that the folder lacks."""
    for name, network in NETWORKS.items():
        for form in (*network.exporters, *network.quantized):
            path = folder / f"{name}.{form}.onnx"
            if not any(fnmatch(path.stem, pattern) for pattern in patterns):
                continue
            source = path if form in network.exporters else folder / f"{name}.torchscript.onnx"
            if not source.exists():
                export(network, source.suffixes[-2][1:], source)
            if not path.exists():
                quantize(source, form, network.shapes[0], path)
            yield path, network


def judge(path: Path, optimized: bool) -> Any:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    if not optimized:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    # Its integer fusions reject the vectors of one element that PyTorch's training leaves.
    file = onnx.load(path)
    for tensor in file.graph.initializer:
        if optimized and tensor.dims == [1] and tensor.data_type != onnx.TensorProto.INT64:
            del tensor.dims[:]
    return onnxruntime.InferenceSession(file.SerializeToString(), options)


def detections(outputs: list[Array]) -> Array:
    """A row for each, without the rows of zeros that pad some detectors' outputs."""
    rows: Array = np.column_stack(outputs)
    return rows[rows.any(axis=1)]


def error_of(outputs: list[Array], wanted: list[Array], detects: bool) -> float:
    """The largest error, over the largest value of its output."""
    if [(y.shape, y.dtype) for y in outputs] != [(y.shape, y.dtype) for y in wanted]:
        return np.inf
    if detects:  # Scores that nearly tie may come in either order.
        got, rows = detections(outputs), detections(wanted)
        if len(rows) == 0 or len(got) != len(rows):
            return np.inf
        apart = (np.abs(got[:, None] - rows) / np.abs(rows).max(0).clip(1)).max(2)
        return float(max(apart.min(0).max(), apart.min(1).max()))
    pairs = zip(outputs, wanted, strict=True)
    return float(np.max([np.abs(np.float64(y) - z).max() / np.abs(z).max() for y, z in pairs]))


def disagreement(path: Path, x: dict[str, Array], wanted: list[Array]) -> float:
    """How far ONNX Runtime's own fusions move the outputs of a quantized file."""
    return error_of(judge(path, optimized=True).run(None, x), wanted, False)


def check(client: convd.Client, path: Path, network: Network) -> tuple[bool, str]:
    """Whether it agrees, and a line that says how well."""
    model, plain = client.load_onnx(path), judge(path, optimized=False)
    quantized = any("Quantize" in node.op_type for node in onnx.load(path).graph.node)
    errors, limits, note = [], [TOLERANCE], ""
    for shape in network.shapes:
        x = {"input": noise(shape, seed=9)}
        outputs, wanted = list(model.run(x).values()), plain.run(None, x)
        errors.append(error_of(outputs, wanted, network.detects))
        if quantized:
            limits.append(2 * disagreement(path, x, wanted))
        if network.detects:
            note += f" {len(detections(outputs))} boxes,"
    agrees = bool(np.max(errors) <= max(limits))
    if network.detects:
        blank = detections(list(model.run(np.zeros(network.shapes[0], np.float32)).values()))
        agrees, note = agrees and len(blank) == 0, f"{note} {len(blank)} on a blank image"
    return agrees, f"error {np.max(errors):.1e} of {max(limits):.1e}{note}"


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev exports", description=__doc__)
    parser.add_argument("names", nargs="*", default=["*"], help="patterns, such as 'timm-*.dynamo'")
    parser.add_argument("--quick", action="store_true", help="only the few that CI runs")
    parser.add_argument("--keep", type=Path, help="a folder for the files, which are then reused")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--convd", type=Path, required=True, help="the program; ./dev gives it")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)

    results = []
    with (
        tempfile.TemporaryDirectory() as temporary,
        LocalServer(
            args.convd, Path(temporary), ["--device", args.device, "--no-idle-tuning"]
        ) as server,
        convd.Client(server.address) as client,
    ):
        folder = args.keep or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        for path, network in files(folder, list(QUICK) if args.quick else args.names):
            try:
                agrees, line = check(client, path, network)
            except convd.Error as error:
                agrees, line = False, str(error)
            results.append(agrees)
            print(f"{'ok' if agrees else 'FAILED':6} {path.stem:42} {line}", flush=True)
    print(f"{sum(results)} of {len(results)} exports agree with ONNX Runtime.")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())

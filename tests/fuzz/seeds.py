"""Writes a folder of valid inputs for each fuzzer: seeds.py FOLDER"""

import base64
import io
import json
import sys
from pathlib import Path

import numpy as np
import onnx
import tifffile
from PIL import Image
from tritonclient.grpc.service_pb2 import ModelInferRequest

import convd
from convd._convolve import filter_of
from convd.v1 import model_pb2 as pb
from convd.v1 import service_pb2 as api

LARGEST = 4096
SHAPE = (2, 4, 6, 6)


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


# Each takes a graph and its input.
BODIES = [
    lambda g, x: g.conv(x, ones(4, 2, 3, 3), ones(4), padding=1, groups=2, activation="relu") + x,
    lambda g, x: g.conv(x, ones(4, 2, 2, 2), stride=2, transposed=True),
    lambda g, x: g.batch_norm(g.conv(x, ones(2, 4, 1, 1)), ones(2), ones(2), ones(2), ones(2)),
    lambda g, x: g.softmax(g.fully_connected(g.flatten(x), ones(2, 144))),
    lambda g, x: g.pool(g.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)]), "max", 2),
    lambda g, x: g.concat(g.split(x, [1, 3], 1)[::-1], 1) * ones(4, 1, 1),
    lambda g, x: (
        g.transpose(g.reshape(g.depth_to_space(x, 2), [-1, 12, 12]), [0, 2, 1]) @ ones(12, 2)
    ),
    lambda g, x: g.reduce(g.resize(g.instance_norm(x, ones(4), ones(4)), scale=2), "mean", [2, 3]),
    lambda g, x: g.cast(g.local_response_norm(g.layer_norm(x, ones(6), ones(6)), 3), "float16"),
]


def descriptors():
    for body in BODIES:
        graph = convd.Graph()
        (first, *_) = graph.upload(body(graph, graph.input("x")), False).messages("")
        x = pb.Tensor(dtype=pb.DATA_TYPE_FLOAT32, shape=SHAPE)
        yield api.ExplainRequest(graph=first.graph, inputs=[x]).SerializeToString()


def convolve_request():
    plain, box = filter_of(ones(3), axes=1), ones(3, 4)
    for dtype, filters, options in [
        ("FLOAT32", [filter_of(ones(9, 11), "full", "wrap")], {"slabs": {"max_bytes": 9000}}),
        ("UINT16", [filter_of(box, origin=-1, cval=2)], {"interpolate_nan": True}),
        ("FLOAT64", [filter_of(box, boundary="mirror")], {"iterations": 2}),
        ("INT64", [plain, plain], {"dtype": "DATA_TYPE_INT64", "slabs": {"max_outputs": [7, 9]}}),
        ("FLOAT32", [filter_of(ones(2, 3, 4) * 1j, "valid", axes=(0, 1))], {}),
        ("FLOAT64", [filter_of(np.eye(9))], {"method": "CONVOLVE_METHOD_FFT"}),
    ]:
        image = {"dtype": f"DATA_TYPE_{dtype}", "shape": [40, 50]}
        yield api.ConvolveRequest(image=image, filters=filters, **options).SerializeToString()


def inference_protocol():
    for dtype, field in [("FP32", "fp32"), ("UINT8", "uint"), ("INT8", "int"), ("INT64", "int64")]:
        x = {"name": "x", "datatype": dtype, "shape": [2, 2]}
        typed = {**x, "contents": {f"{field}_contents": [1, 2, 3, 4]}}
        for inputs in ({"inputs": [typed]}, {"inputs": [x], "raw_input_contents": [bytes(16)]}):
            request = ModelInferRequest(model_name="m", outputs=[{"name": "x"}], **inputs)
            yield request.SerializeToString()


def onnx_import():
    """ONNX's own tests, also with every input but the first as a constant."""
    for path in sorted((Path(onnx.__file__).parent / "backend/test/data").glob("*/*/model.onnx")):
        model = onnx.load(path)
        yield model.SerializeToString()
        try:
            given = [onnx.load_tensor(file) for file in sorted(path.parent.glob("*_0/input_*.pb"))]
        except Exception:  # Some are sequences, not tensors.
            continue
        model.graph.initializer.extend(given[1:])
        del model.graph.input[1:]
        yield model.SerializeToString()


def picture_files():
    pixels = np.random.default_rng(0).integers(0, 256, (20, 35, 3), np.uint8)
    for kind, mode, options in [
        *[("JPEG", mode, {}) for mode in ("RGB", "L", "CMYK")],
        ("JPEG", "RGB", {"progressive": True}),
        ("JPEG", "RGB", {"subsampling": 1, "restart_marker_blocks": 1}),
        *[("PNG", mode, {}) for mode in ("RGBA", "P", "1")],
        *[("TIFF", mode, {}) for mode in ("1", "P")],
        *[("TIFF", "RGB", {"compression": name}) for name in ("tiff_lzw", "jpeg", "packbits")],
    ]:
        Image.fromarray(pixels).convert(mode).save(file := io.BytesIO(), kind, **options)
        yield file.getvalue()
    for array, options in [
        (ones(2, 2, 5, 7, dtype=np.uint16), {"imagej": True}),
        (ones(2, 5, 7), {"ome": True, "byteorder": ">"}),
        (ones(5, 7, dtype=np.uint8), {"photometric": "miniswhite", "bigtiff": True}),
        (pixels, {"tile": (16, 16), "compression": "zlib"}),
        (pixels.transpose(2, 0, 1), {"photometric": "rgb", "rowsperstrip": 8}),
    ]:
        tifffile.imwrite(file := io.BytesIO(), array, **options)
        yield file.getvalue()


def repository_config():
    start = 'name: "m"\nbackend: "onnxruntime"\nmax_batch_size: 8\n'
    picture = 'input [{ name: "picture" data_type: TYPE_UINT8 format: FORMAT_NHWC dims: %s }]\n'
    output = 'output { name: "step1" dims: [-1] reshape { shape: [3, -1, 1] } label_filename: "a" }'
    options = {"float16": "true", "tune": "1x8x8x3", "image_mean": "[0.5, 1]", "image_std": "2"}
    options |= {"image_resize": "12x9", "image_crop": "8", "image_interpolation": "bicubic"}
    options |= {"image_input": "picture", "image_layout": "NCHW", "image_scale": "1", "other": ""}
    entry = 'parameters { key: "%s" value { string_value: "%s" } }\n'
    for text in [
        picture % "[8, 8, 3]" + "".join(entry % pair for pair in options.items()),
        picture % "[192] reshape { shape: [8, 8, 3] }" + output.replace("[-1]", "[-1, 3]"),
        'input { name: "picture" data_type: TYPE_STRING dims: 1 }\r\n# A comment.',
        "version_policy { specific { versions: [1, 7] } } instance_group [{ kind: KIND_GPU }]",
        "version_policy { latest { num_versions: 2 } } dynamic_batching { a: [1, 2] b { c: 1 } }",
        'version_policy { all {} } default_model_filename: "a/b.onnx" sequence_batching {}',
    ]:
        yield (start + text).encode()


def rest_inference():
    def body(tensor, binary=b"", **more):
        text = json.dumps({"id": "a", "inputs": [{"name": "x", **tensor}], **more}).encode()
        return len(text).to_bytes(2, "little") + text + binary

    top = [{"name": "x", "parameters": {"classification": 2, "binary_data": False}}]
    for datatype in ("FP32", "FP16", "FP64", "INT8", "UINT64", "INT64", "BOOL"):
        tensor = {"datatype": datatype, "shape": [2, 2], "data": [[1, 0], [True, 2**63]]}
        yield body(tensor)
        yield body({**tensor, "data": [1, 0, 0.0, 1]}, outputs=top)
    binary = {"datatype": "FP32", "shape": [2, 2], "parameters": {"binary_data_size": 16}}
    yield body({**binary, "name": "reshaped"}, bytes(16), parameters={"binary_data_output": True})
    exif = Image.Exif()
    exif[0x0112] = 6
    for kind, mode in [("JPEG", "RGB"), ("JPEG", "CMYK"), ("PNG", "P"), ("PNG", "LA")]:
        file = io.BytesIO()
        Image.new(mode, (9, 5)).save(file, kind, exif=exif, progressive=mode == "RGB")
        yield bytes(2) + file.getvalue()
        text = base64.b64encode(file.getvalue()).decode()
        yield body({"datatype": "BYTES", "shape": [1], "data": [text]})


for source in (
    convolve_request,
    descriptors,
    inference_protocol,
    onnx_import,
    picture_files,
    repository_config,
    rest_inference,
):
    folder = Path(sys.argv[1], source.__name__)
    folder.mkdir()
    for index, data in enumerate(source()):
        if len(data) <= LARGEST:
            (folder / str(index)).write_bytes(data)

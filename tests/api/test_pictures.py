"""JPEG and PNG files as inputs. Pillow is the reference, as it is torchvision's."""

import base64
import io
import json
import struct
import zlib

import numpy as np
import onnx
import pytest
import skimage.data
import tritonclient.grpc as triton
from hypothesis import given as for_all
from hypothesis import settings
from hypothesis import strategies as st
from PIL import Image, ImageOps
from tritonclient.utils import InferenceServerException

from harness import Server, wait_until
from repositories import REST, connect, echo_file, given, parameters, peer, rest, write

PHOTO = Image.fromarray(skimage.data.chelsea()[60:200:3, 100:300:3])
UINT8 = onnx.TensorProto.UINT8
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
# Each model gives back its input.
MODELS = {
    "as_is": (("n", "h", "w", 3), UINT8, ""),
    "grey": (("n", 1, "h", "w"), UINT8, ""),
    "fixed": (
        ("n", 12, 12, 3),
        UINT8,
        'max_batch_size: 8 input { name: "input" data_type: TYPE_STRING dims: 1 }',
    ),
    "cropped": (("n", 12, 12, 3), UINT8, parameters(image_resize=15)),
    "cubic": (
        ("n", "h", "w", 3),
        UINT8,
        parameters(image_resize=15, image_crop=12, image_interpolation="bicubic"),
    ),
    "uncropped": (("n", "h", "w", 3), UINT8, parameters(image_resize=15)),
    "stretched": (("n", 9, 14, 3), UINT8, parameters(image_resize="9x14")),
    "floats": (
        ("n", 3, 12, 12),
        onnx.TensorProto.FLOAT,
        parameters(image_mean=MEAN, image_std=tuple(STD), image_resize=15),
    ),
}


@pytest.fixture(scope="module")
def served(package, tmp_path_factory, new_state_dir):
    files = {}
    for name, (shape, element, config) in MODELS.items():
        files |= {
            f"{name}/1/model.onnx": echo_file(shape, element),
            f"{name}/config.pbtxt": config + "\n",
        }
    flags = ["--models", write(tmp_path_factory.mktemp("models"), files), REST]
    with Server(package, new_state_dir(), [*flags, "--max-picture-pixels=20000"]) as server:
        yield server


def saved(image, kind="PNG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def turned(kind, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return saved(PHOTO, kind, exif=exif)


def interlaced(image):
    """A PNG in Adam7's seven passes, which Pillow reads but does not write."""
    pixels = np.asarray(image)
    passes = [(0, 8, 0, 8), (0, 8, 4, 8), (4, 8, 0, 4), (0, 4, 2, 4), (2, 4, 0, 2), (0, 2, 1, 2)]
    rows = [row for y, dy, x, dx in [*passes, (1, 2, 0, 1)] for row in pixels[y::dy, x::dx]]
    chunks = [
        b"IHDR" + struct.pack(">II5B", *image.size, 8, 2, 0, 0, 1),
        b"IDAT" + zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows)),
        b"IEND",
    ]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in chunks
    )


def opened(file, mode="RGB"):
    return ImageOps.exif_transpose(Image.open(io.BytesIO(file))).convert(mode)


def resized(image, width, height, interpolation=Image.Resampling.BILINEAR):
    """The width first. Pillow 13 starts with the height if that shrinks far more."""
    return image.resize((width, image.height), interpolation).resize((width, height), interpolation)


def as_torchvision(image, size, crop, interpolation=Image.Resampling.BILINEAR):
    """Resize(size), and then CenterCrop(crop)."""
    image = resized(
        image, *[int(size * side / min(image.size)) for side in image.size], interpolation
    )
    left, top = (round((side - crop) / 2) for side in image.size)
    return np.asarray(image.crop((left, top, left + crop, top + crop)))


def infer(server, name, *files, protocol="grpc"):
    module, client = connect(server, protocol)
    with client:
        return client.infer(name, given(module, np.array(files, object))).as_numpy("output")


def assert_within_a_level(y, expected):
    np.testing.assert_allclose(y.astype(int), expected, atol=1, rtol=0)


FILES = {
    "jpeg": saved(PHOTO, "JPEG"),
    "jpeg 4:4:4": saved(PHOTO, "JPEG", subsampling=0, quality=95),
    "progressive": saved(PHOTO, "JPEG", progressive=True),
    "grey jpeg": saved(PHOTO.convert("L"), "JPEG"),
    "cmyk": saved(PHOTO.convert("CMYK"), "JPEG"),
    "trailing bytes": saved(PHOTO, "JPEG") + b"\r\n",
    **{f"png {mode}": saved(PHOTO.convert(mode)) for mode in ("RGB", "RGBA", "L", "LA", "P", "1")},
    "transparent palette": saved(PHOTO.quantize(13), transparency=3),
    **{f"jpeg turned {n}": turned("JPEG", n) for n in range(2, 9)},
    "interlaced": interlaced(PHOTO),
    "png turned": turned("PNG", 6),
}


@pytest.mark.parametrize("kind", FILES)
def test_a_file_decodes_as_in_pillow(served, kind):
    file = FILES[kind]
    np.testing.assert_array_equal(infer(served, "as_is", file)[0], opened(file))
    np.testing.assert_array_equal(infer(served, "grey", file)[0, 0], opened(file, "L"))


@settings(max_examples=25)
@for_all(st.integers(1, 70), st.integers(1, 70))
def test_resizes_match_torchvision(served, height, width):
    noise = np.random.default_rng(height).integers(0, 256, (height, width, 3), np.uint8)
    image = Image.fromarray(noise)
    for name, expected in {
        "fixed": as_torchvision(image, 12, 12),
        "cropped": as_torchvision(image, 15, 12),
        "cubic": as_torchvision(image, 15, 12, Image.Resampling.BICUBIC),
        "stretched": np.asarray(resized(image, 14, 9)),
    }.items():
        assert_within_a_level(infer(served, name, saved(image))[0], expected)


@pytest.mark.parametrize("kind", FILES)
def test_every_kind_of_file_is_cropped_alike(served, kind):
    expected = as_torchvision(opened(FILES[kind]), 15, 12)
    assert_within_a_level(infer(served, "cropped", FILES[kind])[0], expected)


def test_a_resize_with_no_crop_keeps_the_proportions(served):
    expected = resized(PHOTO, 15 * PHOTO.width // PHOTO.height, 15)
    assert_within_a_level(infer(served, "uncropped", saved(PHOTO))[0], np.asarray(expected))


@pytest.mark.parametrize("protocol", ["grpc", "http"])
def test_pictures_of_any_size_share_a_request(served, protocol):
    files = [FILES["jpeg"], FILES["jpeg turned 6"], saved(PHOTO.resize((20, 90)))]
    pixels = np.stack([as_torchvision(opened(file), 15, 12) for file in files])
    y = infer(served, "floats", *files, protocol=protocol).transpose(0, 2, 3, 1)
    assert_within_a_level(np.round((y * STD + MEAN) * 255), pixels)
    assert np.mean(np.round((y * STD + MEAN) * 255) == pixels) > 0.98


def test_pictures_that_wait_together_keep_their_own_results(served):
    images = [PHOTO.rotate(9 * index).resize((20 + index, 40)) for index in range(32)]
    files = [saved(image) for image in images]
    with triton.InferenceServerClient(served.address) as client:
        assert client.get_model_metadata("fixed").inputs[0].datatype == "BYTES"
        before = served.metric("convd_queued_runs_total")
        batches = served.metric("convd_batch_requests_count")
        results = {}
        with served.frozen_engine():
            for index, file in enumerate(files):
                inputs = given(triton, np.array([[file]], object))
                client.async_infer(
                    "fixed", inputs, lambda result, error, i=index: results.update({i: result})
                )
            wait_until(lambda: served.metric("convd_queued_runs_total") == before + len(files))
        wait_until(lambda: len(results) == len(files))
    # If each size ran by itself, the resizes alone would be as many as the files.
    assert served.metric("convd_batch_requests_count") - batches < len(files)
    for index, image in enumerate(images):
        assert_within_a_level(results[index].as_numpy("output")[0], as_torchvision(image, 12, 12))


@pytest.mark.parametrize(
    ("name", "files", "message"),
    [
        ("cropped", [saved(PHOTO, "GIF")], "INVALID_ARGUMENT.*neither JPEG nor PNG"),
        ("cropped", [FILES["jpeg"], FILES["jpeg"][:900]], "picture 1: the JPEG cannot"),
        ("cropped", [FILES["png RGB"][:900]], "cut short"),
        ("cropped", [saved(Image.new("1", (201, 100)))], "EXHAUSTED.*--max-picture-pixels"),
        ("cropped", [saved(Image.new("1", (1, 5000)))], "resized picture.*--max-picture-pixels"),
        ("as_is", [FILES["jpeg"], FILES["jpeg turned 6"]], "differ in size"),
        ("fixed", [FILES["jpeg"]] * 9, "max_batch_size is 8"),
    ],
    ids=range(7),
)
def test_refusals(served, name, files, message):
    with pytest.raises(InferenceServerException, match=message):
        infer(served, name, *files)
    assert served.metric("convd_queue_requests") == 0


def test_a_picture_from_the_shell(served, convd, tmp_path):
    photo = write(tmp_path, {"photo.jpg": FILES["jpeg"]}) / "photo.jpg"
    y = infer(served, "floats", FILES["jpeg"]).ravel()
    best = np.argsort(-y, kind="stable")[:3].tolist()

    url = f"{served.rest_address}/v2/models/floats/infer?classification=3"
    (output,) = json.loads(peer("curl", "-sS", "--data-binary", f"@{photo}", url))["outputs"]
    assert [int(text.split(":")[1]) for text in output["data"]] == best
    table = convd("run", "floats", photo, "--top", "3", "--server", served.address).stdout
    assert [int(line.split()[2]) for line in table.splitlines()[1:]] == best
    file = {"name": "input", "datatype": "BYTES", "shape": [1]}
    body = {"inputs": [{**file, "data": [base64.b64encode(FILES["jpeg"]).decode()]}]}
    (output,) = rest(served, "/v2/models/floats/infer", body)[1]["outputs"]
    np.testing.assert_array_equal(np.float32(output["data"]), y)

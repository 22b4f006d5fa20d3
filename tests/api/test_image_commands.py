"""`convd convolve` and `convd deconvolve`, on files as other programs write them."""

import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy import ndimage
from skimage.restoration import richardson_lucy

RNG = np.random.default_rng(0)
STACK = RNG.integers(0, 2**16, (5, 37, 41), np.uint16)
GREY = STACK[0]
PHOTO = RNG.integers(0, 256, (37, 41, 3), np.uint8)
KERNEL = RNG.random((3, 5))


@pytest.fixture
def command(convd, server, tmp_path, monkeypatch):
    """Runs in a folder that has k.npy. It expects success, or else an error with these words."""
    monkeypatch.chdir(tmp_path)
    np.save("k.npy", KERNEL)

    def run(line, *words):
        result = convd(*line.split(), "--server", server.address)
        assert (result.returncode != 0) == bool(words), result.stderr
        assert all(word in result.stderr for word in words), result.stderr
        return result

    return run


def assert_close(y, expected):
    assert y.shape == expected.shape
    np.testing.assert_allclose(y, expected, 0, 1e-5 * abs(expected).max())


@pytest.mark.parametrize(
    ("image", "axes", "options"),
    [
        (STACK, (1, 2), {"compression": "zlib", "predictor": True, "rowsperstrip": 8}),
        (STACK, (1, 2), {"bigtiff": True, "byteorder": ">", "tile": (16, 32)}),
        (STACK[:3], (1, 2), {"photometric": "rgb", "planarconfig": "separate"}),
        (PHOTO, (0, 1), {}),
        (GREY.astype(np.int16), (0, 1), {}),
        (GREY.astype(np.float32) / 7, (0, 1), {"compression": "lzma"}),
        (GREY / 7, (0, 1), {}),
        (GREY > 30000, (0, 1), {"photometric": "minisblack"}),
        (STACK[:4].reshape(2, 2, 37, 41), (2, 3), {"imagej": True}),
    ],
)
def test_tiffs(command, image, axes, options):
    tifffile.imwrite("x.tif", image, **options)
    command("convolve x.tif k.npy -o y.tif --compress")
    y = tifffile.imread("y.tif")
    assert y.dtype == (np.float64 if image.dtype == np.float64 else np.float32)
    assert_close(y, ndimage.convolve(image.astype(float), KERNEL, axes=axes))


@pytest.mark.parametrize(
    ("name", "picture", "options"),
    [
        ("x.png", GREY, {}),
        ("x.png", np.dstack([PHOTO, np.full(GREY.shape, 255, np.uint8)]), {}),
        ("x.jpg", PHOTO, {}),
        ("x.tif", PHOTO, {"compression": "tiff_lzw"}),
    ],
)
def test_a_png_keeps_the_pictures_type(command, name, picture, options):
    Image.fromarray(picture).save(name, **options)
    command(f"convolve {name} gaussian:1.5 -o y.png")
    x = np.asarray(Image.open(name).convert("RGB")) if picture.ndim == 3 else picture
    y = np.asarray(Image.open("y.png"))
    assert y.dtype == x.dtype
    assert abs(y - ndimage.gaussian_filter(x.astype(float), 1.5, axes=(0, 1))).max() < 0.52


def test_a_volume_with_options(command):
    np.save("x.npy", np.asfortranarray(STACK))
    result = command("convolve x.npy gaussian:0.5,0,2 -o y.npy --boundary wrap --progress")
    assert "100%" in result.stderr
    expected = ndimage.gaussian_filter(STACK.astype(float), (0.5, 0, 2), mode="wrap")
    assert_close(np.load("y.npy"), expected)
    command("convolve x.npy k.npy -o y.npy --axes 0,2 --mode valid --correlate --normalize")
    expected = ndimage.correlate(STACK.astype(float), KERNEL / KERNEL.sum(), axes=(0, 2))
    assert_close(np.load("y.npy"), expected[1:-1, :, 2:-2])


def test_deconvolve(command):
    psf = RNG.integers(1, 999, (5, 3, 5), np.uint16)
    tifffile.imwrite("x.tif", STACK)
    tifffile.imwrite("psf.tif", psf, photometric="minisblack")
    command("deconvolve x.tif psf.tif -o y.tif --iterations 4")
    expected = richardson_lucy(STACK.astype(float), psf / psf.sum(), 4, clip=False)
    assert_close(tifffile.imread("y.tif"), expected)


def test_nothing_is_clipped_in_silence(command, tmp_path):
    Image.fromarray(np.uint8([[10, 200]])).save("x.png")
    np.save("two.npy", [[2]])
    (tmp_path / "y.png").write_text("kept")
    command("convolve x.png two.npy -o y.png", "1 values", "20 to 400", "--clip")
    assert (tmp_path / "y.png").read_text() == "kept" and not list(tmp_path.glob("*.part"))
    command("convolve x.png two.npy -o y.png --clip")
    assert np.asarray(Image.open("y.png")).tolist() == [[20, 255]]
    command("convolve x.png two.npy -o y.png --dtype uint16")
    assert np.asarray(Image.open("y.png")).tolist() == [[20, 400]]


def test_refusals_name_their_cause(command, tmp_path):
    tifffile.imwrite("stack.tif", STACK, compression="zlib")
    (tmp_path / "cut.tif").write_bytes((tmp_path / "stack.tif").read_bytes()[:9000])
    tifffile.imwrite("mixed.tif", STACK[:4].reshape(2, 2, 37, 41), imagej=True)
    with tifffile.TiffWriter("uneven.tif") as file:
        file.write(GREY)
        file.write(GREY[1:])
    Image.fromarray(PHOTO).quantize().save("palette.tif")
    Image.fromarray(PHOTO).save("photo.png")
    Image.fromarray(np.dstack([PHOTO, PHOTO[..., 0]])).save("clear.png")
    np.save("photo.npy", PHOTO)
    (tmp_path / "text.tif").write_text("not a picture")
    for line, *words in [
        ("absent.tif k.npy -o y.tif", "absent.tif", "No such file"),
        ("text.tif k.npy -o y.tif", "not a TIFF"),
        ("cut.tif k.npy -o y.tif", "cut.tif", "libtiff"),
        ("uneven.tif k.npy -o y.tif", "page 2 differs"),
        ("palette.tif k.npy -o y.tif", "palette"),
        ("clear.png k.npy -o y.png", "translucent"),
        ("mixed.tif gaussian:1,1,1 -o y.tif", "mix channels"),
        ("photo.npy k.npy -o y.npy", "--axes"),
        ("photo.png photo.png -o y.png", "must be grey"),
        ("photo.png gaussian:wide -o y.png", "wide", "gaussian:2.5"),
        ("photo.png gaussian:1e9 -o y.png", "at most"),
        ("photo.png k.npy -o y.jpg", ".tif, .tiff, .png or .npy"),
        ("photo.png k.npy -o absent/y.tif", "folder"),
        ("stack.tif k.npy -o y.png", "one grey or RGB picture"),
    ]:
        command(f"convolve {line}", *words)

"""`Client.convolve` and `Client.correlate`, against SciPy."""

import mmap
import os
import re
import runpy
import tracemalloc

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy import ndimage, signal

from convd import _aliasing, _tensors
from harness import FULL, ROOT, Code, refused
from reference import normal

MODES = ["full", "same", "valid"]
BOUNDARIES = ["constant", "reflect", "mirror", "nearest", "wrap"]
NUMPY_NAMES = {"reflect": "symmetric", "mirror": "reflect", "nearest": "edge"}


def assert_matches(y, expected):
    """By the cell, so that a seam would show."""
    assert (y.shape, y.dtype) == (expected.shape, np.float32)
    np.testing.assert_allclose(y, expected, rtol=0, atol=1e-5 * np.nanmax(abs(expected)) + 1e-6)


@st.composite
def cases(draw):
    """An image, a kernel, and a tile or None."""
    # Each shape of kernel costs compiles. Between them, sizes are odd and even.
    taps = draw(st.sampled_from([(4,), (3,), (5, 4), (2, 3), (2, 3, 4)]))
    sizes, tile = (draw(st.tuples(*[st.integers(*span)] * len(taps))) for span in [(1, 12), (3, 7)])
    return normal(*sizes), normal(*taps, seed=1), draw(st.sampled_from([None, tile]))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", ["convolve", "correlate"])
@settings(max_examples=15)
@given(case=cases())
@example(case=(normal(2, 3), normal(5, 4), 2))
def test_matches_scipy_signal(each_backend, name, mode, case):
    x, kernel, tile = case
    try:
        expected = getattr(signal, name)(x.astype(float), kernel.astype(float), mode, "direct")
    except ValueError:
        with refused(Code.INVALID_ARGUMENT, "at least as large"):
            getattr(each_backend, name)(x, kernel, mode)
    else:
        assert_matches(getattr(each_backend, name)(x, kernel, mode, tile=tile), expected)


@pytest.mark.parametrize("boundary", BOUNDARIES)
@settings(max_examples=15)
@given(case=cases())
def test_matches_scipy_ndimage(each_backend, boundary, case):
    x, kernel, tile = case
    exact, options = x.astype(float), {"boundary": boundary, "tile": tile}
    expected = ndimage.correlate(exact, kernel, mode=boundary)
    assert_matches(each_backend.correlate(x, kernel, "same", **options), expected)
    # ndimage.convolve centres an even kernel one cell from where signal.convolve does.
    origin = [size % 2 - 1 for size in kernel.shape]
    expected = ndimage.convolve(exact, kernel, mode=boundary, origin=origin)
    assert_matches(each_backend.convolve(x, kernel, "same", **options), expected)
    widths = [(size - 1, size - 1) for size in kernel.shape]
    padded = np.pad(exact, widths, NUMPY_NAMES.get(boundary, boundary))
    expected = signal.convolve(padded, kernel, "valid", "direct")
    assert_matches(each_backend.convolve(x, kernel, **options), expected)
    assert_matches(each_backend.convolve(padded, kernel, "valid", dtype="f4", **options), expected)


@pytest.mark.parametrize(
    ("shape", "axes"),
    [((9, 8, 3), (0, 1)), ((5, 9, 8), (-2, -1)), ((1, 9, 8), (2, 1)), ((2, 9, 3, 8), (3, 1))],
)
def test_stacks_and_colour_images(client, shape, axes):
    x, kernel = normal(*shape), normal(3, 4)
    spread = np.moveaxis(kernel.reshape(3, 4, *[1] * (x.ndim - 2)), (0, 1), sorted(axes))
    expected = signal.convolve(x.astype(float), spread, "same")
    assert_matches(client.convolve(x, kernel, "same", axes=axes), expected)
    assert_matches(client.convolve(x, spread, "same", axes=axes, tile=4), expected)
    expected = ndimage.correlate(x.astype(float), kernel, mode="constant", axes=axes)
    assert_matches(client.correlate(x, kernel, "same", axes=axes), expected)


@pytest.mark.parametrize("dtype", ["?", "u1", "i1", "u2", ">i2", "i4", "u4", "i8", "f2", ">f4"])
def test_types_give_unclipped_float32(each_backend, dtype):
    x = np.random.default_rng(0).integers(-30000, 30000, (7, 9)).astype(dtype)
    kernel = 100 * normal(3, 4).astype(np.float64)
    if dtype == "u4":
        x //= 256  # Negative values have wrapped to integers that float32 cannot hold.
    assert_matches(each_backend.convolve(x, kernel), signal.convolve(x.astype(float), kernel))


@pytest.mark.parametrize("dtype", ["u4", ">i4", "i8", "u8"])
def test_integers_are_never_rounded_in_silence(client, dtype):
    x, out = np.array([16777217, 16777216], dtype), np.float32([7])
    with refused(Code.INVALID_ARGUMENT, "image", "16777217", "dtype=np.float32"):
        client.convolve(x, [1, -1], "valid", out=out)
    assert out == 7
    with refused(Code.INVALID_ARGUMENT, "kernel", "16777217", "dtype=np.float32"):
        client.convolve([1, -1], x, "valid")
    assert client.convolve(x, [1, -1], "valid", dtype=np.float32) == 0
    assert client.convolve(np.array([16777218, 16777216], dtype), [1, -1], "valid") == -2


@given(st.data(), st.sampled_from(["i4", ">u4", "i8", "u8"]), st.integers(0, 40))
def test_only_the_integers_that_float32_rounds_are_found(data, dtype, zero_bits):
    limits = np.iinfo(np.dtype(dtype))
    value = data.draw(
        st.integers(limits.min, limits.max) | st.sampled_from([limits.min, limits.max])
    )
    value = max(value >> zero_bits << zero_bits, limits.min)
    x = np.zeros((300, 600), dtype)[::-1, ::2]
    x[data.draw(st.integers(0, 299)), 7] = value
    assert _tensors.find_rounded_integer(x) == (None if int(np.float32(value)) == value else value)


@pytest.mark.parametrize("name", ["convolve", "correlate"])
@pytest.mark.parametrize(
    ("shape", "taps"), [((50,), (4,)), ((40, 40), (3, 3)), ((90, 90), (33, 31))]
)
def test_method_chooses_the_algorithm(client, name, shape, taps):
    """Sums of small integers are exact, and a transform's are not."""
    rng = np.random.default_rng(0)
    x, kernel = (rng.integers(-9, 10, size).astype(np.float32) for size in (shape, taps))
    expected = getattr(signal, name)(x.astype(float), kernel.astype(float), "same", "direct")
    direct, fft = (getattr(client, name)(x, kernel, "same", method=m) for m in ("direct", "fft"))
    np.testing.assert_array_equal(direct, expected)
    assert_matches(fft, expected)
    assert (fft != expected).any()


def test_out_must_not_be_another_map_of_the_image(client, tmp_path):
    path, link, pair = tmp_path / "pair.npy", tmp_path / "link.npy", normal(2, 40, 40)
    np.save(path, pair)
    os.link(path, link)
    image = np.load(path, mmap_mode="r")[0]
    with path.open("r+b") as file:
        raw = np.frombuffer(mmap.mmap(file.fileno(), 0), np.float32)[-pair.size :]
    for out in (np.load(link, mmap_mode="r+")[0].T, raw.reshape(80, 40)[39:79]):
        with refused(Code.INVALID_ARGUMENT, "overlaps"):
            client.convolve(image, KERNEL, "same", out=out, tile=16)
    np.testing.assert_array_equal(np.load(path), pair)
    # A private copy, and another part of the file, are apart from the image.
    for out in (np.load(path, mmap_mode="c")[0], np.load(path, mmap_mode="r+")[1]):
        client.convolve(image, KERNEL, "same", out=out, tile=16)
        assert_matches(np.asarray(out), signal.convolve(pair[0].astype(float), KERNEL, "same"))


@pytest.mark.parametrize("maps_are_listed", [True, False], ids=["Linux", "elsewhere"])
@given(st.slices(3000), st.slices(3000), st.sampled_from([0, 1, 1500]))
def test_two_maps_overlap_where_one_would(tmp_path_factory, maps_are_listed, read, written, skip):
    path = tmp_path_factory.getbasetemp() / "floats"
    whole = np.memmap(path, np.float32, "w+", shape=3000)
    image = np.memmap(path, np.float32, "r")[read]
    out = np.memmap(path, np.float32, "r+", offset=4 * skip)[written]
    with pytest.MonkeyPatch.context() as patch:
        if not maps_are_listed:
            patch.setattr(_aliasing, "_file_position", _aliasing._memmap_position)
        expected = np.shares_memory(whole[skip:][written], whole[read])
        assert _aliasing.writes_reach(out, image) == expected


def documented_richardson_lucy(client, frame, psf):
    section = (ROOT / "docs/convolve.md").read_text().partition("Richardson-Lucy")[2]
    names = {"np": np, "client": client, "frame": frame, "psf": psf}
    exec(re.search(r"```python\n(.*?)```", section, re.DOTALL)[1], names)
    return names["estimate"]


def example_richardson_lucy(client, frame, psf):
    example = runpy.run_path(ROOT / "examples/deconvolve.py")
    return example["richardson_lucy"](client, frame, psf, 40)


@pytest.mark.parametrize("deconvolve", [documented_richardson_lucy, example_richardson_lucy])
def test_richardson_lucy_takes_any_scale_and_type(client, deconvolve):
    psf = np.outer([1, 2, 1], [1, 2, 1]) / 16
    for level in (np.float32(0.5), np.float64(1e-9), np.uint16(1000)):
        frame = np.full((12, 12), level)
        np.testing.assert_allclose(deconvolve(client, frame, psf), frame, rtol=1e-4)
    star = np.zeros((12, 12))
    star[5, 6] = 0.25
    frame = signal.convolve(star, psf, "same", "direct")
    frame[0, 0] = -0.001  # As after subtracting a dark frame.
    np.testing.assert_allclose(deconvolve(client, frame, psf), star, atol=1e-3)


def test_a_kernel_is_sent_and_prepared_once(server):
    x, kernel = normal(40, 40), normal(5, 5, seed=7)

    def work():
        uploads = server.metric("convd_requests_total", method="CreateModel")
        return uploads, server.device().counters.preparations

    cold = work()
    server.client.convolve(x, kernel, tile=16)
    warm = work()
    server.client.convolve(-x, kernel.copy(), tile=16)
    assert work() == warm
    assert min(np.subtract(warm, cold)) > 0


def test_nan_spoils_only_its_own_windows(client):
    x, kernel = normal(150, 170), normal(33, 31)
    spoiled = np.zeros(x.shape)
    spoiled[[0, 70, 149], [5, 84, 100]] = 1
    expected = signal.convolve(x.astype(float), kernel, "same")
    expected[signal.convolve(spoiled, np.ones(kernel.shape), "same") > 0.5] = np.nan
    x[spoiled > 0] = np.nan
    assert_matches(client.convolve(x, kernel, "same", tile=90), expected)


def test_tiles_shrink_to_fit_the_server(start):
    server = start("--max-message-bytes=16KiB", "--max-queue-requests=2")
    x, kernel = normal(200, 150), normal(3, 4)
    assert_matches(server.client.convolve(x, kernel), signal.convolve(x.astype(float), kernel))


def test_a_mapped_mosaic_streams_in_bounded_memory(client, tmp_path, capsys):
    side, taps = (24_000, 129) if FULL else (3000, 3)
    x, out = (np.memmap(tmp_path / name, np.float32, "w+", shape=(side, side)) for name in "xy")
    rows, columns = normal(2, side)
    for y in range(side):
        x[y] = rows[y] * columns
    down, across = normal(2, taps)
    client.convolve(x[:512, :512], np.outer(down, across), tile=256)  # What is done only once.
    tracemalloc.start()
    options = {"out": out, "tile": None if FULL else 256, "progress": True}
    assert client.convolve(x, np.outer(down, across), "same", **options) is out
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 4
    assert "100%" in capsys.readouterr().err
    # Both are separable, and so is the result.
    rows, columns = (np.convolve(*p, "same") for p in [(rows, down), (columns, across)])
    worst = max(abs(out[y] - rows[y] * columns).max() for y in range(side))
    assert worst < 1e-5 * abs(rows).max() * abs(columns).max()


X, KERNEL = normal(6, 7), normal(2, 3)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"image": X.astype(float)}, ["float64", "dtype=np.float32"]),
        ({"dtype": np.float16}, ["only be float32"]),
        ({"image": X.astype(complex)}, ["complex128"]),
        ({"image": normal(6, 7, 3)}, ["(6, 7, 3)", "axes=(0, 1)"]),
        ({"image": X[:0]}, ["empty"]),
        ({"axes": (0, -2)}, ["distinct"]),
        ({"axes": 1}, ["size 1 outside"]),
        ({"mode": "reflect"}, ["mode", "full, same, valid"]),
        ({"method": "winograd"}, ["method", "auto, direct, fft"]),
        ({"boundary": "symm"}, ["boundary", "reflect"]),
        ({"out": np.empty((6, 7), np.float32)}, ["(7, 9)"]),
        ({"out": np.empty((7, 9), np.uint16)}, ["floats"]),
        ({"out": X, "mode": "same"}, ["overlaps"]),
        ({"tile": 0}, ["tile"]),
    ],
)
def test_bad_arguments_name_their_fault(client, options, words):
    with refused(Code.INVALID_ARGUMENT, *words):
        client.convolve(**{"image": X, "kernel": KERNEL, **options})


def test_the_order_of_axes_does_not_turn_the_kernel(client):
    image, kernel = normal(6, 7), normal(2, 3)
    assert_matches(client.convolve(image, kernel, axes=(1, 0)), signal.convolve(image, kernel))


def test_a_kernel_must_be_finite(client):
    with refused(Code.INVALID_ARGUMENT, "kernel", "NaN"):
        client.convolve(normal(4), [1, np.nan, 1])

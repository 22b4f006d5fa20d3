"""`Client.convolve` and `Client.correlate`, against SciPy."""

import mmap
import os
import tracemalloc

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy import ndimage, signal

import convd
from convd import _aliasing
from convd.v1 import service_pb2 as api
from harness import FULL, Code, floats, refused, tensor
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
    taps = draw(st.lists(st.integers(2, 5), min_size=1, max_size=3))
    sizes, tile = (draw(st.tuples(*[st.integers(*span)] * len(taps))) for span in [(1, 14), (3, 7)])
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


@pytest.mark.parametrize("dtype", ["?", "u1", "i1", "u2", ">i2", "f2", ">f4"])
def test_types_give_unclipped_float32(each_backend, dtype):
    x = np.random.default_rng(0).integers(-30000, 30000, (7, 9)).astype(dtype)
    kernel = 100 * normal(3, 4).astype(np.float64)
    assert_matches(each_backend.convolve(x, kernel), signal.convolve(x.astype(float), kernel))


@pytest.mark.parametrize("dtype", ["u4", ">i4", "i8", "u8", "f8"])
def test_wide_types_go_through_float64(each_backend, dtype):
    x = np.array([16777217, 16777216], dtype)
    assert each_backend.convolve(x, [1, -1], "valid", dtype=np.float32) == 0
    calls = [lambda: each_backend.convolve(x, [1, -1], "valid")]
    if dtype != "f8":
        calls.append(lambda: each_backend.convolve(np.int8([1, -1]), x, "valid"))
    for call in calls:
        if each_backend.devices()[0].backend == "gles":
            with refused(Code.INVALID_ARGUMENT, "no float64", "dtype=np.float32"):
                call()
        else:
            assert (call().dtype, call()) == (np.float64, -1)


def test_long_doubles_are_rounded_on_request(client):
    x = np.longdouble([1, 2])
    assert client.convolve(x, x, dtype=np.float32).tolist() == [1, 4, 4]


@given(st.lists(st.floats() | st.floats(-1e3, 1e3), min_size=8, max_size=8))
def test_the_device_rounds_float64_as_numpy_does(client, values):
    with np.errstate(over="ignore"):
        expected = np.float32(values)
    expected[np.abs(values) < np.finfo(np.float32).tiny] = 0
    np.testing.assert_array_equal(client.convolve(values, [1], dtype=np.float32), expected)


@pytest.mark.parametrize(
    ("shape", "taps"), [((30_000,), (9_000,)), ((150, 140), (25, 25)), ((20, 21, 22), (3, 4, 5))]
)
def test_the_fft_in_float64(client, shape, taps):
    """The first kernel is too long for one tile. Sums of small integers are exact."""
    rng = np.random.default_rng(0)
    x, kernel = (rng.integers(-9, 10, size).astype(float) for size in (shape, taps))
    expected = signal.fftconvolve(x, kernel).round()
    y = client.convolve(x, kernel, method="fft")
    assert 0 < np.linalg.norm(y - expected) < 1e-14 * np.linalg.norm(expected)


@settings(max_examples=40)
@given(cases(), st.booleans(), st.booleans(), st.sampled_from(MODES[:2]))
def test_complex_numbers(each_backend, case, complex_image, complex_kernel, mode):
    x, kernel, tile = case
    x = x + 1j * np.flip(x) if complex_image or not complex_kernel else x
    kernel = kernel - 2j * np.flip(kernel) if complex_kernel else kernel
    for name in ("convolve", "correlate"):
        y = getattr(each_backend, name)(x, kernel, mode, tile=tile)
        expected = getattr(signal, name)(x.astype(complex), kernel, mode, "direct")
        assert y.dtype == np.complex64
        assert_matches(y.view(np.float32), np.ascontiguousarray(expected).view(float))


@settings(max_examples=40)
@given(cases(), st.sampled_from(BOUNDARIES), st.data())
def test_cval_and_origin(each_backend, case, boundary, data):
    x, kernel, tile = case
    x = (50 * x).astype(np.int16)
    origin = [data.draw(st.integers(-(k // 2), (k - 1) // 2)) for k in kernel.shape]
    options = {"cval": 0.5, "origin": origin}
    y = each_backend.correlate(x, kernel, "same", boundary, tile=tile, **options)
    assert_matches(y, ndimage.correlate(x.astype(float), kernel, mode=boundary, **options))


@pytest.mark.parametrize(
    ("shape", "taps", "axes"),
    [
        ((9, 8, 3), (3, 4, 3), (0, 1)),
        ((4, 9, 8), (4, 3, 4), (1, 2)),
        ((9, 8), (5, 3, 4), None),
        ((2, 1, 9, 8), (1, 5, 3, 4), (2, 3)),
        ((3, 150, 140), (3, 33, 31), (1, 2)),
    ],
    ids=["each colour", "each slice", "bank", "stack and bank", "as layers"],
)
def test_a_kernel_for_each_slice_and_banks(client, shape, taps, axes):
    x, kernel = normal(*shape), normal(*taps, seed=1)
    wide = x.reshape((1,) * (kernel.ndim - x.ndim) + shape).astype(float)
    expected = signal.fftconvolve(wide, kernel, axes=axes or (-2, -1))
    for tile in (None, 4) if x.size < 1000 else (None,):
        assert_matches(client.convolve(x, kernel, axes=axes, tile=tile), expected)


@pytest.mark.parametrize("boundary", ["constant", "mirror"])
@pytest.mark.parametrize(("shape", "taps"), [((20, 21, 22), (5, 7, 6)), ((1000, 1100), (21, 21))])
def test_a_separable_kernel(client, shape, taps, boundary):
    """The second problem is large enough to run as layers."""
    x, lines = normal(*shape), [normal(k, seed=axis).astype(float) for axis, k in enumerate(taps)]
    expected, kernel = x.astype(float), np.ones(())
    for axis, line in enumerate(lines):
        expected = ndimage.correlate1d(expected, line, axis, mode=boundary)
        kernel = np.multiply.outer(kernel, line)
    assert_matches(client.correlate(x, kernel, "same", boundary), expected)


@pytest.mark.parametrize(("dent", "passes"), [(0, 2), (1e-5, 1)])
def test_only_a_separable_kernel_runs_as_passes(client, dent, passes):
    kernel = np.outer(np.arange(1, 10), np.arange(3, 12)) / 7
    kernel[2, 3] *= 1 + dent
    graph = convd.Graph()
    model = client.create_model(graph, graph.convolve(graph.input(), kernel))
    regions = model.explain((20, 20)).regions
    assert [r.candidates[0].algorithm for r in regions].count("correlate") == passes


def test_a_graph_convolves(each_backend):
    x, kernel = normal(2, 9, 8), normal(3, 4, seed=1)
    graph = convd.Graph()
    blurred = graph.convolve(2 * graph.input(), kernel, "same", "wrap")
    y = graph.convolve(blurred * blurred, kernel, "valid", axes=(-3, -1), correlate=True) + 1
    blurred = ndimage.convolve(2.0 * x, kernel[None], mode="wrap", origin=(0, 0, -1))
    tall = np.concatenate([blurred**2] * 2)
    expected = signal.correlate(tall.astype(float), kernel[:, None], "valid") + 1
    assert_matches(each_backend.create_model(graph, y)(np.concatenate([x, x])), expected)


def test_the_rpc_convolves_an_image_that_has_data(server):
    request = api.ConvolveRequest(
        image=tensor(np.uint8([1, 2, 3])),
        filters=[{"kernel": tensor(np.float32([1, 10])), "boundary": "BOUNDARY_WRAP"}],
    )
    reply = server.rpc("Convolve")(request)
    assert floats(reply.output).tolist() == [31, 12, 23, 31]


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


def test_a_kernel_is_sent_and_prepared_once(server):
    x, kernel = normal(150, 170), normal(33, 31, seed=7)

    def work():
        uploads = server.metric("convd_requests_total", method="Convolve")
        return uploads, server.device().counters.preparations

    cold = work()
    server.client.convolve(x, kernel, "same", tile=90)
    warm = work()
    server.client.convolve(-x, kernel.copy(), "same", tile=90)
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
        ({"dtype": np.float16}, ["only be float32"]),
        ({"image": X.astype(object)}, ["image", "object"]),
        ({"image": X.astype(np.longdouble)}, ["image", "float128"]),
        ({"image": normal(3, 3, 3, 3), "kernel": normal(2, 2, 2, 2)}, ["1 to 3 axes"]),
        ({"cval": 1j}, ["cval is complex"]),
        ({"cval": "white"}, ["cval", "one number"]),
        ({"origin": 1}, ["origin", '"same"']),
        ({"origin": 2, "mode": "same"}, ["origin is 2", "outside"]),
        ({"nan": "fill"}, ["propagate, interpolate"]),
        ({"nan": "interpolate", "kernel": [[1, -1]]}, ["sums to about 0"]),
        ({"image": normal(6, 7, 3)}, ["3 axes", "axes=(0, 1)"]),
        ({"image": X[:0]}, ["empty"]),
        ({"axes": (0, -2)}, ["distinct"]),
        ({"axes": 1}, ["6 slices", "kernel 2"]),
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

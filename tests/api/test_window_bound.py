"""Each output is as accurate as its own window, whichever plan `auto` has reached."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

from harness import Server, wait_until

FILL = 9.97e36  # NetCDF's.
# An image's shape and a kernel's. The large kernels go through the FFT.
SIZES = {
    "line": ((3000,), (201,)),
    "small_kernel": ((40, 44), (3, 3)),
    "image": ((70, 90), (15, 15)),
    "volume": ((14, 30, 30), (7, 9, 9)),
}


def assert_within_window_bound(y, x, w):
    """`y` is the valid correlation of `x` with `w`."""
    windows = sliding_window_view(x.astype(np.float64), w.shape)
    expected = np.tensordot(windows, w.astype(np.float64), w.ndim)
    brightest = np.abs(windows).max(axis=tuple(range(-w.ndim, 0)))
    underflow = 1e-36 * (brightest > 0)
    assert (np.abs(y - expected) <= 1e-4 * np.abs(w).sum() * brightest + underflow).all()


def box(size):
    return np.full((size, size), 1 / size**2, np.float32)


def ones_with(value, size):
    image = np.ones((size, size), np.float32)
    image[size // 2, size // 2] = value
    return image


def frame(kind, shape, rng):
    """A noisy background, and parts that are up to 10^8 times as bright."""
    bright = 10 ** rng.uniform(2, 8)
    x = rng.uniform(0.5, 1.5, shape)
    axis = rng.integers(len(shape))
    past = np.indices(shape)[axis] - rng.integers(shape[axis])
    few = rng.choice(x.size, 3)
    if kind == "step":
        x[past >= 0] *= bright
    elif kind == "decay":
        x *= bright * np.exp(-rng.uniform(0.1, 1) * np.abs(past))
    elif kind == "mask":
        x[...] = 0
        x.flat[few] = 1
    else:
        x.flat[few] = FILL if kind == "fill" else bright
    return x.astype(np.float32)


@pytest.mark.parametrize("size", SIZES)
def test_every_kind_of_frame_before_and_after_tuning(each_backend, size):
    shape, taps = SIZES[size]
    w = np.random.default_rng(0).uniform(-0.2, 1, taps).astype(np.float32) / np.prod(taps)
    model = each_backend.conv(w.astype(np.float32)[None, None])

    @settings(max_examples=15)
    @given(st.sampled_from(["outliers", "fill", "step", "decay", "mask"]), st.integers(0, 2**32))
    def holds(kind, seed):
        x = frame(kind, shape, np.random.default_rng(seed))
        assert_within_window_bound(model(x[None, None])[0, 0], x, w.astype(np.float32))

    holds()
    model.tune(np.zeros((1, 1, *shape), np.float32))
    assert model.explain((1, 1, *shape)).candidates[0].measured_us > 0
    holds()


def test_a_bright_pixel_leaves_the_background_alone(each_backend):
    x = ones_with(1e8, 128)
    assert_within_window_bound(each_backend.correlate(x, box(7), "valid"), x, box(7))


def test_a_fill_value_spoils_only_its_windows(each_backend):
    line = np.exp(-(np.arange(-7, 8) ** 2) / 18)
    gaussian = np.outer(line, line) / line.sum() ** 2
    y = each_backend.convolve(ones_with(FILL, 128), gaussian, "same", "reflect")
    assert (np.abs(y - 1) > 1e-4).sum() == 225


def test_a_mask_gives_exact_zeros(each_backend):
    y = each_backend.convolve(ones_with(2, 64) > 1, box(15), "same")
    assert ((y > 0).sum(), (y == 0).sum()) == (225, 64 * 64 - 225)


def test_a_call_stays_right_as_its_plan_improves(package, state_dir):
    x = ones_with(1e8, 96)
    with Server(package, state_dir, idle_tuning=True) as server:
        model = server.client.conv(box(3)[None, None])
        for _ in range(45):
            assert_within_window_bound(model(x[None, None])[0, 0], x, box(3))
        wait_until(lambda: server.device().counters.tunings > 0)
        assert_within_window_bound(model(x[None, None])[0, 0], x, box(3))


@pytest.mark.parametrize("kind", ["outliers", "fill", "step", "decay", "mask"])
def test_float64_keeps_both_bounds(client, kind):
    """The problem is large enough for the FFT."""
    rng = np.random.default_rng(1)
    x = frame(kind, (200, 210), rng) * rng.uniform(1, 2, (200, 210))
    w = rng.uniform(-0.2, 1, (25, 25))
    windows = sliding_window_view(x.astype(np.longdouble), w.shape)[::5]
    expected = np.einsum("yxvu,vu->yx", windows, w.astype(np.longdouble))
    error = client.correlate(x, w, "valid")[::5] - expected
    brightest = sliding_window_view(np.abs(x), w.shape)[::5].max(axis=(2, 3))
    assert (np.abs(error) <= 1e-12 * np.abs(w).sum() * brightest).all()
    assert np.linalg.norm(error) <= 1e-13 * np.linalg.norm(expected)

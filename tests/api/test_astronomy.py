"""NaN interpolation against astropy, and Richardson-Lucy against scikit-image."""

import warnings

import astropy.convolution
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from skimage.restoration import richardson_lucy

import convd
from harness import Code, refused

ASTROPY_BOUNDARIES = {"constant": "fill", "nearest": "extend", "wrap": "wrap"}


def uniform(*shape, seed=0):
    return np.random.default_rng(seed).uniform(0.1, 2, shape)


def by_astropy(x, kernel, boundary, cval=0.0):
    with warnings.catch_warnings(action="ignore"):  # It warns of the gaps that remain.
        return astropy.convolution.convolve(
            x, kernel, ASTROPY_BOUNDARIES[boundary], cval, normalize_kernel=False
        )


@settings(max_examples=40)
@given(
    st.sampled_from([((30,), (5,)), ((14, 15), (3, 5)), ((7, 8, 9), (3, 3, 3))]),
    st.sampled_from(list(ASTROPY_BOUNDARIES)),
    st.sampled_from([0.0, 1.5, np.nan]),
    st.sampled_from([0.1, 0.8]),
    st.sampled_from(["f4", "f8"]),
    st.sampled_from([None, 4]),
)
def test_nan_is_interpolated_as_by_astropy(client, sizes, boundary, cval, share, dtype, tile):
    x, kernel = uniform(*sizes[0]).astype(dtype), uniform(*sizes[1], seed=1)
    x[np.random.default_rng(2).random(x.shape) < share] = np.nan
    y = client.convolve(x, kernel, "same", boundary, cval=cval, nan="interpolate", tile=tile)
    expected = by_astropy(x.astype(float), kernel, boundary, cval)
    np.testing.assert_allclose(y, expected, rtol=1e-5 if dtype == "f4" else 1e-13)


def test_a_wide_gap_is_filled_from_the_kernels_tails(client):
    x, kernel = uniform(150, 170).astype("f4"), astropy.convolution.Gaussian2DKernel(4, 3, 0.5)
    x[50:85, 60:95] = np.nan
    y = client.convolve(x, kernel, "same", nan="interpolate")
    assert 0 < np.isnan(y).sum() < 20
    np.testing.assert_allclose(y, by_astropy(x.astype(float), kernel, "constant"), rtol=1e-5)


@pytest.mark.parametrize("dtype", ["u2", "i4", "f4"])
def test_masked_values_are_interpolated(client, dtype):
    x, kernel = np.ma.masked_greater((100 * uniform(12, 13)).astype(dtype), 150), uniform(3, 3)
    y = client.convolve(x, kernel, "same", "wrap", tile=5)
    np.testing.assert_allclose(y, by_astropy(x, kernel, "wrap"), rtol=1e-5)


@pytest.mark.parametrize(("dtype", "tolerance"), [("f4", 1e-4), ("f8", 1e-11)])
@pytest.mark.parametrize(
    ("shape", "psf"),
    [
        ((30, 33), uniform(5, 4)),
        ((9, 12, 11), uniform(3, 5, 3)),
        ((30, 33), np.outer(uniform(8), uniform(9))),
        ((200, 210), uniform(25, 25)),
    ],
    ids=["image", "volume", "separable", "large"],
)
def test_richardson_lucy_agrees_with_scikit_image(client, shape, psf, dtype, tolerance):
    frame, psf = (100 * uniform(*shape, seed=3) ** 4).astype(dtype), psf / psf.sum()
    y = client.richardson_lucy(frame, psf, iterations=8)
    assert y.dtype == dtype
    expected = richardson_lucy(frame.astype(float), psf, 8, clip=False)
    np.testing.assert_allclose(y, expected, rtol=tolerance)


def test_richardson_lucy_of_a_colour_image_in_slabs(each_backend):
    frame, psf = (100 * uniform(40, 44, 3)).astype(np.uint8), uniform(3, 3)
    expected = np.full(frame.shape, 0.5)
    for _ in range(3):
        ratio = frame / ndimage.convolve(expected, psf, axes=(0, 1))
        expected *= ndimage.correlate(ratio, psf, axes=(0, 1))
    y = each_backend.richardson_lucy(frame, psf, 3, "reflect", axes=(0, 1), tile=15)
    np.testing.assert_allclose(y, expected, rtol=1e-5)


@pytest.mark.parametrize("iterations", [0, 1001])
def test_the_iterations_have_a_range(client, iterations):
    with refused(Code.INVALID_ARGUMENT, f"iterations is {iterations}"):
        client.richardson_lucy(uniform(4, 4), uniform(3, 3), iterations)


def test_a_graph_of_too_many_rounds_is_refused_before_it_is_planned(client):
    graph = convd.Graph()
    y = graph.input()
    for _ in range(20):
        y = graph.operator("convolve", y, np.ones(3, np.float32), mode="same", iterations=1000)
    with refused(Code.RESOURCE_EXHAUSTED, "more than 65536 steps"):
        client.create_model(graph, y)(np.ones(9, np.float32))

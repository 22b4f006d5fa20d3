"""`Client.signal` and `Client.ndimage`, against SciPy and by its own tests."""

import inspect
import os
import re
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage, signal

import scipy_suite
from harness import FULL, PATIENCE, ROOT, Code, refused
from reference import normal

INTEGERS = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"]
MODES = st.sampled_from(["constant", "reflect", "mirror", "nearest", "wrap"])
SHAPES = st.tuples(st.integers(1, 9), st.integers(1, 9))
# What SciPy's own tests ask and we do not do: see docs/scipy.md.
KNOWN_FAILURES = re.compile(r"longdtype|fft_nan|gauss03|modes_sequentially|filter_float16")


def assert_same(y, expected, tolerance=1e-12):
    assert (y.shape, y.dtype) == (expected.shape, expected.dtype)
    if y.dtype.kind in "biu":
        np.testing.assert_array_equal(y, expected)
    else:
        np.testing.assert_allclose(y, expected, 0, tolerance * (1 + abs(expected).max()))


def test_scipys_own_tests(server, tmp_path):
    """A seeded part of them, or with CONVD_FULL all, the slow ones too."""
    command = [sys.executable, "-m", "pytest", "-q", "-p", "scipy_suite", "-p", "no:cacheprovider"]
    command += ["--convd-server", server.address, "--tb=line", "--pyargs", *scipy_suite.MODULES]
    command += [] if FULL else ["--share=0.08", "-m", "not slow"]
    paths = os.pathsep.join(str(ROOT / folder) for folder in ("tests/api", "client/python"))
    report = subprocess.run(
        command,
        capture_output=True,
        text=True,
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": paths},
        timeout=20 * PATIENCE,
    ).stdout
    print(report)
    passed, total = map(int, re.search(r"convd passes (\d+) of (\d+)", report).groups())
    assert total > 150 and passed >= 0.95 * total
    assert all(map(KNOWN_FAILURES.search, re.findall(r"^(?:FAILED|ERROR) .*", report, re.M)))


def test_the_signatures_are_scipys(client):
    def parameters(function):
        return [
            (p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()
        ]

    for theirs, ours, count in ((signal, client.signal, 6), (ndimage, client.ndimage, 8)):
        names = [name for name in dir(ours) if not name.startswith("_")]
        assert len(names) == count
        for name in names:
            named = [p for p in parameters(getattr(theirs, name)) if p[0] != "kwargs"]
            assert parameters(getattr(ours, name))[: len(named)] == named


@settings(max_examples=60)
@given(st.sampled_from(INTEGERS), SHAPES, SHAPES, st.sampled_from(["full", "same"]), st.booleans())
def test_integers_are_exact_and_wrap_around(client, dtype, shape, taps, mode, correlates):
    rng, size = np.random.default_rng(0), np.dtype(dtype).itemsize
    a, b = (
        rng.integers(0, 2 if dtype == "?" else 256, (*s, size), np.uint8).view(dtype)[..., 0]
        for s in (shape, taps)
    )
    name = "correlate" if correlates else "convolve"
    exact = getattr(signal, name)(a.astype(np.uint64), b.astype(np.uint64), mode, "direct")
    assert_same(getattr(client.signal, name)(a, b, mode), exact.astype(dtype))


def test_integers_are_exact_through_the_fft(client):
    rng = np.random.default_rng(0)
    x, kernel = rng.integers(0, 2**16, (200, 210), np.uint16), rng.integers(-99, 99, (25, 25))
    expected = signal.fftconvolve(x, kernel, "valid").round().astype(np.int64)
    assert_same(client.signal.convolve(x, kernel, "valid"), expected)


@settings(max_examples=60)
@given(
    st.sampled_from(["convolve2d", "correlate2d"]),
    SHAPES,
    SHAPES,
    st.sampled_from(["full", "same", "valid"]),
    st.sampled_from(["fill", "wrap", "symm"]),
)
def test_the_planar_functions(client, name, shape, taps, mode, boundary):
    arguments = (normal(*shape).astype(float), normal(*taps) * (1 + 2j), mode, boundary, 2 - 1j)
    try:
        expected = getattr(signal, name)(*arguments)
    except ValueError:
        with pytest.raises(ValueError, match="at least as large"):
            getattr(client.signal, name)(*arguments)
    else:
        assert_same(getattr(client.signal, name)(*arguments), expected)


@settings(max_examples=80)
@given(
    st.sampled_from(
        [
            ("gaussian_filter", {"sigma": (1.2, 0, 0.7), "order": (0, 1, 3)}),
            ("gaussian_filter", {"sigma": 1.1, "axes": (2, 0), "radius": (2, 5)}),
            ("gaussian_laplace", {"sigma": (0.8, 1.1, 0.6), "truncate": 2.5}),
            ("gaussian_laplace", {"sigma": (0.8, 1.1), "axes": (2, 1)}),
            ("uniform_filter", {"size": (4, 1, 2), "origin": (-2, 0, 0)}),
            ("sobel", {"axis": 1}),
            ("convolve", {"weights": normal(4, 3), "axes": (2, 0), "origin": (1, -2)}),
            ("convolve1d", {"weights": normal(4), "axis": 0, "origin": 1}),
        ]
    ),
    MODES,
    st.sampled_from(["f8", "f4", "i2"]),
)
def test_the_filters(client, call, mode, dtype):
    name, options = call
    x = (1000 * normal(9, 7, 20)).astype(dtype)
    expected = getattr(ndimage, name)(x, mode=mode, cval=3, **options)
    y = getattr(client.ndimage, name)(x, mode=mode, cval=3, **options)
    assert_same(y, expected, 1e-5 if dtype == "f4" else 1e-12)


def test_a_flat_image_of_integers_stays_flat(client):
    flat = np.full((9, 9), 255, np.uint8)
    assert_same(client.ndimage.uniform_filter(flat, 7), flat)
    assert_same(client.ndimage.gaussian_filter(flat, 1.3), flat)


def test_chains_of_filters_in_slabs(start):
    client, x = start("--max-message-bytes=24KiB").client, normal(90, 80).astype(float)
    for name, options in [
        ("gaussian_laplace", {"sigma": 1}),
        ("uniform_filter", {"size": 5, "origin": 2, "mode": ["wrap", "mirror"]}),
    ]:
        assert_same(
            getattr(client.ndimage, name)(x, **options), getattr(ndimage, name)(x, **options)
        )


@pytest.mark.parametrize("dtype", [object, np.longdouble, np.clongdouble])
def test_what_cannot_be_done_is_refused_by_name(client, dtype):
    for function in (client.signal.convolve, client.signal.fftconvolve, client.ndimage.convolve):
        with refused(Code.INVALID_ARGUMENT, np.dtype(dtype).name):
            function(np.ones(3, dtype), np.ones(2))

"""DFT and STFT, against NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness import Code, refused
from onnx_files import Net
from reference import normal


def _complex(parts):
    return parts[..., 0] + 1j * parts[..., 1:].sum(-1)


def _assert_near(parts, wanted):
    assert parts.shape == (*wanted.shape, 2 if np.iscomplexobj(wanted) else 1)
    np.testing.assert_allclose(_complex(parts), wanted, atol=2e-6 * np.abs(wanted).max())


@settings(max_examples=30)
@given(
    st.sampled_from([("fft", 1), ("fft", 2), ("ifft", 2), ("rfft", 1), ("irfft", 2)]),
    st.integers(2, 40),
    st.none() | st.integers(1, 40),
    st.sampled_from([1, 2, -2]),
    st.booleans(),
)
def test_a_transform_of_any_length(client, kind, size, length, axis, is_free):
    name, parts = kind
    x = normal(2, size, size + 1, parts)
    n = Net(("n", "h", "w", parts) if is_free else x.shape, opset=20)
    flags = {"inverse": int(name[0] == "i"), "onesided": int("r" in name)}
    y = client.load_onnx(n.model(n.DFT("input", length or "", axis, **flags)))(x)
    signal = _complex(np.float64(x)) if parts == 2 else np.float64(x[..., 0])
    _assert_near(y, getattr(np.fft, name)(signal, length, axis % 4))


@pytest.mark.parametrize("float16", [False, True])
def test_a_spectrogram_of_loud_samples(client, float16):
    n, window = Net(("n", "samples")), np.hanning(64)
    model = client.load_onnx(n.model(n.STFT("input", 24, window)), float16=float16)
    for x in (normal(2, 64) * 3e4, normal(1, 500) * 3e4):
        frames = np.lib.stride_tricks.sliding_window_view(x, 64, 1)[:, ::24]
        _assert_near(model(x), np.fft.rfft(frames * window))


def test_bad_transforms_are_refused(client):
    for shape, flags, code, words in [
        ((1, 8, 3), {}, Code.INVALID_ARGUMENT, "1 or 2"),
        ((1, 8, 2), {"onesided": 1}, Code.INVALID_ARGUMENT, "real signal"),
        ((1, 8, 2), {"axis": 2}, Code.INVALID_ARGUMENT, "last"),
        ((1, 4097, 1), {}, Code.UNIMPLEMENTED, "over 4096"),
    ]:
        n = Net(shape)
        with refused(code, "DFT", words):
            client.load_onnx(n.model(n.DFT("input", **flags)))

"""Blurs a photograph, and restores it by Richardson-Lucy deconvolution. It needs a server."""

import argparse
from pathlib import Path

import numpy as np
import skimage.data
from numpy.typing import NDArray
from PIL import Image

import convd

Floats = NDArray[np.float32]
PHOTONS = 60_000  # In a white pixel.


def camera_shake(size: int = 25) -> Floats:
    """The point-spread function of a curved stroke."""
    t = np.linspace(-1, 1, 2000)
    path = (size // 2 + 0.3 * size * np.sin(3 * t), size // 2 + 0.45 * size * t)
    counts, *_ = np.histogram2d(*path, bins=size, range=[(-0.5, size - 0.5)] * 2)
    return np.asarray(counts / counts.sum(), np.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=40)
    parser.add_argument("--out", type=Path, default=Path("deconvolved.jpg"))
    parser.add_argument("--server", default="127.0.0.1:50051")
    args = parser.parse_args()

    photo, psf = skimage.data.astronaut(), camera_shake()
    gain = np.float32(PHOTONS / 255)
    with convd.Client(args.server) as client:
        blurred = client.convolve(photo, psf, "same", "reflect", axes=(0, 1))
        frame = np.random.default_rng(0).poisson(gain * blurred.clip(0)).astype(np.float32)
        restored = client.richardson_lucy(frame, psf, args.rounds, "reflect", axes=(0, 1))

    pictures = [photo, *(np.clip(counts / gain, 0, 255) for counts in (frame, restored))]
    for name, picture in zip(("blurred", "restored"), pictures[1:], strict=True):
        error = np.sqrt(np.mean((picture - photo) ** 2))
        print(f"{name}: PSNR {20 * np.log10(255 / error):.1f} dB")
    Image.fromarray(np.hstack(pictures).round().astype(np.uint8)).save(args.out, quality=85)


if __name__ == "__main__":
    main()

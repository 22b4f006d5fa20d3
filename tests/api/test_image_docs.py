"""The examples of the pages on images run as they are typed.

Those in Go and C++ need compilers, so they are in test_tooling.py.
"""

import os
import re
import subprocess

import numpy as np
import pytest
import tifffile
import zarr
from PIL import Image

from harness import PATIENCE, examples

RNG = np.random.default_rng(0)
IMAGE = RNG.integers(1, 256, (40, 44), np.uint8)
PSF = np.outer([1, 2, 1], [1, 2, 1]) / 16


@pytest.mark.parametrize("page", ["convolve.md", "scipy.md"])
def test_python(client, tmp_path, monkeypatch, page):
    monkeypatch.chdir(tmp_path)
    zarr.create_array("mosaic.zarr", data=IMAGE)
    names = {"client": client, "image": IMAGE, "frame": IMAGE, "psf": PSF}
    for example in examples(page, "python"):
        exec("import numpy as np, convd\n" + example, names)


def test_shell(package, server, tmp_path):
    tifffile.imwrite(tmp_path / "cells.tif", np.stack([IMAGE] * 5))
    tifffile.imwrite(tmp_path / "psf.tif", PSF)
    Image.fromarray(np.dstack([IMAGE] * 3)).save(tmp_path / "photo.jpg")
    (example,) = examples("image-files.md", "sh")
    script = f'convd() {{ "$CONVD" "$@" --server "$SERVER"; }}\n{example}'
    variables = {**os.environ, "CONVD": str(package / "bin/convd"), "SERVER": server.address}
    subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=variables, check=True, timeout=PATIENCE)
    outputs = re.findall(r"-o (\S+)", example)
    assert outputs and all((tmp_path / name).stat().st_size for name in outputs)

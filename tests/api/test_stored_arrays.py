"""Images in Zarr, HDF5, Dask and FITS, which are read and written slab by slab."""

import itertools
import math
import tracemalloc

import dask.array
import h5py
import numpy as np
import pytest
import zarr
from astropy.io import fits
from scipy import ndimage

from convd import _stores
from harness import FULL, Code, refused
from reference import normal

X = np.random.default_rng(0).integers(0, 2**16, (3, 30, 33), np.uint16)
KERNEL = normal(3, 5)
EXPECTED = ndimage.convolve(X.astype(float), KERNEL[None], mode="wrap")


def in_zarr(array, path):
    return zarr.create_array(path, data=array, chunks=(2, 7, 16))


def in_hdf5(array, path):
    return h5py.File(path, "w").create_dataset("x", data=array, compression="gzip")


def in_dask(array, path):
    return dask.array.from_array(array, (2, 20, 20))


def in_fits(array, path):
    """FITS keeps uint16 as big-endian int16, with an offset."""
    fits.writeto(path, array)
    return fits.open(path)[0].section


def in_compressed_fits(array, path):
    fits.CompImageHDU(array).writeto(path)
    return fits.open(path)[1].section


def blur(client, image, **options):
    return client.convolve(image, KERNEL, "same", "wrap", axes=(1, 2), tile=17, **options)


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.parametrize("store", [in_zarr, in_hdf5, in_dask, in_fits, in_compressed_fits])
def test_a_stored_image_is_read_in_slabs(client, tmp_path, monkeypatch, store):
    image, sizes = store(X, tmp_path / "x"), []
    read = type(image).__getitem__

    def counted(self, block):
        cells = read(self, block)
        sizes.append(cells.size)
        return cells

    monkeypatch.setattr(type(image), "__getitem__", counted)
    np.testing.assert_allclose(blur(client, image), EXPECTED, atol=0.2)
    assert 0 < max(sizes) < X.size / 2


@pytest.mark.parametrize("store", [in_zarr, in_hdf5, in_dask])
def test_a_store_takes_the_result(client, tmp_path, store):
    out = store(np.zeros(X.shape, np.float32), tmp_path / "y")
    assert blur(client, X, out=out) is out
    np.testing.assert_allclose(out[...], EXPECTED, atol=0.2)
    assert client.ndimage.uniform_filter(X, output=out) is out
    np.testing.assert_allclose(out[...], ndimage.uniform_filter(X, output="f4"), atol=0.2)


def test_out_must_be_writable_and_not_the_image(client, tmp_path):
    floats = X.astype(np.float32)
    first, dataset = in_zarr(floats, tmp_path / "z"), in_hdf5(floats, tmp_path / "h")
    for image, out in [(first, zarr.open_array(tmp_path / "z")), (dataset, dataset.file["x"])]:
        with refused(Code.INVALID_ARGUMENT, "overlaps"):
            blur(client, image, out=out)
    with refused(Code.INVALID_ARGUMENT, "writable"):
        blur(client, X, out=zarr.open_array(tmp_path / "z", mode="r"))


@pytest.mark.parametrize("kernel_size, slab_count", [(3, 25), (31, 1)])
def test_slabs_follow_the_chunks_unless_they_would_be_mostly_halo(
    server, tmp_path, monkeypatch, kernel_size, slab_count
):
    monkeypatch.setattr(_stores, "_TILE_BYTES", 4 * 20 * 24)
    x, kernel = normal(90, 101), normal(kernel_size, kernel_size)
    image = zarr.create_array(tmp_path / "x", data=x, chunks=(7, 16))
    out = zarr.create_array(tmp_path / "y", shape=x.shape, dtype="f4", chunks=(10, 12))
    corners, write = [], zarr.Array.__setitem__

    def recorded(self, block, cells):
        corners.append(tuple(span.start for span in block))
        write(self, block, cells)

    monkeypatch.setattr(zarr.Array, "__setitem__", recorded)
    runs = server.metric("convd_batch_requests_sum")
    server.client.convolve(image, kernel, "same", "wrap", out=out)
    assert server.metric("convd_batch_requests_sum") - runs == slab_count
    expected = ndimage.convolve(x.astype(float), kernel, mode="wrap")
    np.testing.assert_allclose(out[...], expected, atol=1e-3)
    assert corners == list(itertools.product(range(0, 90, 20), range(0, 101, 24)))


@pytest.mark.parametrize("chunks_in_a_tile", [1, 16])
def test_ten_times_the_zarr_takes_the_same_memory(client, tmp_path, monkeypatch, chunks_in_a_tile):
    """Two slabs, a tile that is being read, and its unpacked chunks make four tiles."""
    side = 2048 if FULL else 512
    tile_bytes, chunk = 4 * side * side, side // math.isqrt(chunks_in_a_tile)
    monkeypatch.setattr(_stores, "_TILE_BYTES", tile_bytes)
    for shape in [(2 * side, 2 * side), (8 * side - 1, 5 * side + 1)]:
        options = {"shape": shape, "chunks": (chunk, chunk), "dtype": "f4", "overwrite": True}
        x, out = (zarr.create_array(tmp_path / name, **options) for name in "xy")
        x[...] = 1
        tracemalloc.start()
        client.convolve(x, KERNEL, "same", "nearest", out=out)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print(f"{shape}: {peak / tile_bytes:.2f} tiles")
        np.testing.assert_allclose(out[...], KERNEL.sum(), rtol=1e-5)
        assert peak < 8 * tile_bytes  # Threads may be slow to let go of some more.

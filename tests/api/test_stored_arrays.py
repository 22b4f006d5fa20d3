"""Images in Zarr, HDF5, Dask and FITS, which are read and written slab by slab."""

import tracemalloc

import dask.array
import h5py
import numpy as np
import pytest
import zarr
from astropy.io import fits
from scipy import ndimage

from convd import _convolve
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


def test_ten_times_the_zarr_takes_the_same_memory(client, tmp_path, monkeypatch):
    """The peak depends on how the threads meet, so both are held to the slabs in flight."""
    side = 4096 if FULL else 512
    slab_bytes = 2 * side * side
    monkeypatch.setattr(_convolve, "_SLAB_BYTES", slab_bytes)
    for rows in (side, 10 * side):
        options = {"shape": (rows, side), "chunks": (256, 256), "dtype": "f4"}
        x = zarr.create_array(tmp_path / f"x{rows}", fill_value=1, **options)
        out = zarr.create_array(tmp_path / f"y{rows}", **options)
        tracemalloc.start()
        client.convolve(x, KERNEL, "same", "nearest", out=out)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print(f"{rows} rows: {peak / 2**20:.1f} MiB")
        np.testing.assert_allclose(out[-side:], KERNEL.sum(), rtol=1e-5)
        assert rows == side or peak < 12 * slab_bytes < x.nbytes

"""Files as microscopes, satellites, scanners and thermal cameras write them."""

import io
import sys

import imagecodecs
import numpy as np
import pydicom
import pytest
import tifffile
from PIL import Image

from skcl._images import Picture, Reading, read_rgb
from skcl.datasets import load_images

RANDOM = np.random.default_rng(0)
COLOURS = RANDOM.integers(0, 256, (40, 50, 3), np.uint8)
# It has enough of 0 and of 255 for those to be its percentiles.
GREY = RANDOM.integers(-20, 276, (40, 50)).clip(0, 255).astype(np.uint8)
BANDS = np.stack([np.roll(GREY, shift, axis=1) for shift in range(5)])


def tiff(values, **options):
    tifffile.imwrite(file := io.BytesIO(), values, **options)
    return file.getvalue()


def read(file, bands=None, value_range="auto"):
    return np.asarray(read_rgb(file, Reading.checked(bands, value_range)))


def assert_grey(pixels, expected, atol=0):
    np.testing.assert_allclose(pixels.astype(int), np.dstack([expected] * 3), atol=atol)


@pytest.mark.parametrize("bits", [10, 12, 14, 16])
def test_deep_colours_are_the_picture_that_was_taken(bits):
    counts = COLOURS.astype(np.uint16) << (bits - 8)
    for file in (
        imagecodecs.png_encode(counts),
        imagecodecs.jpeg2k_encode(counts, reversible=True),
        tiff(counts, photometric="rgb", compression="lzw"),
        tiff(counts, photometric="rgb", byteorder=">", bigtiff=True, tile=(16, 16)),
        tiff(counts.transpose(2, 0, 1), photometric="rgb", planarconfig="separate"),
    ):
        np.testing.assert_array_equal(read(file), COLOURS)


@pytest.mark.parametrize("white", [1, 255])
def test_float_colours_keep_their_exposure(white):
    dull = COLOURS // 2 + 40
    file = tiff((dull / 255 * white).astype(np.float32), photometric="rgb")
    np.testing.assert_array_equal(read(file), dull)


@pytest.mark.parametrize("dtype", ["uint16", "int32", "float32", "float64"])
def test_a_narrow_range_keeps_its_contrast_beside_a_hot_pixel(dtype):
    counts, expected = (51200 + 3 * GREY.astype(int)).astype(dtype), GREY.copy()
    counts[0, 0], expected[0, 0] = 65000, 255
    assert_grey(read(tiff(counts)), expected)
    assert_grey(read(tiff(counts, photometric="miniswhite")), 255 - expected)
    assert_grey(read(counts), expected)


@pytest.mark.parametrize("form", ["PNG", "PPM", "JPEG2000"])
def test_deep_grey_in_other_formats(form):
    Image.fromarray(7000 + GREY.astype(np.uint16)).save(file := io.BytesIO(), form)
    assert_grey(read(file.getvalue()), GREY)


def test_what_was_not_measured_plays_no_part():
    counts, expected = 20 + GREY.astype(np.float32) / 10, GREY.copy()
    counts[:5], expected[:5] = np.nan, 0
    assert_grey(read(tiff(counts)), expected, atol=1)
    for no_data in ("-9999", "-3.4028234663852886e+38"):
        counts[:5], expected[:5] = float(no_data), 255
        assert_grey(read(tiff(counts, extratags=[(42113, "s", 0, no_data)])), expected, atol=1)
    no_red = (COLOURS | 1) * np.uint16([0, 257, 257])
    np.testing.assert_array_equal(read(tiff(no_red, extratags=[(42113, "s", 0, "0")])), no_red >> 8)


def test_a_given_range_keeps_brightness():
    file = tiff(np.array([[900, 1000, 1500, 2000, 2100]], np.uint16))
    assert_grey(read(file, value_range=(1000, 2000)), [[0, 0, 128, 255, 255]])
    with pytest.warns(UserWarning, match="about 2000 lies wholly outside"):
        read(file, value_range=(20, 120))
    np.testing.assert_array_equal(read(COLOURS, value_range=(1000, 2000)), COLOURS)
    np.testing.assert_array_equal(read(COLOURS // 2, value_range=(0, 128)), COLOURS // 2 * 2)


@pytest.mark.parametrize("bits", [10, 12, 16])
def test_as_stored_takes_the_top_bits_of_the_first_page(bits):
    counts = (BANDS[:2] // 2 + 128).astype(np.uint16) << (bits - 8)
    assert_grey(read(tiff(counts, imagej=True), value_range="as-stored"), BANDS[0] // 2 + 128)


def test_two_frames_in_a_narrow_range_are_two_images():
    assert len({Picture(Image.fromarray(51200 + b.astype(np.uint16))).digest for b in BANDS}) == 5


def layouts(bands):
    """The same bands, each with a range of its own, in every way that a TIFF may hold them."""
    counts = bands.astype(np.uint16) * np.arange(1, len(bands) + 1, dtype=np.uint16)[:, None, None]
    grey, channels = {"photometric": "minisblack"}, {"axes": "CYX"}
    return [
        tiff(counts, imagej=True, metadata=channels),
        tiff(counts, ome=True, metadata=channels, **grey),
        tiff(counts, metadata=None, **grey),
        tiff(counts, planarconfig="separate", **grey),
        tiff(counts.transpose(1, 2, 0), planarconfig="contig", **grey),
        tiff(counts.transpose(1, 2, 0), **grey),
    ]


@pytest.mark.parametrize("n_bands", [2, 3])
def test_up_to_three_channels_make_the_colours(n_bands):
    expected = np.dstack([*BANDS[:n_bands], 0 * GREY][:3])
    for file in layouts(BANDS[:n_bands]):
        np.testing.assert_array_equal(read(file), expected)


@pytest.mark.parametrize("n_bands", [4, 5])
def test_more_bands_need_a_choice(n_bands):
    for file in layouts(BANDS[:n_bands]):
        with pytest.raises(ValueError, match=f"it has {n_bands} .*--bands"):
            read(file)
        np.testing.assert_array_equal(read(file, (4, 1, 2)), np.dstack(BANDS[[3, 0, 1]]))
        assert_grey(read(file, 3), BANDS[2])
        with pytest.raises(ValueError, match=f"band 9, and it has {n_bands}"):
            read(file, 9)


@pytest.mark.parametrize("options", [{"imagej": True}, {"ome": True}])
def test_depths_are_not_colours(options):
    file = tiff(BANDS[:2], metadata={"axes": "ZYX"}, **options)
    with pytest.raises(ValueError, match="--bands"):
        read(file)
    assert_grey(read(file, 2), BANDS[1])


def test_a_band_of_an_ordinary_picture():
    assert_grey(read(Image.fromarray(COLOURS), 2), COLOURS[..., 1])


def test_a_thumbnail_is_no_page_and_opacity_is_no_band():
    opacity = np.where(GREY > 99, 255, 0).astype(np.uint8)
    with tifffile.TiffWriter(file := io.BytesIO()) as writer:
        writer.write(COLOURS[::4, ::4])
        writer.write(np.dstack([COLOURS, opacity]) * np.uint16(257), extrasamples=["unassalpha"])
    np.testing.assert_array_equal(read(file.getvalue()), np.where(opacity[..., None], COLOURS, 255))


def test_a_deep_tiff_is_turned_upright():
    file = tiff(np.rot90(COLOURS) * np.uint16(257), extratags=[(274, "H", 1, 6)])
    np.testing.assert_array_equal(read(file), COLOURS)


@pytest.mark.parametrize("value_range", ["auto", "as-stored"])
def test_a_raw_file_is_never_its_thumbnail(value_range):
    with tifffile.TiffWriter(nef := io.BytesIO()) as writer:
        writer.write(COLOURS, subifds=1, subfiletype=1)
        writer.write(GREY.astype(np.uint16), photometric="cfa")
    for file in (nef.getvalue(), b"II*\0\x10\0\0\0CR\2\0", b"FUJIFILMCCD-RAW 0201"):
        with pytest.raises(ValueError, match="RAW"):
            read(file, value_range=value_range)


@pytest.mark.parametrize(
    "tags", [{"ImageWidth": 60_000, "ImageLength": 60_000}, {"TileWidth": 1 << 30}]
)
def test_a_small_tiff_cannot_ask_for_much_memory(tags, monkeypatch):
    file = io.BytesIO(tiff(GREY.astype(np.uint16), tile=(16, 16), compression="zlib"))
    with tifffile.TiffFile(file) as opened:
        for name, value in tags.items():
            opened.pages[0].tags[name].overwrite(value)
    monkeypatch.setattr(tifffile.TiffPage, "asarray", lambda *_, **__: pytest.fail("decoded"))
    with pytest.raises(ValueError, match="past the limit"):
        read(file.getvalue())


def dicom(counts, colours="MONOCHROME2", **elements):
    data = pydicom.Dataset()
    data.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    data.set_pixel_data(counts, colours, 8 * counts.itemsize)
    data.update(elements)
    data.save_as(file := io.BytesIO(), enforce_file_format=True)
    return file.getvalue()


def test_dicom_is_rescaled_and_windowed():
    counts = np.array([[0, 432, 532, 632, 4000]], np.uint16)  # -160, 40 and 240 in the middle
    rescale = {"RescaleSlope": 2, "RescaleIntercept": -1024}
    window = {"WindowCenter": [40, 700], "WindowWidth": [400, 9]}
    expected = np.array([[0, 0, 128, 255, 255]])
    assert_grey(read(dicom(counts, **rescale, **window)), expected, atol=1)
    assert_grey(read(dicom(counts, "MONOCHROME1", **rescale, **window)), 255 - expected, atol=1)
    in_units = read(dicom(counts, **rescale, **window), value_range=(40, 440))
    assert_grey(in_units, [[0, 0, 0, 128, 255]])


def test_dicom_without_a_window_in_colour_and_in_frames():
    assert_grey(read(dicom(900 + GREY.astype(np.int16))), GREY)
    np.testing.assert_array_equal(read(dicom(COLOURS, "RGB")), COLOURS)
    with pytest.raises(ValueError, match=r"5 DICOM frames.*--bands"):
        read(dicom(BANDS))
    assert_grey(read(dicom(BANDS), 4), BANDS[3])


def test_dicom_is_found_without_a_suffix_and_named_without_pydicom(tmp_path, monkeypatch):
    for name in ("IM0001", "1.2.840.5", "DICOMDIR"):
        (tmp_path / name).write_bytes(dicom(GREY))
    monkeypatch.setitem(sys.modules, "pydicom", None)
    assert len(load_images(tmp_path, labelled=False)) == 2
    with pytest.raises(ValueError, match=r"DICOM.*skcl\[dicom]"):
        read(tmp_path / "IM0001")


def test_a_file_that_has_lost_channels_is_not_its_first():
    whole = tiff(BANDS[:3], photometric="minisblack")
    for file in (
        whole[: len(whole) // 2],
        tiff(BANDS[:3], photometric="minisblack", truncate=True),
    ):
        with pytest.raises(ValueError, match="truncated"):
            read(file)


def test_pages_of_two_sizes_need_a_choice():
    with tifffile.TiffWriter(file := io.BytesIO()) as writer:
        writer.write(GREY)
        writer.write(GREY[5:])
    with pytest.raises(ValueError, match="--bands"):
        read(file.getvalue())
    assert_grey(read(file.getvalue(), 1), GREY)


def test_arrays_of_many_bands():
    for array in (BANDS, BANDS.transpose(1, 2, 0), BANDS[:4].astype(np.uint16)):
        assert_grey(read(array, 4), BANDS[3])
        with pytest.raises(ValueError, match="--bands"):
            read(array)
    with pytest.raises(ValueError, match="first or last"):
        read(np.zeros((48, 64, 100)), (1, 2, 3))
    assert len({Picture(np.dstack([band, band, band, 0 * band])).digest for band in BANDS}) == 5


def test_highlights_do_not_make_float_colours_black():
    np.testing.assert_allclose(read(COLOURS / 100), COLOURS.astype(int), atol=1)

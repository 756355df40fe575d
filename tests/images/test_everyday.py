import io

import imagecodecs
import numpy as np
import pytest
import torch
from PIL import Image

from skcl._images import Picture, Reading, as_images, read_rgb
from skcl.datasets import load_images
from tests.helpers import picture

PIXELS = np.asarray(picture("red", 0))
GREY = PIXELS[:, :, 0]


def through_file(image, path, **options):
    image.save(path, **options)
    return np.asarray(read_rgb(path))


def test_exif_orientation(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # the camera was turned a quarter clockwise
    stored = Image.fromarray(np.rot90(PIXELS))
    np.testing.assert_array_equal(through_file(stored, tmp_path / "a.png", exif=exif), PIXELS)
    assert through_file(stored, tmp_path / "a.jpg", exif=exif).shape == PIXELS.shape
    with Image.open(tmp_path / "a.png") as opened:
        np.testing.assert_array_equal(read_rgb(opened), PIXELS)


def test_raw_tiff_with_an_orientation(tmp_path):
    read = through_file(Image.fromarray(np.rot90(GREY)), tmp_path / "a.tif", tiffinfo={274: 6})
    np.testing.assert_array_equal(read, np.dstack([GREY] * 3))


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_transparency_becomes_white(tmp_path, mode):
    drawing = np.zeros((4, 4, 4), np.uint8)
    drawing[1, :, 3] = 255
    read = through_file(Image.fromarray(drawing).convert(mode), tmp_path / "a.png")
    assert read[:, 0].tolist() == [[255] * 3, [0] * 3, [255] * 3, [255] * 3]


@pytest.mark.parametrize(
    ("mode", "name", "options"),
    [
        ("L", "a.png", {}),
        ("P", "a.png", {}),
        ("CMYK", "a.JPG", {}),
        ("RGB", "a.webp", {"lossless": True}),
        ("RGB", "a.jpg", {"format": "PNG"}),
        ("RGB", "a.gif", {"save_all": True, "append_images": [Image.new("RGB", (8, 8), "red")]}),
    ],
)
def test_modes_and_formats(tmp_path, mode, name, options):
    image = Image.new("RGB", (8, 8), (102, 102, 102)).convert(mode)
    np.testing.assert_allclose(
        through_file(image, tmp_path / name, **options), np.full((8, 8, 3), 102), atol=2
    )


@pytest.mark.parametrize("kind", ["PNG", "JPEG"])
@pytest.mark.parametrize("share", [0, 0.02, 0.8])
def test_truncated_file_is_refused_by_path(tmp_path, kind, share):
    whole = io.BytesIO()
    picture("red", 0, (90, 90)).save(whole, kind)
    (tmp_path / "cut.jpg").write_bytes(whole.getvalue()[: int(share * whole.tell())])
    with pytest.raises(ValueError, match=r"cut\.jpg"):
        read_rgb(tmp_path / "cut.jpg")


def test_unknown_format_is_named(tmp_path):
    (tmp_path / "phone.heic").write_bytes(b"\0\0\0\x18ftypheic" + bytes(40))
    with pytest.raises(ValueError, match=r"phone\.heic"):
        read_rgb(tmp_path / "phone.heic")


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_pixel_limit_comes_before_decoding(tmp_path, monkeypatch):
    picture("red", 0).save(tmp_path / "big.png")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    monkeypatch.setattr("PIL.ImageFile.ImageFile.load", lambda self: pytest.fail("decoded"))
    with pytest.raises(ValueError, match="40 x 32 pixels are past the limit of 1,000"):
        read_rgb(tmp_path / "big.png")


@pytest.mark.parametrize(
    "X", ["a.png", PIXELS, torch.tensor(PIXELS).permute(2, 0, 1), picture("red", 0), []]
)
def test_one_image_or_none_is_not_a_list_of_images(X):
    with pytest.raises(ValueError, match="images"):
        as_images(X)


@pytest.mark.parametrize("scale", [np.uint8(1), 1 / 255, 1.0, np.uint16(257)])
def test_arrays_and_tensors_with_the_channels_first_or_last(scale):
    pixels = np.asarray(picture("red", 0)) * scale
    for image in (pixels, pixels.transpose(2, 0, 1), torch.tensor(pixels).permute(2, 0, 1)):
        np.testing.assert_array_equal(read_rgb(image), PIXELS)


def test_a_normalised_tensor_is_refused():
    with pytest.raises(ValueError, match=r"values run from -.*value_range"):
        read_rgb((torch.tensor(PIXELS).permute(2, 0, 1) / 255 - 0.5) / 0.25)


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("trailer", [b"", np.random.default_rng(0).bytes(5000)], ids=len)
def test_a_jpeg_needs_its_pixels_and_not_its_end_marker(progressive, trailer):
    picture("red", 0, (200, 150)).save(file := io.BytesIO(), "JPEG", progressive=progressive)
    whole = file.getvalue()
    np.testing.assert_array_equal(read_rgb(whole[:-2] + trailer), read_rgb(whole))
    for n_lost in (30, 500, len(whole) - whole.rindex(b"\xff\xda")):
        with pytest.raises(ValueError, match="Cannot read" if n_lost > 500 else "truncated"):
            read_rgb(whole[:-n_lost])


def linear_profile():
    """sRGB's primaries with no gamma, so that half of white is 188 in sRGB."""
    return imagecodecs.cms_profile(
        "rgb",
        whitepoint=[0.3127, 0.329, 1],
        primaries=[0.64, 0.33, 1, 0.3, 0.6, 1, 0.15, 0.06, 1],
        gamma=1.0,
    )


@pytest.mark.parametrize(("name", "mode"), [("a.jpg", "RGB"), ("a.png", "RGBA"), ("a.tif", "RGB")])
def test_a_colour_profile_is_applied(tmp_path, name, mode):
    half = Image.new("RGB", (8, 8), (128, 128, 128)).convert(mode)
    read = through_file(half, tmp_path / name, icc_profile=linear_profile())
    np.testing.assert_allclose(read, 188, atol=1)
    assert read_rgb(tmp_path / name, Reading(None, "as-stored")).getpixel((0, 0)) == (128,) * 3


def test_a_profile_of_srgb_changes_nothing(tmp_path):
    profile = imagecodecs.cms_profile("srgb")
    read = through_file(Image.fromarray(PIXELS), tmp_path / "a.png", icc_profile=profile)
    np.testing.assert_array_equal(read, PIXELS)


@pytest.mark.filterwarnings("ignore:.*EXIF")
@pytest.mark.parametrize(
    "options",
    [
        {"icc_profile": bytes(3 << 20)},
        {"exif": b"Exif\0\0junk"},
        # One tag, the orientation, typed as text.
        {"exif": b"Exif\0\0II*\0\x08\0\0\0\x01\0\x12\x01\x02\0\x02\0\0\0x\0\0\0\0\0\0\0"},
    ],
    ids=["profile", "junk", "mistyped"],
)
def test_metadata_does_not_stop_an_image(tmp_path, options):
    read = through_file(Image.fromarray(PIXELS), tmp_path / "a.png", **options)
    np.testing.assert_array_equal(read, PIXELS)


def test_a_200_megapixel_jpeg_is_read_at_a_smaller_scale(tmp_path):
    Image.new("L", (16320, 12240), 90).save(tmp_path / "a.jpg")
    image = read_rgb(tmp_path / "a.jpg")
    assert (image.size, image.getpixel((9, 9))) == ((4080, 3060), (90, 90, 90))


def test_a_strip_is_shortened():
    assert read_rgb(Image.new("RGB", (20_000, 1))).size == (100, 1)


def test_an_endless_strip_is_refused_before_decoding(tmp_path, monkeypatch):
    Image.new("1", (1, 1_000_001)).save(tmp_path / "tall.png", compress_level=1)
    monkeypatch.setattr("PIL.ImageFile.ImageFile.load", lambda self: pytest.fail("decoded"))
    with pytest.raises(ValueError, match=r"tall\.png.*1,000,001 pixels"):
        read_rgb(tmp_path / "tall.png")


def test_a_huge_file_that_is_no_image_is_refused_unread(tmp_path, monkeypatch):
    with (tmp_path / "film.jpg").open("wb") as file:
        file.truncate(3 << 30)
    monkeypatch.setattr("hashlib.file_digest", lambda *_: pytest.fail("read"))
    with pytest.raises(ValueError, match=r"film\.jpg"):
        Picture(tmp_path / "film.jpg").read()


def test_postscript_never_reaches_ghostscript(tmp_path, monkeypatch):
    monkeypatch.setattr("PIL.EpsImagePlugin.Ghostscript", lambda *_, **__: pytest.fail("called"))
    for name, form in (("a.jpg", "EPS"), ("b", "EPS"), ("c", "PNG")):
        Image.fromarray(PIXELS).save(tmp_path / name, form)
    for image in (tmp_path / "a.jpg", (tmp_path / "a.jpg").read_bytes()):
        with pytest.raises(ValueError, match="format that skcl does not read"):
            read_rgb(image)
    with pytest.warns(UserWarning, match=r"not images: .*b'"):
        paths = load_images(tmp_path, labelled=False).paths
    assert paths.tolist() == [str(tmp_path / "a.jpg"), str(tmp_path / "c")]


@pytest.mark.parametrize("form", ["BMP", "JPEG2000", "PCX", "PPM", "TGA", "TIFF", "WEBP"])
def test_a_format_is_known_by_its_content(tmp_path, form):
    read = through_file(Image.fromarray(PIXELS), tmp_path / "a.jpg", format=form, lossless=True)
    np.testing.assert_array_equal(read, PIXELS)


def test_uploads():
    upload = io.BytesIO()
    Image.fromarray(PIXELS).save(upload, "PNG")
    for image in as_images([upload, upload.getvalue(), bytearray(upload.getvalue())]):
        np.testing.assert_array_equal(read_rgb(image), PIXELS)


def test_a_generator_that_reuses_its_buffer():
    def frames():
        buffer = np.empty((4, 4, 3), np.uint8)
        for value in (10, 20):
            buffer[:] = value
            yield buffer

    assert [read_rgb(image).getpixel((0, 0))[0] for image in as_images(frames())] == [10, 20]

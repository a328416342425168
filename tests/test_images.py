import struct
import zlib
from io import BytesIO

import numpy as np
import pytest
from PIL import Image

from helpers import picture
from shiftset.io import images


def saved(image, format, **options):
    image.save(data := BytesIO(), format, **options)
    return data.getvalue()


COLOUR = picture(0)
GREY = COLOUR.convert("L")
TURNED = Image.Exif()
TURNED[0x0112] = 6


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (saved(GREY, "JPEG", quality=95), GREY),
        (saved(COLOUR.convert("CMYK"), "JPEG", quality=95), COLOUR),
        (saved(COLOUR, "JPEG", quality=95, progressive=True), COLOUR),
        (saved(COLOUR.convert("RGBA"), "PNG"), COLOUR),
        (saved(COLOUR.quantize(), "PNG"), COLOUR.quantize()),
        (saved(COLOUR, "WEBP", lossless=True), COLOUR),
        (saved(Image.fromarray(np.asarray(GREY).astype(np.uint16) * 257), "PNG"), GREY),
        (saved(COLOUR.transpose(Image.Transpose.ROTATE_90), "JPEG", quality=95, exif=TURNED), COLOUR),
        (saved(Image.new("RGBA", (5, 5), (0, 0, 0, 0)), "PNG"), Image.new("RGB", (5, 5), "white")),
        (saved(Image.new("P", (5, 5)), "PNG", transparency=0), Image.new("RGB", (5, 5), "white")),
    ],
    ids=["grey", "cmyk", "progressive", "rgba", "palette", "webp", "16-bit", "exif", "clear", "clear palette"],
)
def test_photos_are_read_as_a_viewer_shows_them(data, expected):
    difference = np.asarray(images.decode(data)).astype(int) - np.asarray(expected.convert("RGB"))
    assert np.abs(difference).mean() < 5


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", "empty"),
        (b"<html>", "not an image"),
        (saved(COLOUR, "JPEG")[:1500], "damaged"),
        (saved(Image.new("1", (12_000, 11_000)), "PNG"), "more than 120,000,000 pixels"),
    ],
    ids=["empty", "text", "truncated", "oversized"],
)
def test_bad_files_say_why(data, reason):
    with pytest.raises(images.Unreadable, match=reason):
        images.decode(data)


@pytest.mark.parametrize(("least_side", "expected"), [(None, (2000, 1600)), (400, (500, 400)), (401, (1000, 800))])
def test_a_large_jpeg_is_decoded_no_smaller_than_asked(least_side, expected):
    turned = saved(picture(0, (1600, 2000)), "JPEG", exif=TURNED)
    assert images.decode(turned, least_side).size == expected


def test_a_small_box_keeps_the_detail_that_was_asked_for():
    data = saved(picture(0, (2000, 1600)), "JPEG")
    assert images.decode_view(data, "0 0 1 1", 400).size == (500, 500)
    assert images.decode_view(data, "0.5 0.5 0.25 0.25", 400).size == (500, 500)


def deep_png(samples):
    """A PNG file of 16-bit RGB, which Pillow cannot write."""

    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    header = struct.pack(">IIBBBBB", samples.shape[1], samples.shape[0], 16, 2, 0, 0, 0)
    pixels = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in samples))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")


def deep_tiff(samples, deflate):
    """A TIFF file of 16-bit RGB in one strip."""
    pixels = (zlib.compress if deflate else bytes)(samples.astype("<u2").tobytes())
    height, width, _ = samples.shape
    tags = {256: width, 257: height, 258: 16, 259: 8 if deflate else 1, 262: 2, 273: 8, 277: 3, 279: len(pixels)}
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    return b"II*\0" + struct.pack("<I", 8 + len(pixels)) + pixels + struct.pack("<H", len(tags)) + entries + bytes(4)


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_deep_files_have_full_contrast_however_many_bits_they_use(bits):
    grey, colour = (np.round(np.asarray(image) / 255 * (2**bits - 1)) for image in (GREY, COLOUR))
    for data, expected in [
        (saved(Image.fromarray(grey.astype(np.uint16)), "TIFF"), GREY),
        (saved(Image.fromarray(grey.astype(np.uint16)), "PNG"), GREY),
        (saved(Image.fromarray(grey.astype(np.float32)), "TIFF"), GREY),
        (deep_png(colour), COLOUR),
        (deep_tiff(colour, deflate=False), COLOUR),
        (deep_tiff(colour, deflate=True), COLOUR),
    ]:
        assert np.array_equal(images.decode(data), expected.convert("RGB"))


def test_a_dim_photo_stays_dim():
    assert np.asarray(images.decode(saved(Image.new("I;16", (4, 4), 80 * 257), "PNG"))).max() == 80
    assert np.asarray(images.decode(saved(Image.new("L", (4, 4), 9), "PNG"))).max() == 9
    assert np.asarray(images.decode(saved(Image.new("F", (4, 4), 0.2), "TIFF"))).max() == 51


def test_a_pillow_without_avif_reads_the_other_formats(monkeypatch):
    Image.init()
    monkeypatch.delitem(Image.OPEN, "AVIF", raising=False)
    monkeypatch.setattr(images, "_installed_formats", images._installed_formats.__wrapped__)
    assert images.decode(saved(COLOUR, "TIFF")).tobytes() == COLOUR.tobytes()
    with pytest.raises(images.Unreadable, match=r"AVIF needs Pillow 11\.3"):
        images.decode(b"\0\0\0 ftypavif" + bytes(40))

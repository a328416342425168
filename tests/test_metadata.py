"""Copies lose their location and keep their picture. A place's name is planted wherever a format has room for it."""

import struct
from io import BytesIO

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms, ImageOps, PngImagePlugin, features
from PIL.ExifTags import GPS, IFD, Base

from helpers import picture
from shiftset.benchmark.export import metadata
from shiftset.benchmark.export.metadata import without_metadata
from shiftset.io import images

PLACE = b"Secret Hollow"
XMP = b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:Description photoshop:City="%b"/></x:xmpmeta>' % PLACE
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
WAYS = [
    ("JPEG", "RGB", {"icc_profile": PROFILE}),
    ("JPEG", "RGB", {"progressive": True, "restart_marker_blocks": 1}),
    ("JPEG", "RGB", {"keep_rgb": True}),
    ("JPEG", "CMYK", {}),
    ("MPO", "RGB", {"save_all": True, "append_images": [picture(5, (40, 24))]}),
    ("PNG", "RGBA", {"icc_profile": PROFILE}),
    ("PNG", "P", {"transparency": 3}),
    ("PNG", "I;16", {}),
    ("WEBP", "RGB", {"icc_profile": PROFILE}),
    ("WEBP", "RGBA", {}),
    ("WEBP", "RGB", {"lossless": True, "save_all": True, "append_images": [picture(5, (40, 24))]}),
    ("TIFF", "RGB", {"icc_profile": PROFILE, "save_all": True, "append_images": [picture(5, (40, 24))]}),
    ("TIFF", "RGB", {"big_tiff": True}),
    ("TIFF", "I;16B", {}),
    ("TIFF", "CMYK", {}),
    ("TIFF", "P", {}),
    ("GIF", "P", {"transparency": 3}),
    *((name, "RGB", {}) for name in ("BMP", "PPM", "JPEG2000", "QOI", "SGI", "DDS", "PCX", "DIB", "ICO", "TGA")),
    ("XBM", "1", {}),
    pytest.param("AVIF", "RGBA", {}, marks=pytest.mark.skipif(not features.check("avif"), reason="needs AVIF")),
]


def encoded(image, format, **options):
    image.save(file := BytesIO(), format, **options)
    return file.getvalue()


def located(format="JPEG", mode="RGB", orientation=6, seed=0, **options):
    exif = Image.Exif()
    exif[Base.Orientation] = orientation
    exif[Base.ImageDescription] = PLACE.decode()
    exif[IFD.GPSInfo] = {GPS.GPSLatitude: (51.0, 30.0, 7.0), GPS.GPSAreaInformation: PLACE}
    exif[IFD.Exif] = {Base.MakerNote: PLACE}
    text = PngImagePlugin.PngInfo()
    text.add_text("Location", PLACE.decode())
    text.add(b"prVt", PLACE, after_idat=True)
    image = picture(seed, (40, 24))
    if mode.startswith("I"):
        image = Image.frombytes(mode, image.size, image.tobytes())
    if mode == "RGBA":
        image.putalpha(image.convert("L"))
    image = image if image.mode == mode else image.convert(mode)
    return encoded(image, format, exif=exif.tobytes(), xmp=XMP, comment=PLACE, pnginfo=text, **options) + PLACE


def segment(marker, body):
    return bytes([0xFF, marker]) + (len(body) + 2).to_bytes(2) + body


def assert_same_picture(copy, data):
    ours, theirs = Image.open(BytesIO(copy)), Image.open(BytesIO(data))
    assert ours.getexif().get(Base.Orientation, 1) == theirs.getexif().get(Base.Orientation, 1)
    assert ours.info.get("icc_profile") == theirs.info.get("icc_profile")
    assert (ours.mode, ours.info.get("transparency")) == (theirs.mode, theirs.info.get("transparency"))
    assert np.array_equal(ImageOps.exif_transpose(ours), ImageOps.exif_transpose(theirs))


@pytest.mark.parametrize("orientation", [1, 6])
@pytest.mark.parametrize(("format", "mode", "options"), WAYS)
def test_the_place_goes_and_the_picture_stays(format, mode, options, orientation):
    data = located(format, mode, orientation, **options)
    copy, now_png = without_metadata(data)
    assert PLACE in data
    assert PLACE not in copy
    assert not Image.open(BytesIO(copy)).getexif().get_ifd(IFD.GPSInfo)
    assert_same_picture(copy, data)
    assert now_png == (format not in ("JPEG", "MPO", "PNG", "WEBP", "TIFF"))
    assert without_metadata(copy) == (copy, False)


def test_every_format_that_is_read_is_tested():
    Image.init()
    assert {getattr(way, "values", way)[0] for way in WAYS} >= images.FORMATS.keys() & Image.SAVE.keys()


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
def test_what_is_left_is_the_file_as_it_would_be_without_metadata(format):
    plain = encoded(picture(0, (40, 24)), format)
    assert without_metadata(plain)[0] == plain
    assert without_metadata(located(format, orientation=1))[0].endswith(plain[12:])  # WebP's header is longer


@given(st.sampled_from([*range(0xE0, 0xF0), 0xFE]), st.binary(max_size=40), st.integers(0, 9))
def test_no_segment_of_a_jpeg_survives_wherever_it_lies(marker, noise, scan):
    """It holds a thumbnail with markers of its own, and lies before one of the ten scans. Another photo trails."""
    plain = encoded(picture(0, (40, 24)), "JPEG", progressive=True)
    at = [at for at in range(len(plain)) if plain.startswith(b"\xff\xda", at)][scan]
    data = plain[:at] + segment(marker, PLACE + noise + located()) + plain[at:] + located()
    assert without_metadata(data)[0] == plain


def test_a_jpeg_loses_its_iptc_and_its_jfif_thumbnail():
    plain = encoded(picture(0, (40, 24)), "JPEG")
    city = b"\x1c\x02\x5a" + len(PLACE).to_bytes(2) + PLACE
    iptc = segment(0xED, b"Photoshop 3.0\x008BIM\x04\x04\0\0" + len(city).to_bytes(4) + city)
    jfif = segment(0xE0, plain[6:18] + bytes([5, 1]) + PLACE.ljust(15))
    assert without_metadata(plain[:2] + jfif + iptc + plain[20:])[0] == plain


def test_an_orientation_that_only_xmp_gives_is_kept():
    data = encoded(picture(0, (40, 24)), "JPEG", xmp=XMP.replace(b"/>", b' tiff:Orientation="8"/>'))
    assert images.decode(without_metadata(data)[0]).size == (24, 40)


@pytest.mark.parametrize("compression", ["tiff_lzw", "tiff_adobe_deflate", "jpeg"])
def test_a_compressed_tiff_in_many_strips(compression):
    tags = {Base.XMLPacket: XMP, 34737: PLACE.decode()}  # the second is GeoTIFF's text
    data = encoded(picture(0, (40, 24)), "TIFF", compression=compression, strip_size=1000, tiffinfo=tags)
    copy = without_metadata(data)[0]
    assert (data.count(PLACE), copy.count(PLACE)) == (2, 0)
    assert_same_picture(copy, data)


def test_a_tiff_in_tiles():
    pixels = np.asarray(picture(0, (32, 16)).convert("L"))
    tiles = pixels[:, :16].tobytes() + pixels[:, 16:].tobytes()
    tags = {256: [32], 257: [16], 258: [8], 262: [1], 322: [16], 323: [16], 324: [8, 264], 325: [256, 256]}
    entries = [struct.pack("<HHI2H", tag, 3, len(values), *[*values, 0][:2]) for tag, values in tags.items()]
    data = b"II*\0" + struct.pack("<I", 520) + tiles + struct.pack("<H", len(tags)) + b"".join(entries) + bytes(4)
    copy = without_metadata(data + PLACE)[0]
    assert PLACE not in copy
    assert np.array_equal(Image.open(BytesIO(copy)), pixels)


def test_a_copy_that_would_look_different_is_refused(monkeypatch):
    monkeypatch.setattr(metadata, "PNG_CHUNKS", [b"IHDR", b"PLTE", b"IDAT", b"IEND"])
    with pytest.raises(images.Unreadable, match="without changing the picture"):
        without_metadata(located("PNG", "P", transparency=bytes(256)))

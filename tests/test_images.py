from io import BytesIO

import numpy as np
import pytest
from PIL import Image

from helpers import picture
from shiftset.core import images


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


@pytest.mark.parametrize("size", [(1, 1), (60_000, 1), (2, 30_000)])
def test_extreme_shapes_give_their_centre(size):
    assert np.unique(np.asarray(images.square(Image.new("RGB", size, (9, 9, 9)), 224))).tolist() == [9]


@pytest.mark.parametrize("size", [(500, 375), (333, 500), (224, 224), (101, 57), (500, 227)])
def test_the_square_is_torchvisions(size):
    from torchvision import transforms

    theirs = transforms.CenterCrop(224)(transforms.Resize(224, transforms.InterpolationMode.BICUBIC)(picture(1, size)))
    assert images.square(picture(1, size), 224).tobytes() == theirs.tobytes()

"""The one place that opens images."""

import warnings
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".avif", ".bmp", ".gif", ".tif", ".tiff")
FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "BMP", "GIF", "TIFF")
MAX_PIXELS = 120_000_000
MAX_BYTES = 512 * 2**20
MAX_ASPECT = 15
THUMBNAIL = 64

warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
warnings.filterwarnings("ignore", message=".*(EXIF|Metadata Warning).*", module="PIL")


class Unreadable(Exception):
    """Says why a file is no usable photo."""


def read_bytes(path: str | Path) -> bytes:
    try:
        if Path(path).stat().st_size > MAX_BYTES:
            raise Unreadable(f"larger than {MAX_BYTES >> 20} MiB")
        return Path(path).read_bytes()
    except OSError as error:
        raise Unreadable(f"cannot be opened: {error.strerror}") from error


def decode(data: bytes) -> Image.Image:
    """The photo in RGB as a viewer shows it: upright, in sRGB if it was CMYK, on white where it is transparent."""
    if not data:
        raise Unreadable("empty file")
    try:
        image: Image.Image = Image.open(BytesIO(data), formats=FORMATS)
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        image.load()
        ImageOps.exif_transpose(image, in_place=True)
        return _rgb(image)
    except Image.DecompressionBombError as error:
        raise Unreadable(f"more than {MAX_PIXELS:,} pixels") from error
    except Image.UnidentifiedImageError as error:
        raise Unreadable("not an image") from error
    except Exception as error:  # Pillow's decoders raise many kinds
        raise Unreadable(f"damaged: {error}") from error


def is_plain_jpeg(data: bytes) -> bool:
    """Whether this is a whole, upright, ordinary colour JPEG, which any decoder shows as `decode` does."""
    try:
        image = Image.open(BytesIO(data), formats=["JPEG"])
        upright = image.getexif().get(0x0112, 1) == 1
    except Exception:
        return False
    ordinary = image.width * image.height <= 2**24 and max(image.size) <= MAX_ASPECT * min(image.size)
    return image.mode == "RGB" and upright and ordinary and data.endswith(b"\xff\xd9")


def open_photo(path: str | Path) -> Image.Image:
    return decode(read_bytes(path))


def crop_box(width: int, height: int, size: int) -> tuple[int, int, int, int]:
    """(width, height, left, top) for a short side of `size` and a centre crop, rounded as torchvision does."""
    wide, high = (max(size, int(size * side / min(width, height))) for side in (width, height))
    return wide, high, round((wide - size) / 2), round((high - size) / 2)


def square(image: Image.Image, size: int, resample: Image.Resampling = Image.Resampling.BICUBIC) -> Image.Image:
    """The centre square at `size` pixels, the same to the bit as open_clip's transform gives."""
    longest = MAX_ASPECT * min(image.size)
    if max(image.size) > longest:  # resizing all of a very long image would take gigabytes
        left, top = (max(0, side - longest) // 2 for side in image.size)
        image = image.crop((left, top, image.width - left, image.height - top))
    wide, high, left, top = crop_box(*image.size, size)
    return image.resize((wide, high), resample).crop((left, top, left + size, top + size))


def thumbnail(view: Image.Image, size: int = THUMBNAIL) -> np.ndarray:
    """The training image: a square view, reduced."""
    return np.asarray(view.resize((size, size), Image.Resampling.BILINEAR))


def _rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        values = np.asarray(image, dtype=np.float32)
        white = 1 if image.mode == "F" else 65535
        image = Image.fromarray((values.clip(0, white) * (255 / white)).round().astype(np.uint8))
    if image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        from PIL import ImageCms

        target = ImageCms.createProfile("sRGB")
        image = (
            ImageCms.profileToProfile(image, ImageCms.getOpenProfile(BytesIO(profile)), target, outputMode="RGB")
            or image
        )
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")

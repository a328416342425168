"""The one place that opens images."""

import hashlib
import sys
import warnings
from dataclasses import dataclass
from functools import cache
from io import BytesIO
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageOps

# Still pictures that Pillow decodes by itself, which EPS is not. TGA has no signature, so it is tried last.
FORMATS = {
    "JPEG": ".jpg .jpeg .jpe .jfif .mpo",
    "PNG": ".png .apng",
    "WEBP": ".webp",
    "AVIF": ".avif",
    "BMP": ".bmp",
    "GIF": ".gif",
    "TIFF": ".tif .tiff",
    "PPM": ".ppm .pgm .pbm .pnm .pfm",
    "JPEG2000": ".jp2 .j2k .j2c .jpf .jpx",
    "PSD": ".psd",
    "QOI": ".qoi",
    "SGI": ".sgi .rgb",
    "SUN": ".ras",
    "DDS": ".dds",
    "PCX": ".pcx",
    "DIB": ".dib",
    "ICO": ".ico",
    "XBM": ".xbm",
    "XPM": ".xpm",
    "TGA": ".tga",
}
SUFFIXES = tuple(suffix for suffixes in FORMATS.values() for suffix in suffixes.split())
MAX_PIXELS = 120_000_000  # above any camera's usual photo, and about half a gigabyte to decode
MAX_BYTES = 512 * 2**20
THUMBNAIL = 64  # pixels, the side of the image that networks train on by default
BIT_DEPTHS = (8, 10, 12, 14, 16)  # what sensors give; files hold any of them in 16 bits or more
WHOLE = "0 0 1 1"  # the box of a frame that models see all of
MAX_VIEW = 1024  # pixels; more than any encoder's input
ON_ITS_SIDE = (5, 6, 7, 8)  # the EXIF orientations that swap width and height

warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
warnings.filterwarnings("ignore", message=".*(EXIF|Metadata Warning).*", module="PIL")


class Unreadable(Exception):
    """Says why a file is no usable photo."""


@dataclass(frozen=True)
class PhotoFile:
    path: str
    box: str = ""  # left, top, width and height as shares of the upright photo, such as `0.25 0 0.5 1`

    @classmethod
    def of(cls, photo: "PhotoFile | str | Path") -> "PhotoFile":
        return photo if isinstance(photo, PhotoFile) else cls(str(photo))

    def __str__(self) -> str:
        return self.path


def read_bytes(path: str | Path) -> bytes:
    try:
        if Path(path).stat().st_size > MAX_BYTES:
            raise Unreadable(f"larger than {MAX_BYTES >> 20} MiB")
        return Path(path).read_bytes()
    except OSError as error:
        raise Unreadable(f"cannot be opened: {error.strerror}") from error


def decode(data: bytes, least_side: int | None = None) -> Image.Image:
    """The photo in RGB as a viewer shows it: upright, in sRGB if it was CMYK, on white where it is transparent.

    With `least_side`, a large JPEG is decoded at the smallest fraction of its size that leaves both sides that long.
    """
    if not data:
        raise Unreadable("empty file")
    try:
        image = Image.open(BytesIO(data), formats=_installed_formats())
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        if least_side:
            image.draft(None, (least_side, least_side))
        deep_colour = image.mode == "RGB" and any(";16" in _raw_mode(tile) for tile in image.tile)
        image.load()
        ImageOps.exif_transpose(image, in_place=True)
        return _rgb(_with_low_bytes(image, data) if deep_colour else image)
    except Image.DecompressionBombError as error:
        raise Unreadable(f"more than {MAX_PIXELS:,} pixels") from error
    except Image.UnidentifiedImageError as error:
        if data[4:10] in (b"ftyphe", b"ftypmi"):
            raise Unreadable("HEIC, which has to be converted to JPEG") from error
        lacks_avif = data[4:11] == b"ftypavi" and "AVIF" not in _installed_formats()
        raise Unreadable("AVIF needs Pillow 11.3 or later" if lacks_avif else "not an image") from error
    except Exception as error:  # Pillow's decoders raise many kinds
        raise Unreadable(f"damaged: {error}") from error


def as_shown(image: Image.Image) -> Image.Image:
    """As `decode`, for a photo that somebody else has opened. Theirs is not changed."""
    if not 0 < image.width * image.height <= MAX_PIXELS:
        raise Unreadable(f"no pixels, or more than {MAX_PIXELS:,}")
    try:
        return _rgb(ImageOps.exif_transpose(image))
    except Exception as error:  # Pillow's decoders raise many kinds
        raise Unreadable(f"damaged: {error}") from error


def open_photo(photo: PhotoFile | str | Path) -> Image.Image:
    """The photo, or the part of it that is in its box."""
    file = PhotoFile.of(photo)
    return cropped(decode(read_bytes(file.path)), file.box)


def open_view(photo: PhotoFile | str | Path, least_side: int | None = None) -> Image.Image:
    """The photo as models are given it."""
    file = PhotoFile.of(photo)
    return decode_view(read_bytes(file.path), file.box, least_side)


def upright_size(path: str | Path) -> tuple[int, int]:
    """Width and height, from the file's header alone."""
    try:
        with Image.open(path, formats=_installed_formats()) as image:
            return image.size[::-1] if image.getexif().get(ExifTags.Base.Orientation) in ON_ITS_SIDE else image.size
    except Exception as error:  # Pillow's decoders raise many kinds
        raise Unreadable(f"damaged: {error}") from error


def time_and_camera(path: str | Path) -> tuple[str, str]:
    """When EXIF says that the photo was taken, and the camera's make, model and serial number. Either may be ""."""
    try:
        with Image.open(path, formats=_installed_formats()) as image:
            exif = Image.Image.getexif(image)  # PNG's own method would decode the picture to look behind it
            tags = {**exif, **exif.get_ifd(ExifTags.IFD.Exif)}
    except Exception:  # Pillow's decoders raise many kinds, and embed names the file
        return "", ""

    def text(name: str) -> str:
        return str(tags.get(ExifTags.Base[name], "")).replace("\0", "").strip()

    camera = " ".join(filter(None, map(text, ("Make", "Model", "BodySerialNumber"))))
    return text("DateTimeOriginal") or text("DateTimeDigitized") or text("DateTime"), camera


def view_hash(sha256: str, box: str) -> str:
    """What features are stored under: the file's own hash, or one that also follows from its box."""
    return hashlib.sha256(f"{sha256} {box}".encode()).hexdigest() if sha256 and box else sha256


def cropped(image: Image.Image, box: str) -> Image.Image:
    """The part in the box, which is at least one pixel."""
    if box in ("", WHOLE):
        return image
    x, y, width, height = map(float, box.split())
    left = min(round(x * image.width), image.width - 1)
    top = min(round(y * image.height), image.height - 1)
    right = round(min(x + width, 1) * image.width)
    bottom = round(min(y + height, 1) * image.height)
    return image.crop((left, top, max(right, left + 1), max(bottom, top + 1)))


def decode_view(data: bytes, box: str, least_side: int | None = None) -> Image.Image:
    if not box:
        return decode(data, least_side)
    narrower_share = min(map(float, box.split()[2:]))
    return view_of(decode(data, ceil(least_side / narrower_share) if least_side and narrower_share else None), box)


def view_of(image: Image.Image, box: str) -> Image.Image:
    """A box is stretched to a square, so that a model's centre crop loses none of it. Other photos stay as they are."""
    if not box:
        return image
    part = cropped(image, box)
    side = min(max(part.size), MAX_VIEW)
    return part.resize((side, side), Image.Resampling.BICUBIC)


@cache
def _installed_formats() -> tuple[str, ...]:
    """Naming a format that this Pillow lacks would fail files of the other formats too."""
    Image.init()
    return tuple(name for name in FORMATS if name in Image.OPEN)


def _raw_mode(tile: Any) -> str:
    """How the file lays out a tile's pixels, such as RGB;16B. It is a decoder's first or only argument."""
    return str(tile.args[0] if isinstance(tile.args, tuple) and tile.args else tile.args)


def _with_low_bytes(high: Image.Image, data: bytes) -> Image.Image:
    """A 16-bit colour photo at full contrast, from the `high` bytes that are all that Pillow keeps of it.

    Of 12 bits that leaves 4. Decoding again in the opposite byte order gives the low bytes.
    """
    low = Image.open(BytesIO(data), formats=_installed_formats())
    opposite = {"16B": "16L", "16L": "16B", "16N": "16B" if sys.byteorder == "little" else "16L"}
    for number, tile in enumerate(low.tile):
        bands, _, order = _raw_mode(tile).partition(";")
        if order not in opposite:  # a BMP with 16 bits for the whole pixel
            return high
        swapped = f"{bands};{opposite[order]}"
        low.tile[number] = tile._replace(args=(swapped, *tile.args[1:]) if isinstance(tile.args, tuple) else swapped)
    ImageOps.exif_transpose(low, in_place=True)
    return _eight_bits(np.asarray(high).astype(np.uint16) << 8 | np.asarray(low))


def _eight_bits(values: np.ndarray) -> Image.Image:
    """Scale samples to 8 bits from the least bit depth that holds them, since files do not say how many are used."""
    samples = np.nan_to_num(values.astype(np.float32), copy=False, posinf=0, neginf=0)
    brightest = float(samples.max())
    if values.dtype.kind == "f" and brightest < 2:  # from 0 to 1, perhaps with highlights beyond
        white = 1.0
    else:
        white = next((2.0**bits - 1 for bits in BIT_DEPTHS if brightest < 2**bits), brightest)
    return Image.fromarray((samples.clip(0, white) * (255 / white)).round().astype(np.uint8))


def _rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        image = _eight_bits(np.asarray(image))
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

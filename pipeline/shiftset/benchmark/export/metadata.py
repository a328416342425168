"""A photo without its metadata, which is where cameras and editors write its location.

Each format lists the parts that draw the picture, and those are copied byte for byte. All else is left behind, known
or not: EXIF with its maker notes and thumbnail, XMP, IPTC, comments, and whatever follows the picture's end. The
orientation is then written anew.
"""

import re
import struct
from collections.abc import Callable
from io import BytesIO
from itertools import accumulate
from typing import Any

from PIL import Image, PngImagePlugin, TiffImagePlugin, TiffTags
from PIL.ExifTags import Base as Tag

from shiftset.io.images import Unreadable, decode

EXIF_HEADER = b"Exif\0\0"
TURNED = range(2, 9)  # the orientations other than upright

JPEG_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")  # the others occur within compressed data
JPEG_START, JPEG_END, JPEG_SCAN = b"\xff\xd8", b"\xff\xd9", b"\xff\xda"
JPEG_JFIF, JPEG_EXIF, JPEG_PROFILE, JPEG_ADOBE = b"\xff\xe0", b"\xff\xe1", b"\xff\xe2", b"\xff\xee"
JPEG_TABLES = range(0xC0, 0xE0)  # the second byte of the markers of frames and tables

PNG_CHUNKS = b"IHDR PLTE tRNS IDAT IEND iCCP sRGB gAMA cHRM cICP sBIT pHYs acTL fcTL fdAT".split()

WEBP_CHUNKS = (b"VP8X", b"VP8 ", b"VP8L", b"ALPH", b"ICCP", b"ANIM", b"ANMF")
WEBP_HAS_EXIF, WEBP_HAS_XMP = 0x08, 0x04  # flags in VP8X

TIFF_TAGS = {
    *(Tag.ImageWidth, Tag.ImageLength, Tag.BitsPerSample, Tag.SamplesPerPixel, Tag.SampleFormat, Tag.ExtraSamples),
    *(Tag.Compression, Tag.Predictor, Tag.FillOrder, Tag.T4Options, Tag.T6Options, Tag.JPEGTables),
    *(Tag.PlanarConfiguration, Tag.RowsPerStrip, Tag.StripByteCounts),
    *(Tag.TileWidth, Tag.TileLength, Tag.TileByteCounts),
    *(Tag.PhotometricInterpretation, Tag.ColorMap, Tag.InterColorProfile, Tag.ReferenceBlackWhite),
    *(Tag.YCbCrCoefficients, Tag.YCbCrSubSampling, Tag.YCbCrPositioning),
    *(Tag.XResolution, Tag.YResolution, Tag.ResolutionUnit),
}
TIFF_HEADER_BYTES = 8


def without_metadata(data: bytes) -> tuple[bytes, bool]:
    """The file to hand on, and whether it has become a PNG. It is refused unless it shows exactly the same picture."""
    shown = decode(data)
    with Image.open(BytesIO(data)) as image:
        orientation = image.getexif().get(Tag.Orientation, 1)
        rewrite = REWRITERS.get(str(image.format), _as_png)
        try:
            copy = rewrite(data, image, int(orientation) if orientation in TURNED else None)
            same = copy == data or decode(copy).tobytes() == shown.tobytes()
        except (Unreadable, KeyError, OSError, ValueError, struct.error):  # as for a TIFF with old-style JPEG
            same = False
    if not same:
        raise Unreadable("its metadata cannot be removed without changing the picture")
    return copy, rewrite is _as_png


def _exif(orientation: int) -> bytes:
    exif = Image.Exif()
    exif[Tag.Orientation] = orientation
    return exif.tobytes().removeprefix(EXIF_HEADER)


def _jpeg(data: bytes, image: Any, orientation: int | None) -> bytes:
    def segment(marker: bytes, body: bytes) -> bytes:
        return marker + (len(body) + 2).to_bytes(2) + body

    jfif = b""
    kept = []
    found = JPEG_MARKER.search(data, len(JPEG_START))
    while found and (marker := found[0]) not in (JPEG_END, JPEG_START):
        end = found.end() + int.from_bytes(data[found.end() : found.end() + 2])
        body = data[found.end() + 2 : end]
        found = JPEG_MARKER.search(data, end)
        if marker == JPEG_SCAN:
            kept += [segment(marker, body), data[end : found.start() if found else None]]
        elif marker[1] in JPEG_TABLES or (marker == JPEG_PROFILE and body.startswith(b"ICC_PROFILE\0")):
            kept.append(segment(marker, body))
        elif marker == JPEG_ADOBE and body.startswith(b"Adobe"):  # it names the colour space
            kept.append(segment(marker, body[:12]))
        elif marker == JPEG_JFIF and body.startswith(b"JFIF\0"):
            jfif = segment(marker, body[:12] + bytes(2))  # with a thumbnail of 0 by 0 pixels
    exif = segment(JPEG_EXIF, EXIF_HEADER + _exif(orientation)) if orientation else b""
    return b"".join([JPEG_START, jfif, exif, *kept, JPEG_END])


def _png(data: bytes, image: Any, orientation: int | None) -> bytes:
    copy = BytesIO()
    at = copy.write(data[:8])  # the signature
    name = b""
    while at < len(data) and name != b"IEND":
        name = data[at + 4 : at + 8]
        end = at + 12 + int.from_bytes(data[at : at + 4])
        if name in PNG_CHUNKS:
            copy.write(data[at:end])
        if name == b"IHDR" and orientation:
            PngImagePlugin.putchunk(copy, b"eXIf", _exif(orientation))
        at = end
    return copy.getvalue()


def _webp(data: bytes, image: Any, orientation: int | None) -> bytes:
    def chunk(name: bytes, body: bytes) -> bytes:
        return name + len(body).to_bytes(4, "little") + body + bytes(len(body) % 2)

    def body_of(chunks: bytes, start: int) -> bytes:
        return chunks[start + 8 : start + 8 + int.from_bytes(chunks[start + 4 : start + 8], "little")]

    chunks = body_of(data, 0).removeprefix(b"WEBP")
    at = 0
    kept = []
    while at < len(chunks):
        name = chunks[at : at + 4]
        body = body_of(chunks, at)
        if name == b"VP8X":
            flags = body[0] & ~(WEBP_HAS_EXIF | WEBP_HAS_XMP) | (WEBP_HAS_EXIF if orientation else 0)
            body = bytes([flags]) + body[1:]
        if name in WEBP_CHUNKS:
            kept.append(chunk(name, body))
        at += len(chunk(name, body))
    exif = chunk(b"EXIF", _exif(orientation)) if orientation else b""
    return chunk(b"RIFF", b"".join([b"WEBP", *kept, exif]))


def _tiff(data: bytes, image: Any, orientation: int | None) -> bytes:
    """The first page: a new directory of tags, followed by the strips or tiles."""
    tags = image.tag_v2
    kept = TiffImagePlugin.ImageFileDirectory_v2(prefix=tags.prefix)
    for tag in TIFF_TAGS & set(tags):
        kept.tagtype[tag] = TiffTags.LONG if tags.tagtype[tag] == TiffTags.LONG8 else tags.tagtype[tag]  # of a BigTIFF
        kept[tag] = tags[tag]
    if orientation:
        kept[Tag.Orientation] = orientation

    tiled = Tag.TileOffsets in tags
    offsets, sizes = (Tag.TileOffsets, Tag.TileByteCounts) if tiled else (Tag.StripOffsets, Tag.StripByteCounts)
    blocks = [data[start : start + size] for start, size in zip(tags[offsets], tags[sizes])]
    kept.tagtype[offsets] = TiffTags.LONG
    kept[offsets] = tuple(accumulate(map(len, blocks[:-1]), initial=0))
    if tiled:  # Pillow itself moves the offsets of strips past the directory
        directory_end = TIFF_HEADER_BYTES + len(kept.tobytes())
        kept[offsets] = tuple(directory_end + start for start in kept[offsets])
    kept.save(directory := BytesIO())
    return b"".join([directory.getvalue(), *blocks])


def _as_png(data: bytes, image: Any, orientation: int | None) -> bytes:
    """The decoded pixels of the first frame, in a format that loses none of them and that every reader takes."""
    image.save(encoded := BytesIO(), "PNG")
    return _png(encoded.getvalue(), image, orientation)


REWRITERS: dict[str, Callable[[bytes, Any, int | None], bytes]] = {
    "JPEG": _jpeg,
    "MPO": _jpeg,  # a JPEG with further pictures after its end
    "PNG": _png,
    "WEBP": _webp,
    "TIFF": _tiff,
}

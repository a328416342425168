"""Whole-or-nothing writes, and JSON."""

import json
import math
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import charset_normalizer

from shiftset.io.errors import ShiftsetError

ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # what Excel saves. Among all code pages, a few accents would be a toss-up.


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary path that takes the place of `path` once the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        remove(temporary)


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def can_write(folder: Path) -> bool:
    """Whether files can be made in a folder, which need not exist yet. Commands that only read must not need to."""
    return os.access(next(path for path in (folder, *folder.absolute().parents) if os.path.exists(path)), os.W_OK)


def decode_text(data: bytes) -> str | None:
    """In the first of ENCODINGS that fits, if any. How much the text looks like prose says nothing about a table."""
    fits = charset_normalizer.from_bytes(data, cp_isolation=ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    text = min(fits, key=lambda fit: ENCODINGS.index(fit.encoding), default=None)
    return None if text is None else str(text).lstrip("\ufeff").replace("\0", "")


def ascii_part(data: bytes) -> str:
    """Enough to recognise a format by, from any bytes. Reading the file then names what is wrong with it."""
    return decode_text(data.translate(None, bytes([0, *range(128, 256)]))) or ""


def write_text(path: Path, text: str) -> None:
    with atomic(path) as temporary:
        temporary.write_text(text, encoding="utf-8", newline="\n")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise ShiftsetError(f"{path} is not valid JSON ({error}). Restore it, or make it again.") from error


def read_versioned(path: Path, newest: int) -> dict[str, Any]:
    """A JSON object whose `format` is one that this release can read."""
    stored = read_json(path)
    if not isinstance(stored, dict) or not isinstance(stored.get("format"), int):
        raise ShiftsetError(f"{path} has no format number, so shiftset did not write it. Restore it.")
    if stored["format"] > newest:
        raise ShiftsetError(f"{path} is in format {stored['format']}, from a later release. Upgrade shiftset.")
    return stored

"""Whole-or-nothing writes, JSON and content hashes."""

import hashlib
import json
import os
import shutil
import time
import uuid
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any

from shiftset.core.console import progress
from shiftset.core.errors import ShiftsetError
from shiftset.core.machine import cores

SETTLED_NS = 2 * 10**9  # a younger file could change again within the same tick of its clock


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


def sha256(path: str | Path) -> str:
    """The file's hash, or "" if it cannot be read."""
    digest = hashlib.sha256()
    try:
        with open(path, "rb", buffering=0) as file:
            while block := file.read(1 << 18):
                digest.update(block)
    except OSError:
        return ""
    return digest.hexdigest()


def hash_files(paths: Sequence[str]) -> list[str]:
    """Hash files on every core."""
    if not paths:
        return []
    with ThreadPoolExecutor(cores()) as pool, progress("Hashing files", len(paths)) as advance:

        def hash_chunk(start: int) -> list[str]:
            hashes = [sha256(path) for path in paths[start : start + 64]]
            advance(len(hashes))
            return hashes

        return list(chain.from_iterable(pool.map(hash_chunk, range(0, len(paths), 64))))


def hash_changed(paths: Sequence[str], memo: Path) -> list[str]:
    """Hash files, reading only those whose size or times differ from what `memo` remembers."""
    known: dict[str, str] = {}
    with suppress(OSError, ValueError):
        known = json.loads(memo.read_bytes())
    settled = time.time_ns() - SETTLED_NS
    keys = [_identity(path, settled) for path in paths]
    fresh = iter(hash_files([path for path, key in zip(paths, keys) if key not in known]))
    hashes = [known[key] if key in known else next(fresh) for key in keys]
    current = {key: digest for key, digest in zip(keys, hashes) if key and digest}
    if current != known:
        write_text(memo, json.dumps(current))
    return hashes


def _identity(path: str, settled: int) -> str:
    try:
        stat = os.stat(path)
    except OSError:
        return ""
    return f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns} {path}" if stat.st_ctime_ns < settled else ""

"""Hashes of files, and random numbers that follow from a seed and a name, so that no draw depends on another."""

import hashlib
import json
import os
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from hashlib import blake2b
from itertools import chain
from pathlib import Path

from shiftset.io.console import progress
from shiftset.io.files import can_write, write_text
from shiftset.io.machine import cores

SETTLED_NS = 2 * 10**9  # a younger file could change again within the same tick of its clock


def derive(seed: int | str, *names: object) -> int:
    """A 63-bit number that depends on the seed and the names alone."""
    text = "\0".join(map(str, (seed, *names)))
    return int.from_bytes(blake2b(text.encode(errors="surrogateescape"), digest_size=8).digest()) >> 1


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


def hash_path(path: Path, memos: Path) -> str:
    """The hash of a file or of a folder's files, or "" where there is none. `memos` is a folder for `hash_changed`."""
    files = sorted(file for file in (path, *path.rglob("[!.~]*")) if file.is_file())
    names = [str(file) for file in files]
    memo = memos / f"{derive(0, path):016x}.json"
    digests = hash_changed(names, memo) if can_write(memos) else hash_files(names)
    if not path.is_dir():
        return "".join(digests)
    listing = "".join(f"{file.relative_to(path).as_posix()} {digest}\n" for file, digest in zip(files, digests))
    return hashlib.sha256(listing.encode()).hexdigest()

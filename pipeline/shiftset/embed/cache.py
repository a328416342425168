"""Features by content and model, shared between workspaces.

The cache is a folder of `.npz` shards that are written whole and never changed, so runs need no lock to share it.
The zip format's checksums reveal damage; a damaged shard is deleted and its photos are embedded again.
"""

import hashlib
import json
import os
import re
import time
import uuid
from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from shiftset.core.features import Arrays
from shiftset.core.files import atomic, sha256
from shiftset.core.params import Embed
from shiftset.embed.vocabulary import PROMPTS

VERSION = 1  # raise it when the same photo and model would give other features
SHARD_PHOTOS = 1024
SHARD_SECONDS = 15  # the most work that a kill loses


class Cache:
    def __init__(self, embed: Embed) -> None:
        root = Path(embed.cache or os.environ.get("SHIFTSET_CACHE") or user_cache_path("shiftset")).expanduser()
        key = [VERSION, embed.model, weights_identity(embed), embed.precision, embed.decoder]
        key += [PROMPTS["animals"], PROMPTS["scenery"]]
        self.folder = root / f"{re.sub(r'[^A-Za-z0-9-]+', '_', embed.model)[-40:]}-{_digest(key)}"
        self.waiting: list[Arrays] = []
        self.flushed = time.monotonic()

    def find(self, wanted: Container[str]) -> Iterator[tuple[list[str], Arrays]]:
        """The hashes and features of wanted photos, a shard at a time."""
        for path in sorted(self.folder.glob("photos-*.npz")):
            hashes = _read(path, only="sha256").get("sha256", np.empty(0)).astype(str).tolist()
            rows = [row for row, digest in enumerate(hashes) if digest in wanted]
            if rows and (arrays := _read(path)):
                yield [hashes[row] for row in rows], {name: arrays[name][rows] for name in arrays if name != "sha256"}

    def add(self, hashes: list[str], arrays: Arrays) -> None:
        self.waiting.append(arrays | {"sha256": np.array(hashes, dtype="S64")})
        full = sum(len(part["sha256"]) for part in self.waiting) >= SHARD_PHOTOS
        if full or time.monotonic() - self.flushed > SHARD_SECONDS:
            self.flush()

    def flush(self) -> None:
        parts, self.waiting, self.flushed = self.waiting, [], time.monotonic()
        if parts:
            arrays = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
            _write(self.folder / f"photos-{uuid.uuid4().hex}.npz", arrays)

    def text(self, texts: list[str], encode: Callable[[list[str]], np.ndarray]) -> np.ndarray:
        path = self.folder / f"text-{_digest(texts)}.npz"
        if not (arrays := _read(path)):
            arrays = {"text": encode(texts)}
            _write(path, arrays)
        return arrays["text"]


def weights_identity(embed: Embed) -> str:
    """A published tag stands for its weights. Local files can change, so they are hashed."""
    if embed.model.startswith("local-dir:"):
        return _digest([sha256(file) for file in sorted(Path(embed.model.partition(":")[2]).glob("*"))])
    return "" if ":" in embed.model or not embed.pretrained else sha256(embed.pretrained) or embed.pretrained


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]


def _write(path: Path, arrays: Arrays) -> None:
    with atomic(path) as temporary, temporary.open("wb") as file:
        np.savez(file, allow_pickle=False, fields=np.array(list(arrays)), **arrays)


def _read(path: Path, only: str | None = None) -> Arrays:
    """The file's arrays, or none if it is missing or damaged."""
    try:
        with path.open("rb") as file, np.load(file) as stored:
            return {name: stored[name] for name in ([only] if only else stored["fields"].tolist())}
    except (FileNotFoundError, PermissionError):
        return {}
    except Exception:  # damage shows as almost any error of zipfile or NumPy
        with suppress(OSError):
            path.unlink()
        return {}

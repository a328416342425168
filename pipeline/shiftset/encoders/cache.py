"""Features by content, model and precision, shared between workspaces.

The cache is a folder of `.npz` shards that are written whole and never changed, so runs need no lock to share it.
The zip format's checksums reveal damage; a damaged shard is deleted and its photos are embedded again.
"""

import json
import os
import re
import time
import uuid
from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from dataclasses import asdict
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from io import BytesIO
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
from platformdirs import user_cache_path

from shiftset.encoders.spec import JUDGE, Spec, digest
from shiftset.encoders.vocabulary import PROMPTS
from shiftset.io.files import atomic
from shiftset.io.hashes import sha256
from shiftset.schema.features import Arrays

SHARD_PHOTOS = 1024  # 17 MB of the default judge's features
SHARD_SECONDS = 15  # the most work that a kill loses
PATCH_PROMPTS = ("animals", "scenery")  # the prompts that the judge compares patches with


PACKAGE = Path(__file__).parents[1]
# For each family, the libraries that compute for it.
FAMILIES = {JUDGE: ["open_clip_torch"], "timm": ["timm"], "open_clip": ["open_clip_torch", "timm"]}
SHARED_LIBRARIES = ["torch", "torchvision", "openvino", "pillow"]
NO_SAY = ("cache.py", "embedder.py", "hardware.py", "vocabulary.py")  # in a feature's value


def cache_key(spec: Spec) -> str:
    """Changes whenever the same photo could get other features."""
    prompts = [PROMPTS[name] for name in PATCH_PROMPTS] if spec.family == JUDGE else []
    return digest([asdict(spec), provenance(spec.family), prompts])


class Cache:
    def __init__(self, spec: Spec, chosen_root: str | None) -> None:
        root = Path(chosen_root or os.environ.get("SHIFTSET_CACHE") or user_cache_path("shiftset")).expanduser()
        self.key = cache_key(spec)
        self.folder = root / f"{re.sub(r'[^A-Za-z0-9-]+', '_', spec.model)[-40:]}-{self.key}"
        self.waiting: list[Arrays] = []
        self.flushed = time.monotonic()

    def find(self, wanted: Container[str]) -> Iterator[tuple[list[str], Arrays]]:
        """The hashes and features of wanted photos, a shard at a time."""
        for path in sorted(self.folder.glob("photos-*.npz")):
            hashes = _read(path, only="sha256").get("sha256", np.empty(0)).astype(str).tolist()
            rows = [row for row, sha256 in enumerate(hashes) if sha256 in wanted]
            if rows and (arrays := _read(path)):
                yield [hashes[row] for row in rows], {name: arrays[name][rows] for name in arrays if name != "sha256"}

    def add(self, hashes: list[str], arrays: Arrays) -> None:
        self.waiting.append(arrays | {"sha256": np.array(hashes, dtype="S64")})
        full = sum(len(part["sha256"]) for part in self.waiting) >= SHARD_PHOTOS
        if full or time.monotonic() - self.flushed > SHARD_SECONDS:
            self.flush()

    def flush(self) -> None:
        parts = self.waiting
        self.waiting = []
        self.flushed = time.monotonic()
        if parts:
            arrays = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
            _write(self.folder / f"photos-{uuid.uuid4().hex}.npz", arrays)

    def arrays(self, name: str, question: object, answer: Callable[[], Arrays]) -> Arrays:
        """Anything else that follows from the encoder and a `question`, such as a text's embedding."""
        path = self.folder / f"{name}-{digest(question)}.npz"
        if not (arrays := _read(path)):
            arrays = answer()
            with suppress(OSError):  # a server may have nowhere to write
                _write(path, arrays)
        return arrays

    def value(self, name: str, question: object, answer: Callable[[], Any]) -> Any:
        """The same for an answer that JSON can hold."""
        return json.loads(self.arrays(name, question, lambda: {"json": np.array(json.dumps(answer()))})["json"].item())


def _write(path: Path, arrays: Arrays) -> None:
    with atomic(path) as temporary, temporary.open("wb") as file:
        np.savez(file, allow_pickle=False, fields=np.array(list(arrays)), **arrays)


def _read(path: Path, only: str | None = None) -> Arrays:
    """The file's arrays, or none if it is missing or damaged. A fault of the machine deletes nothing."""
    try:
        with ZipFile(path) as stored:
            return {name: _array(stored, name) for name in ([only] if only else _array(stored, "fields").tolist())}
    except MemoryError:
        raise
    except OSError:  # a file that is gone or forbidden, too many open files, or a network disk that is away
        return {}
    except Exception:  # damage shows as almost any error of zipfile or NumPy
        with suppress(OSError):
            path.unlink()
        return {}


def _array(stored: ZipFile, name: str) -> np.ndarray:
    """zipfile compares the checksum at a member's end, which NumPy does not reach if the shape is damaged."""
    return np.load(BytesIO(stored.read(f"{name}.npy")))


@cache
def provenance(family: str, package: Path = PACKAGE) -> str:
    """A digest of the code and the libraries that decide an encoder's features."""
    files = [package / "io/images.py", *sorted(package.glob("encoders/*.py"))]
    code = [sha256(file) for file in files if file.name not in NO_SAY]
    releases = [_release(library) for library in [*SHARED_LIBRARIES, *FAMILIES[family]]]
    return digest([code, releases])


def _release(library: str) -> str:
    """Its version without the build, or "" if it is not installed, as OpenVINO need not be."""
    try:
        return version(library).partition("+")[0]
    except PackageNotFoundError:
        return ""

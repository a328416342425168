"""The one rule for what is stale: work is reused only if all that it is given, the code and the libraries are the same.

No caller lists what matters. The key is made from the arguments themselves, and a `Path` among them counts by its
content. So an argument that only says where things are, such as the folder of the photos, is given as text.
"""

import dataclasses
import hashlib
import json
import pickle
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, requires, version
from io import BytesIO
from pathlib import Path
from types import FunctionType, MethodType, SimpleNamespace
from typing import Any, TypeVar
from zipfile import BadZipFile, ZipFile

from pydantic import BaseModel

from shiftset.io.files import atomic, remove
from shiftset.io.hashes import hash_path, sha256

PACKAGE = Path(__file__).parents[1]

Result = TypeVar("Result")


@cache
def installation(package: Path = PACKAGE) -> dict[str, str]:
    """A digest of all of shiftset's files, and the version of each library that it requires."""
    files = sorted(file for file in package.rglob("[!.]*") if file.is_file() and file.suffix != ".pyc")
    listing = "".join(f"{file.relative_to(package).as_posix()} {sha256(file)}\n" for file in files)
    found = {"shiftset": hashlib.sha256(listing.encode()).hexdigest()}
    for requirement in requires("shiftset") or []:
        if "extra ==" not in requirement or "openvino" in requirement:
            name = re.split(r"[^\w.-]", requirement)[0]
            with suppress(PackageNotFoundError):  # OpenVINO has no wheel for some systems
                found[name] = version(name)
    return found


@dataclasses.dataclass(frozen=True)
class Shelf:
    """Where one piece of work is kept between runs. It holds the latest only."""

    folder: Path
    hashes: Path  # the folder in which files' hashes are remembered

    def __truediv__(self, name: object) -> "Shelf":
        return Shelf(self.folder / str(name), self.hashes)

    def file_for(self, *given: object) -> Path:
        """The file for work that is given exactly this. Whatever else the shelf holds is stale, and is deleted."""
        digest = hashlib.sha256()
        _Fingerprinter(digest.update, self.hashes).dump((installation(), given))
        file = self.folder / digest.hexdigest()[:32]
        for stale in set(self.folder.glob("*")) - {file}:
            remove(stale)
        return file

    def keep(self, result: type[Result], work: Callable[..., Result], *given: object) -> Result:
        """`work(*given)`, done again only if the rule says so. `result` is a dataclass of frames, arrays or JSON."""
        file = self.file_for(work, *given)
        with suppress(FileNotFoundError, BadZipFile):  # its checksums reveal damage
            return result(**_load(file))
        done = work(*given)
        _save(file, vars(done))
        return done


class _Fingerprinter(pickle.Pickler):
    """Pickle reaches every part of any object. Its bytes are hashed, and never stored or loaded."""

    def __init__(self, update: Callable[[bytes], None], hashes: Path) -> None:
        super().__init__(SimpleNamespace(write=update), protocol=5)
        self.fast = True  # or equal values would differ by which of their parts are one object
        self.hashes = hashes

    def persistent_id(self, value: Any) -> object:
        """What stands for a value whose pickle says too little, or differs from one process to the next."""
        if isinstance(value, Shelf):  # where other work is kept, under its own key
            return "shelf"
        if isinstance(value, Path):
            return hash_path(value, self.hashes)
        if isinstance(value, set | frozenset):
            return sorted(map(repr, value))
        if isinstance(value, FunctionType | MethodType):  # a network may hold one of its own methods
            return f"{value.__module__}.{value.__qualname__}"
        if isinstance(value, BaseModel):
            return type(value).__name__, value.model_dump()
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            return type(value).__name__, [getattr(value, field.name) for field in dataclasses.fields(value)]
        if _is(value, "DataFrame"):
            return _frame_bytes(value)
        if _is(value, "Tensor"):
            return value.detach().cpu().contiguous().numpy()
        return None


def _is(value: object, class_name: str) -> bool:
    """`isinstance` by name, so that the rule loads neither pandas nor torch."""
    return any(base.__name__ == class_name for base in type(value).__mro__)


def _frame_bytes(frame: Any) -> bytes:
    frame.to_feather(data := BytesIO(), compression="uncompressed")
    return data.getvalue()


def _save(file: Path, fields: dict[str, Any]) -> None:
    import numpy as np

    with atomic(file) as temporary, ZipFile(temporary, "w") as archive:
        for name, value in fields.items():
            if _is(value, "DataFrame"):
                archive.writestr(f"{name}.feather", _frame_bytes(value))
            elif isinstance(value, np.ndarray):
                np.save(data := BytesIO(), value, allow_pickle=False)
                archive.writestr(f"{name}.npy", data.getvalue())
            elif isinstance(value, dict):
                np.savez(data := BytesIO(), allow_pickle=False, **value)
                archive.writestr(f"{name}.npz", data.getvalue())
            else:
                archive.writestr(f"{name}.json", json.dumps(value))


def _load(file: Path) -> dict[str, Any]:
    import numpy as np
    import pandas as pd

    readers: dict[str, Callable[[BytesIO], Any]] = {
        ".feather": pd.read_feather,
        ".npy": np.load,
        ".npz": lambda data: dict(np.load(data)),
        ".json": json.load,
    }
    with ZipFile(file) as archive:
        members = {Path(name): BytesIO(archive.read(name)) for name in archive.namelist()}
    return {member.stem: readers[member.suffix](data) for member, data in members.items()}

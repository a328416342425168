"""A fingerprint of the code that each stage runs. DVC depends on it in place of files that a workspace lacks."""

import hashlib
import re
from functools import cache
from importlib.metadata import version
from pathlib import Path

from shiftset.core.files import write_text
from shiftset.core.workspace import Workspace
from shiftset.project.settings import load

PACKAGE = Path(__file__).parents[1]
STAGES = ("embed", "clean", "cluster", "split", "audit", "evaluate", "study", "report")
# Libraries whose version can change a result, by import name.
LIBRARIES = {
    "torch": "torch",
    "open_clip": "open_clip_torch",
    "timm": "timm",
    "PIL": "pillow",
    "faiss": "faiss-cpu",
    "sklearn": "scikit-learn",
    "k_means_constrained": "k-means-constrained",
    "pytorch_ood": "pytorch-ood",
}
IMPORT = re.compile(r"^ *(?:from ([\w.]+) import (\([^)]*\)|.*)|import ([\w.]+))", re.MULTILINE)


def write_fingerprints(work: Workspace) -> None:
    for stage in STAGES:
        write_text(work.code / stage, fingerprint(stage))
    for name in load(work.params).train.models:
        write_text(work.code / f"train@{name}", fingerprint("train"))


def fingerprint(stage: str, package: Path = PACKAGE) -> str:
    """A line for each module that the stage imports at any depth, each of its templates, and each library."""
    files = {path for path in (package / stage / "templates").glob("*") if path.is_file()}
    libraries, waiting = set(), [f"shiftset.{stage}.stage"]
    while waiting:
        top, *rest = waiting.pop().split(".")
        path = package.joinpath(*rest).with_suffix(".py")
        if top in LIBRARIES:
            libraries.add(LIBRARIES[top])
        elif top == "shiftset" and path.is_file() and path not in files:
            files.add(path)
            waiting += _imports(path.read_text(encoding="utf-8"))
    lines = [
        f"{path.relative_to(package).as_posix()} {hashlib.sha256(path.read_bytes()).hexdigest()}" for path in files
    ]
    return "\n".join(sorted(lines) + [f"{name} {_version(name)}" for name in sorted(libraries)]) + "\n"


_version = cache(version)


@cache
def _imports(text: str) -> list[str]:
    modules = []
    for origin, names, module in IMPORT.findall(text):
        modules += [origin or module, *(f"{origin}.{name}" for name in re.findall(r"\w+", names))]
    return modules

"""A digest of the code and libraries that decide an encoder's features. It is part of the cache's key."""

import ast
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from shiftset.core.syntax import imports, meaning
from shiftset.embed.spec import JUDGE, digest

PACKAGE = Path(__file__).parents[1]
# For each family, its module and the libraries that compute for it.
FAMILIES = {
    JUDGE: ("embed.judge", ["open_clip_torch"]),
    "timm": ("embed.timm_models", ["timm"]),
    "open_clip": ("embed.clip_models", ["open_clip_torch", "timm"]),
}
SHARED_LIBRARIES = ["torch", "torchvision", "openvino", "pillow"]
# Modules that the families import, but that have no say in a feature's value.
PLUMBING = {"core.console", "core.errors", "core.features", "core.machine", "embed.job", "embed.spec", "hardware"}


@cache
def provenance(family: str, package: Path = PACKAGE) -> str:
    """Covers the family's module and `encoder.py`, with all that they import at any depth."""
    module, libraries = FAMILIES[family]
    trees: dict[str, ast.Module] = {}
    waiting = [module, "embed.encoder"]
    while waiting:
        name = waiting.pop()
        path = package.joinpath(*name.split(".")).with_suffix(".py")
        if name not in trees and name not in PLUMBING and path.is_file():
            trees[name] = ast.parse(path.read_bytes())
            imported = imports(trees[name], f"shiftset.{name}")
            waiting += [other.removeprefix("shiftset.") for other in imported if other.startswith("shiftset.")]
    code = [meaning(trees[name]) for name in sorted(trees)]
    releases = [_release(library) for library in [*SHARED_LIBRARIES, *libraries]]
    return digest([code, releases])


def _release(library: str) -> str:
    """Its version without the build, or "" if it is not installed, as OpenVINO need not be."""
    try:
        return version(library).partition("+")[0]
    except PackageNotFoundError:
        return ""

"""A digest of the code and libraries that decide an encoder's features. It is part of the cache's key."""

import ast
from functools import cache
from importlib.metadata import version
from pathlib import Path

from shiftset.embed.spec import JUDGE, digest

PACKAGE = Path(__file__).parents[1]
# For each family, its module and the libraries that compute for it.
FAMILIES = {
    JUDGE: ("embed.judge", ["open_clip_torch"]),
    "timm": ("embed.timm_models", ["timm", "torchvision"]),
    "open_clip": ("embed.clip_models", ["open_clip_torch", "timm", "torchvision"]),
}
# Modules that the families import, but that have no say in a feature's value.
PLUMBING = {"core.console", "core.errors", "core.features", "core.machine", "embed.job", "embed.spec", "hardware"}
WORDING = {"annotation", "returns", "exc"}  # the syntax tree's fields for type annotations and for what is raised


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
            waiting += _imports(trees[name], name)
    code = [meaning(trees[name]) for name in sorted(trees)]
    releases = [version(library).partition("+")[0] for library in ["torch", "pillow", *libraries]]
    return digest([code, releases])


def meaning(node: object) -> object:
    """A syntax tree as plain lists and text, without comments, docstrings, layout, annotations or error messages.

    `ast.dump` and `ast.unparse` differ between versions of Python. Those add only fields that are empty in code
    which every version accepts, so empty fields are left out.
    """
    if isinstance(node, list):
        return [meaning(item) for item in node if not _is_docstring(item)]
    if isinstance(node, ast.AST):
        fields = {name: value for name, value in ast.iter_fields(node) if name not in WORDING}
        filled = {name: meaning(value) for name, value in sorted(fields.items()) if value not in (None, [])}
        return [type(node).__name__, filled]
    return ascii(node)


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _imports(tree: ast.Module, module: str) -> list[str]:
    """The names within the package that a module imports. Not all of them are modules."""
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            parents = f"shiftset.{module}".split(".")[: -node.level] if node.level else []
            origin = ".".join(filter(None, [*parents, node.module]))
            names += [origin, *(f"{origin}.{alias.name}" for alias in node.names)]
    return [name.removeprefix("shiftset.") for name in names if name.startswith("shiftset.")]

"""Keeping photos, and the files that show them, out of the workspace's git repository."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from shiftset.core.files import write_text
from shiftset.core.params import Params
from shiftset.core.workspace import Workspace

HEADING = "# Photos, and files that show them, stay out of git."
# The formats that scan reads, and others that cameras write.
SUFFIXES = ("jpg", "jpeg", "jpe", "jfif", "png", "webp", "bmp", "gif", "tif", "tiff", "avif", "heic", "heif")
PATTERNS = [
    "/data/*",
    "/.shiftset/",
    "photos-*.npz",  # the embedding cache, which holds thumbnails
    ".*.partial",
    *("*." + "".join(f"[{letter}{letter.upper()}]" for letter in suffix) for suffix in SUFFIXES),
]


def ignore_photos(work: Workspace, params: Params) -> None:
    """Ignore photos by their suffix wherever they lie, and the folders and zip files of them that params.yaml names."""
    source = work.locate(params.source.path)
    places = [source, *map(work.locate, params.source.extra_ood.values())]
    if params.source.root:
        from shiftset.scan.paths import photo_folder  # it loads pandas, which a run need not wait for

        places.append(photo_folder(source if source.is_dir() else source.parent, params.source))
    holding_photos = [place for place in places if place.is_dir() or place.suffix.lower() == ".zip"]
    _ignore(work, [*PATTERNS, *_patterns(work, holding_photos)])


def ignore_listed(work: Workspace, root: Path, paths: Iterable[str]) -> None:
    """Ignore those of a table's photos that have no photo's suffix: by their folder, unless that is the workspace."""
    unusual = [root / path for path in paths if path.rpartition(".")[2].lower() not in SUFFIXES]
    own = (work.root, work.data)
    _ignore(work, _patterns(work, {file if file.parent in own else file.parent for file in unusual}))


def _patterns(work: Workspace, paths: Iterable[Path]) -> list[str]:
    """A pattern for each path inside the workspace, both as it is spelled and as its links resolve."""
    spellings = {Path(spell(path)) for path in paths for spell in (os.path.abspath, os.path.realpath)}
    names = sorted(path.relative_to(work.root).as_posix() for path in spellings if work.root in path.parents)
    return ["/" + re.sub(r"([\\*?\[\] ])", r"\\\1", name) for name in names if not name.startswith("data/")]


def _ignore(work: Workspace, patterns: list[str]) -> None:
    """Add to git's local list, so that the user's .gitignore stays as it is. Nothing is ever taken off."""
    shared, local = work.root / ".gitignore", work.root / ".git/info/exclude"
    listed = {line for path in (shared, local) if path.is_file() for line in path.read_bytes().splitlines()}
    if missing := [pattern for pattern in patterns if pattern.encode() not in listed]:
        target = local if (work.root / ".git").is_dir() else shared
        target.parent.mkdir(exist_ok=True)
        with target.open("a", encoding="utf-8", newline="\n") as file:
            file.write("\n".join(["", HEADING, *missing, ""]))


def write_gitignore(work: Workspace) -> None:
    """A workspace's own .gitignore also protects its clones. Beside a user's, two folders ignore themselves."""
    if not (work.root / ".gitignore").exists():
        write_text(work.root / ".gitignore", "\n".join([HEADING, *PATTERNS, ""]))
    elif not work.data.exists():
        for private in (work.data, work.scratch):
            write_text(private / ".gitignore", "*\n")

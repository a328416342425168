"""The git repository that holds a workspace, and keeping photos and the files that show them out of it."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from dulwich.errors import NotGitRepository
from dulwich.ignore import IgnoreFilterManager
from dulwich.repo import Repo

from shiftset.io import images
from shiftset.io.files import write_text
from shiftset.params import Params
from shiftset.schema.workspace import Workspace

HEADING = "# Photos, and files that show them, stay out of git."
# The formats that scan reads, and others that cameras write.
SUFFIXES = (*(suffix[1:] for suffix in images.SUFFIXES), "heic", "heif")
ANYWHERE = [
    "photos-*.npz",  # the embedding cache, which holds thumbnails
    ".*.partial",
    *("*." + "".join(f"[{letter}{letter.upper()}]" for letter in suffix) for suffix in SUFFIXES),
]
PATTERNS = ["/data/*", "/.shiftset/", *ANYWHERE]


def outer_repository(work: Workspace) -> Repo | None:
    """The repository around a workspace that has none of its own."""
    if (work.root / ".git").exists():
        return None
    try:
        return Repo.discover(str(work.root))
    except NotGitRepository:
        return None


def ensure_repository(work: Workspace) -> None:
    """DVC needs a repository that does not ignore its files. One made inside another would break `git add -A` there."""
    if (work.root / ".git").exists():
        return
    outer = outer_repository(work)
    if outer is None or all(_ignores(outer, file) for file in (work.params, work.review)):
        Repo.init(str(work.root)).close()
    elif hidden := [file.name for file in (work.pipeline, work.root / "dvc.lock") if _ignores(outer, file)]:
        add_rules(work.root / ".gitignore", "# DVC refuses to run if git ignores these.", [f"!/{n}" for n in hidden])


def ignore_page(page: Path) -> None:
    """Keep a page that shows photos out of whichever repository it is written into."""
    try:
        Repo.discover(str(page.absolute().parent)).close()
    except NotGitRepository:
        return
    add_rules(page.with_name(".gitignore"), HEADING, [_rule_for(Path(page.name))])


def add_rules(file: Path, heading: str, rules: list[str]) -> None:
    """Append to one of git's lists of what to ignore. Nothing is ever taken off."""
    if missing := unlisted(file, rules):
        file.parent.mkdir(exist_ok=True)
        with file.open("a", encoding="utf-8", newline="\n") as opened:
            opened.write("\n".join(["", heading, *missing, ""]))


def unlisted(file: Path, rules: list[str]) -> list[str]:
    listed = set(file.read_bytes().splitlines()) if file.is_file() else set()
    return [rule for rule in dict.fromkeys(rules) if rule.encode() not in listed]


def _ignores(repository: Repo, file: Path) -> bool:
    return bool(IgnoreFilterManager.from_repo(repository).is_ignored(file.relative_to(repository.path).as_posix()))


def ignore_photos(work: Workspace, params: Params) -> None:
    """Ignore photos by their suffix wherever they lie, and the folders and zip files of them that params.yaml names."""
    source = work.locate(params.source.path)
    places = [source, *map(work.locate, params.source.extra_ood.values())]
    if params.source.root:
        places.append(params.source.photo_folder(source if source.is_dir() else source.parent))
    holding_photos = [place for place in places if place.is_dir() or place.suffix.lower() == ".zip"]
    _ignore(work, [*PATTERNS, *_patterns(work, holding_photos)])
    folders = [place for place in holding_photos if place.is_dir()]
    cache = [work.locate(params.embed.cache)] if params.embed.cache else []
    _ignore_beside(work, [*folders, *cache], [place for place in holding_photos if place not in folders])


def ignore_listed(work: Workspace, root: Path, paths: list[str]) -> None:
    """Ignore those of a table's photos that have no photo's suffix: by their folder, unless that is the workspace."""
    unusual = [root / path for path in paths if path.rpartition(".")[2].lower() not in SUFFIXES]
    own = (work.root, work.data)
    _ignore(work, _patterns(work, {file if file.parent in own else file.parent for file in unusual}))
    root = Path(os.path.abspath(root))
    folders = [Path(os.path.abspath(root / folder)) for folder in set(map(os.path.dirname, paths))]
    _ignore_beside(work, {_widest(work, root, folder) for folder in folders}, unusual)


def _widest(work: Workspace, root: Path, folder: Path) -> Path:
    """The highest folder around `folder` that lies in `root` and does not hold the workspace. It takes fewer rules."""
    around = (up for up in reversed(folder.parents) if up.is_relative_to(root) and not work.root.is_relative_to(up))
    return next(around, folder)


def _patterns(work: Workspace, paths: Iterable[Path]) -> list[str]:
    return [pattern for pattern in _anchored(work.root, paths) if pattern and not pattern.startswith("/data/")]


def _anchored(top: Path, paths: Iterable[Path]) -> list[str]:
    """A pattern for each path in `top`, both as it is spelled and as its links resolve. That of `top` is empty."""
    spellings = {Path(spell(path)) for path in paths for spell in (os.path.abspath, os.path.realpath)}
    inside = sorted(path.relative_to(top) for path in spellings if path.is_relative_to(top))
    return [_rule_for(path) for path in inside]


def _rule_for(path: Path) -> str:
    return re.sub(r"([\\*?\[\] ])", r"\\\1", "".join(f"/{part}" for part in path.parts))


def _ignore(work: Workspace, patterns: list[str]) -> None:
    """Add to the local list of the workspace's own repository, if it has one, so that .gitignore stays as it is."""
    shared = work.root / ".gitignore"
    local = work.root / ".git/info/exclude"
    add_rules(local if (work.root / ".git").is_dir() else shared, HEADING, unlisted(shared, patterns))


def _ignore_beside(work: Workspace, folders: Iterable[Path], files: Iterable[Path]) -> None:
    """Have a repository around the workspace ignore these files, and the photos in these folders.

    The rest of those folders is the user's, and may well belong in git.
    """
    if (outer := outer_repository(work)) is None:
        return
    top = Path(outer.path)

    def beside(paths: Iterable[Path]) -> list[str]:
        return _anchored(top, [path for path in paths if not path.resolve().is_relative_to(work.root)])

    photos = [f"{folder}/**/{pattern}" for folder in beside(folders) for pattern in ANYWHERE]
    add_rules(Path(outer.commondir(), "info/exclude"), HEADING, [*photos, *beside(files)])


def write_gitignore(work: Workspace) -> None:
    """A workspace's own .gitignore also protects its clones. Beside a user's, two folders ignore themselves."""
    if not (work.root / ".gitignore").exists():
        write_text(work.root / ".gitignore", "\n".join([HEADING, *PATTERNS, ""]))
    elif not work.data.exists():
        for private in (work.data, work.scratch):
            write_text(private / ".gitignore", "*\n")

"""The git repository that holds a workspace: its own, or one that it lies in."""

from pathlib import Path
from typing import TYPE_CHECKING

from shiftset.core.workspace import Workspace

if TYPE_CHECKING:
    from dulwich.repo import Repo


def outer_repository(work: Workspace) -> "Repo | None":
    """The repository around a workspace that has none of its own."""
    if (work.root / ".git").exists():
        return None
    from dulwich.errors import NotGitRepository
    from dulwich.repo import Repo

    try:
        return Repo.discover(str(work.root))
    except NotGitRepository:
        return None


def ensure_repository(work: Workspace) -> None:
    """DVC needs a repository that does not ignore its files. One made inside another would break `git add -A` there."""
    if (work.root / ".git").exists():
        return
    from dulwich.repo import Repo

    outer = outer_repository(work)
    if outer is None or all(_ignores(outer, file) for file in (work.params, work.review)):
        Repo.init(str(work.root)).close()
    elif hidden := [file.name for file in (work.pipeline, work.root / "dvc.lock") if _ignores(outer, file)]:
        add_rules(work.root / ".gitignore", "# DVC refuses to run if git ignores these.", [f"!/{n}" for n in hidden])


def add_rules(file: Path, heading: str, rules: list[str]) -> None:
    """Append to one of git's lists of what to ignore. Nothing is ever taken off."""
    if missing := unlisted(file, rules):
        file.parent.mkdir(exist_ok=True)
        with file.open("a", encoding="utf-8", newline="\n") as opened:
            opened.write("\n".join(["", heading, *missing, ""]))


def unlisted(file: Path, rules: list[str]) -> list[str]:
    listed = set(file.read_bytes().splitlines()) if file.is_file() else set()
    return [rule for rule in dict.fromkeys(rules) if rule.encode() not in listed]


def _ignores(repository: "Repo", file: Path) -> bool:
    from dulwich.ignore import IgnoreFilterManager

    return bool(IgnoreFilterManager.from_repo(repository).is_ignored(file.relative_to(repository.path).as_posix()))

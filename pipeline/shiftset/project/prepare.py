"""Making a folder a repository that DVC can run in."""

import uuid
from pathlib import Path

from platformdirs import user_data_path

from shiftset.io.console import say
from shiftset.io.errors import ShiftsetError
from shiftset.io.files import write_text
from shiftset.params import Params
from shiftset.project.git import ensure_repository, ignore_photos, write_gitignore
from shiftset.schema.workspace import Workspace

SUPPORT_FILES = {
    ".dvc/config": "[core]\n    analytics = false\n    check_update = false\n",
    ".dvc/.gitignore": "/config.local\n/tmp\n/cache\n",
}


def prepare(work: Workspace, params: Params) -> None:
    """Add whatever DVC needs and the workspace lacks, and keep its photos out of git."""
    wanted = {work.root / name: text for name, text in SUPPORT_FILES.items()} | {work.review: "path,decision\n"}
    for path, text in wanted.items():
        if not path.exists():
            write_text(path, text)
    write_gitignore(work)
    ensure_repository(work)
    ignore_photos(work, params)
    if _has_braces(work.root):
        _move_dvc_cache(work)


def _has_braces(path: Path | str) -> bool:
    return "{" in str(path) or "}" in str(path)


def _move_dvc_cache(work: Workspace) -> None:
    """DVC takes its cache's path for a format string, and fails on a brace. So the cache goes where there is none."""
    from dvc.config import Config  # `init` is quicker without DVC

    config = Config(str(work.dvc))
    if not _has_braces(config["cache"].get("dir", work.root)):
        return
    folder = user_data_path("shiftset") / "dvc" / uuid.uuid4().hex
    if _has_braces(folder):
        raise ShiftsetError("DVC fails if its cache's path has a brace. Choose another: `dvc cache dir --local PATH`.")
    with config.edit("local") as local:
        local["cache"]["dir"] = str(folder)
    say(f"DVC fails if its cache's path has a brace, so this workspace's DVC cache is in {folder}.")

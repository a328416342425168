"""Making a workspace from the repository's own dvc.yaml and params.yaml."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from shiftset.core.errors import ShiftsetError
from shiftset.core.files import write_text
from shiftset.core.workspace import Workspace
from shiftset.project import settings
from shiftset.project.repro import prepare
from shiftset.scan.select import list_source

SHARE = 0.08  # 2,000 of iNaturalist's 24,160 chordates
HEADROOM = 0.9  # the share of photos that cleaning can be counted on to keep


def template(name: str) -> Path:
    """The wheel holds a copy of each file; an editable install uses the repository's."""
    shipped = Path(__file__).with_name("template") / f"{name}.in"
    return shipped if shipped.exists() else Path(__file__).parents[3] / name


def create(folder: Path, source: Path, changes: Mapping[str, Any]) -> list[str]:
    """Make a workspace for `source`, and return what the user should know about it."""
    work, source = Workspace(folder.resolve()), Path(os.path.abspath(source.expanduser()))
    for path in (work.pipeline, work.params, work.data):
        if path.exists():
            raise ShiftsetError(f"{path} exists, and init replaces nothing. Choose another folder.")
    if work.root.is_relative_to(source.resolve()):
        raise ShiftsetError(f"{folder} is inside the source, which shiftset never writes to. Choose another folder.")
    path = source.relative_to(work.root) if source.is_relative_to(work.root) else source
    changes = {"source.path": path.as_posix(), "source.download": None, **changes}
    for key in [key for key in changes if key.startswith("source.extra_ood.")]:  # typed here, like the source
        changes[key] = os.path.abspath(os.path.expanduser(changes[key]))
    params = settings.load(template("params.yaml"), changes)

    photos = int(list_source(source, params.source).photos["included"].sum())
    notes = [f"Made a workspace in {folder} for {photos:,} photos."]
    wanted, clusters = params.cluster.size_min, params.cluster.n_clusters
    if "cluster.size_min" not in changes and wanted * clusters > photos * HEADROOM:
        changes["cluster.size_min"] = share = round(SHARE * 10 / clusters, 4)
        notes.append(
            f"That is too few for {clusters} environments of {wanted:,.0f}, "
            f"so cluster.size_min is {share}: the same proportion as on iNaturalist."
        )
    write_text(work.pipeline, template("dvc.yaml").read_text(encoding="utf-8"))
    settings.save(work.params, changes, template("params.yaml"))
    if (work.root / ".gitignore").exists():  # the user's own stays as it is, so these folders ignore themselves
        for private in (work.data, work.scratch):
            write_text(private / ".gitignore", "*\n")
    prepare(work)
    return notes

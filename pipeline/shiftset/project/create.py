"""Making a workspace from the repository's own dvc.yaml and params.yaml."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from shiftset.core.errors import ShiftsetError
from shiftset.core.files import write_text
from shiftset.core.limits import has_value, is_given
from shiftset.core.workspace import Workspace
from shiftset.project import settings
from shiftset.project.private import ignore_listed
from shiftset.project.repro import prepare
from shiftset.project.task import pick_task
from shiftset.project.understood import describe_listing, describe_task
from shiftset.project.upgrade import plan_upgrade
from shiftset.scan.select import list_source
from shiftset.split.preflight import try_split

SHARE = 0.08  # 2,000 of iNaturalist's 24,160 chordates
HEADROOM = 0.9  # the share of photos that cleaning can be counted on to keep
ASKS_FOR_A_TASK = {f"split.{key}" for key in ("task", "target", "negatives", "seen_target", "seen_negatives")}


def create(folder: Path, source: Path, changes: Mapping[str, Any]) -> list[str]:
    """Make a workspace for `source`, and return what the user should know about it."""
    work, source = Workspace(folder.resolve()), Path(os.path.abspath(source.expanduser()))
    for path in (work.pipeline, work.params, work.data):
        if path.exists():
            raise ShiftsetError(f"{path} exists, and init replaces nothing. Choose another folder.")
    if work.root.is_relative_to(source.resolve()):
        raise ShiftsetError(f"{folder} is inside the source, which shiftset never writes to. Choose another folder.")
    path = source.relative_to(work.root) if source.is_relative_to(work.root) else source
    typed, changes = changes, {"source.path": path.as_posix(), "source.download": None, **changes}
    params = settings.validate(_document(changes))
    for name, typed_folder in params.source.extra_ood.items():  # typed here, like the source
        changes[f"source.extra_ood.{name}"] = os.path.abspath(os.path.expanduser(typed_folder))

    listing = list_source(source, params.source)
    included = listing.photos[listing.photos["included"]]
    photos = len(included)
    notes = [f"Made a workspace in {folder} for {photos:,} photos.", *describe_listing(listing, params)]
    if not listing.taxonomy and "source.include" not in changes:
        changes["source.include"] = None
    if not ASKS_FOR_A_TASK & changes.keys():
        task, why = pick_task(listing, params)
        changes |= task
        notes += why
    wanted, clusters = params.cluster.size_min, params.cluster.n_clusters
    placed = has_value(params.cluster.features, included).sum() or photos  # iNaturalist's JSON is yet to be read
    too_few = wanted * clusters > placed * HEADROOM
    if too_few and not is_given(params.cluster, included) and "cluster.size_min" not in changes:
        changes["cluster.size_min"] = share = round(SHARE * 10 / clusters, 4)
        notes.append(
            f"That is too few for {clusters} environments of {wanted:,.0f}, "
            f"so cluster.size_min is {share}: the same proportion as on iNaturalist."
        )
    params = settings.validate(_document(changes))
    try:
        notes += describe_task(try_split(listing.photos, listing.levels, listing.taxonomy, params), included)
    except ShiftsetError as error:
        if any(key.startswith("split.") for key in typed):
            raise
        notes.append(f"As it is set, `shiftset run` will be refused before any photo is embedded: {error}")
    write_text(work.params, settings.dump(_document(changes)))
    write_text(work.pipeline, settings.template("dvc.yaml"))
    plan_upgrade(work, {}).apply()
    prepare(work, params)
    ignore_listed(work, listing.root, listing.photos["path"].tolist())
    return notes


def _document(changes: Mapping[str, Any]) -> Any:
    return settings.change(settings.parse_yaml(settings.template("params.yaml"), comments=True), changes)

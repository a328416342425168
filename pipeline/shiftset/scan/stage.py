"""scan: write the table of photos that every later stage's rows refer to. File times stay out of it."""

from pathlib import Path

import pandas as pd

from shiftset.core.console import warn
from shiftset.core.errors import ShiftsetError, some
from shiftset.core.files import hash_changed, write_json
from shiftset.core.params import Params
from shiftset.core.workspace import Workspace
from shiftset.scan.credits import DETAILS, find_json, read_credits
from shiftset.scan.extra import list_extra_sets
from shiftset.scan.select import list_source, sample


def run(work: Workspace, out: Workspace, params: Params) -> str:
    source = params.source
    listing = list_source(work.locate(source.path), source)
    if listing.refusal:
        raise ShiftsetError(listing.refusal)
    if listing.strays:
        warn(f"{len(listing.strays):,} photos lack the labels to be placed and are skipped: {some(listing.strays, 3)}.")
    for note in listing.notes:
        warn(note)
    everything = listing.photos
    others = sample(everything["path"][~everything["included"]], source.far_ood, params.seed)
    photos = pd.concat([everything[everything["included"]], everything.loc[others]])
    photos = photos.sort_values("path", ignore_index=True)
    if listing.layout == "inaturalist" and (file := find_json(listing.root, photos["path"][0])):
        credits = read_credits(file, photos["path"], work.scratch)
        if (credits[list(DETAILS)] == "").all(axis=None):
            warn(f"{file} describes none of these photos, so they have no licence or rights holder.")
        else:
            photos = photos.join(credits)
    extra = list_extra_sets(work, source.extra_ood, whole_frames="box" in photos)

    files = [f"{listing.root}/{path}" for path in photos["path"].tolist()]
    files += [f"{work.locate(source.extra_ood[name])}/{path}" for name, path in zip(extra["set"], extra["path"])]
    hashes = pd.array(hash_changed(files, work.scratch / "photos.json"), dtype="str")
    out.photos.parent.mkdir()
    photos.assign(sha256=hashes[: len(photos)]).to_parquet(out.photos)
    extra.assign(sha256=hashes[len(photos) :]).to_parquet(out.extra_photos)
    described = {
        "root": _portable(listing.root, work),
        "layout": listing.layout,
        "include": listing.include,
        "levels": listing.levels,
        "taxonomy": listing.taxonomy,
        "left_out": listing.left_out,
    }
    write_json(out.source, described)
    write_json(out.extra_folders, source.extra_ood)
    summary = (
        f"{len(everything):,} photos, of which {photos['included'].sum():,} are in {listing.include or 'the benchmark'}"
        f" and {len(others):,} others are sampled." + (f" {len(extra):,} more in extra sets." if len(extra) else "")
    )
    return "\n  ".join([summary, *listing.account()])


def _portable(root: Path, work: Workspace) -> str:
    return (root.relative_to(work.root) if root.is_relative_to(work.root) else root).as_posix()

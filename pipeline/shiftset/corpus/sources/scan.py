"""scan: write the table of photos that every later stage's rows refer to. File times stay out of it."""

from pathlib import Path

import pandas as pd

from shiftset.corpus.sources.details import read_coordinates
from shiftset.corpus.sources.listing import COORDINATES
from shiftset.corpus.sources.select import list_source, sample
from shiftset.corpus.sources.walk import list_photos, tails
from shiftset.io.console import warn
from shiftset.io.errors import ShiftsetError, some
from shiftset.io.files import atomic, read_json, write_json
from shiftset.io.hashes import hash_changed
from shiftset.io.images import WHOLE
from shiftset.params import Params
from shiftset.schema.manifests import MANIFESTS
from shiftset.schema.records import Scanned
from shiftset.schema.workspace import Workspace

DETAILS = ("license", "rights_holder", "date")
RENAMED = {"2021_valid": "val", "2021_train_mini": "train_mini", "2021_train": "train"}  # by torchvision


def run(work: Workspace, out: Workspace, params: Params) -> str:
    source = params.source
    listing = list_source(work.locate(source.path), source, settled=source.roles is not None)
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
    scanned = Scanned(
        root=work.name_of(listing.root),
        layout=listing.layout,
        include=listing.include,
        levels=listing.levels,
        taxonomy=listing.taxonomy,
        left_out=listing.left_out,
    )
    scanned.write(out.source)
    write_json(out.extra_folders, source.extra_ood)
    summary = f"{len(everything):,} photos."
    if (included := photos["included"].sum()) < len(everything):
        where = listing.include or "the benchmark"
        summary = f"{len(everything):,} photos: {included:,} in {where}, and {len(others):,} others for far_ood.csv."
    if len(extra):
        summary += f" {len(extra):,} more in extra sets."
    return "\n  ".join([summary, *listing.account()])


def list_extra_sets(work: Workspace, folders: dict[str, str], whole_frames: bool) -> pd.DataFrame:
    """`set` and `path`. Where models see all of the source's frames or boxes, they see all of these photos too."""
    if taken := set(folders) & set(MANIFESTS):
        raise ShiftsetError(f"source.extra_ood: {some(sorted(taken))} is a manifest's name. Choose another.")
    rows = [(name, path) for name in sorted(folders) for path in list_photos(work.locate(folders[name]))]
    extra = pd.DataFrame(rows, columns=["set", "path"], dtype="str")
    return extra.assign(box=WHOLE) if whole_frames else extra


def find_json(root: Path, path: str) -> Path | None:
    """The JSON file beside or inside the tree that the photo at `path` is in."""
    tree = (root / path).parents[1]
    names = [f"{RENAMED.get(tree.name, tree.name)}.json", "val.json"]
    return next((file for name in names for file in (tree.parent / name, tree / name) if file.is_file()), None)


def read_credits(file: Path, paths: pd.Series, scratch: Path) -> pd.DataFrame:
    """The details of each path, empty where the file has none. The file is parsed once and kept in `scratch`."""
    parsed = scratch / f"details-{hash_changed([str(file)], scratch / 'credits.json')[0]}.parquet"
    try:
        table = pd.read_parquet(parsed)
    except (OSError, ValueError):
        table = _parse(file)
        with atomic(parsed) as temporary:
            table.to_parquet(temporary)
    return table.reindex(tails(paths)).fillna(dict.fromkeys(DETAILS, "")).set_index(paths.index)


def _parse(file: Path) -> pd.DataFrame:
    document = read_json(file)
    try:
        licences = {licence["id"]: licence["name"] for licence in document.get("licenses", [])}
        images = pd.DataFrame(document["images"], columns=["file_name", *DETAILS, *COORDINATES])
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        raise ShiftsetError(f"{file} is not iNaturalist's list of images. Replace it, or move it away.") from error
    images = images.dropna(subset="file_name")
    images["license"] = images["license"].map(licences)
    images = images.astype("str").fillna("").set_index(tails(images["file_name"].astype("str")))
    images = images[~images.index.duplicated()]
    return images[list(DETAILS)].join(read_coordinates(images["latitude"], images["longitude"]))

"""A tree of folders as a source."""

import re
from pathlib import Path

import pandas as pd

from shiftset.core.errors import ShiftsetError, some
from shiftset.core.params import Source
from shiftset.core.taxonomy import RANKS
from shiftset.scan.known import is_taxonomy
from shiftset.scan.layout import folder_labels
from shiftset.scan.listing import Listing, filled_levels, with_all_ranks
from shiftset.scan.names import one_spelling, taxon_names
from shiftset.scan.records import Records
from shiftset.scan.screening import counted, nothing_left, screen_plainly
from shiftset.scan.walk import walk

TAXON_FOLDER = re.compile(r"\d+" + r"_([^_/]+)" * 6 + r"_([^/]+)")


def from_folders(path: Path, source: Source) -> Listing | None:
    """iNaturalist's `NNNNN_Kingdom_…_epithet` folders, or a level of folders for each level of labels."""
    if not path.is_dir():
        return None
    if source.environment_column or source.root or source.columns:
        raise ShiftsetError(
            "source.root, source.columns and source.environment_column need a table as source.path, and "
            f"{path} holds no export that shiftset knows. Point source.path to the table, or set them to null. "
            "To take environments from folders, name their level, as in source.ranks=environment,class."
        )
    files = walk(path)
    if not files:
        raise ShiftsetError(f"{path} holds no photos. Point source.path to the folder above the class folders.")
    folders = sorted(files)

    labels, layout = _inaturalist_labels(path, [] if source.ranks else folders), "inaturalist"  # [folder, level]
    if labels.empty:
        labels, layout = _nested_labels(path, folders, source.ranks), "nested"
    strays = sorted(folder + name for folder in folders if folder not in labels.index for name in files[folder])

    records = Records(labels, labels, [labels.index.to_series()])
    screening, kept, reasons = screen_plainly(records, source)
    left_out = counted(reasons.repeat([len(files[folder]) for folder in labels.index]))
    if not kept.any():
        raise nothing_left(path, left_out)
    labels = labels[kept]
    levels = filled_levels(labels)

    photos = labels.loc[labels.index.repeat([len(files[folder]) for folder in labels.index])]
    photos = photos.assign(path=[folder + name for folder in labels.index for name in files[folder]])
    listing = Listing(path, with_all_ranks(photos), layout, levels, is_taxonomy(labels, levels), strays)
    return screening.record(listing, left_out)


def _inaturalist_labels(root: Path, folders: list[str]) -> pd.DataFrame:
    taxa, parents = {}, set()
    for folder in folders:
        parts = folder.split("/")
        for depth, part in enumerate(parts):
            if match := TAXON_FOLDER.fullmatch(part):
                *ranks, epithet = match.groups()
                taxa[folder] = (*ranks, f"{ranks[-1]} {epithet.replace('_', ' ')}")
                parents.add("/".join(parts[:depth]))
                break
    if len(parents) > 1:
        trees = some(root / parent for parent in sorted(parents))
        raise ShiftsetError(f"{root} holds more than one tree: {trees}. Point source.path to one of them.")
    return pd.DataFrame(list(taxa.values()), index=list(taxa), columns=list(RANKS), dtype="str")


def _nested_labels(root: Path, folders: list[str], typed: list[str] | None) -> pd.DataFrame:
    labels = folder_labels(root, folders, typed)
    if not is_taxonomy(labels, filled_levels(labels)):
        return labels.apply(one_spelling)
    ranks = labels.filter(RANKS).apply(taxon_names)
    return ranks.assign(environment=one_spelling(labels["environment"])) if "environment" in labels else ranks

"""The kinds of source. Each gives a frame with `path`, a column for each rank, and whatever else it knows."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from shiftset.core.errors import ShiftsetError, choose, some
from shiftset.core.params import Source
from shiftset.core.tables import column_name, read_table
from shiftset.core.taxonomy import RANKS, UNKNOWN, commonest_first
from shiftset.scan.walk import walk

TAXON_FOLDER = re.compile(r"\d+" + r"_([^_/]+)" * 6 + r"_([^/]+)")
PLACEHOLDERS = ("indet", "unknown", "unidentified", "incertae sedis", "n/a", "#n/a", "?", "-")
DETAILS = ("license", "rights_holder", "date")


@dataclass
class Listing:
    root: Path  # paths are relative to this folder
    photos: pd.DataFrame
    layout: str
    strays: list[str] = field(default_factory=list)  # photos without a taxon
    notes: list[str] = field(default_factory=list)


def from_table(path: Path, source: Source) -> Listing | None:
    """A CSV or Parquet file of `path` and some ranks. Paths are absolute, or relative to `source.root`."""
    if not path.is_file():
        return None
    table = read_table(path).rename(columns={"licence": "license"})
    if not any(rank in table for rank in RANKS):
        raise ShiftsetError(f"{path} has no taxonomy. Name at least two columns from {', '.join(RANKS)}.")
    photos = table.reindex(columns=["path", *RANKS, *(name for name in DETAILS if name in table)], fill_value="")
    if source.environment_column:
        column = choose(column_name(source.environment_column), table, f"column in {path}")
        photos["environment"] = _one_spelling(table[column])
    for rank in RANKS:
        photos[rank] = _taxon_names(photos[rank])
    bare = (photos["species"] != "") & ~photos["species"].str.contains("[ _]")
    photos["species"] = photos["species"].mask(bare, (photos["genus"] + " " + photos["species"]).str.strip())
    root = path.parent / Path(source.root or "").expanduser()
    if photos["path"].map(os.path.isabs).any() or photos["path"].str.contains(r"(?:^|/)\.\./").any():
        whole = [os.path.normpath(root / name) for name in photos["path"]]
        common = Path(os.path.commonpath([os.path.dirname(name) for name in whole]))
        root = root if common.is_relative_to(root) else common
        photos["path"] = [Path(name).relative_to(root).as_posix() for name in whole]
    photos = photos.drop_duplicates()
    if len(repeated := photos[photos["path"].duplicated()]):
        lines = (f"{name} (line {line})" for line, name in repeated["path"].items())
        raise ShiftsetError(f"{path} describes a photo twice, differently: {some(lines)}. Keep one line for each.")
    unnamed = (photos[list(RANKS)] == "").all(axis=1)
    return Listing(root, photos[~unnamed], "table", list(photos["path"][unnamed]))


def from_folders(path: Path, source: Source) -> Listing | None:
    """iNaturalist's `NNNNN_Kingdom_…_epithet` folders, or one level of folders for each of `source.ranks`."""
    if not path.is_dir():
        return None
    if source.environment_column or source.root:
        raise ShiftsetError("source.root and source.environment_column need a table as source.path. Set them to null.")
    folders = walk(path)
    if not folders:
        raise ShiftsetError(f"{path} holds no photos. Point source.path to the folder above the taxon folders.")
    taxa, layout = ({} if source.ranks else _inaturalist_taxa(path, list(folders))), "inaturalist"
    if not taxa:
        taxa, layout = _nested_taxa(path, list(folders), source.ranks), "nested"
    rows = np.repeat(np.arange(len(taxa)), [len(folders[folder]) for folder in taxa])
    photos = pd.DataFrame(list(taxa.values()), columns=list(RANKS))
    if layout == "nested":
        photos = photos.apply(_taxon_names)
    photos = photos.take(rows)
    photos.insert(0, "path", [folder + name for folder in taxa for name in folders[folder]])
    strays = [folder + name for folder in folders if folder not in taxa for name in folders[folder]]
    return Listing(path, photos, layout, sorted(strays))


SOURCES: tuple[Callable[[Path, Source], Listing | None], ...] = (from_table, from_folders)


def _inaturalist_taxa(root: Path, folders: list[str]) -> dict[str, tuple[str, ...]]:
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
    return taxa


def _nested_taxa(root: Path, folders: list[str], typed: list[str] | None) -> dict[str, tuple[str, ...]]:
    depths = pd.Series([folder.count("/") for folder in folders])
    depth = int(depths.mode().max())
    if typed:
        ranks = [choose(rank, RANKS, "rank") for rank in typed]
    elif depth == 2:
        ranks = ["class", "order"]
    elif depth == len(RANKS):
        ranks = list(RANKS)
    else:
        example = folders[int((depths == depth).idxmax())] or "the top folder"
        raise ShiftsetError(
            f"Cannot tell the taxonomy of the photos in {root}: most are {depth} folders deep, as in {example}. "
            "Use folders named NNNNN_Kingdom_Phylum_Class_Order_Family_Genus_epithet, or class/order folders, "
            "or name each level, as in --set source.ranks=class,order,family."
        )
    deep = [folder for folder in folders if folder.count("/") >= len(ranks)]
    if not deep:
        raise ShiftsetError(f"No photo in {root} is {len(ranks)} folders deep. Name fewer levels in source.ranks.")
    if len(tops := {folder.partition("/")[0] for folder in deep}) == 1 and depth > len(ranks):
        raise ShiftsetError(f"{root} looks one level too high. Point source.path to {root / tops.pop()}.")
    named = {folder: dict(zip(ranks, map(str.strip, folder.split("/")))) for folder in deep}
    return {folder: tuple(names.get(rank, "") for rank in RANKS) for folder, names in named.items()}


def _taxon_names(names: pd.Series) -> pd.Series:
    return _one_spelling(names.mask(names.str.lower().str.rstrip(".").isin(PLACEHOLDERS), UNKNOWN[-1]))


def _one_spelling(names: pd.Series) -> pd.Series:
    """Give names that differ only in letter case their commonest spelling."""
    distinct = commonest_first(names)
    spelling = {name.casefold(): name for name in reversed(distinct)}
    return names.map({name: spelling[name.casefold()] for name in distinct}).astype("str")

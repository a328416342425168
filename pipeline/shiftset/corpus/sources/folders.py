"""A tree of folders as a source, and what each of its levels stands for."""

import re
from collections import defaultdict
from pathlib import Path

import pandas as pd

from shiftset.corpus.sources.listing import Listing, filled_levels, level_columns, with_all_ranks
from shiftset.corpus.sources.names import (
    HIGH_TAXA,
    has_scientific_name,
    is_placeholder,
    is_taxonomy,
    one_spelling,
    taxon_names,
)
from shiftset.corpus.sources.records import Records
from shiftset.corpus.sources.screening import counted, nothing_left, screen_plainly
from shiftset.corpus.sources.walk import walk
from shiftset.io.errors import ShiftsetError, some
from shiftset.params import Source
from shiftset.schema.taxonomy import RANKS, spelling_key

TAXON_FOLDER = re.compile(r"\d+" + r"_([^_/]+)" * 6 + r"_([^/]+)")


# Folders that hold someone else's split, such as `train` or `seg_test`. shiftset pools them, and makes its own.
SPLIT_WORDS = "train|training|val|valid|validation|crossval|dev|eval|test|testing|pred|extra|unlabell?ed|full"
SPLIT_FOLDER = re.compile(rf"(?:.*[ _-])?({SPLIT_WORDS})(?:[ _-]?(?:set|data|images|\d+))?", re.IGNORECASE)
ONLY_CHILD = re.compile(rf"{SPLIT_WORDS}|images|imgs|photos|jpe?g", re.IGNORECASE)  # says nothing if it has no sibling
LEVELS_BY_DEPTH = {1: ["class"], 2: ["class", "order"], len(RANKS): list(RANKS)}
RECURRING = 0.5  # the share of second-level folders that must have a namesake for the top folders to be environments

Names = dict[str, list[str]]  # for the path of each folder that holds photos, the names along it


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
        labels = _nested_labels(path, folders, source.ranks)
        layout = "nested"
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
    taxa = {}
    parents = set()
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


def folder_labels(root: Path, folders: list[str], typed: list[str] | None) -> pd.DataFrame:
    """[folder, level]: the names that each folder's path gives. A folder that is not deep enough has no row."""
    whole = {folder: [name.strip() for name in folder.split("/")[:-1]] for folder in folders}
    names = _without_splits(whole)
    if typed:
        levels = level_columns(typed)
        names = names if _usual(names).shape[1] >= len(levels) else whole
        _check_depth(root, names, len(levels))
    else:
        names = _without_wrappers(names)
        levels = _guess_levels(root, _usual(names))
    deep = {folder: along[: len(levels)] for folder, along in names.items() if len(along) >= len(levels)}
    return pd.DataFrame(list(deep.values()), index=list(deep), columns=levels, dtype="str")


def _usual(names: Names) -> pd.DataFrame:
    """[folder, depth]: the names along the folders of the commonest depth."""
    depth = pd.Series(map(len, names.values())).mode().max()
    usual = {folder: along for folder, along in names.items() if len(along) == depth}
    return pd.DataFrame(list(usual.values()), index=list(usual), dtype="str")


def _without_splits(names: Names) -> Names:
    """Leave out `train` and `test`, or a lone `images`. A class called `train` has other siblings, and stays."""
    children: dict[tuple[str, ...], set[str]] = defaultdict(set)
    for along in names.values():
        for depth, name in enumerate(along):
            children[tuple(along[:depth])].add(name)
    pooled = {parent for parent, siblings in children.items() if _are_splits(siblings, parent)}
    return {
        folder: [name for depth, name in enumerate(along) if tuple(along[:depth]) not in pooled]
        for folder, along in names.items()
    }


def _are_splits(siblings: set[str], parent: tuple[str, ...]) -> bool:
    if len(siblings) == 1:
        (name,) = siblings
        return bool(ONLY_CHILD.fullmatch(name) or (name in parent and SPLIT_FOLDER.fullmatch(name)))
    matches = [SPLIT_FOLDER.fullmatch(name) for name in siblings]
    return all(matches) and len({match[1].lower() for match in matches if match}) > 1


def _without_wrappers(names: Names) -> Names:
    """Leave out the top folders that hold everything, such as `PACS/kfold`, unless they are named after a taxon."""
    while (usual := _usual(names)).shape[1] not in (0, 1, len(RANKS)) and usual[0].nunique() == 1:
        top = usual[0].iloc[0]
        if top in HIGH_TAXA or has_scientific_name([top], "class"):
            break
        names = {folder: along[1:] for folder, along in names.items() if along[:1] == [top]}
    return names


def _check_depth(root: Path, names: Names, n_levels: int) -> None:
    if max(map(len, names.values())) < n_levels:
        raise ShiftsetError(f"No photo in {root} is {n_levels} folders deep. Name fewer levels in source.ranks.")
    usual = _usual(names)
    if usual.shape[1] > n_levels and len(tops := {folder.partition("/")[0] for folder in usual.index}) == 1:
        raise ShiftsetError(f"{root} looks one level too high. Point source.path to {root / tops.pop()}.")


def _guess_levels(root: Path, usual: pd.DataFrame) -> list[str]:
    environment = ["environment"] if _tops_are_environments(usual) else []
    if labels := LEVELS_BY_DEPTH.get(usual.shape[1] - len(environment)):
        return environment + labels
    raise ShiftsetError(
        f"Cannot tell the labels of the photos in {root}: most lie under {usual.shape[1]} levels of names, as in "
        f"{usual.index[0] or 'the top folder'}. Put them in class, environment/class or class/order folders, "
        "or name each level, as in --set source.ranks=class,order,family."
    )


def _tops_are_environments(usual: pd.DataFrame) -> bool:
    """Whether the same folders recur under several top folders. In a hierarchy, each has one parent."""
    if usual.shape[1] < 2 or has_scientific_name(usual[0].unique(), "class"):
        return False
    second = usual[[0, 1]].drop_duplicates()[1]
    named = second[~is_placeholder(second)].map(spelling_key)
    return bool(named.duplicated(keep=False).mean() > RECURRING)

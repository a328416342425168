"""What each level of a tree of folders stands for."""

from pathlib import Path

import pandas as pd

from shiftset.core.errors import ShiftsetError
from shiftset.core.taxonomy import RANKS, spelling_key
from shiftset.scan.known import HIGH_TAXA, has_scientific_name
from shiftset.scan.listing import level_columns
from shiftset.scan.names import is_placeholder

# Folders that hold someone else's split. shiftset makes its own, so their photos are pooled.
SPLIT_FOLDER = r"(?:train(?:ing)?|val(?:id|idation)?|crossval|dev|eval|test(?:ing)?|full)(?:[ _-]?(?:set|data|\d+))?"
LEVELS_BY_DEPTH = {1: ["class"], 2: ["class", "order"], len(RANKS): list(RANKS)}
RECURRING = 0.5  # the share of second-level folders that must have a namesake for the top folders to be environments


def name_levels(root: Path, folders: list[str], typed: list[str] | None) -> dict[int, str]:
    """The level that the folders at each depth name, from 0. `folders` are the paths of those that hold photos."""
    depths = pd.Series([folder.count("/") for folder in folders])
    depth = int(depths.mode().max())
    usual = [folder for folder in folders if folder.count("/") == depth]
    names = pd.DataFrame([folder.split("/")[:depth] for folder in usual], dtype="str")  # [folder, depth]
    splits = [at for at in range(depth) if names[at].str.fullmatch(SPLIT_FOLDER, case=False).all()]

    if typed:
        levels = level_columns(typed)
        if depths.max() < len(levels):
            raise ShiftsetError(f"No photo in {root} is {len(levels)} folders deep. Name fewer levels in source.ranks.")
        if depth - len(splits) >= len(levels) and splits:
            return dict(zip(names.columns.drop(splits), levels))
        if depth > len(levels) and names[0].nunique() == 1:
            raise ShiftsetError(f"{root} looks one level too high. Point source.path to {root / names[0][0]}.")
        return dict(enumerate(levels))

    wrappers = [at for at in range(depth) if depth not in (1, len(RANKS)) and _is_wrapper(names[at])]
    telling = names.drop(columns=[*splits, *wrappers])
    environment = ["environment"] if _tops_are_environments(telling) else []
    if labels := LEVELS_BY_DEPTH.get(telling.shape[1] - len(environment)):
        return dict(zip(telling.columns, environment + labels))
    raise ShiftsetError(
        f"Cannot tell the labels of the photos in {root}: most are {depth} folders deep, as in "
        f"{usual[0] or 'the top folder'}. Put them in class, environment/class or class/order folders, "
        "or name each level, as in --set source.ranks=class,order,family."
    )


def _is_wrapper(names: pd.Series) -> bool:
    """Whether a level has one name only, such as `images`, that is not a taxon's."""
    name = names.iloc[0]
    scientific = name in HIGH_TAXA or any(has_scientific_name([name], rank) for rank in ("class", "order"))
    return names.nunique() == 1 and not scientific


def _tops_are_environments(names: pd.DataFrame) -> bool:
    """Whether the same folders recur under several top folders. In a hierarchy, each has one parent."""
    if names.shape[1] < 2 or has_scientific_name(names.iloc[:, 0].unique(), "class"):
        return False
    second = names.iloc[:, :2].drop_duplicates().iloc[:, 1]
    named = second[~is_placeholder(second)].map(spelling_key)
    return bool(named.duplicated(keep=False).mean() > RECURRING)

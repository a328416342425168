"""The task that `init` sets up when the user names none: the first that suits the source and is not ruled out."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from shiftset.core.errors import ShiftsetError
from shiftset.core.params import Params
from shiftset.core.taxonomy import UNKNOWN
from shiftset.scan.listing import Listing
from shiftset.split.preflight import try_split
from shiftset.split.task import choose_task

SUITS = 0.1  # the least share of the photos that each label of the binary task has, in a source that it suits
MULTICLASS = {"split.task": "multiclass"}


def pick_task(listing: Listing, params: Params) -> tuple[dict[str, Any], list[str]]:
    """The settings that differ from the default task's, and a note on why they do."""
    why_not_binary = _why_not_binary(listing, params)
    if not why_not_binary and not (refusal := _refusal(listing, params, {})):
        return {}, []
    candidates = list(_multiclass_tasks(listing, params))
    chosen = next((task for task in candidates if not _refusal(listing, params, task)), None)
    if chosen is None and not _refusal(listing, params, {}):
        return {}, []
    why_not_binary = why_not_binary or f"{params.split.target} against other classes would be refused. {refusal}"
    return chosen or candidates[0], [f"split.task is multiclass. {why_not_binary}"]


def _why_not_binary(listing: Listing, params: Params) -> str:
    if listing.traps:
        return "The photos come from fixed cameras, whose users tell all their animals apart."
    included = listing.photos[listing.photos["included"]]
    try:
        task = choose_task(included, listing.levels, listing.taxonomy, params.split, params.seed)
    except ShiftsetError:
        return f"The source does not have several kinds of {params.split.target}, and other classes beside them."
    labels = included[task.class_rank].map(task.labels)
    if min((labels == label).mean() for label in (0, 1)) < SUITS:
        return f"{params.split.target}, or the classes to tell them from, are under {SUITS:.0%} of the photos."
    return ""


def _multiclass_tasks(listing: Listing, params: Params) -> Iterator[dict[str, Any]]:
    """By the usual level, or for a camera trap by the finest, and then by each coarser one."""
    if not listing.traps or params.split.rank:
        yield MULTICLASS
    included = listing.photos[listing.photos["included"]]
    for level in [] if params.split.rank else reversed(listing.levels):
        if _is_varied(included[level]) or level == listing.levels[0]:
            yield MULTICLASS | {"split.rank": level}


def _is_varied(names: pd.Series) -> bool:
    return names[~names.isin(UNKNOWN)].nunique() > 1


def _refusal(listing: Listing, params: Params, task: dict[str, Any]) -> str:
    """The first line of the error that this task would end in, or ""."""
    split = params.split.model_copy(update={key.removeprefix("split."): value for key, value in task.items()})
    try:
        try_split(listing.photos, listing.levels, listing.taxonomy, params.model_copy(update={"split": split}))
    except ShiftsetError as error:
        return str(error).partition("\n")[0]
    return ""

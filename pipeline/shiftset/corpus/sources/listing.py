"""What every kind of source gives, and the steps that they share in making it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from shiftset.io.errors import ShiftsetError, some
from shiftset.schema.taxonomy import RANKS, level_column

COORDINATES = ("latitude", "longitude")


@dataclass
class Listing:
    """A source's photos.

    `photos` has text columns: `path`, the seven RANKS ("" where absent) and each other level. Where the source gives
    them, it also has `environment`, `site`, `group`, `date`, `license`, `rights_holder` and `box`, and as floats
    `latitude` and `longitude`. `field_worker` tells outings apart, and is never shared. `guessed_date` is the field
    of that name, for later stages, and is there only if that is not empty.
    """

    root: Path  # paths are relative to this folder
    photos: pd.DataFrame
    layout: str
    levels: list[str]  # the columns of labels that the source fills in, coarse to fine
    taxonomy: bool  # whether those are Linnaean ranks of organisms
    strays: list[str] = field(default_factory=list)  # photos without a label
    notes: list[str] = field(default_factory=list)  # what the user should be warned of
    include: str = ""  # the part of source.include that applies
    facts: list[str] = field(default_factory=list)  # how the source was read, where that is no cause for a warning
    left_out: dict[str, int] = field(default_factory=dict)  # how many photos of the source are not listed, by reason
    traps: bool = False  # whether the photos come from fixed cameras, where the animal is not in the middle
    refusal: str = ""  # why the source is understood but cannot be scanned
    guessed_date: str = ""  # one of the dates that could have the day or the month first, if there are any
    unused: dict[str, int] = field(default_factory=dict)  # how many other files and rows there are, by kind
    roles: list[str] = field(default_factory=list)  # a line on each folder level and column, with examples
    settings: dict[str, object] = field(default_factory=dict)  # those that make a later scan read the source alike

    def account(self) -> list[str]:
        """The facts, and the counts of what is left out."""
        counts = {"Left out": self.left_out, "Not used": self.unused}
        return self.facts + [f"{title}: {tally(kinds)}." for title, kinds in counts.items() if kinds]


def tally(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {kind}" for kind, count in counts.items())


def level_columns(typed: Sequence[str]) -> list[str]:
    """The column for each name in `source.ranks`."""
    columns = [level_column(name) for name in typed]
    if len(set(columns)) < len(columns):
        raise ShiftsetError(f"source.ranks names a level twice: {some(typed, 12)}. Give each level its own name.")
    if columns == ["environment"]:
        raise ShiftsetError(f"source.ranks has no level of labels. Add one, as in source.ranks={typed[0]},class.")
    return columns


def filled_levels(labels: pd.DataFrame) -> list[str]:
    """The columns of labels that some photo has a name in."""
    return [column for column in labels if column != "environment" and (labels[column] != "").any()]


def with_all_ranks(photos: pd.DataFrame) -> pd.DataFrame:
    """Put `path` and the seven ranks first, adding those that are absent."""
    others = [column for column in photos if column not in ("path", *RANKS)]
    return photos.reindex(columns=["path", *RANKS, *others], fill_value="").astype(
        {column: "str" for column in ("path", *RANKS, *others) if column not in COORDINATES}
    )

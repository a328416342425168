"""Which photo is in which environment: as clustering finds it, and once the review has had its say."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from shiftset.corpus.environments.limits import BY_TIME
from shiftset.io.errors import ShiftsetError, some, suggest
from shiftset.schema.corpus import NO_ENVIRONMENT, read_status
from shiftset.schema.features import Features
from shiftset.schema.taxonomy import spelling_key
from shiftset.schema.workspace import Workspace


@dataclass(frozen=True)
class Unreviewed:
    """All that the environments are fitted on. The review has no part in it."""

    included: pd.DataFrame  # scan's columns, and whether each photo `passed` cleaning
    rows: np.ndarray  # of those that can get an environment, in fitting order
    features: Features  # the judge's
    phrases: pd.DataFrame  # the scenes'
    styles: np.ndarray  # the styles' prompts
    levels: list[str]
    keeps_scenes: bool  # whether scenes are used even where they do not seem to fit
    size_min: int
    seed: int


@dataclass(frozen=True)
class Fitted:
    """What clustering finds before any review. Photos are in fitting order."""

    features: str  # what the environments go by
    names: list[str]
    scenes: list[str]  # equal for environments that show one scene
    stability: float | None  # see stability.py
    labels: np.ndarray  # (photos,)
    typical: np.ndarray  # (photos,)
    distances: np.ndarray  # (environments, environments)
    on_map: np.ndarray  # (photos, 2): for the report, from how the photos look and never from coordinates


def fitting_order(photos: pd.DataFrame) -> pd.DataFrame:
    """Those that passed cleaning, then the rest, each by hash: a random order that follows from content alone."""
    return photos.sort_values(["passed", "sha256", "path"], ascending=[False, True, True])


def list_members(work: Workspace, photos: pd.DataFrame, fitted: Fitted, given: bool) -> pd.DataFrame:
    """A row for each of `photos`, which are in fitting order, and for any other that the review gives an environment.

    `found` and `found_typical` are as before the review. A photo changes its environment only if the review says so:
    one that drops many may leave an environment below the minimum size. `given` says whether the source names them.
    """
    columns = {
        "found": fitted.labels,
        "found_typical": fitted.typical,
        "basis": np.where(photos["passed"], fitted.labels, NO_ENVIRONMENT),
        "x": fitted.on_map[:, 0],
        "y": fitted.on_map[:, 1],
    }
    members = pd.DataFrame(columns, photos.index)
    scanned = work.read_photos()
    status, corrections = read_status(work)
    included = corrections["included"].fillna(scanned["included"]).astype(bool)
    chosen = _chosen_environments(corrections["environment"].dropna(), scanned["path"], fitted, given)
    if given:  # the source says where a photo was taken that the review brings in from outside the included taxa
        numbers = {name: number for number, name in enumerate(fitted.names)}
        newcomers = scanned["environment"][included & ~scanned["included"]].map(numbers).dropna().astype(int)
        chosen = chosen.combine_first(newcomers)
    chosen = chosen[included[chosen.index] & (chosen != NO_ENVIRONMENT)]

    unclustered = chosen.drop(members.index, errors="ignore")
    centres = members.groupby("found")[["x", "y"]].mean().reindex(unclustered).set_axis(unclustered.index)
    added = centres.assign(found=NO_ENVIRONMENT, found_typical=False, basis=NO_ENVIRONMENT)
    members = pd.concat([members, added]).sort_index()

    environment = chosen.combine_first(members["found"]).astype(int).where(included[members.index], NO_ENVIRONMENT)
    placed = environment != NO_ENVIRONMENT
    moved = placed & (environment != members["found"])
    if fitted.features in BY_TIME and moved.any():
        raise ShiftsetError(
            f"review.csv changes the environment of {some(scanned['path'][members.index[moved]])}, but environments "
            f"go by {fitted.features}. Correct the date in the source, and empty those cells."
        )
    return members.assign(
        path=scanned["path"],
        kept=status["kept"][members.index] & placed,
        environment=environment,
        environment_name=np.array([*fitted.names, ""])[environment],  # −1 indexes the last
        typical=moved | (placed & members["found_typical"]),  # a person has seen that a moved one belongs there
    ).reset_index(names="row")


def _chosen_environments(typed: pd.Series, paths: pd.Series, fitted: Fitted, given: bool) -> pd.Series:
    """The number that each typed name means. A number counts too, unless the source names its own by numbers."""
    by_name = {spelling_key(name): number for number, name in enumerate(fitted.names)}
    named_by_numbers = given and any(name.isdigit() for name in by_name)
    by_number = {} if named_by_numbers else {str(number): number for number in range(len(fitted.names))}
    as_in_far_ood = {str(NO_ENVIRONMENT): NO_ENVIRONMENT}
    numbers = typed.map(spelling_key).map(as_in_far_ood | by_number | by_name)
    if len(unknown := typed[numbers.isna()]):
        name = unknown.iloc[0]
        raise ShiftsetError(
            f"review.csv puts {some(paths[unknown.index[unknown == name]])} into the environment {name!r}, and there "
            f"is none of that name. {suggest(name, fitted.names)} If the environments have changed since, choose "
            "again or empty those cells."
        )
    return numbers.astype(int)

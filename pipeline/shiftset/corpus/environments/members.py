"""Which photo is in which environment: as clustering finds it, and once the review has had its say."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.optimize import linprog
from scipy.sparse import coo_array, vstack

from shiftset.io.errors import ShiftsetError
from shiftset.schema.features import Features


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
    costs: np.ndarray  # (photos, environments): squared distances to the centres
    distances: np.ndarray  # (environments, environments)
    on_map: np.ndarray  # (photos, 2): for the report, from how the photos look and never from coordinates


def fitting_order(photos: pd.DataFrame) -> pd.DataFrame:
    """Those that passed cleaning, then the rest, each by hash: a random order that follows from content alone."""
    return photos.sort_values(["passed", "sha256", "path"], ascending=[False, True, True])


def list_members(photos: pd.DataFrame, fitted: Fitted, size_min: int) -> pd.DataFrame:
    """A row for each of `photos`, which are in fitting order, sorted by its row in the scan."""
    kept = photos["kept"].to_numpy()
    passed = photos["passed"].to_numpy()
    labels = fitted.labels.copy()
    labels[kept] = refill(labels[kept], fitted.costs[kept], size_min)
    members = {
        "row": photos.index,
        "path": photos["path"].to_numpy(),
        "kept": kept,
        "environment": labels,
        "environment_name": np.array(fitted.names)[labels],
        "basis": np.where(passed, fitted.labels, -1),
        "typical": fitted.typical & (labels == fitted.labels),
        "x": fitted.on_map[:, 0],
        "y": fitted.on_map[:, 1],
    }
    return pd.DataFrame(members).sort_values("row", ignore_index=True)


def refill(labels: np.ndarray, costs: np.ndarray, size_min: int) -> np.ndarray:
    """New labels, with at least `size_min` photos in each environment. `costs` is (photos, environments).

    Each move takes a photo from an environment with room straight to one that is short, so no fewer moves would do.
    Which ones cost least is a transportation problem, whose linear programme has a whole-numbered solution.
    """
    photos, count = costs.shape
    if photos < count * size_min:
        raise ShiftsetError(
            f"The review leaves {photos:,} photos, and {count} environments of {size_min:,} need "
            f"{count * size_min:,}. Drop fewer photos in review.csv, or lower cluster.size_min to {photos // count}."
        )
    sizes = np.bincount(labels, minlength=count)
    room = np.maximum(sizes - size_min, 0)
    lacking = np.maximum(size_min - sizes, 0)
    if not lacking.any():
        return labels

    extra = costs - costs[np.arange(photos), labels][:, None]
    photo, target = _possible_moves(labels, extra, room, lacking)
    moves = linprog(
        extra[photo, target],
        A_ub=vstack([_tally(photo, photos), _tally(labels[photo], count)]),
        b_ub=np.concatenate([np.ones(photos), room]),
        A_eq=_tally(target, count),
        b_eq=lacking,
        method="highs-ds",
    )
    chosen = moves.x > 0.5
    refilled = labels.copy()
    refilled[photo[chosen]] = target[chosen]
    return refilled


def _possible_moves(
    labels: np.ndarray, extra: np.ndarray, room: np.ndarray, lacking: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The photo and the target of each move that a best solution may need: a donor's cheapest, up to its room."""
    photos, targets = [], []
    for donor in np.flatnonzero(room):
        members = np.flatnonzero(labels == donor)
        most = min(room[donor], lacking.sum())
        for target in np.flatnonzero(lacking):
            photos.append(members[np.argsort(extra[members, target], kind="stable")[:most]])
            targets.append(np.full(most, target))
    return np.concatenate(photos), np.concatenate(targets)


def _tally(groups: np.ndarray, count: int) -> coo_array:
    """The (count, moves) matrix that counts the moves of each group."""
    return coo_array((np.ones(len(groups)), (groups, np.arange(len(groups)))), shape=(count, len(groups)))

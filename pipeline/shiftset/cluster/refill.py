"""Bring environments that a review has left too small back to the minimum size."""

import numpy as np
from scipy.optimize import linprog
from scipy.sparse import coo_array, vstack

from shiftset.core.errors import ShiftsetError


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
    room, lacking = np.maximum(sizes - size_min, 0), np.maximum(size_min - sizes, 0)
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
    chosen, refilled = moves.x > 0.5, labels.copy()
    refilled[photo[chosen]] = target[chosen]
    return refilled


def _possible_moves(
    labels: np.ndarray, extra: np.ndarray, room: np.ndarray, lacking: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The photo and the target of each move that a best solution may need: a donor's cheapest, up to its room."""
    photos, targets = [], []
    for donor in np.flatnonzero(room):
        members, most = np.flatnonzero(labels == donor), min(room[donor], lacking.sum())
        for target in np.flatnonzero(lacking):
            photos.append(members[np.argsort(extra[members, target], kind="stable")[:most]])
            targets.append(np.full(most, target))
    return np.concatenate(photos), np.concatenate(targets)


def _tally(groups: np.ndarray, count: int) -> coo_array:
    """The (count, moves) matrix that counts the moves of each group."""
    return coo_array((np.ones(len(groups)), (groups, np.arange(len(groups)))), shape=(count, len(groups)))

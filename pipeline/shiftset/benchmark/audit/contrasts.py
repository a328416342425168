"""Whether two sets of photos really differ. Each answer is judged against shuffling the photos between the sets."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.stats import rankdata

SHUFFLES = 199  # so that the least p is 0.005
FOLDS = 4  # few, since each is fitted for every shuffle
RIDGE = 0.05  # as a share of the features' total scatter
FEWEST = 10  # photos of each set that have a counterpart in the other


@dataclass(frozen=True)
class Contrast:
    value: float
    p: float  # the share of shuffles that reach it


def separability(features: np.ndarray, second: np.ndarray, strata: np.ndarray, seed: int) -> Contrast | None:
    """The cross-validated AUROC of a ridge classifier for which set a photo is in, among photos of one stratum.

    Features are centred within strata and photos are shuffled within them, so what differs between strata counts
    for nothing. None if too few strata have photos of both sets.
    """
    mixed = pd.Series(second).groupby(strata).transform("nunique").to_numpy() == 2
    features = features[mixed].astype(np.float64)
    second = second[mixed]
    strata = pd.factorize(strata[mixed])[0]
    if min(second.sum(), (~second).sum()) < FEWEST:
        return None
    random = np.random.default_rng(seed)
    sets = _with_shuffles(second, strata, random)  # (photos, 1 + shuffles)
    features = _centred(features, strata)
    targets = _centred(sets.astype(np.float64), strata)
    penalty = (RIDGE * np.square(features).sum() + 1e-9) * np.eye(features.shape[1])
    folds = random.permutation(len(second)) % FOLDS
    scores = np.empty(targets.shape)
    for fold in range(FOLDS):
        fitting = features[folds != fold]
        weights = np.linalg.solve(fitting.T @ fitting + penalty, fitting.T @ targets[folds != fold])
        scores[folds == fold] = features[folds == fold] @ weights
    return _judged(_auroc_within(scores, sets, strata))


def mix_distance(names: np.ndarray, second: np.ndarray, strata: np.ndarray, seed: int) -> Contrast:
    """The total variation distance between the two sets' shares of each name, beyond what sampling alone gives.

    0 is the distance of a shuffle within strata, and 1 is having no name in common.
    """
    codes = pd.factorize(names)[0]
    distances = []
    for members in _with_shuffles(second, strata, np.random.default_rng(seed)).T:
        one, other = (np.bincount(codes, side) / side.sum() for side in (members, ~members))
        distances.append(np.abs(one - other).sum() / 2)
    chance = float(np.mean(distances[1:]))
    return Contrast(max(0.0, (distances[0] - chance) / max(1 - chance, 1e-9)), _judged(np.array(distances)).p)


def _with_shuffles(values: np.ndarray, strata: np.ndarray, random: np.random.Generator) -> np.ndarray:
    in_order = np.argsort(strata, kind="stable")
    columns = np.empty((len(values), 1 + SHUFFLES), values.dtype)
    columns[:, 0] = values
    for column in range(1, 1 + SHUFFLES):
        columns[in_order, column] = values[np.argsort(strata + random.random(len(values)))]
    return columns


def _centred(values: np.ndarray, strata: np.ndarray) -> np.ndarray:
    return values - pd.DataFrame(values).groupby(strata).transform("mean").to_numpy()


def _auroc_within(scores: np.ndarray, sets: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """Mann and Whitney's U over the pairs of one stratum, for each column. Each stratum counts by its size."""
    sizes, in_second = np.bincount(strata), np.bincount(strata, sets[:, 0])  # each (strata,)
    offsets = strata[:, None] * (2 * np.abs(scores).max() + 1)  # keeps the strata apart in one ranking
    in_earlier_strata = sizes.cumsum() - sizes
    ranks = rankdata(scores + offsets, axis=0) - in_earlier_strata[strata, None]  # (photos, columns), within a stratum
    rank_sums = (ranks * sets / sizes[strata, None]).sum(axis=0)
    least_rank_sum = (in_second * (in_second + 1) / 2 / sizes).sum()
    pairs = (in_second * (sizes - in_second) / sizes).sum()
    return (rank_sums - least_rank_sum) / pairs


def _judged(values: np.ndarray) -> Contrast:
    return Contrast(float(values[0]), float((values >= values[0] - 1e-12).mean()))

"""A threshold that keeps a share of new photos with a stated confidence, whatever the distribution of the scores.

This is a risk-controlling prediction set (Bates et al. 2021). Photos come in clusters, such as species, and only the
clusters are taken to be independent. A cluster's loss is the share of its photos that are rejected, and the risk is
the mean loss of a new cluster. The threshold is the lowest at which a test rules out a risk above 1 − keep.

The test is the betting one of Waudby-Smith and Ramdas (2024). Their bet follows the variance of the losses so far.
Ours is constant, at the largest variance that the risk allows, so that the order of the clusters does not matter.
"""

from bisect import bisect_left
from dataclasses import dataclass
from itertools import count

import numpy as np

PERCENTS = np.arange(1, 100) / 100


@dataclass(frozen=True)
class Calibration:
    """The scores of photos that should be kept. A photo is kept if its score is at most the threshold."""

    scores: np.ndarray  # (photos,)
    clusters: np.ndarray  # (photos,), numbered from 0 without gaps

    @classmethod
    def of(cls, scores: np.ndarray, clusters: np.ndarray) -> "Calibration":
        """Photos without a score are left out."""
        scored = ~np.isnan(scores)
        return cls(scores[scored], np.unique(clusters[scored], return_inverse=True)[1])

    def __len__(self) -> int:
        return int(self.clusters.max(initial=-1)) + 1

    def losses(self, threshold: float) -> np.ndarray:
        return np.bincount(self.clusters, self.scores > threshold) / np.bincount(self.clusters)

    def threshold(self, keep: float, confidence: float) -> float:
        """The lowest score that is sure to keep `keep`. If the clusters are too few for that, the one that should."""
        candidates = np.unique(self.scores)
        if len(self) >= clusters_needed(keep, confidence):
            lowest = bisect_left(candidates, True, key=lambda score: assures(self.losses(score), keep, confidence))
        else:
            aim = keep * (1 + 1 / len(self.scores))  # as in split conformal prediction, the new photo counts too
            lowest = bisect_left(candidates, True, key=lambda score: 1 - self.losses(score).mean() >= aim - 1e-9)
        return float(candidates[min(lowest, len(candidates) - 1)])

    def assured_share(self, threshold: float, confidence: float) -> float:
        """The most whole percent that `threshold` is sure to keep."""
        losses = self.losses(threshold)
        assured = [assures(losses, share, confidence) for share in PERCENTS]
        return [*assured, False].index(False) / 100


def assures(losses: np.ndarray, keep: float, confidence: float) -> bool:
    """Whether betting on a risk below 1 − keep multiplies the stake by 1 / (1 − confidence).

    At a higher risk the expected gain is below 1, so by Markov's inequality that has a chance below 1 − confidence.
    """
    risk, target = 1 - keep, -np.log(1 - confidence)
    if risk <= 0:
        return False
    bet = min(1.0, np.sqrt(2 * target / (len(losses) * risk * keep)))
    return bool(np.log1p(bet * (risk - losses)).sum() >= target)


def clusters_needed(keep: float, confidence: float) -> float:
    """The fewest clusters that can assure `keep`, which they do if nothing of theirs is rejected."""
    if keep >= 1:
        return np.inf
    fewest = int(-np.log(1 - confidence) / np.log(2 - keep))  # with the highest bet
    return next(number for number in count(max(fewest, 1)) if assures(np.zeros(number), keep, confidence))

"""Detection metrics for many weightings at once. Scores are sorted once; a draw then costs only running sums."""

import numpy as np

Metrics = dict[str, np.ndarray]
BLOCK = 256  # rows at a time, so that the work stays in the CPU's cache


def threshold(val_scores: np.ndarray, keep: float) -> float:
    """The lowest score at or below which at least `keep` of val.csv lies."""
    return float(np.sort(val_scores)[max(0, int(np.ceil(keep * len(val_scores) - 1e-9)) - 1)])


class Ranked:
    """One set's scores in rising order, and for each draw the weight of the photos below each place."""

    def __init__(self, scores: np.ndarray, units: np.ndarray | None = None, weights: np.ndarray | None = None) -> None:
        """Without `units` and `weights` there is one draw, in which every photo counts once."""
        order = np.argsort(scores, kind="stable")
        self.scores = scores[order]
        if units is None or weights is None:
            self.below = np.arange(len(scores) + 1, dtype=np.float64)[:, None]
        else:
            self.below = np.zeros((len(scores) + 1, weights.shape[1]), dtype=weights.dtype)
            previous = self.below[0]
            for row, unit in zip(self.below[1:], units[order].tolist()):  # several times faster than cumsum down rows
                previous = np.add(previous, weights[unit], out=row)
        self.total = self.below[-1]
        self.values, first = np.unique(self.scores, return_index=True)
        self.edges = np.append(first, len(scores))  # where each distinct value starts

    def places(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How many photos lie below each value, and how many at or below it."""
        return np.searchsorted(self.scores, values, "left"), np.searchsorted(self.scores, values, "right")

    def reaching(self, weight: np.ndarray) -> np.ndarray:
        """For each draw, the first place whose weight below is at least `weight`: a binary search of all at once."""
        draws = np.arange(len(weight))
        low = np.zeros(len(weight), dtype=int)
        high = np.full(len(weight), len(self.scores))
        while (low < high).any():
            middle = (low + high) // 2
            enough = self.below[middle, draws] >= weight
            low = np.where(enough, low, np.minimum(middle + 1, high))
            high = np.where(enough, middle, high)
        return low


def wins(inside: Ranked, outside: Ranked) -> np.ndarray:
    """The weight of the pairs in which the OOD photo scores higher, with ties counting half."""
    under, through = outside.places(inside.values)
    lost = np.zeros(len(inside.total))
    for start in range(0, len(inside.values), BLOCK):
        block = slice(start, start + BLOCK)
        weight = np.diff(inside.below[inside.edges[start : start + BLOCK + 1]], axis=0)
        lost += np.einsum("ij,ij->j", weight, outside.below[under[block]] + outside.below[through[block]])
    return inside.total.astype(np.float64) * outside.total - lost / 2


def auroc(insides: list[Ranked], outside: Ranked) -> np.ndarray:
    """With several in-distribution sets, the AUROC against their union."""
    pairs = sum(inside.total.astype(np.float64) for inside in insides) * outside.total
    return sum(wins(inside, outside) for inside in insides) / np.where(pairs > 0, pairs, np.nan)


def detection_metrics(inside: Ranked, outside: Ranked) -> Metrics:
    """A value for each draw; NaN where a draw has left a set empty.

    AUPR is average precision. Each FPR is at the first threshold that reaches 95% of the class named as positive.
    """
    draws = np.arange(len(inside.total))
    whole = (inside.total > 0) & (outside.total > 0)
    n_in, n_out = (np.where(whole, side.total, np.nan).astype(np.float64) for side in (inside, outside))
    highest_kept = inside.scores[inside.reaching(np.ceil(0.95 * n_in - 1e-9)) - 1]
    lowest_flagged = outside.scores[outside.reaching(n_out - np.ceil(0.95 * n_out - 1e-9) + 1) - 1]
    return {
        "auroc": auroc([inside], outside),
        "aupr_out": _precision_sum(outside, inside, rising=False) / n_out,
        "aupr_in": _precision_sum(inside, outside, rising=True) / n_in,
        "fpr95_ood_positive": 1 - inside.below[inside.places(lowest_flagged)[0], draws] / n_in,
        "fpr95_id_positive": outside.below[outside.places(highest_kept)[1], draws] / n_out,
    }


def _precision_sum(positive: Ranked, negative: Ranked, rising: bool) -> np.ndarray:
    """The sum of precision over the positives, when low scores (`rising`) or high ones are called positive first."""
    rivals = negative.places(positive.values)[1 if rising else 0]
    total = np.zeros(len(positive.total))
    for start in range(0, len(positive.values), BLOCK):
        own = positive.below[positive.edges[start : start + BLOCK + 1]]
        called = negative.below[rivals[start:][:BLOCK]]
        if rising:
            hits = own[1:]
        else:
            hits = positive.total - own[:-1]
            np.subtract(negative.total, called, out=called)
        called += hits
        called += 1e-20
        total += np.einsum("ij,ij->j", np.diff(own, axis=0), np.divide(hits, called, out=called))
    return total

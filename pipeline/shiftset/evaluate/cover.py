"""Which photos to label next: those that best cover a pool, beyond what the training photos cover.

This is greedy facility location with a Gaussian kernel, as in MaxHerding. Each pick is the photo that most raises the
pool's summed similarity to its nearest labelled photo. There are two departures, which keep junk from being worth a
label: a run of repeats counts as one photo, and a photo covers itself no better than its nearest neighbour does.
"""

import heapq
from dataclasses import dataclass

import numpy as np

from shiftset.evaluate.good_photos import first_of_repeats

SAMPLE = 10_000  # photos of a larger pool that are chosen among, and stand for it; their similarities take 400 MB
SHARPNESS = 2  # the kernel is exp(−d²) in the distance d between embeddings, which is exp(2 (cosine − 1))
REPEAT = 0.2  # of the usual distance. It is small, so that many photos of one product still count as many.
BLOCK = 1024  # photos compared at a time


@dataclass(frozen=True)
class Cover:
    similarity: np.ndarray  # (the pool's first photos, those of them that are no repeats)
    covered: np.ndarray  # for each of the latter, its similarity to the nearest labelled photo

    @classmethod
    def of(cls, pool: np.ndarray, labelled: np.ndarray) -> "Cover":
        """Both are embeddings of unit length. The pool's order must be a random one, since its first are the sample."""
        sample = pool[:SAMPLE]
        distinct, own = np.unique(first_of_repeats(sample, share=REPEAT), return_inverse=True)
        cosines = sample @ sample[distinct].T
        photos = np.arange(len(sample))
        cosines[photos, own] = -1
        cosines[photos, own] = cosines.max(axis=1)[distinct][own]
        return cls(_kernel(cosines), _kernel(nearest(sample[distinct], labelled)[0]))

    def first_gains(self) -> np.ndarray:
        blocks = np.split(self.similarity, range(BLOCK, len(self.similarity), BLOCK))
        return np.concatenate([(block - self.covered).clip(0).sum(axis=1) for block in blocks])

    def picks(self, budget: int, allowed: np.ndarray | None = None) -> np.ndarray:
        """Places in the pool, best first. A gain can only fall, so few are worked out again after each pick."""
        covered = self.covered.copy()
        queue = [(-gain, photo) for photo, gain in enumerate(self.first_gains()) if allowed is None or allowed[photo]]
        heapq.heapify(queue)
        picked: list[int] = []
        while queue and len(picked) < budget:
            photo = heapq.heappop(queue)[1]
            entry = -(self.similarity[photo] - covered).clip(0).sum(), photo
            if queue and entry > queue[0]:
                heapq.heappush(queue, entry)
            else:
                picked.append(photo)
                np.maximum(covered, self.similarity[photo], out=covered)
        return np.array(picked, int)


def _kernel(cosines: np.ndarray) -> np.ndarray:
    """In place."""
    cosines -= 1
    cosines *= SHARPNESS
    return np.exp(cosines, out=cosines)


def nearest(points: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each point, its greatest cosine with any of `others`, and that one's place."""
    cosines, places = [], []
    for block in np.split(points, range(BLOCK, len(points), BLOCK)):
        products = block @ others.T
        places.append(products.argmax(axis=1))
        cosines.append(products[np.arange(len(block)), places[-1]])
    return np.concatenate(cosines), np.concatenate(places)


def stand_ins(pool: np.ndarray, picks: np.ndarray, labelled: np.ndarray) -> np.ndarray:
    """For each photo of the pool, its nearest pick's place among them; −1 for a pick or a nearer labelled one."""
    cosines, places = nearest(pool, pool[picks])
    places[cosines <= nearest(pool, labelled)[0]] = -1
    places[picks] = -1
    return places

"""For docs/reference/measurements.md: `collect` beside random picks, uncertainty, OOD scores, ProbCover, TypiClust.

    python benchmarks/collect.py STANDIN OFFICE REAL

Each is a workspace that has been run up to `split`, on the stand-in photo set, Office-Caltech and iNaturalist photos.
"""

import sys
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score

from shiftset import Benchmark
from shiftset.evaluate.cover import Cover
from shiftset.params.models import DINO, Encoder
from standin import StandIn, table

BUDGETS = (20, 50, 200)
DRAWS = 5  # of four fifths of the pool
Part = tuple[np.ndarray, np.ndarray]  # embeddings and labels


def scanned(folder: str) -> tuple[pd.DataFrame, np.ndarray]:
    standin = StandIn.open(Path(folder))
    rows = standin.photos.merge(Benchmark(folder).rows()[["path", "manifest", "part", "label"]], how="left")
    return rows, standin.store(Encoder(name=DINO))["embedding"]


def parts(features: np.ndarray, labels: pd.Series, *chosen: pd.Series) -> list[Part]:
    return [(features[each.to_numpy()], labels[each].astype("str").to_numpy(object)) for each in chosen]


def tasks(standin: str, office: str, real: str) -> Iterator[tuple[str, list[Part]]]:
    """Each with its training photos, pool and test photos."""
    rows, features = scanned(standin)
    own = rows["manifest"] == "train", rows["part"] == "adapt", rows["part"] == "test"
    yield "stand-in, binary", parts(features, rows["label"], *own)
    yield "stand-in, orders", parts(features, rows["order"], *own)
    train = parts(features, rows["class"], own[0])

    rows, features = scanned(real)
    common = rows["class"].map(rows["class"].value_counts()) >= 15
    half = rows["sha256"] < "8"
    yield "real, classes", train + parts(features, rows["class"], common & half, common & ~half)

    rows, features = scanned(office)
    trained = rows["manifest"] == "train"
    yield "Office-Caltech", parts(features, rows["label"], trained, rows["part"] == "adapt", rows["part"] == "test")
    new = (rows["manifest"] == "near_ood") | rows["part"].isin(["adapt", "test"])
    for_pool = rows["sha256"] < "8"
    yield "Office-Caltech, all ten", parts(features, rows["class"], trained, new & for_pool, new & ~for_pool)


def probcover(pool: np.ndarray, labelled: np.ndarray, classes: int) -> list[int]:
    """Yehuda et al. 2022. The radius is the largest at which 95% of the balls lie within one cluster of k-means."""
    distances = np.sqrt((2 - 2 * pool @ pool.T).clip(0))
    clusters = KMeans(classes, random_state=0).fit_predict(pool)
    radius = np.quantile(np.where(clusters[:, None] != clusters, distances, 2).min(axis=1), 0.05)
    balls = (distances <= radius).astype(np.float32)
    uncovered = (np.sqrt((2 - 2 * pool @ labelled.T).clip(0)).min(axis=1) > radius).astype(np.float32)
    picks: list[int] = []
    for _ in range(min(max(BUDGETS), len(pool))):
        degrees = balls @ uncovered
        degrees[picks] = -1
        picks.append(int(degrees.argmax()))
        uncovered *= 1 - balls[picks[-1]]
    return picks


def typiclust(pool: np.ndarray, labelled: np.ndarray, budget: int) -> list[int]:
    """Hacohen et al. 2022: the densest photo of each cluster, from the largest with the fewest labels."""
    points = np.concatenate([pool, labelled])
    clusters = KMeans(min(len(labelled) + budget, 500), init="random", max_iter=10, random_state=0).fit_predict(points)
    sizes, labels = np.bincount(clusters), np.bincount(clusters[len(pool) :], minlength=clusters.max() + 1)
    queues = []
    for cluster in np.lexsort([-sizes, labels]):
        if len(own := np.flatnonzero(clusters[: len(pool)] == cluster)):
            nearest = np.sort(pool[own] @ points[clusters == cluster].T)[:, -21:]
            queues.append(own[np.argsort(-nearest.mean(axis=1))])
    return [queue[turn] for turn in range(budget) for queue in queues if turn < len(queue)][:budget]


def probe(features: np.ndarray, labels: np.ndarray) -> LogisticRegression:
    return LogisticRegression(C=100, class_weight="balanced").fit(features, labels)


def race(train: Part, pool: Part, test: Part, draw: int) -> Iterator[dict]:
    drawn = np.random.default_rng(draw).permutation(len(pool[0]))[: int(0.8 * len(pool[0]))]
    features, labels = pool[0][drawn], pool[1][drawn]
    orders = {
        "collect": Cover.of(features, train[0]).picks(max(BUDGETS)),
        "random": np.arange(len(features)),
        "least confident": np.argsort(probe(*train).predict_proba(features).max(axis=1)),
        "most OOD": np.argsort((features @ train[0].T).max(axis=1)),
        "ProbCover": probcover(features, train[0], len({*labels, *train[1]})),
    }
    for budget in (0, *BUDGETS):
        ways = orders | {"TypiClust": typiclust(features, train[0], budget)} if budget else {"collect": []}
        for way, order in ways.items():
            bought = np.array(order[:budget], int)
            fitted = probe(np.concatenate([train[0], features[bought]]), np.concatenate([train[1], labels[bought]]))
            yield {
                "labels": budget,
                "way": way,
                "score": 100 * balanced_accuracy_score(test[1], fitted.predict(test[0])),
            }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name, own in tasks(*sys.argv[1:]):
        scores = pd.DataFrame(row for draw in range(DRAWS) for row in race(*own, draw))
        means = scores.pivot_table("score", "labels", "way", sort=False).reset_index()
        table(f"{name}: a pool of {int(0.8 * len(own[1][0])):,}", means.to_dict("records"), digits=1)

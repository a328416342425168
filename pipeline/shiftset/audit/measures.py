"""What the audit measures: how precise the test sets are, their shifts and shortcuts, and what environments follow."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_mutual_info_score
from threadpoolctl import threadpool_limits

from shiftset.audit.checks import agreeing_shares
from shiftset.audit.shifts import measure_shifts
from shiftset.cluster.scene import Scenery
from shiftset.core.corpus import Corpus
from shiftset.core.design import Design
from shiftset.core.features import Features
from shiftset.core.manifests import LABELLED, MANIFESTS
from shiftset.core.seeds import derive
from shiftset.scoring.bootstrap import rate_interval
from shiftset.scoring.classification import mean_over_labels, ratio
from shiftset.scoring.detection import Ranked, auroc
from shiftset.scoring.sets import ScoredSets

SAMPLE = 4000  # photos of each manifest whose scene is worked out
DRAWS = 500  # of the bootstrap; a margin is given to two digits
COIN_TOSSES = 8  # made-up models that a margin is the mean of
FOLDS = 5  # of the cross-validation on train.csv
SHUFFLES = 99  # so that beating them all has a chance of 1%


@threadpool_limits.wrap(1)  # a matrix product rounds differently on more threads
def measure(
    rows: pd.DataFrame, corpus: Corpus, design: Design, features: Features, phrases: pd.DataFrame, seed: int
) -> dict[str, Any]:
    """The measurements of audit.json. `rows` is as the checks take it."""
    labelled = rows[rows["manifest"].isin(LABELLED)].sort_values("sha256").groupby("manifest").head(SAMPLE)
    clustered = corpus.photos[corpus.photos["kept"] & (corpus.photos["environment"] >= 0)]
    with ThreadPoolExecutor(1) as beside:  # the shifts take as long as all the rest
        shifts = beside.submit(measure_shifts, rows.copy(), features, design, derive(seed, "audit"))
        scenes = Scenery.read(features, labelled["row"].to_numpy(), phrases).shares.argmax(axis=1)
        counts, found_shortcut, ami = sizes(rows, design), shortcut(labelled, scenes), follows_taxa(clustered, design)
    return {
        "sizes": counts,
        "shifts": shifts.result(),
        "planted_shortcut": agreeing_shares(rows, design)["share"].round(4).to_dict() if design.shortcut else {},
        "shortcut": found_shortcut,
        "environments": {"ami_with": ami},
    }


def sizes(rows: pd.DataFrame, design: Design) -> dict[str, dict[str, Any]]:
    """Counts, and the `margin` of each manifest's balanced accuracy."""
    scored, result = ScoredSets(rows, design, DRAWS), {}
    for name in MANIFESTS:
        own = rows[rows["manifest"] == name]
        counts = {f"label_{label}": int((own["label"] == label).sum()) for label in range(len(design.classes))}
        margin = _margin(scored, scored.sets[name]) if name in LABELLED and own["label"].nunique() > 1 else None
        result[name] = {"n": len(own), **counts, "margin": margin, "borrowed": int(own["borrowed"].sum())}
    return result


def _margin(scored: ScoredSets, rows: np.ndarray) -> float:
    """Half the width of the interval that scoring would give a model that is right or wrong on whole species at random.

    That is about the widest that any model's can be.
    """
    draws, labels, count = scored.draws, scored.labels[rows], len(scored.design.classes)
    photos, units, widths = draws.totals(rows, labels, count), draws.scarcest_units(rows, labels), []
    present, unit_of_photo = np.unique(draws.units[rows], return_inverse=True)
    for toss in range(COIN_TOSSES):
        right = (np.random.default_rng(toss).permutation(len(present)) % 2)[unit_of_photo]
        balanced = mean_over_labels(ratio(draws.totals(rows, labels, count, right), photos))
        low, high = rate_interval(balanced[1:], units, len(rows))
        widths.append(high - low)
    return round(float(np.mean(widths)) / 2, 4)


def shortcut(rows: pd.DataFrame, scenes: np.ndarray) -> dict[str, float]:
    """AUROC for the label of a rule that knows only which scene a photo shows. On train.csv it is cross-validated.

    `chance` is what 99 in 100 shuffles of the training labels stay under. The rule gets the likeliest scene and no
    more, since finer cues keep a trace of the animal.
    """
    labels, train = rows["label"].to_numpy(), (rows["manifest"] == "train").to_numpy()
    shape, random = (scenes.max() + 1, labels.max() + 1), np.random.default_rng(0)
    folds = random.permutation(train.sum()) % FOLDS

    def cross_validated(labels: np.ndarray) -> float:
        scores = np.empty((len(labels), shape[1]))
        for held in (folds == fold for fold in range(FOLDS)):
            scores[held] = _label_odds(scenes[train][~held], labels[~held], shape)[scenes[train][held]]
        return _mean_auroc(labels, scores)

    shuffled = [cross_validated(random.permutation(labels[train])) for _ in range(SHUFFLES)]
    result = {"train": cross_validated(labels[train]), "chance": max(shuffled)}
    odds = _label_odds(scenes[train], labels[train], shape)
    for name in LABELLED[1:]:
        part = (rows["manifest"] == name).to_numpy()
        if len(np.unique(labels[part])) > 1:
            result[name] = _mean_auroc(labels[part], odds[scenes[part]])
    return {name: round(value, 3) for name, value in result.items()}


def _label_odds(scenes: np.ndarray, labels: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """(scenes, labels): how much more common each label is in each scene than overall."""
    counts = np.bincount(scenes * shape[1] + labels, minlength=shape[0] * shape[1]).reshape(shape)
    overall = (counts.sum(axis=0) + 1) / (counts.sum() + shape[1])
    return (counts + overall) / (counts.sum(axis=1, keepdims=True) + 1) / overall


def _mean_auroc(labels: np.ndarray, scores: np.ndarray) -> float:
    """Each label against the rest."""
    sides = ((scores[labels != label, label], scores[labels == label, label]) for label in np.unique(labels))
    return float(np.mean([auroc([Ranked(rest)], Ranked(own)) for rest, own in sides]))


def follows_taxa(photos: pd.DataFrame, design: Design) -> dict[str, float]:
    """Adjusted mutual information of the environments with the classes, and with the kinds."""
    return {
        rank: round(adjusted_mutual_info_score(pd.factorize(photos[rank])[0], photos["environment"]), 3)
        for rank in (design.class_rank, design.kind_rank)
        if rank
    }

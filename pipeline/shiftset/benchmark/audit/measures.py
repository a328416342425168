"""What the audit measures: how precise the test sets are, their shifts and shortcuts, and what environments follow."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pandas as pd
from sklearn.kernel_approximation import Nystroem
from sklearn.metrics import adjusted_mutual_info_score
from threadpoolctl import threadpool_limits

from shiftset.benchmark.audit.checks import agreeing_shares
from shiftset.benchmark.audit.contrasts import Contrast, mix_distance, separability
from shiftset.benchmark.scoring.bootstrap import ScoredSets, rate_interval
from shiftset.benchmark.scoring.classification import mean_over_labels, ratio
from shiftset.benchmark.scoring.detection import Ranked, auroc
from shiftset.corpus.environments.scenes import Scenery
from shiftset.io.hashes import derive
from shiftset.schema.corpus import Corpus
from shiftset.schema.design import Design
from shiftset.schema.features import Features
from shiftset.schema.manifests import LABELLED, MANIFESTS
from shiftset.schema.records import EnvironmentMeasures, Measurements, Shift, Size
from shiftset.schema.taxonomy import finest_taxon

SAMPLE = 4000  # photos of each manifest whose scene is worked out
DRAWS = 500  # of the bootstrap; a margin is given to two digits
COIN_TOSSES = 8  # made-up models that a margin is the mean of
FOLDS = 5  # of the cross-validation on train.csv
SHUFFLES = 99  # so that beating them all has a chance of 1%
COMPARED = 1500  # photos of each set
BORDER = 8  # pixels of the 64 px image
JUST_VISIBLE = 3.0  # grey levels of noise that are added, so that differences which no one could see count for nothing
LANDMARKS = 100  # photos that the Nyström approximation of an RBF kernel rests on
COLUMNS = ("row", "sha256", "manifest", "label", "environment", "group", "borrowed")
AGAINST = {"id_test": "train", "da": "train", "ood": "train", "ood_da": "ood"}


@threadpool_limits.wrap(1)  # a matrix product rounds differently on more threads
def measure(
    rows: pd.DataFrame, corpus: Corpus, design: Design, features: Features, phrases: pd.DataFrame, seed: int
) -> Measurements:
    """`rows` is as the checks take it."""
    labelled = rows[rows["manifest"].isin(LABELLED)].sort_values("sha256").groupby("manifest").head(SAMPLE)
    clustered = corpus.photos[corpus.photos["kept"] & (corpus.photos["environment"] >= 0)]
    with ThreadPoolExecutor(1) as beside:  # the shifts take as long as all the rest
        shifts = beside.submit(measure_shifts, rows.copy(), features, design, derive(seed, "audit"))
        scenes = Scenery.read(features, labelled["row"].to_numpy(), phrases).shares.argmax(axis=1)
        return Measurements(
            sizes=sizes(rows, design),
            planted_shortcut=agreeing_shares(rows, design)["share"].round(4).to_dict() if design.shortcut else {},
            shortcut=shortcut(labelled, scenes),
            environments=EnvironmentMeasures(ami_with=follows_taxa(clustered, design), stability=corpus.stability),
            shifts=shifts.result(),
        )


def sizes(rows: pd.DataFrame, design: Design) -> dict[str, Size]:
    """Counts, and the `margin` of each manifest's balanced accuracy."""
    scored = ScoredSets(rows, design, DRAWS)
    result = {}
    for name in MANIFESTS:
        own = rows[rows["manifest"] == name]
        counts = {f"label_{label}": int((own["label"] == label).sum()) for label in range(len(design.classes))}
        margin = _margin(scored, scored.sets[name]) if name in LABELLED and own["label"].nunique() > 1 else None
        result[name] = Size(n=len(own), margin=margin, borrowed=int(own["borrowed"].sum()), **counts)
    return result


def _margin(scored: ScoredSets, rows: np.ndarray) -> float:
    """Half the width of the interval that scoring would give a model that is right or wrong on whole species at random.

    That is about the widest that any model's can be.
    """
    draws = scored.draws
    labels = scored.labels[rows]
    count = len(scored.design.classes)
    photos = draws.totals(rows, labels, count)
    units = draws.scarcest_units(rows, labels)
    widths = []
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
    labels = rows["label"].to_numpy()
    train = (rows["manifest"] == "train").to_numpy()
    shape = (scenes.max() + 1, labels.max() + 1)
    random = np.random.default_rng(0)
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


def measure_shifts(rows: pd.DataFrame, features: Features, design: Design, seed: int) -> dict[str, Shift]:
    """For each manifest but train.csv. id_test.csv, which should not differ, is the control."""
    species = pd.factorize(finest_taxon(rows, design.levels))[0]
    rows = rows[list(COLUMNS)].assign(species=species, kind=design.kind_of(rows))
    independent = rows[~rows["borrowed"]].sort_values("sha256").drop_duplicates(["manifest", "group"])
    sample = independent.groupby("manifest").head(COMPARED)
    trained_kinds = rows["kind"][rows["manifest"] == "train"].value_counts(normalize=True)
    shifts = {}
    for name, own in rows[rows["manifest"] != "train"].groupby("manifest", sort=False):
        kinds = own["kind"].value_counts(normalize=True)
        measured: dict[str, Any] = {"taxon": round(kinds.sub(trained_kinds, fill_value=0).abs().sum() / 2, 3)}
        pair = sample[sample["manifest"].isin([name, AGAINST.get(name)])]
        if pair["manifest"].nunique() == 2:
            measured["against"] = AGAINST[name]
            for measure, contrast in _contrasts(pair, name, features, seed).items():
                if contrast:
                    measured |= {measure: round(contrast.value, 3), f"{measure}_p": round(contrast.p, 3)}
        shifts[name] = Shift(**measured)
    return shifts


def _contrasts(pair: pd.DataFrame, name: str, features: Features, seed: int) -> dict[str, Contrast | None]:
    second = (pair["manifest"] == name).to_numpy()
    labels = pair["label"].to_numpy()
    borders = border_features(features["pixels"][pair["row"]], seed)
    if name == "ood":
        cells = pair.groupby(["label", "environment"]).ngroup().to_numpy()
        subject = separability(features["embedding"][pair["row"]], second, cells, seed)
        return {"scene": _gini(separability(borders, second, labels, seed)), "subject": _gini(subject)}
    species = pair["species"].to_numpy()
    scene = separability(borders, second, species, seed)
    return {"scene": _gini(scene), "species": mix_distance(species, second, labels, seed)}


def _gini(auroc: Contrast | None) -> Contrast | None:
    return auroc and Contrast(max(0.0, 2 * auroc.value - 1), auroc.p)


def border_features(pixels: np.ndarray, seed: int) -> np.ndarray:
    """From (photos, 64, 64, 3): each side's colour and roughness, expanded so that a linear rule can bend."""
    sides = [pixels[:, :BORDER], pixels[:, -BORDER:], pixels[:, :, :BORDER], pixels[:, :, -BORDER:]]
    cues = []
    for side in (side.astype(np.float32) for side in sides):
        grey = np.einsum("pyxc->pyx", side) / 3  # einsum sums over short axes several times as fast as `mean`
        colour = np.einsum("pyxc->pc", side) / grey[0].size
        brightness = colour.mean(axis=1, keepdims=True)
        roughness = np.abs(np.diff(grey, axis=1)).mean(axis=(1, 2)) + np.abs(np.diff(grey, axis=2)).mean(axis=(1, 2))
        cues += [brightness, colour - brightness, roughness[:, None]]
    visible = np.hstack(cues)
    visible = visible + np.random.default_rng(seed).normal(0, JUST_VISIBLE, visible.shape)
    standard = (visible - visible.mean(axis=0)) / visible.std(axis=0)
    return Nystroem(n_components=min(LANDMARKS, len(pixels)), random_state=0).fit_transform(standard)

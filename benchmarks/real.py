"""Measure the detectors, the cleaning and the environments on a sample of iNaturalist's photos.

    python benchmarks/real.py REAL_WORKSPACE BACKGROUNDS [detectors] [unclear] [backgrounds]

REAL_WORKSPACE has been run up to `cluster`. BACKGROUNDS is a CSV file with the columns `image` (the first 13
characters of a file's name), `scene` and `animal_visible`. `detectors` needs no labels, and runs on any such tree.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

import environments
from shiftset.corpus.clean import rules
from shiftset.corpus.clean.rules import Findings
from shiftset.evaluate.detectors import fit_detector
from shiftset.models.stored import Reference
from shiftset.params import Clean
from shiftset.params.models import DINO, Encoder
from standin import StandIn, table

FOLDS, REPEATS = 5, 4
MOST_TRAINING = 1000  # photos of a fold
ENCODERS = {"clip": None, "dino, not zoomed": Encoder(name=DINO), "dino": Encoder(name=DINO, zoom=True)}


def aurocs(real: StandIn, photos: pd.DataFrame) -> pd.DataFrame:
    """Songbirds and the four largest orders of mammals and amphibians are seen. No species is in two folds."""
    birds, others = photos["class"] == "Aves", photos["class"].isin(["Mammalia", "Amphibia"])
    seen = photos["order"].isin(["Passeriformes", *photos["order"][others].value_counts().index[:4]])
    strangers = {  # the photos to notice, and the seen ones to tell them from
        "unseen birds": (birds & ~seen, birds),
        "unseen orders": ((birds | others) & ~seen, seen),
        "unseen classes": (photos["included"] & ~birds & ~others, seen),
        "not chordates": (~photos["included"], seen),
    }
    species, results = pd.factorize(photos["species"].where(seen))[0], []
    for model, encoder in ENCODERS.items():
        features = real.store(encoder)["embedding"][photos.index]
        for repeat in range(REPEATS):
            random = np.random.default_rng(repeat)
            folds = random.permutation(species.max() + 1)[species] % FOLDS
            for fold in range(FOLDS):
                train = random.permutation(np.flatnonzero(seen & (folds != fold)))[:MOST_TRAINING]
                trained = {"features": features[train], "classes": pd.factorize(photos["order"].iloc[train])[0]}
                for detector in ("knn", "mahalanobis_pp"):
                    scores = fit_detector(detector, Reference(trained, {}, {}))({"features": features})
                    row = {"model": model, "detector": detector}
                    for name, (outside, inside) in strangers.items():
                        tested = outside | (inside & seen & (folds == fold))
                        row[name] = roc_auc_score(outside[tested], scores[tested])
                    results.append(row)
    return pd.DataFrame(results).groupby(["model", "detector"], sort=False).mean()


def detectors(real: StandIn) -> None:
    means = aurocs(real, real.photos[pd.read_parquet(real.work.status)["passed"]])
    table(f"AUROC, as the mean of {REPEATS} times {FOLDS} folds", means.reset_index())


def labelled(photos: pd.DataFrame, backgrounds: str) -> pd.DataFrame:
    names = photos["path"].str.rpartition("/")[2].str[:13]
    return photos.assign(image=names).join(pd.read_csv(backgrounds, index_col="image"), on="image")


def with_backgrounds(real: StandIn, backgrounds: str) -> pd.DataFrame:
    return labelled(environments.chordates(real), backgrounds).assign(background=lambda photos: photos["scene"])


def unclear(real: StandIn) -> None:
    photos, results = labelled(real.photos, sys.argv[2]), []
    findings = Findings(real.photos, real.evidence(), Clean().duplicate_threshold)
    truth = photos["animal_visible"].dropna() == 0
    for fraction in (Clean().unclear_fraction, 0.05, 0.1):
        verdicts = rules.unclear(real.photos, findings, Clean(unclear_fraction=fraction)).loc[truth.index]
        counts = {"removed": verdicts["flagged"].sum(), "of those unclear": truth[verdicts["flagged"]].sum()}
        results.append({"unclear_fraction": fraction} | counts | {"AUROC": roc_auc_score(truth, verdicts["score"])})
    table(f"Of {len(truth)} photos, {truth.sum()} are model-labelled as unclear", results)


def backgrounds(real: StandIn) -> None:
    photos = with_backgrounds(real, sys.argv[2])
    whole = environments.cluster(real, photos)
    draws = [environments.cluster(real, photos.sample(frac=0.8, random_state=seed)) for seed in range(10)]
    scores = [environments.scores(found.dropna(subset="background")) for found in (whole, *draws)]
    parts = [{"photos": "all"} | scores[0], {"photos": "four fifths"} | pd.DataFrame(scores[1:]).mean().to_dict()]
    table("AMI of ten environments, on typical photos unless marked", parts)
    typical = whole[whole["typical"]]
    table("Typical photos", pd.crosstab(typical["environment"], typical["background"].fillna("other")).reset_index())


if __name__ == "__main__":
    measurements = {function.__name__: function for function in (detectors, unclear, backgrounds)}
    with threadpool_limits(1):
        for wanted in sys.argv[3:] or measurements:
            measurements[wanted](StandIn.open(Path(sys.argv[1])))

"""How far the default precision moves the results, beside a workspace on the same photos that was run in float32.

    python benchmarks/accuracy.py FLOAT32_WORKSPACE WORKSPACE [BACKGROUNDS]

Both have been run up to `split`. BACKGROUNDS is as real.py takes it, and without it the photos are the stand-in's.
The probes are trained on the first workspace's manifests, so that only their features differ.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import RepeatedStratifiedKFold, cross_val_score
from threadpoolctl import threadpool_limits

import environments
import real
from shiftset.benchmark.scoring.predictions import stack_seeds
from shiftset.benchmark.scoring.results import Scores, score_models
from shiftset.evaluate.detectors import run_detectors
from shiftset.io.arrays import unit
from shiftset.models.contract import model_class
from shiftset.models.linear import by_label
from shiftset.models.photos import StoredPhotos, context_in, open_stores
from shiftset.models.stage import list_inputs
from shiftset.models.training import train_and_predict
from shiftset.project import settings
from shiftset.schema.design import read_design
from shiftset.schema.manifests import manifest_hashes
from standin import StandIn, table

PROBES = ("clip", "dino")
FEWEST_OF_A_CLASS, MOST_PHOTOS = 10, 2000  # in the cross-validation


def cosines(exact: StandIn, fast: StandIn) -> None:
    fields = {f"judge's {field}": (None, field) for field in ("surround", "texture")}
    fields |= {name: (encoder, "embedding") for name, encoder in real.ENCODERS.items()}
    rows = []
    for name, (encoder, field) in fields.items():
        one, other = (unit(each.store(encoder)[field].astype(np.float32)) for each in (exact, fast))
        cosine = (one * other).sum(axis=1)
        rows.append({"field": name, "mean": cosine.mean(), "first percentile": np.quantile(cosine, 0.01)})
    table("Cosine with float32", rows, digits=4)


def probe_scores(manifests_of: StandIn, features_of: StandIn) -> Scores:
    work = features_of.work
    params = settings.load(work.params)
    design = read_design(manifests_of.work.manifests)
    rows = list_inputs(manifests_of.work, design)
    models = []
    for name in PROBES:
        section = params.train.sections[name]
        model = model_class(section.kind)(section, context_in(work, params.embed, section, work.shelf("none"), design))
        photos = StoredPhotos(rows, open_stores(work, params.embed, section))
        trained = train_and_predict(model, photos, design, params.train.head, seed=0)
        answers = by_label(trained.results, trained.labels, len(design.classes))
        models.append(stack_seeds(name, [(answers, run_detectors(trained.reference, trained.results))]))
    return score_models(
        rows, design, models, manifest_hashes(manifests_of.work.manifests), 100, params.evaluate.keep, []
    )


def cross_validated_accuracy(photos: pd.DataFrame, features_of: StandIn) -> pd.Series:
    """Of classes and of orders. The manifests of a small source are too small to show a change of 0.01."""
    accuracies = {}
    for level in ("class", "order"):
        common = photos[photos.groupby(level)[level].transform("size") >= FEWEST_OF_A_CLASS]
        common = common.sample(min(len(common), MOST_PHOTOS), random_state=0)
        for name, encoder in real.ENCODERS.items():
            features = features_of.store(encoder)["embedding"][common.index]
            folds = RepeatedStratifiedKFold(n_repeats=2, random_state=0)
            scores = cross_val_score(LogisticRegression(C=100), features, common[level].to_numpy(object), cv=folds)
            accuracies[name, level] = scores.mean()
    return pd.Series(accuracies).rename_axis(["model", "level"])


def background_ami(photos: pd.DataFrame, features_of: StandIn) -> pd.Series:
    found = environments.cluster(features_of, photos).dropna(subset="background")
    return pd.Series(environments.scores(found))[["background", "background, all"]]


def moves(title: str, exact: pd.Series, fast: pd.Series) -> None:
    changes = (fast - exact).dropna()
    rows = []
    for model, own in changes.groupby("model"):
        sizes = {"mean": own.mean(), "median size": own.abs().median(), "largest": own[own.abs().idxmax()]}
        where = {"at": " ".join(map(str, own.abs().idxmax()[1:])), "over 0.01": (own.abs() > 0.01).sum()}
        rows.append({"model": model, "figures": len(own)} | sizes | where)
    table(f"Changes of {title}", rows, digits=4)


def compare(exact: StandIn, fast: StandIn, backgrounds: str | None) -> None:
    both = exact, fast
    cosines(*both)
    scores = [probe_scores(exact, each) for each in both]
    accuracy = [each.classification.set_index(["model", "manifest", "part"])["balanced_accuracy"] for each in scores]
    moves("balanced accuracy on the manifests", *accuracy)
    auroc = [each.detection.set_index(["model", "detector", "manifest", "part"])["auroc"] for each in scores]
    moves("AUROC on the manifests", *auroc)

    passed = exact.photos[pd.read_parquet(exact.work.status)["passed"]]
    moves("cross-validated accuracy", *(cross_validated_accuracy(passed[passed["included"]], each) for each in both))
    moves("cross-validated AUROC", *(real.aurocs(each, passed).stack() for each in both))
    labelled = real.with_backgrounds(exact, backgrounds) if backgrounds else environments.chordates(exact)
    table("AMI with background, in float32 and then as run", [background_ami(labelled, each) for each in both])


if __name__ == "__main__":
    with threadpool_limits(1):
        compare(*(StandIn.open(Path(folder)) for folder in sys.argv[1:3]), (sys.argv[3:] or [None])[0])

"""What the filter accepts of each manifest, and of species that its model has never seen.

    python benchmarks/filter.py WORKSPACE

WORKSPACE is finished, and its probes include clip. For the new species, a fifth of the seen kinds' species at a time
are taken out of train.csv and val.csv, and the head, the detector and the threshold are all fitted again without them.
"""

import os
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from shiftset import Benchmark
from shiftset.core.manifests import SEEN_KINDS, TESTS
from shiftset.core.taxonomy import finest_taxon
from shiftset.core.workspace import Workspace
from shiftset.evaluate.detectors import fit_detector
from shiftset.evaluate.promise import Aim, Promise, from_reference
from shiftset.evaluate.recommend import USUAL_DETECTOR
from shiftset.models.for_filter import units_of
from shiftset.models.linear import Labelled, apply_head, fit_head
from shiftset.models.stored import Card, Reference, load_arrays
from shiftset.project.trained import choose_filter
from shiftset.scoring.detection import threshold
from shiftset.train.inputs import list_inputs
from standin import table

FOLDS = 5


def acceptor(work: Workspace, rows: pd.DataFrame, model: str, detector: str, aim: Aim | None) -> Callable:
    """A function from the rows that may be learnt from to whether each row is accepted, and the promise.

    Without an `aim`, the threshold is the plain 95% quantile of val.csv.
    """
    folder, design = work.models / model, Benchmark(work.root).design
    card, stored = Card.load(folder), Reference.load(folder, 0)
    features = load_arrays(work.outputs / model, "outputs", 0)["features"][rows.index]
    classes = pd.Series(-1, rows.index)
    for name, part in (("train", stored.train), ("val", stored.val)):
        classes[rows["manifest"] == name] = part["classes"]

    def accepted(known: pd.Series) -> tuple[pd.Series, Promise]:
        parts = [known & (rows["manifest"] == name) for name in ("train", "val")]
        examples = [Labelled(features[part], classes[part].to_numpy()) for part in parts]
        head = stored.head | fit_head(*examples, card.settings["strengths"])[0]
        reference = Reference(*(apply_head(head, each.features) | {"classes": each.targets} for each in examples), head)
        scorer = fit_detector(detector, reference)
        if aim:
            promised = from_reference(folder, card, reference, units_of(rows[known], design), detector, scorer, aim)
        else:
            promised = Promise(threshold(scorer(reference.val), 0.95), [])
        return pd.Series(scorer(apply_head(head, features)) <= promised.threshold, rows.index), promised

    return accepted


def folds_of(species: pd.Series, kinds: pd.Series, trained: pd.Series) -> pd.Series:
    """Each row's fold. A species that is its kind's only one in train.csv has none, since the kind would be unseen."""
    kind_of_species = kinds[trained].groupby(species).first()
    with_siblings = kind_of_species.index[kind_of_species.duplicated(keep=False)]
    return species.map(pd.Series(np.arange(len(with_siblings)) % FOLDS, with_siblings))


if __name__ == "__main__":
    os.chdir((work := Workspace.find(Path(sys.argv[1]))).root)
    design, chosen = Benchmark(work.root).design, choose_filter(None, None)
    rows = list_inputs(work, design).query("not restored")
    species = finest_taxon(rows, design.levels)
    folds = folds_of(species, design.kind_of(rows), rows["manifest"] == "train")
    folds = folds.where(rows["manifest"].isin(SEEN_KINDS))
    default = chosen.folder.name, chosen.detector or USUAL_DETECTOR
    settings = {
        "default": (*default, Aim()),
        "--no-new-species": (*default, Aim(new_species=False)),
        "--model clip": ("clip", choose_filter("clip", None).detector or USUAL_DETECTOR, Aim()),
        "val.csv's quantile": ("clip", USUAL_DETECTOR, None),
    }
    results = []
    for name, (model, detector, aim) in settings.items():
        accepted = acceptor(work, rows, model, detector, aim)
        decisions, promised = accepted(pd.Series(True, rows.index))
        new = pd.concat([accepted(folds != fold)[0][folds == fold] for fold in folds.dropna().unique()])
        away = rows["manifest"][new.index] == "da"
        shares = decisions.groupby(rows["manifest"]).mean().reindex(TESTS).to_dict()
        shares["new species"] = new[~away].groupby(species).mean().mean()
        shares["new species, in da"] = new[away].groupby(species).mean().mean()
        results.append({"setting": name, "by": f"{model}/{detector}"} | shares)
        print(name, *promised.lines, sep="\n  ", flush=True)
    print(*chosen.reasons, rows["manifest"].value_counts().to_dict(), sep="\n")
    table(f"The share accepted. {species[folds.notna()].nunique()} species take turns at being new.", results)

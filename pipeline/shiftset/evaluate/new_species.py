"""How photos of new species of the seen kinds would score, by cross-validation over the species of train and val."""

import numpy as np
import pandas as pd

from shiftset.core.features import Arrays
from shiftset.evaluate.detectors import fit_detector
from shiftset.evaluate.tolerance import Calibration
from shiftset.models.linear import Labelled, apply_head, fit_head
from shiftset.models.stored import Reference

FOLDS = 10  # so that each fit has nine tenths of the species, nearly as many as the real model


def new_species_scores(detector: str, reference: Reference, units: dict[str, Arrays], c: float) -> Calibration:
    """Each photo of train.csv and val.csv, scored by a head and a detector that were fitted without its species.

    The features must be frozen, and the head a logistic regression with inverse regularisation `c`. A photo gets no
    score if its kind has no other species to learn from.
    """
    features, classes = (np.concatenate([reference.train[key], reference.val[key]]) for key in ("features", "classes"))
    kinds, species = (np.concatenate([units["train"][key], units["val"][key]]) for key in ("kind", "species"))
    in_train = np.arange(len(classes)) < len(reference.train["classes"])
    folds = species % FOLDS  # species are numbered kind by kind, so each kind's are spread over the folds

    scores = np.full(len(classes), np.nan)
    for fold in np.unique(folds):
        train, val = in_train & (folds != fold), ~in_train & (folds != fold)
        held_out = (folds == fold) & np.isin(kinds, kinds[train])
        targets = pd.Index(np.unique(classes[train])).get_indexer(classes)  # −1 for a class that the fold takes whole
        val &= targets >= 0
        if not held_out.any() or not val.any() or targets.max() < 1:
            continue
        head, _ = fit_head(Labelled(features[train], targets[train]), Labelled(features[val], targets[val]), [c])
        fitting = [apply_head(head, features[part]) | {"classes": targets[part]} for part in (train, val)]
        if scorer := fit_detector(detector, Reference(fitting[0], fitting[1], reference.head | head)):
            scores[held_out] = scorer(apply_head(head, features[held_out]))
    return Calibration.of(scores, species)

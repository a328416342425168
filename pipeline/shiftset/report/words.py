"""What the names in the result files mean."""

SETS = {
    "id_test": "no shift",
    "da": "new surroundings",
    "ood": "new kinds",
    "ood_da": "new kinds in new surroundings",
    "near_ood": "related groups that training lacks",
    "far_ood": "unrelated photos",
}
DETECTORS = {
    "softmax": "how unsure the model is of its answer",
    "temperature": "the same, after its confidence is calibrated on val.csv",
    "max_logit": "how weak the evidence for the likeliest class is",
    "energy": "how weak the evidence for all classes together is",
    "gen": "how evenly the probability is spread over the classes",
    "mahalanobis": "how far the photo's features are from the nearest class",
    "mahalanobis_pp": "how far the photo's features, scaled to length 1, are from the nearest class",
    "relative_mahalanobis": "the distance to the nearest class, less that to all training photos",
    "knn": "how far the photo is from its nearest training photos",
    "vim": "energy, plus the part of the features that training did not vary in",
    "scale": "energy, after the features are rescaled by their strongest values",
    "fdbd": "how close the photo is to a boundary between classes",
    "mcm": "how poorly the photo matches the names of the seen kinds",
    "reconstruction": "how badly the autoencoder redraws the photo",
    "ood_score": "the model's own score",
}
MEASURES = {
    "surroundings": "cost of new surroundings",
    "surroundings_same_classes": "cost of new surroundings, same classes",
    "kinds": "cost of new kinds",
    "both": "cost of both",
    "kinds_less_surroundings": "cost of kinds, less that of surroundings",
    **{f"accuracy_{name}": f"balanced accuracy on {name}" for name in SETS},
    "balanced_accuracy": "balanced accuracy",
    "worst_group_accuracy": "accuracy of the worst group",
    "shortcut_gap": "shortcut gap",
}


def set_name(manifest: str) -> str:
    """`da (new surroundings)`. An extra set has only its name."""
    return f"{manifest} ({SETS[manifest]})" if manifest in SETS else manifest

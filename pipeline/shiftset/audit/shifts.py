"""What each manifest really changes, measured on signals that had no say in the split."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.kernel_approximation import Nystroem

from shiftset.audit.contrasts import Contrast, mix_distance, separability
from shiftset.core.design import Design
from shiftset.core.features import Features
from shiftset.core.taxonomy import finest_taxon

SAMPLE = 1500  # photos of each set
BORDER = 8  # pixels of the 64 px image
JUST_VISIBLE = 3.0  # grey levels of noise that are added, so that differences which no one could see count for nothing
LANDMARKS = 100  # photos that the Nyström approximation of an RBF kernel rests on
COLUMNS = ("row", "sha256", "manifest", "label", "environment", "group", "borrowed")
AGAINST = {"id_test": "train", "da": "train", "ood": "train", "ood_da": "ood"}


def measure_shifts(rows: pd.DataFrame, features: Features, design: Design, seed: int) -> dict[str, dict[str, Any]]:
    """For each shifted manifest, how it differs from the one that it is compared `against`.

    - `scene`: whether the colours and texture of the border tell the sets apart, as 2 × AUROC − 1. No model made this
      signal. Where the sets share their kinds, only photos of one species are compared.
    - `subject`: for ood.csv, the same for the judge's embedding, among photos of one label and environment.
    - `species`: how far the mix of species differs within each label, where the sets share their kinds.
    - `taxon`: the total variation distance from train.csv's shares of each kind, which the design itself decides.

    `X_p` is the share of shuffles that reach X. id_test.csv, which should not differ, is the control.
    """
    species = pd.factorize(finest_taxon(rows, design.levels))[0]
    rows = rows[list(COLUMNS)].assign(species=species, kind=design.kind_of(rows))
    independent = rows[~rows["borrowed"]].sort_values("sha256").drop_duplicates(["manifest", "group"])
    sample = independent.groupby("manifest").head(SAMPLE)
    trained_kinds = rows["kind"][rows["manifest"] == "train"].value_counts(normalize=True)
    shifts = {}
    for name, own in rows[rows["manifest"] != "train"].groupby("manifest", sort=False):
        kinds = own["kind"].value_counts(normalize=True)
        shifts[name] = {"taxon": round(kinds.sub(trained_kinds, fill_value=0).abs().sum() / 2, 3)}
        pair = sample[sample["manifest"].isin([name, AGAINST.get(name)])]
        if pair["manifest"].nunique() == 2:
            shifts[name]["against"] = AGAINST[name]
            for measure, contrast in _contrasts(pair, name, features, seed).items():
                if contrast:
                    shifts[name] |= {measure: round(contrast.value, 3), f"{measure}_p": round(contrast.p, 3)}
    return shifts


def _contrasts(pair: pd.DataFrame, name: str, features: Features, seed: int) -> dict[str, Contrast | None]:
    second, labels = (pair["manifest"] == name).to_numpy(), pair["label"].to_numpy()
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

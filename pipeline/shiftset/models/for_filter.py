"""What a model's folder holds for `shiftset filter` alone, which may run where there are no manifests."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from shiftset.core.design import Design
from shiftset.core.features import Arrays
from shiftset.core.taxonomy import finest_taxon

SAMPLE = 400  # photos of each test set; a share of them has a standard error of at most 0.025


def units_of(rows: pd.DataFrame, design: Design) -> dict[str, Arrays]:
    """For the photos of train.csv and of val.csv, in the order of the reference: numbers for what they share.

    Species are numbered kind by kind.
    """
    own = rows[rows["manifest"].isin(["train", "val"])]
    names = {
        "kind": design.kind_of(own),
        "species": finest_taxon(own, design.levels),
        "group": own.get("group", own["sha256"]),
    }
    numbers = {unit: pd.factorize(values, sort=True)[0].astype(np.int64) for unit, values in names.items()}
    numbers["hash"] = hash_numbers(own["sha256"])
    return {
        part: {unit: values[(own["manifest"] == part).to_numpy()] for unit, values in numbers.items()}
        for part in ("train", "val")
    }


def hash_numbers(hashes: Iterable[str]) -> np.ndarray:
    """The first 60 bits of each SHA-256, or 0 for a file that has none."""
    return np.array([int(digest[:15] or "0", 16) for digest in hashes], dtype=np.int64)


def sample_tests(rows: pd.DataFrame, results: Arrays) -> dict[str, Arrays]:
    """By test set, the model's outputs for the photos of the lowest hashes. `rows` are numbered as `results` are."""
    tested = rows[~rows["restored"] & ~rows["manifest"].isin(["train", "val"])]
    first = next(iter(results.values()))
    tested = tested[~np.isnan(first[tested.index].reshape(len(tested), -1)[:, 0])]  # the model was not run on those
    sample = tested.sort_values("sha256", kind="stable").groupby("manifest").head(SAMPLE)
    return {
        str(manifest): {name: values[own.index] for name, values in results.items()}
        for manifest, own in sample.groupby("manifest")
    }

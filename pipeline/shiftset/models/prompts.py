"""Taxa in words, for encoders that read text."""

import numpy as np
import pandas as pd

from shiftset.schema.common_names import COMMON
from shiftset.schema.taxonomy import UNKNOWN

THINGS = (
    *("vehicle", "aeroplane", "boat", "building", "tool", "machine", "piece of furniture", "musical instrument"),
    *("household object", "meal", "person", "plant", "mushroom", "landscape", "texture", "sign"),
)


def describe(*taxa: str) -> str:
    """A prompt for a taxon, or for a kind and the class that it is of. CLIP knows common names better than Latin."""
    named = [COMMON.get(taxon) or f"a {taxon.replace('_', ' ')}" for taxon in taxa if taxon not in UNKNOWN]
    return "a photo of " + ", a type of ".join(named)


def kind_prompts(rows: pd.DataFrame, class_rank: str, kind_rank: str) -> list[str]:
    """A prompt for each kind among `rows`."""
    kinds = rows[[kind_rank, class_rank] if kind_rank else [class_rank]].drop_duplicates()
    return [describe(*taxa) for taxa in sorted(kinds.itertuples(index=False))]


def class_prompts(classes: pd.Series, targets: np.ndarray) -> list[list[str]]:
    """For each output in turn, a prompt for each class that its photos are of. Both have an entry for each photo."""
    pairs = pd.DataFrame({"target": targets, "taxon": classes.to_numpy()}).drop_duplicates()
    return [[describe(taxon) for taxon in sorted(taxa)] for _, taxa in pairs.groupby("target")["taxon"]]

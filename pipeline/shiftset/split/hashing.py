"""Random orders that follow from the photos' content, so that adding or deleting a photo moves few others."""

import numpy as np
import pandas as pd

from shiftset.core.corpus import Corpus


def group_hashes(corpus: Corpus, seed: int) -> np.ndarray:
    """For each photo, a hash of its group from 0 to 1."""
    hashes = pd.util.hash_array(corpus.group_names, hash_key=f"{seed:016x}", categorize=False)
    return hashes[corpus.groups] / 2**64


def ranks(keys: np.ndarray) -> np.ndarray:
    """How many earlier entries have the same key."""
    return pd.Series(keys).groupby(keys).cumcount().to_numpy()

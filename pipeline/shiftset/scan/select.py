"""Choosing the photos of a benchmark: one part of the tree, and a sample of the rest."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from shiftset.core.errors import ShiftsetError
from shiftset.core.params import Source
from shiftset.core.seeds import derive
from shiftset.core.taxonomy import RANKS, find_taxon, given_ranks
from shiftset.scan.sources import SOURCES, Listing
from shiftset.scan.walk import tails

KINGDOMS = ("animalia", "plantae", "fungi")


def list_source(path: Path, source: Source) -> Listing:
    """Every photo of the source, with a column `included`."""
    for read in SOURCES:
        if listing := read(path, source):
            if listing.photos.empty:
                raise ShiftsetError(f"{path} lists no photo with a taxon. Add some, or mend source.path.")
            listing.photos = listing.photos.reset_index(drop=True)
            listing.photos["included"] = included(listing.photos, source.include)
            return listing
    raise ShiftsetError(f"There is nothing at {path}. Mend source.path, or run `shiftset fetch` to download it.")


def included(photos: pd.DataFrame, lineage: str) -> pd.Series:
    """Which photos lie within a lineage such as `Animalia/Chordata` or `Insecta`.

    A source need not have the ranks above its own highest: names in those places of the lineage are taken on trust.
    """
    within, ranks = pd.Series(True, photos.index), given_ranks(photos)
    unlisted = [rank not in ranks for rank in RANKS[:2]]
    for place, typed in enumerate(name for name in re.split("[/,]", lineage) if name.strip()):
        try:
            rank, name = find_taxon(photos if within.all() else photos[within], typed, "source.include", ranks)
        except ShiftsetError:
            if place < 2 and unlisted[place] and (place or "/" in lineage or typed.lower() in KINGDOMS):
                continue
            raise
        within &= photos[rank] == name
        ranks = ranks[ranks.index(rank) + 1 :]
    return within


def sample(paths: pd.Series, count: int, seed: int) -> pd.Index:
    """A seeded sample that keeps its members when photos are added or the tree's top folder is renamed."""
    names = tails(paths).to_numpy(dtype=object)
    lots = pd.util.hash_array(names, hash_key=f"{derive(seed, 'far_ood'):016x}", categorize=False)
    return paths.index[np.argsort(lots, kind="stable")[:count]]

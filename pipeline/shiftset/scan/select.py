"""Choosing the photos of a benchmark: one part of the tree, and a sample of the rest."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from shiftset.core.errors import ShiftsetError
from shiftset.core.params import Source
from shiftset.core.seeds import derive
from shiftset.core.taxonomy import UNKNOWN, find_taxon, given_ranks
from shiftset.scan.sources import SOURCES, Listing
from shiftset.scan.walk import tails

# A source that starts at the class cannot be checked against these, so they are taken on trust.
HIGH_TAXA = {
    "kingdom": ("animalia", "plantae", "fungi"),
    "phylum": ("chordata", "arthropoda", "mollusca", "tracheophyta", "basidiomycota", "ascomycota"),
}


def list_source(path: Path, source: Source) -> Listing:
    """Every photo of the source that can be placed, with a column `included`."""
    for read in SOURCES:
        if listing := read(path, source):
            if listing.photos.empty:
                raise ShiftsetError(f"{path} lists no photo with a taxon. Add some, or mend source.path.")
            return _include(listing, source.include)
    raise ShiftsetError(f"There is nothing at {path}. Mend source.path, or run `shiftset fetch` to download it.")


def _include(listing: Listing, lineage: str) -> Listing:
    """Mark the photos within a lineage such as `Animalia/Chordata` or `Insecta`."""
    photos = listing.photos.reset_index(drop=True)
    within, given = pd.Series(True, photos.index), given_ranks(photos)
    trusted, passed = [name for rank, names in HIGH_TAXA.items() if rank not in given for name in names], 0
    for typed in (name.strip() for name in re.split("[/,]", lineage) if name.strip()):
        if typed.lower() in trusted:
            listing.notes.append(f"The source has no rank for {typed}, so all its photos are taken to be of it.")
            continue
        rank, name = find_taxon(photos if within.all() else photos[within], typed, "source.include", given[passed:])
        within &= photos[rank] == name
        passed = given.index(rank) + 1
    unsure = ~within  # outside only for want of a name: such a photo is neither included nor far-OOD
    for rank in given[:passed]:
        unsure &= photos[rank].isin([*UNKNOWN, *photos[rank][within].unique()])
    listing.strays += list(photos["path"][unsure])
    listing.photos = photos.assign(included=within)[~unsure] if unsure.any() else photos.assign(included=within)
    return listing


def sample(paths: pd.Series, count: int, seed: int) -> pd.Index:
    """A seeded sample that keeps its members when photos are added or the tree's top folder is renamed."""
    names = tails(paths).to_numpy(dtype=object)
    lots = pd.util.hash_array(names, hash_key=f"{derive(seed, 'far_ood'):016x}", categorize=False)
    return paths.index[np.argsort(lots, kind="stable")[:count]]

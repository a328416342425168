"""Choosing the photos of a benchmark: one part of the tree, and a sample of the rest."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from shiftset.corpus.sources.listing import Listing
from shiftset.corpus.sources.names import CLASSES, HIGH_TAXA, KINGDOM_SYNONYMS
from shiftset.corpus.sources.readers import read_source
from shiftset.corpus.sources.sites import hide_places, without_environments
from shiftset.corpus.sources.walk import tails
from shiftset.corpus.sources.wildlife import are_animals
from shiftset.io.dates import ORDERS, unknown_order
from shiftset.io.errors import some
from shiftset.io.hashes import derive
from shiftset.io.images import WHOLE
from shiftset.params import Source
from shiftset.schema.groups import together
from shiftset.schema.taxonomy import UNKNOWN, find_taxon, spelling_key


def list_source(path: Path, source: Source, settled: bool = False) -> Listing:
    """Every photo of the source that can be placed, with a column `included`.

    If the roles are `settled`, source.roles has them all, and no column or level is given one by a guess.
    """
    listing = read_source(path, source, settled)
    if listing.guessed_date:
        one, other = (read_source(path, source.model_copy(update={"date_order": order}), settled) for order in ORDERS)
        if not _groups(one).equals(_groups(other)):
            raise unknown_order(f"{listing.guessed_date} in {path}", "that decides which photos belong together")
        listing.photos = listing.photos.assign(guessed_date=listing.guessed_date)
    if source.environments == "cluster":
        listing = without_environments(listing)
    if source.crop == "whole" or (source.crop is None and listing.traps):
        listing.photos = listing.photos.assign(box=WHOLE)
        listing.facts.append("Models see the whole of each frame, in place of its centre square (source.crop).")
    return _include(hide_places(listing), _lineage(listing, source.include))


def _groups(listing: Listing) -> pd.DataFrame:
    """[path, way of belonging together]: a number for each group, which does not depend on the dates in its key."""
    photos = listing.photos.set_index("path").sort_index()
    ways = together(photos, listing.levels)
    return pd.DataFrame({way: pd.factorize(keys)[0] for way, keys in ways.items()}, photos.index)


def _lineage(listing: Listing, typed: str) -> str:
    """The default lineage would leave nothing of a source without chordates, which is then included whole."""
    if typed != Source().include or not listing.taxonomy:
        return typed
    for name in typed.split("/"):
        names = {spelling_key(given) for given in listing.photos[HIGH_TAXA[name]].unique() if given not in UNKNOWN}
        if names and spelling_key(name) not in names:
            listing.facts.append(f"The source has no {name}, so all of it is included and far_ood.csv will be empty.")
            return ""
    return typed


def _include(listing: Listing, lineage: str) -> Listing:
    """Mark the photos within a lineage such as `Animalia/Chordata` or `Insecta`."""
    photos = listing.photos.reset_index(drop=True)
    levels = listing.levels
    within = pd.Series(True, photos.index)
    passed = 0  # the number of levels that the lineage has gone through
    trusted, matched = [], []
    for typed in (name.strip() for name in re.split("[/,]", lineage) if name.strip()):
        name = KINGDOM_SYNONYMS.get(typed.casefold(), typed) if "kingdom" in levels else typed
        if _cannot_be_checked(name, photos, levels):
            trusted.append(name.capitalize())
            continue
        level, name = find_taxon(photos[within], name, "source.include", levels[passed:])
        within &= photos[level] == name
        passed = levels.index(level) + 1
        matched.append(name)

    unsure = ~within  # outside only for want of a name: such a photo is neither included nor far-OOD
    for level in levels[:passed]:
        unsure &= photos[level].isin([*UNKNOWN, *photos[level][within].unique()])
    listing.strays += list(photos["path"][unsure])
    listing.photos = photos.assign(included=within)[~unsure]
    names = (name for level in levels for name in photos[level].unique())
    is_borne_out = listing.taxonomy and (not trusted or (photos["kingdom"] != "").any() or are_animals(names))
    listing.include = lineage if is_borne_out else "/".join(matched)
    if not matched:
        listing.notes += _misplaced_trust(photos, trusted)
    return listing


def _cannot_be_checked(name: str, photos: pd.DataFrame, levels: list[str]) -> bool:
    """Whether this is a kingdom or phylum that the source has no level for, which is then taken on trust."""
    rank = HIGH_TAXA.get(name.capitalize())
    if rank is None or rank in levels:
        return False
    return not any(name.casefold() in map(str.casefold, photos[level].unique()) for level in levels)


def _misplaced_trust(photos: pd.DataFrame, trusted: list[str]) -> list[str]:
    """A note if the source mixes classes that are known to be inside the trusted taxa with ones known to be outside."""
    known = sorted(name for name in photos["class"].unique() if name.capitalize() in CLASSES)
    outside = [name for name in known if not set(trusted) <= set(CLASSES[name.capitalize()])]
    if len(outside) in (0, len(known)):
        return []
    return [
        f"{some(outside)} lies outside {'/'.join(trusted)}, but is included since the source has no such rank. "
        "Give it a kingdom and a phylum to have those photos in far_ood.csv, or set source.include to null."
    ]


def sample(paths: pd.Series, count: int, seed: int) -> pd.Index:
    """A seeded sample that keeps its members when photos are added or the tree's top folder is renamed."""
    names = tails(paths).to_numpy(dtype=object)
    hashes = pd.util.hash_array(names, hash_key=f"{derive(seed, 'far_ood'):016x}", categorize=False)
    return paths.index[np.argsort(hashes, kind="stable")[:count]]

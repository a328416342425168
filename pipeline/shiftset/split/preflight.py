"""Trying the split on the bare listing, so that what cannot work is refused before any photo is embedded."""

import numpy as np
import pandas as pd

from shiftset.core.corpus import Corpus, source_links
from shiftset.core.errors import ShiftsetError
from shiftset.core.limits import check_values, is_given
from shiftset.core.params import Params
from shiftset.split.choose import choose_split
from shiftset.split.pins import pinned_kinds
from shiftset.split.pool import Pool
from shiftset.split.task import Task, choose_task


def try_split(photos: pd.DataFrame, levels: list[str], taxonomy: bool, params: Params) -> Task:
    """Raise what the split stage would, as far as a listing shows it. Cleaning can only leave fewer photos."""
    photos, split = photos.reset_index(drop=True), params.split
    task = choose_task(photos[photos["included"]], levels, taxonomy, split, params.seed)
    pool = Pool(_uncleaned_corpus(photos, levels, taxonomy, is_given(params.cluster, photos)), task)
    if pool.corpus.given:
        choose_split(pool, split, params.seed)
        return task
    pinned_kinds(pool, split)
    if "sha256" in photos:  # a bare listing lacks the dates and coordinates that scan reads from files beside it
        check_values(params.cluster, photos)
    count = params.cluster.n_clusters
    if beyond := [name for name in split.train_environments or [] if name.isdigit() and int(name) >= count]:
        raise ShiftsetError(f"split.train_environments has {beyond[0]}, and environments go from 0 to {count - 1}.")
    return task


def _uncleaned_corpus(photos: pd.DataFrame, levels: list[str], taxonomy: bool, given: bool) -> Corpus:
    """Every photo is kept. Environments that are yet to be found count as one."""
    sites = photos["environment"] if given else pd.Series("", photos.index)
    numbers, names = pd.factorize(sites.where(photos["included"]), sort=True)  # the rest get −1, for none
    links = source_links(photos, levels) if given else {}
    photos = photos.assign(environment=numbers, basis=numbers, passed=True, kept=True, typical=True)
    if "sha256" not in photos:
        photos["sha256"] = [f"{digest:016x}" for digest in pd.util.hash_array(photos["path"].to_numpy(object))]
    environments = pd.DataFrame({"name": names, "scene": names})
    return Corpus(photos, levels, taxonomy, environments, 1 - np.eye(len(names)), given, links)

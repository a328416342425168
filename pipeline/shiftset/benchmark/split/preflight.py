"""Trying the split on the bare listing, so that what cannot work is refused before any photo is embedded."""

from dataclasses import replace

import numpy as np
import pandas as pd

from shiftset.benchmark.split.choose import choose_split, large_enough
from shiftset.benchmark.split.deal import SHARES, Deal
from shiftset.benchmark.split.inherit import check_split_settings, inherited_task, why_not_trained
from shiftset.benchmark.split.kinds import LEAST_TRAINING, Unusable, deal_in
from shiftset.benchmark.split.pins import pinned_kinds
from shiftset.benchmark.split.pool import Pool, ranks
from shiftset.benchmark.split.task import Task, choose_task
from shiftset.benchmark.split.writing import as_benchmark
from shiftset.corpus.environments.former import check_cluster_settings
from shiftset.corpus.environments.limits import check_values, is_given
from shiftset.io.errors import ShiftsetError
from shiftset.io.hashes import derive
from shiftset.params import Params, Split
from shiftset.schema.corpus import Corpus, source_links
from shiftset.schema.design import Design
from shiftset.schema.earlier import Earlier
from shiftset.schema.taxonomy import finest_taxon

AWAY_EVERY = 10  # the kindest clustering still leaves about one photo in this many outside the training environments


def try_split(
    photos: pd.DataFrame, levels: list[str], taxonomy: bool, params: Params, earlier: Earlier | None = None
) -> Design:
    """The benchmark as far as a listing shows it, or what the split stage would raise.

    Cleaning can only leave fewer photos, and environments that are yet to be found are taken to be the kindest.
    """
    photos = photos.reset_index(drop=True)
    split = params.split
    if earlier:
        given = is_given(params.cluster, photos)
        check_cluster_settings(earlier.design, params.cluster, given)
        check_split_settings(earlier, split, given)
        included = photos[photos["included"]]
        task = inherited_task(included, levels, earlier.design, split)
        not_trained = why_not_trained(included, task, earlier.design)
        return replace(earlier.design, held_out=task.held_out, not_trained=not_trained)

    task = choose_task(photos[photos["included"]], levels, taxonomy, split, params.seed)
    if is_given(params.cluster, photos):
        pool = Pool(_uncleaned_corpus(photos, levels, taxonomy, photos["environment"], given=True), task)
        return as_benchmark(pool, choose_split(pool, split, params.seed), "", pinned_kinds(pool, split)).design

    if "sha256" in photos or "date" in photos:  # a bare tree lacks the values that scan reads from a file beside it
        check_values(params.cluster, photos)
    count = params.cluster.n_clusters
    if beyond := [name for name in split.train_environments or [] if name.isdigit() and int(name) >= count]:
        raise ShiftsetError(f"split.train_environments has {beyond[0]}, and environments go from 0 to {count - 1}.")
    pool = Pool(_uncleaned_corpus(photos, levels, taxonomy, _kindest_environments(photos, task), given=False), task)
    return as_benchmark(pool, _deal_at_best(pool, split, params.seed), "", pinned_kinds(pool, split)).design


def _kindest_environments(photos: pd.DataFrame, task: Task) -> pd.Series:
    """Nearly every photo is in environment 0. A few of each kind are in environment 1, to be tested on."""
    kinds = finest_taxon(photos, [level for level in (task.class_rank, task.kind_rank) if level])
    return pd.Series(ranks(pd.factorize(kinds)[0]) % AWAY_EVERY == 1).astype(int).astype("str")


def _deal_at_best(pool: Pool, split: Split, seed: int) -> Deal:
    try:
        return large_enough(pool, deal_in(pool, [0], pinned_kinds(pool, split), split, derive(seed, "split")), split)
    except Unusable as why:
        least = round(LEAST_TRAINING / SHARES[0] / (1 - 1 / AWAY_EVERY))
        other_task = ", or set split.task=multiclass" if pool.task.binary else ""
        raise ShiftsetError(
            f"The source has too few photos: whatever environments are found, {why}. The seen kinds need at least "
            f"{least} photos in all, and about twice that is more usual. Add photos{other_task}."
        ) from why


def _uncleaned_corpus(photos: pd.DataFrame, levels: list[str], taxonomy: bool, sites: pd.Series, given: bool) -> Corpus:
    """Every photo is kept."""
    numbers, names = pd.factorize(sites.where(photos["included"]), sort=True)  # the rest get −1, for none
    links = source_links(photos, levels) if given else {}
    photos = photos.assign(environment=numbers, basis=numbers, passed=True, kept=True, typical=True)
    if "sha256" not in photos:
        photos["sha256"] = [f"{digest:016x}" for digest in pd.util.hash_array(photos["path"].to_numpy(object))]
    environments = pd.DataFrame({"name": names, "scene": names})
    return Corpus(photos, levels, taxonomy, environments, 1 - np.eye(len(names)), given, links)

"""What `init` understood of a source, in words."""

import pandas as pd

from shiftset.core.errors import some
from shiftset.core.limits import is_given
from shiftset.core.params import Params
from shiftset.core.taxonomy import UNKNOWN, spelling_key
from shiftset.scan.listing import Listing
from shiftset.split.task import Task

NAMED = 8  # names in one line


def has_taxon(photos: pd.DataFrame, levels: list[str], name: str) -> bool:
    return any(spelling_key(name) in map(spelling_key, photos[level].unique()) for level in levels)


def describe_listing(listing: Listing, params: Params) -> list[str]:
    included, others = listing.photos[listing.photos["included"]], (~listing.photos["included"]).sum()
    levels = (f"{level} ({included[level][~included[level].isin(UNKNOWN)].nunique():,})" for level in listing.levels)
    lines = [*listing.account(), f"Levels, with how many names each has: {', '.join(levels)}."]
    if is_given(params.cluster, included):
        lines.append(
            f"{included['environment'].nunique():,} environments from the source: {_counted(included['environment'])}."
        )
    else:
        lines.append(f"{params.cluster.n_clusters} environments will be found, by {params.cluster.features}.")
    if others:
        lines.append(f"{others:,} more photos are outside {listing.include}, and far_ood.csv is drawn from them.")
    if listing.strays:
        lines.append(f"{len(listing.strays):,} photos cannot be placed and are skipped: {some(listing.strays, 3)}.")
    return lines + listing.notes + ([f"`shiftset run` will stop: {listing.refusal}"] if listing.refusal else [])


def describe_task(task: Task, included: pd.DataFrame) -> list[str]:
    taxa = included[task.class_rank]
    labelled = taxa[taxa.isin(task.labels)]
    if task.binary:
        target = labelled == task.classes[1]
        lines = [f"The task is binary: {_counted(labelled[target])} against {_counted(labelled[~target])}."]
    else:
        lines = [f"The task has {len(task.classes):,} classes, by {task.class_rank}: {_counted(labelled)}."]
    if task.held_out:
        lines.append(f"Held out for near_ood.csv: {_counted(taxa[taxa.isin(task.held_out)])}.")
    if task.kind_rank:
        return [*lines, f"Kinds are seen or unseen by {task.kind_rank}."]
    return [*lines, f"There is no level below {task.class_rank}, so no kind can be unseen: ood.csv will be empty."]


def _counted(names: pd.Series) -> str:
    counts = names.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    return some((f"{name} ({count:,})" for name, count in counts.items()), NAMED)

"""What `init` understood of a source, in words."""

import pandas as pd

from shiftset.core.design import Design
from shiftset.core.errors import some
from shiftset.core.limits import is_given
from shiftset.core.params import Params
from shiftset.core.taxonomy import UNKNOWN
from shiftset.scan.listing import Listing

NAMED = 8  # names in one line


def describe_listing(listing: Listing, params: Params) -> list[str]:
    included, others = listing.photos[listing.photos["included"]], (~listing.photos["included"]).sum()
    levels = (f"{level} ({included[level][~included[level].isin(UNKNOWN)].nunique():,})" for level in listing.levels)
    lines = [*listing.account(), f"Levels, with how many names each has: {', '.join(levels)}."]
    if is_given(params.cluster, included):
        lines.append(
            f"{included['environment'].nunique():,} environments from the source: {_counted(included['environment'])}."
        )
    else:
        by_appearance = params.cluster.features == "scene" and not listing.taxonomy
        otherwise = ", or up to as many by appearance if the photos are not of nature" if by_appearance else ""
        lines.append(
            f"{params.cluster.n_clusters} environments will be found, by {params.cluster.features}{otherwise}."
        )
    if others:
        lines.append(f"{others:,} more photos are outside {listing.include}, and far_ood.csv is drawn from them.")
    if listing.strays:
        lines.append(f"{len(listing.strays):,} photos cannot be placed and are skipped: {some(listing.strays, 3)}.")
    return lines + listing.notes + ([f"`shiftset run` will stop: {listing.refusal}"] if listing.refusal else [])


def describe_task(design: Design, included: pd.DataFrame) -> list[str]:
    taxa = included[design.class_rank]
    if design.binary:
        target, negatives = (_counted(taxa[taxa.isin(names)]) for names in ([design.target], design.negatives))
        task = f"The task is binary: {target} against {negatives}."
    else:
        counts = _counted(taxa[taxa.isin(design.classes)])
        task = f"The task has {len(design.classes):,} classes, by {design.class_rank}: {counts}."
    kinds = f"Kinds are seen or unseen by {design.kind_rank}."
    if not design.kind_rank:
        kinds = f"There is no level below {design.class_rank}, so no kind can be unseen: ood.csv will be empty."
    return [task, *design.why_not_trained(NAMED), kinds]


def _counted(names: pd.Series) -> str:
    counts = names.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    return some((f"{name} ({count:,})" for name, count in counts.items()), NAMED)

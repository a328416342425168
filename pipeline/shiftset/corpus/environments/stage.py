"""cluster: give every readable photo of the included taxa an environment.

Environments are fitted on the photos that passed cleaning, whatever the review says, so a review cannot reshape them.
"""

import numpy as np
import pandas as pd
from safetensors.numpy import load_file

from shiftset.corpus.environments.former import Former, check_cluster_settings
from shiftset.corpus.environments.limits import check_values, is_given, minimum_size
from shiftset.corpus.environments.members import Fitted, Unreviewed, fitting_order, list_members
from shiftset.io.console import aligned
from shiftset.io.tables import write_table
from shiftset.params import Cluster, Params
from shiftset.schema.earlier import read_extended
from shiftset.schema.features import Features
from shiftset.schema.records import Clustering
from shiftset.schema.workspace import Workspace

LISTED = 12  # environments on the console; the review page has them all


def run(work: Workspace, out: Workspace, params: Params) -> str:
    included = pd.read_parquet(work.photos).join(pd.read_parquet(work.status)[["passed", "kept"]]).query("included")
    features = Features(work.features)
    cluster = params.cluster
    given = is_given(cluster, included)
    placed = check_values(cluster, included)
    photos = fitting_order(included[placed & (features.problems()[included.index] == "")])
    if earlier := read_extended(work, params.split.extends):
        check_cluster_settings(earlier.design, cluster, given)
    size_min = 0 if given or earlier else minimum_size(cluster, int(photos["passed"].sum()))

    source = work.scanned()
    unreviewed = Unreviewed(
        included=included.drop(columns="kept"),
        rows=photos.index.to_numpy(),
        features=features,
        phrases=pd.read_parquet(work.scenes),
        styles=load_file(work.prompts)["styles"],
        levels=source.levels,
        keeps_scenes=source.taxonomy or bool(params.embed.scenes),
        size_min=size_min,
        seed=params.seed,
    )
    fitted = work.shelf("cluster").keep(
        Fitted, _fit, unreviewed, cluster, Former.of(earlier, photos) if earlier else None
    )
    members = list_members(work, photos, fitted, given)

    kept = members[members["kept"]]
    if earlier and not given:  # no limit binds them, so this says how large they are
        size_min = int(np.bincount(kept["environment"], minlength=len(fitted.names)).min())
    out.members.parent.mkdir()
    members.to_parquet(out.members)
    write_table(out.environments, kept[["path", "environment", "environment_name", "typical"]].astype({"typical": int}))
    clustering = Clustering(
        given=given,
        features=fitted.features,
        size_min=size_min,
        ordered=cluster.features == "year",
        names=fitted.names,
        scenes=fitted.scenes,
        distances=fitted.distances.round(5).tolist(),
        stability=fitted.stability,
        carried_from=earlier.design.id if earlier else "",
    )
    clustering.write(out.clustering)
    summary = f"{len(fitted.names)} environments from the source." if given else _summary(kept, fitted, size_min)
    if earlier:
        summary += f"\n  {len(earlier.design.sides)} are those of {earlier.design.id}, with their numbers and names."
    if unplaced := (~placed & included["kept"]).sum():
        summary += f"\n  {unplaced:,} photos have no {cluster.features}, and are left out."
    return summary


def _fit(given: Unreviewed, cluster: Cluster, former: Former | None) -> Fitted:
    from shiftset.corpus.environments.fit import fit_environments  # its libraries take longer to load than a review

    return fit_environments(given, cluster, former)


def _summary(kept: pd.DataFrame, fitted: Fitted, size_min: int) -> str:
    sizes = np.bincount(kept["environment"], minlength=len(fitted.names))
    typical = np.bincount(kept["environment"], kept["typical"], len(sizes)) / np.maximum(sizes, 1)
    rows = [[str(n), name, f"{sizes[n]:,}", f"{typical[n]:.0%}"] for n, name in enumerate(fitted.names[:LISTED])]
    lines = [f"{len(sizes)} environments of at least {size_min:,} photos, by {fitted.features}."]
    lines += aligned([["", "environment", "photos", "typical"], *rows], "><>>")
    if len(sizes) > LISTED:
        lines.append(f"review.html has the other {len(sizes) - LISTED:,}.")
    return "\n  ".join(lines)

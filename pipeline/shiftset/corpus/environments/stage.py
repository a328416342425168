"""cluster: give every readable photo of the included taxa an environment.

Environments are fitted on the photos that passed cleaning, whatever the review says, so a review cannot reshape them.
"""

import hashlib

import numpy as np
import pandas as pd

from shiftset.corpus.environments.limits import BY_TIME, check_values, is_given, minimum_size
from shiftset.corpus.environments.members import Fitted, fitting_order, list_members
from shiftset.io.files import write_json
from shiftset.io.tables import write_table
from shiftset.params import Params
from shiftset.schema.features import Features
from shiftset.schema.workspace import Workspace


def run(work: Workspace, out: Workspace, params: Params) -> str:
    included = pd.read_parquet(work.photos).join(pd.read_parquet(work.status)[["passed", "kept"]]).query("included")
    features, cluster = Features(work.features), params.cluster
    given, placed = is_given(cluster, included), check_values(cluster, included)
    photos = fitting_order(included[placed & (features.problems()[included.index] == "")])
    size_min = 0 if given else minimum_size(cluster, int(photos["passed"].sum()))

    # The runner empties the memo when any other input changes.
    decisive = included["passed"].to_numpy().tobytes() + cluster.model_dump_json().encode()
    memo = work.memo("cluster") / f"{hashlib.sha256(decisive).hexdigest()[:16]}.npz"
    if not (fitted := Fitted.load(memo)):
        from shiftset.corpus.environments.fit import fit_environments

        fitted = fit_environments(photos, included, work, params, size_min)
        fitted.save(memo)
    refilled_to = 0 if cluster.features in BY_TIME else size_min  # a photo cannot be moved to another date
    members = list_members(photos, fitted, refilled_to)

    kept = members[members["kept"]]
    out.members.parent.mkdir()
    members.to_parquet(out.members)
    write_table(out.environments, kept[["path", "environment", "environment_name", "typical"]].astype({"typical": int}))
    method = {"given": given, "features": fitted.features, "size_min": size_min, "ordered": cluster.features == "year"}
    found = {"names": fitted.names, "scenes": fitted.scenes, "distances": fitted.distances.round(5).tolist()}
    write_json(out.clustering, method | found | {"stability": fitted.stability})
    summary = f"{len(fitted.names)} environments from the source." if given else _summary(kept, fitted, size_min)
    if unplaced := (~placed & included["kept"]).sum():
        summary += f"\n  {unplaced:,} photos have no {cluster.features}, and are left out."
    return summary


def _summary(kept: pd.DataFrame, fitted: Fitted, size_min: int) -> str:
    sizes = np.bincount(kept["environment"], minlength=len(fitted.names))
    typical = np.bincount(kept["environment"], kept["typical"], len(sizes)) / np.maximum(sizes, 1)
    lines = [f"{len(sizes)} environments of at least {size_min:,}, by {fitted.features}:"]
    for number, name in enumerate(fitted.names):
        lines.append(f"{number:>2}  {sizes[number]:>6,}  {typical[number]:>4.0%} typical  {name}")
    return "\n  ".join(lines)

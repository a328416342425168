"""audit: read the manifests as anyone else would, check them against the photos, and measure them."""

from typing import Any

import numpy as np
import pandas as pd

from shiftset.audit import checks, measures
from shiftset.audit.explain import explain
from shiftset.cluster.scene import Scenery
from shiftset.core.errors import ShiftsetError
from shiftset.core.features import Features
from shiftset.core.files import hash_changed, read_json, remove, write_json
from shiftset.core.manifests import Design, manifest_hashes, read_design, read_manifests
from shiftset.core.params import Params
from shiftset.core.workspace import Workspace

SHOWN = 5  # faults of each kind in the message; audit.json has them all


def run(work: Workspace, out: Workspace, params: Params) -> str:
    rows, design = read_manifests(work.manifests), read_design(work.manifests)
    photos, members = pd.read_parquet(work.photos), pd.read_parquet(work.members)
    by_content = photos["sha256"].reset_index().drop_duplicates("sha256").set_index("sha256")["index"]
    rows["row"] = rows["sha256"].map(by_content).fillna(-1).astype(int)
    faults = _check(work, rows, design, photos, members)
    audit = {"passed": not any(faults.values()), "faults": faults, "manifest_sha256": manifest_hashes(work.manifests)}
    if not audit["passed"]:
        remove(work.receipt("audit"))
        write_json(work.audit, audit)
        lines = [
            f"{len(found):,} × {kind}:\n    " + "\n    ".join(found[:SHOWN]) for kind, found in faults.items() if found
        ]
        raise ShiftsetError(
            "\n  ".join(["The audit failed.", *lines])
            + f"\nAll are in {work.audit}. Mend those rows, or remake the manifests with `shiftset run`."
        )
    audit |= _measure(work, rows, design, members, params.seed)
    write_json(out.audit, audit | {"findings": (findings := explain(audit))})
    return "\n  ".join([f"passed {len(faults)} checks on {len(rows):,} photos.", *findings])


def _check(
    work: Workspace, rows: pd.DataFrame, design: Design, photos: pd.DataFrame, members: pd.DataFrame
) -> dict[str, list[str]]:
    source = photos.set_index("path").reindex(rows["path"]).set_index(rows.index)
    included = source.pop("included").fillna(rows["manifest"] != "far_ood").astype(bool)
    source = source.fillna("")
    clustered = rows["path"].map(members.set_index("path")["environment"]).fillna(-1).astype(int)
    root = work.source_root()
    on_disk = np.array(hash_changed([f"{root}/{path}" for path in rows["path"]], work.scratch / "audited.json"))
    threshold = read_json(work.thresholds)["duplicate"]
    return {
        "path listed twice": checks.shared_paths(rows),
        "same content in two manifests": checks.shared_content(rows),
        "near-duplicates in two manifests": checks.near_duplicates(rows, Features(work.features), threshold),
        "one outing in training and elsewhere": checks.shared_outings(rows, source),
        "forbidden taxon": checks.misplaced_kinds(rows, included, design),
        "forbidden environment": checks.misplaced_environments(rows, clustered, design),
        "wrong label": checks.wrong_labels(rows, source, design),
        "manifest without a label": checks.lacking_labels(rows),
        "missing or changed photo": checks.changed_photos(rows, on_disk, source),
    }


def _measure(work: Workspace, rows: pd.DataFrame, design: Design, members: pd.DataFrame, seed: int) -> dict[str, Any]:
    features, phrases, clustering = Features(work.features), pd.read_parquet(work.scenes), read_json(work.clustering)
    some = rows.sample(frac=1, random_state=0).groupby("manifest").head(measures.SAMPLE)
    scenery = Scenery.read(features, some["row"].to_numpy(), phrases)
    stability = None
    if not clustering["given"]:
        sample = members.sample(min(len(members), measures.SAMPLE), random_state=0)
        at = sample["row"].to_numpy()
        by_scene = clustering["features"] == "scene"
        points = Scenery.read(features, at, phrases).features() if by_scene else features["embedding"][at]
        share = clustering["size_min"] / len(members)
        stability = measures.stability(points, sample["environment"].to_numpy(), share, seed)
    return {
        "sizes": measures.sizes(rows),
        "shifts": measures.shifts(some, scenery.features(), design),
        "shortcut": measures.shortcut(some, scenery.shares),
        "environments": {"ami_with": measures.follows_taxa(rows, design), "stability": stability},
    }

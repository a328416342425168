"""audit: read the manifests as anyone else would, check them against the photos, and measure them."""

from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from shiftset.audit import checks, measures
from shiftset.audit.explain import explain
from shiftset.audit.shifts import measure_shifts
from shiftset.cluster.scene import Scenery
from shiftset.core.corpus import Corpus
from shiftset.core.design import Design, read_design
from shiftset.core.errors import ShiftsetError
from shiftset.core.features import Features
from shiftset.core.files import hash_changed, read_json, remove, write_json
from shiftset.core.manifests import LABELLED, manifest_hashes, read_manifests
from shiftset.core.params import Cluster, Params
from shiftset.core.seeds import derive
from shiftset.core.workspace import Workspace

SHOWN = 5  # faults of each kind in the message; audit.json has them all


def run(work: Workspace, out: Workspace, params: Params) -> str:
    design, corpus = read_design(work.manifests), Corpus.read(work)
    rows, root = read_manifests(work.manifests, design), work.source_root()
    rows["row"] = pd.Index(corpus.photos["path"]).get_indexer(rows["path"])
    on_disk = np.array(hash_changed([f"{root}/{path}" for path in rows["path"]], work.scratch / "audited.json"))
    faults = checks.find_leaks(rows, corpus, design) | {
        "wrong label": checks.wrong_labels(rows, corpus, design),
        "missing or changed photo": checks.changed_photos(rows, corpus, on_disk),
    }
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
    with threadpool_limits(1):  # a matrix product rounds differently on more threads
        audit |= _measure(work, rows, corpus, design, params.seed)
    write_json(out.audit, audit | {"findings": (findings := explain(audit))})
    return "\n  ".join([f"passed {len(faults)} checks on {len(rows):,} photos.", *findings])


def _measure(work: Workspace, rows: pd.DataFrame, corpus: Corpus, design: Design, seed: int) -> dict[str, Any]:
    features, phrases, clustering = Features(work.features), pd.read_parquet(work.scenes), read_json(work.clustering)
    labelled = rows[rows["manifest"].isin(LABELLED)].sort_values("sha256").groupby("manifest").head(measures.SAMPLE)
    scenes = Scenery.read(features, labelled["row"].to_numpy(), phrases).shares.argmax(axis=1)
    clustered = corpus.photos[corpus.photos["kept"] & (corpus.photos["environment"] >= 0)]
    stability = None
    sample, count = clustered.sort_values("sha256").head(measures.SAMPLE), len(corpus.environments)
    if not corpus.given and clustering["features"] in ("scene", "embedding") and len(sample) >= 4 * count:
        scenery = Scenery.read(features, sample.index.to_numpy(), phrases)
        points = scenery.features() if clustering["features"] == "scene" else features["embedding"][sample.index]
        cluster = Cluster(n_clusters=count, features=clustering["features"])
        size = max(1, clustering["size_min"] * len(sample) // len(clustered))
        stability = measures.stability(points, scenery.shares, sample["environment"].to_numpy(), cluster, size, seed)
    return {
        "sizes": measures.sizes(rows, design),
        "shifts": measure_shifts(rows, features, design, derive(seed, "audit")),
        "planted_shortcut": checks.agreeing_shares(rows, design)["share"].round(4).to_dict() if design.shortcut else {},
        "shortcut": measures.shortcut(labelled, scenes),
        "environments": {"ami_with": measures.follows_taxa(clustered, design), "stability": stability},
    }

"""audit: read the manifests as anyone else would, check them against the photos, and measure them."""

import numpy as np
import pandas as pd

from shiftset.benchmark.audit import checks
from shiftset.benchmark.audit.explain import at_a_glance, explain
from shiftset.benchmark.audit.measures import measure
from shiftset.benchmark.audit.twins import find_twins
from shiftset.io.errors import ShiftsetError
from shiftset.io.files import remove
from shiftset.io.hashes import hash_changed
from shiftset.io.tables import write_table
from shiftset.params import Params
from shiftset.schema.corpus import Corpus
from shiftset.schema.design import read_design
from shiftset.schema.features import Features
from shiftset.schema.manifests import manifest_hashes, read_manifests
from shiftset.schema.records import Audit, Checks
from shiftset.schema.workspace import Workspace

SHOWN = 5  # faults of each kind in the message; audit.json has them all


def run(work: Workspace, out: Workspace, params: Params) -> str:
    design = read_design(work.manifests)
    corpus = Corpus.read(work)
    rows = read_manifests(work.manifests, design)
    root = work.source_root()
    rows["row"] = pd.Index(corpus.photos["path"]).get_indexer(rows["path"])
    on_disk = np.array(hash_changed([f"{root}/{path}" for path in rows["path"]], work.scratch / "audited.json"))
    features = Features(work.features)
    intact = rows[(rows["row"] >= 0) & (on_disk == corpus.photos["sha256"].to_numpy()[rows["row"]])]
    twins = find_twins(intact, corpus.photos, features, root, work.shelf("twins").file_for(work.features))
    faults = checks.find_leaks(rows, corpus, design) | {
        "version of a training photo": [
            f"{twin} in train.csv and {path} in {manifest}.csv" for path, manifest, twin in twins.to_numpy()
        ],
        "wrong label": checks.wrong_labels(rows, corpus, design),
        "missing or changed photo": checks.changed_photos(rows, corpus, on_disk),
    }
    checked = Checks(passed=not any(faults.values()), faults=faults, manifest_sha256=manifest_hashes(work.manifests))
    if not checked.passed:
        remove(work.receipt("audit"))
        checked.write(work.audit)
        cure = f"All are in {work.audit}. Mend those rows, or remake the manifests with `shiftset run`."
        if len(twins):
            cure = f"All are in {work.audit}. {_offer_drops(twins, work)}"
        raise ShiftsetError(f"{_list_faults(faults)}\n{cure}")
    measured = measure(rows, corpus, design, features, pd.read_parquet(work.scenes), params.seed)
    findings = explain(measured, design.levels[-1])
    Audit(**dict(checked), **dict(measured), findings=findings).write(out.audit)
    return "\n  ".join([f"passed {len(faults)} checks on {len(rows):,} photos.", *at_a_glance(measured)])


def _offer_drops(twins: pd.DataFrame, work: Workspace) -> str:
    """Remaking the manifests does not part the versions that cleaning missed, but a review does."""
    drops = work.scratch / "versions.csv"
    write_table(drops, twins[["path"]].assign(decision="drop"))
    return (
        f"To leave out the versions that are not in train.csv, add the rows of {drops} to {work.review.name}. "
        "Then remake the manifests with `shiftset run`."
    )


def _list_faults(faults: dict[str, list[str]]) -> str:
    lines = ["The audit failed."]
    for kind, found in faults.items():
        if found:
            lines += [f"  {len(found):,} × {kind}:", *(f"    {fault}" for fault in found[:SHOWN])]
    return "\n".join(lines)

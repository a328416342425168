"""audit: read the manifests as anyone else would, check them against the photos, and measure them."""

import numpy as np
import pandas as pd

from shiftset.benchmark.audit import checks
from shiftset.benchmark.audit.explain import explain
from shiftset.benchmark.audit.measures import measure
from shiftset.io.errors import ShiftsetError
from shiftset.io.files import remove
from shiftset.io.hashes import hash_changed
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
    faults = checks.find_leaks(rows, corpus, design) | {
        "wrong label": checks.wrong_labels(rows, corpus, design),
        "missing or changed photo": checks.changed_photos(rows, corpus, on_disk),
    }
    checked = Checks(passed=not any(faults.values()), faults=faults, manifest_sha256=manifest_hashes(work.manifests))
    if not checked.passed:
        remove(work.receipt("audit"))
        checked.write(work.audit)
        cure = f"All are in {work.audit}. Mend those rows, or remake the manifests with `shiftset run`."
        raise ShiftsetError(f"{_list_faults(faults)}\n{cure}")
    measured = measure(rows, corpus, design, Features(work.features), pd.read_parquet(work.scenes), params.seed)
    findings = explain(measured, design.levels[-1])
    Audit(**dict(checked), **dict(measured), findings=findings).write(out.audit)
    return "\n  ".join([f"passed {len(faults)} checks on {len(rows):,} photos.", *findings])


def _list_faults(faults: dict[str, list[str]]) -> str:
    lines = ["The audit failed."]
    for kind, found in faults.items():
        if found:
            lines += [f"  {len(found):,} × {kind}:", *(f"    {fault}" for fault in found[:SHOWN])]
    return "\n".join(lines)

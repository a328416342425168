"""split: write the eight manifests, their design and their datasheet."""

import numpy as np
import pandas as pd

from shiftset.core.console import warn
from shiftset.core.files import read_json, write_text
from shiftset.core.manifests import MANIFESTS, write_manifests
from shiftset.core.params import Params
from shiftset.core.tables import read_table
from shiftset.core.terms import terms_of
from shiftset.core.workspace import Workspace
from shiftset.split.assign import split_photos
from shiftset.split.datasheet import render_datasheet


def run(work: Workspace, out: Workspace, params: Params) -> str:
    source, clustering = read_json(work.source), read_json(work.clustering)
    kept, members = (pd.read_parquet(path).set_index("row") for path in (work.kept, work.members))
    photos = pd.read_parquet(work.photos).loc[kept.index].assign(twin=kept["twin"])
    photos["environment"] = members["environment"].reindex(photos.index, fill_value=-1)
    photos["environment_name"] = members["environment_name"].reindex(photos.index, fill_value="")
    distances, terms = np.array(clustering["distances"]), terms_of(source["layout"])
    manifests, design = split_photos(photos, distances, params.split, params.seed, terms)

    write_manifests(out.manifests, manifests, design)
    facts = {"source": source, "clustering": clustering, "encoder": read_json(work.encoder), "seed": params.seed}
    removed = read_table(work.removed)["reason"].value_counts().to_dict()
    write_text(out.datasheet, render_datasheet(design=design, manifests=manifests, removed=removed, **facts))
    lines = [f"trains on {', '.join(design.seen)}"]
    lines += [f"in environment {number} ({clustering['names'][number]})" for number in design.train_environments]
    for name, rows in manifests.items():
        if rows.empty:
            warn(f"{name}.csv is empty: the source has no {MANIFESTS[name]}.")
        borrowed = f", {rows['borrowed'].sum():,} borrowed" if rows["borrowed"].any() else ""
        lines.append(f"{name:<9}{len(rows):>7,} ({rows['label'].sum():,} of label 1{borrowed})")
    lines += [f"{count:,} left out where {reason}" for reason, count in design.left_out.items()]
    return "\n  ".join(lines)

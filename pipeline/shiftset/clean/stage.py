"""clean: apply each rule to what the earlier ones left, then the review file."""

from pathlib import Path

import numpy as np
import pandas as pd
from safetensors.numpy import load_file

from shiftset.clean.duplicates import connect
from shiftset.clean.review import read_review
from shiftset.clean.rules import RULES, Evidence
from shiftset.core.console import warn
from shiftset.core.errors import ShiftsetError, some
from shiftset.core.features import Features
from shiftset.core.files import write_json
from shiftset.core.params import Params
from shiftset.core.tables import write_table
from shiftset.core.workspace import Workspace


def run(work: Workspace, out: Workspace, params: Params) -> str:
    photos, features = pd.read_parquet(work.photos), Features(work.features)
    root = work.source_root()
    review, unlisted = read_review(work.review, photos["path"], root)
    if unknown := [path for path in unlisted if Path(path).is_absolute() or not (root / path).is_file()]:
        raise ShiftsetError(
            f"{work.review} names photos that the source lacks: {some(unknown)}. "
            "Spell each path as removed.csv does, or empty its decision."
        )
    if unlisted:
        warn(f"{work.review.name} has no effect on photos that scan did not select: {some(unlisted)}.")
    evidence = Evidence(features["embedding"], features["area"], features["pixels"], load_file(work.prompts))
    problems = features.problems()
    parts = [pd.DataFrame({"reason": "unreadable", "score": 1.0, "flagged": True, "detail": problems[problems != ""]})]
    left = photos[problems == ""]
    for reason, rule in RULES.items():
        if len(verdict := rule(left, evidence, params.clean)):
            parts.append(verdict.assign(reason=reason, score=verdict["score"].astype(float).round(4)))
            left = left.drop(verdict.index[verdict["flagged"]])
    verdicts = pd.concat(parts).reindex(columns=["reason", "score", "flagged", "detail", "other"])
    verdicts = verdicts.assign(path=photos["path"][verdicts.index].to_numpy(), other=verdicts["other"].astype("str"))

    flagged = verdicts[verdicts["flagged"]]
    decision = photos["path"].map(review)
    restored = (decision[flagged.index] == "keep") & (flagged["reason"] != "unreadable")
    dropped = photos[(decision == "drop") & (problems == "")]
    dropped = dropped[["path"]].assign(reason="review", score=1.0, detail=f"dropped in {work.review.name}")
    removed = pd.concat([flagged[~restored].drop(dropped.index, errors="ignore"), dropped]).sort_index()

    copies = flagged[flagged["reason"] == "duplicate"]
    twin = connect(len(photos), copies.index.to_numpy(), pd.Index(photos["path"]).get_indexer(copies["other"]))
    kept = np.setdiff1d(photos.index, removed.index)
    out.kept.parent.mkdir()
    pd.DataFrame({"row": kept, "twin": twin[kept]}).to_parquet(out.kept)
    reason = flagged["reason"].reindex(photos.index, fill_value="")
    pd.DataFrame({"passed": reason == "", "kept": photos.index.isin(kept), "reason": reason}).to_parquet(out.status)
    others = pd.Index(photos["path"]).get_indexer(copies["other"])
    pd.DataFrame({"a": copies.index.to_numpy(), "b": others, "copy": True}).to_parquet(out.pairs)
    verdicts.reset_index(drop=True).to_parquet(out.verdicts)
    write_json(out.thresholds, {"duplicate": params.clean.duplicate_threshold})
    write_table(out.removed, removed[["path", "reason", "score", "detail"]])
    counts = ", ".join(f"{count:,} {reason}" for reason, count in removed["reason"].value_counts().items())
    return f"kept {len(kept):,} and removed {counts or 'none'}." + (
        f" {restored.sum():,} restored by review." if restored.any() else ""
    )

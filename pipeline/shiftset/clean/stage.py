"""clean: apply each rule to what the earlier ones left, then the review file."""

from contextlib import suppress

import pandas as pd

from shiftset.clean.review import checked_review, overruled
from shiftset.core.features import Features
from shiftset.core.files import atomic
from shiftset.core.params import Clean, Params
from shiftset.core.tables import write_table
from shiftset.core.workspace import Workspace


def run(work: Workspace, out: Workspace, params: Params) -> str:
    photos = pd.read_parquet(work.photos)
    decisions = photos["path"].map(checked_review(work.review, photos["path"], work.source_root()))
    verdicts, pairs = _remembered(work) or _remember(work, *_judge(work, photos, params.clean))
    flagged = verdicts[verdicts["flagged"]]
    removed = overruled(flagged, decisions)

    reason = flagged["reason"].reindex(photos.index, fill_value="")
    status = pd.DataFrame({"passed": reason == "", "kept": ~photos.index.isin(removed.index), "reason": reason})
    out.status.parent.mkdir()
    status.to_parquet(out.status)
    pairs.to_parquet(out.pairs)
    verdicts.join(photos["path"]).reset_index(drop=True).to_parquet(out.verdicts)
    write_table(out.removed, removed.join(photos["path"])[["path", "reason", "score", "detail"]].round(4))

    counts = ", ".join(f"{count:,} {reason}" for reason, count in removed["reason"].value_counts().items())
    summary = f"kept {status['kept'].sum():,} and removed {counts or 'none'}."
    if restored := (status["kept"] & ~status["passed"]).sum():
        summary += f" {restored:,} restored by review."
    return summary


def _judge(work: Workspace, photos: pd.DataFrame, params: Clean) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The verdicts and the pairs. Loading the rules' libraries takes longer than all else that a new review needs."""
    from shiftset.clean.evidence import Evidence
    from shiftset.clean.findings import Findings
    from shiftset.clean.rules import apply_rules

    problems = Features(work.features).problems()
    findings = Findings(photos[problems == ""], Evidence.read(work, params), params.duplicate_threshold)
    unreadable = {"reason": "unreadable", "score": 1.0, "flagged": True, "detail": problems[problems != ""]}
    return pd.concat([pd.DataFrame(unreadable), apply_rules(findings, params)]), findings.pairs


def _remember(work: Workspace, verdicts: pd.DataFrame, pairs: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    for name, table in {"verdicts": verdicts, "pairs": pairs}.items():
        with atomic(work.memo("clean") / f"{name}.parquet") as temporary:
            table.to_parquet(temporary)
    return verdicts, pairs


def _remembered(work: Workspace) -> tuple[pd.DataFrame, pd.DataFrame] | None:
    """The last run's verdicts and pairs, if only the review has changed since."""
    memo = work.memo("clean")
    with suppress(OSError, ValueError):
        return pd.read_parquet(memo / "verdicts.parquet"), pd.read_parquet(memo / "pairs.parquet")
    return None

"""clean: apply each rule to what the earlier ones left, then the review file."""

import pandas as pd

from shiftset.corpus.clean.evidence import Evidence, Judged
from shiftset.corpus.decisions import checked_review, overruled
from shiftset.corpus.history import saved_decisions
from shiftset.io.tables import write_table
from shiftset.params import Clean, Params
from shiftset.schema.features import Features
from shiftset.schema.workspace import Workspace


def run(work: Workspace, out: Workspace, params: Params) -> str:
    photos = work.read_photos()
    reviewed = checked_review(work.review, photos["path"], work.source_root()).to_dict() | saved_decisions(work)
    decisions = photos["path"].map({path: decision for path, decision in reviewed.items() if decision})
    problems = Features(work.features).problems().to_frame()
    judged = work.shelf("clean").keep(Judged, _judge, photos, problems, Evidence.read(work, params.clean), params.clean)
    verdicts, pairs = judged.verdicts, judged.pairs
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


def _judge(photos: pd.DataFrame, problems: pd.DataFrame, evidence: Evidence, params: Clean) -> Judged:
    from shiftset.corpus.clean.rules import judge  # its libraries take longer to load than a review takes

    return judge(photos, problems["problem"], evidence, params)

"""clean: apply each rule to what the earlier ones left, then the review file."""

import pandas as pd

from shiftset.corpus.clean.evidence import Evidence, Judged
from shiftset.corpus.corrections import check_columns, corrections_of
from shiftset.corpus.decisions import DECISION, checked_review, overruled, read_lines, values_about
from shiftset.corpus.history import saved_statements
from shiftset.io.tables import write_table
from shiftset.params import Clean, Params
from shiftset.schema.corpus import CORRECTED
from shiftset.schema.features import Features
from shiftset.schema.workspace import Workspace


def run(work: Workspace, out: Workspace, params: Params) -> str:
    photos = work.read_photos()
    levels = work.scanned().levels
    stated = _review(work, photos, levels)
    corrections = corrections_of(stated, photos, levels, work.review)
    relabelled = corrections["included"].notna()
    decisions = photos["path"].map(values_about(stated, DECISION).to_dict()).astype("str")
    problems = Features(work.features).problems().to_frame()
    judged = work.shelf("clean").keep(Judged, _judge, photos, problems, Evidence.read(work, params), params.clean)
    verdicts, pairs = judged.verdicts, judged.pairs
    flagged = verdicts[verdicts["flagged"]]
    reason = flagged["reason"].reindex(photos.index, fill_value="")
    put_right = relabelled & (reason == "label") & decisions.isna()
    removed = overruled(flagged, decisions.mask(put_right, "keep"))

    status = pd.DataFrame({"passed": reason == "", "kept": ~photos.index.isin(removed.index), "reason": reason})
    out.status.parent.mkdir()
    status.join(corrections.add_prefix(CORRECTED)).to_parquet(out.status)
    pairs.to_parquet(out.pairs)
    verdicts.join(photos["path"]).reset_index(drop=True).to_parquet(out.verdicts)
    write_table(out.removed, removed.join(photos["path"])[["path", "reason", "score", "detail"]].round(4))

    counts = ", ".join(f"{count:,} {reason}" for reason, count in removed["reason"].value_counts().items())
    summary = f"kept {status['kept'].sum():,} and removed {counts or 'none'}."
    if restored := (status["kept"] & ~status["passed"]).sum():
        summary += f" {restored:,} restored by review."
    if relabelled.any():
        summary += f" {relabelled.sum():,} relabelled by review."
    return summary


def _review(work: Workspace, photos: pd.DataFrame, levels: list[str]) -> pd.Series:
    """The statements of review.csv, and of the saved files that it has not taken in yet."""
    check_columns(read_lines(work.review), photos, levels, work.review)
    typed = checked_review(work.review, photos["path"], work.source_root(), levels).reset_index()
    saved = pd.DataFrame(saved_statements(work), columns=typed.columns)
    latest = pd.concat([typed, saved]).drop_duplicates(["path", "about"], keep="last")
    return latest[latest["value"] != ""].set_index(["path", "about"])["value"]


def _judge(photos: pd.DataFrame, problems: pd.DataFrame, evidence: Evidence, params: Clean) -> Judged:
    from shiftset.corpus.clean.rules import judge  # its libraries take longer to load than a review takes

    return judge(photos, problems["problem"], evidence, params)

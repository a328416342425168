"""Which model and detector to filter with. `shiftset filter` and the report both ask here."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import pandas as pd

from shiftset.benchmark.scoring.claims import is_at_chance
from shiftset.io.errors import some

STRANGERS = ("ood", "ood_da", "near_ood", "far_ood")  # what a filter should reject; da.csv is of the seen kinds
# Without a study. On the stand-in photo set, dino was ahead of clip on all of STRANGERS, in both tasks.
USUAL_MODELS = ("dino", "clip")
USUAL_DETECTOR = "mahalanobis_pp"
NO_GAIN = 0.005  # of AUROC; a smaller lead is no reason to leave the usual detector


@dataclass(frozen=True)
class Recommendation:
    model: str
    detector: str | None  # None is the model's usual one
    reason: str  # a sentence


def recommend(
    study: pd.DataFrame | None, task: str, models: Collection[str], detector: str | None = None
) -> Recommendation:
    """The best of `models`, which can all run on new photos. `study` is the study's detectors.csv, if there is one.

    Pairs of model and detector are ranked by their mean AUROC over STRANGERS. A `detector` that is given stays.
    """
    ranked = _ranked(study, task, models, detector) if study is not None and len(study) else pd.DataFrame()
    if ranked.empty:
        model = next(name for name in (*USUAL_MODELS, *sorted(models)) if name in models)
        return Recommendation(
            model, detector, "No study has compared the models and detectors, so these are the usual."
        )
    best = chosen = ranked.iloc[0]
    usual = ranked[(ranked["model"] == best["model"]) & (ranked["detector"] == USUAL_DETECTOR)]
    if len(usual) and best["auroc"] - usual["auroc"].iloc[0] < NO_GAIN:
        chosen = usual.iloc[0]
    standing = "the best" if chosen["detector"] == best["detector"] else f"within {NO_GAIN} of the best"
    reason = (
        f"Over the study's {chosen['splits']} splits, this detector's mean AUROC on {some(chosen['manifests'])} is "
        f"{chosen['auroc']:.3f}, {standing} of {len(ranked)} choices."
    )
    return Recommendation(chosen["model"], chosen["detector"], reason)


def usual_detector(possible: Sequence[str]) -> str:
    return USUAL_DETECTOR if USUAL_DETECTOR in possible else possible[0]


def _ranked(study: pd.DataFrame, task: str, models: Collection[str], detector: str | None) -> pd.DataFrame:
    """A row for each pair that was scored on as many of STRANGERS as any, the best first."""
    rows = study[(study["task"] == task) & study["manifest"].isin(STRANGERS) & study["model"].isin(list(models))]
    rows = rows.astype({"auroc": float, "splits": int})
    if not (at_chance := is_at_chance(rows)).all():
        rows = rows[~at_chance]
    if detector:
        rows = rows[rows["detector"] == detector]
    pairs = rows.groupby(["model", "detector"], as_index=False).agg(
        auroc=("auroc", "mean"), splits=("splits", "max"), manifests=("manifest", sorted), sets=("manifest", "size")
    )
    return pairs[pairs["sets"] == pairs["sets"].max()].sort_values("auroc", ascending=False, kind="stable")

"""Which model and detector to filter with. `shiftset filter` and the report both ask here."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import pandas as pd

from shiftset.benchmark.scoring.claims import is_at_chance, models_at_chance
from shiftset.io.errors import some

STRANGERS = ("ood", "ood_da", "near_ood", "far_ood")  # what a filter should reject; da.csv is of the seen kinds
# Without a study. On the stand-in photo set, dino was ahead of clip on all of STRANGERS, in both tasks.
USUAL_MODELS = ("dino", "clip")
USUAL_DETECTOR = "mahalanobis_pp"
NO_GAIN = 0.005  # of AUROC; a smaller lead is no reason to leave the usual detector
NO_STUDY = "No study has compared the models and detectors, so these are the usual."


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
    rows = pd.DataFrame() if study is None or study.empty else _candidates(study, task, models, detector)
    ranked = ranking(rows).dropna() if len(rows) else pd.Series()
    if ranked.empty:
        model = next(name for name in (*USUAL_MODELS, *sorted(models)) if name in models)
        return Recommendation(model, detector, NO_STUDY)
    best = chosen = ranked.index[0]
    usual = (best[0], USUAL_DETECTOR)
    if usual in ranked.index and ranked[best] - ranked[usual] < NO_GAIN:
        chosen = usual
    standing = "the best" if chosen == best else f"within {NO_GAIN} of the best"
    sets = some(sorted(ranked_on(rows)))
    reason = (
        f"Over the study's {rows['splits'].max()} splits, this detector's mean AUROC on {sets} "
        f"is {ranked[chosen]:.3f}, {standing} of {len(ranked)} choices."
    )
    return Recommendation(chosen[0], chosen[1], reason)


def ranked_on(aurocs: pd.DataFrame) -> list[str]:
    """The sets that a filter should reject; if there are none, whichever shifted sets there are."""
    scored = list(aurocs["manifest"].unique())
    return [name for name in STRANGERS if name in scored] or scored


def ranking(aurocs: pd.DataFrame) -> pd.Series:
    """The mean AUROC over `ranked_on` by model and detector, best first. It is NaN for those that lack a set.

    Models that are not shown to beat chance come last.
    """
    by_set = aurocs.pivot(index=["model", "detector"], columns="manifest", values="auroc")
    means = by_set[ranked_on(aurocs)].mean(axis=1, skipna=False).sort_values(ascending=False, kind="stable")
    at_chance = means.index.get_level_values("model").isin(models_at_chance(aurocs))
    return pd.concat([means[~at_chance], means[at_chance]])


def usual_detector(possible: Sequence[str]) -> str:
    return USUAL_DETECTOR if USUAL_DETECTOR in possible else possible[0]


def _candidates(study: pd.DataFrame, task: str, models: Collection[str], detector: str | None) -> pd.DataFrame:
    """The study's rows to choose by. A model that is not shown to beat chance counts only if none is."""
    rows = study[(study["task"] == task) & study["manifest"].isin(STRANGERS) & study["model"].isin(list(models))]
    rows = rows.astype({"auroc": float, "splits": int})
    if not (at_chance := is_at_chance(rows)).all():
        rows = rows[~at_chance]
    return rows[rows["detector"] == detector] if detector else rows

"""Views of what the models made of single photos: their mistakes, and what their detectors flag and miss."""

import numpy as np
import pandas as pd

from shiftset.core.design import Design
from shiftset.core.manifests import LABELLED, TESTS
from shiftset.evaluate.recommend import STRANGERS
from shiftset.report.run import Run
from shiftset.review.names import with_common_names
from shiftset.review.views import View

MOST_MISTAKES = 2000  # of each model
MOST_SCORES = 500  # in each list of a detector


def graded_answers(scores: pd.DataFrame, design: Design) -> pd.DataFrame:
    """The rows of labelled manifests that have an answer, with what was `said`, how `sure`, and whether `right`."""
    rows = scores.reindex(columns=["model", "manifest", "photo", "label", "prediction", "probability"])
    rows = rows[rows["manifest"].isin(LABELLED)].dropna(subset="prediction")
    names = dict(enumerate(design.classes))
    said, sure = rows["prediction"], rows["probability"]
    if design.binary:
        said, sure = said.map(names), sure.where(said == 1, 1 - sure)
    return rows.assign(said=said, sure=sure, right=said == rows["label"].map(names))


def mistake_views(run: Run) -> dict[str, View]:
    tested = graded_answers(run.scores, run.design).query("manifest in @TESTS", local_dict={"TESTS": TESTS})
    views = {}
    for model, wrong in tested[~tested["right"]].groupby("model", sort=False):
        listed = wrong.sort_values(["sure", "photo"], ascending=[False, True]).head(MOST_MISTAKES)
        notes = [
            {"text": f"Answered “{with_common_names(said)}”" + ("." if np.isnan(sure) else f", {sure:.0%} sure.")}
            for said, sure in zip(listed["said"], listed["sure"])
        ]
        share = f"{len(listed):,} of {len(wrong):,}" if len(listed) < len(wrong) else f"{len(wrong):,}"
        orders = ["Most confident first", "Least confident first"] if listed["sure"].notna().any() else []
        title = f"{run.named(model)}: {share} mistake{'s' * (len(wrong) > 1)}"
        views[f"mistakes/{model}"] = View("Mistakes", title, listed["photo"].tolist(), orders, notes)
    return views


def detector_views(run: Run) -> dict[str, View]:
    views = {}
    for model, detector in run.featured():
        rows = run.scores[(run.scores["model"] == model) & run.scores["manifest"].isin(TESTS)].dropna(subset=detector)
        rows = rows.sort_values([detector, "photo"], ascending=[False, True])
        familiar = np.sort(rows[detector][rows["manifest"] == "id_test"])
        strangers = rows["manifest"].isin(STRANGERS)
        lists = {
            "flagged": ("flags most", rows),
            "alarms": ("flags most among the seen kinds", rows[~strangers]),
            "missed": ("misses most", rows[strangers][::-1]),
        }
        for name, (words, ranked) in lists.items():
            listed = ranked.head(MOST_SCORES)
            shares = np.searchsorted(familiar, listed[detector]) / len(familiar)
            notes = [{"text": f"Scored stranger than {share:.0%} of id_test."} for share in shares]
            orders = ["Strangest first", "Most familiar first"][:: -1 if name == "missed" else 1]
            title = f"What {run.named(model)} / {detector} {words}"
            views[f"{name}/{model}"] = View("Detectors", title, listed["photo"].tolist(), orders, notes)
    return {name: view for name, view in views.items() if view.photos}

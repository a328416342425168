"""The comparison of training methods: a table that fits on a screen, and which method to use, if any.

Among many methods one will look good by luck. So each difference from plain training gets a wider interval than
methods.csv's: it also covers the spread between seeds, and all of a model's methods and figures share one chance in
twenty of a false recommendation (Bonferroni).
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from shiftset.benchmark.scoring.claims import AT_CHANCE, NORMAL_QUANTILE, is_at_chance
from shiftset.params.models import METHODS
from shiftset.report.cells import SETS, Cell, Table
from shiftset.report.findings import TASKS, points

SEEDS = 3  # that `shiftset methods` trains a network with
RISK = 0.05  # of recommending for a model any method that does not help
TAIL = 0.025  # on each side of a 95% interval; none is narrower than that

WORST, GAP = "worst_group_accuracy", "shortcut_gap"
# A figure is one of those two on id_test, or the balanced accuracy on a manifest.
HEADINGS = {"id_test": "id_test", WORST: "Worst group", GAP: "Gap", "da": "da", "ood": "ood", "ood_da": "ood_da"}
GAINS = {WORST: "lifts the worst group", GAP: "narrows the shortcut's gap"} | {
    name: f"raises the balanced accuracy on {name}" for name in SETS
}
AIMS = {WORST: "Against the shortcut", GAP: "Against the shortcut"} | {name: f"For {SETS[name]}" for name in SETS}
NOTE = (
    "In points. Beside each figure is its difference from plain training, with an interval that allows for the test "
    "photos, {} and the number of methods."
)
TERMS = {
    **{name: f"balanced accuracy with {SETS[name]}." for name in HEADINGS if name in SETS},
    "Worst group": "the lowest accuracy of any class on either side of the shortcut.",
    "Gap": "a class's accuracy in its usual surroundings less that in the others.",
}


def judge(methods: pd.DataFrame) -> pd.DataFrame:
    """The rows of methods.csv that are shown, with their `figure`, the wider `low` and `high`, `helps` and `harms`."""
    rows = methods.assign(figure=methods["metric"].where(methods["metric"].isin([WORST, GAP]), methods["manifest"]))
    rows = rows.astype(dict.fromkeys(["difference", "low", "high", "seeds", "seed_sd"], float))
    aims = [WORST, GAP] if (rows["figure"] == GAP).any() else ["da", "ood", "ood_da"]
    rows = rows[rows["figure"].isin(["id_test", *aims])]
    contends = rows["figure"].isin(aims) & rows["difference"].notna() & (rows["method"] != "oracle")
    tail = (RISK / contends.groupby(rows["plain"]).transform("sum")).clip(upper=TAIL)
    low = rows["difference"] - _margin(rows["difference"] - rows["low"], rows, tail)
    high = rows["difference"] + _margin(rows["high"] - rows["difference"], rows, tail)

    # A gap also narrows if the usual side gets worse, and one that is reversed is a gap again.
    worst_gain = rows["model"].map(rows[rows["figure"] == WORST].set_index("model")["difference"])
    narrows = (high < 0) & (worst_gain >= 0) & (rows["value"].abs() < rows["value"] - rows["difference"])
    is_gap = rows["figure"] == GAP
    helps = narrows.where(is_gap, low > 0) & rows["figure"].isin(aims) & ~is_at_chance(rows)
    return rows.assign(low=low, high=high, helps=helps, harms=(low > 0).where(is_gap, high < 0))


def _margin(of_photos: pd.Series, rows: pd.DataFrame, tail: pd.Series) -> pd.Series:
    """From one side of the 95% interval for the test photos. Student's t has Satterthwaite's degrees of freedom.

    Among many methods, one's three seeds will agree by luck. So none has less spread between seeds than their mean.
    """
    own = rows["seed_sd"] ** 2 / rows["seeds"]
    of_seeds = np.maximum(own, own.groupby([rows["plain"], rows["figure"]]).transform("mean"))
    variance = (of_photos / NORMAL_QUANTILE) ** 2 + of_seeds
    freedom = ((rows["seeds"] - 1) * (variance / of_seeds) ** 2).where(of_seeds > 0, np.inf)
    return stdtrit(freedom, 1 - tail) * np.sqrt(variance)


def recommendations(methods: pd.DataFrame) -> list[str]:
    """Plain sentences from the table of methods.csv: for each plain model, which methods are shown to help it."""
    return [sentence for plain, rows in _by_plain_model(judge(methods)) for sentence in _advice(plain, rows)]


def study_recommendations(methods: pd.DataFrame) -> list[str]:
    """The same from the study's methods.csv, as one line for each task and plain model."""
    return [
        " ".join([f"On {TASKS[task]}, this is how {plain} and its methods compare.", *_advice(plain, rows)])
        for task, own in methods.groupby("task", sort=False)
        for plain, rows in _by_plain_model(judge(_as_on_one_split(own)))
    ]


def _as_on_one_split(methods: pd.DataFrame) -> pd.DataFrame:
    """The study's intervals cover the luck of training already."""
    rows = methods[methods["measure"].str.startswith("accuracy_")]
    manifests = rows["measure"].str.removeprefix("accuracy_")
    return rows.assign(manifest=manifests, metric="balanced_accuracy", seeds=1, seed_sd=0.0)


def _by_plain_model(judged: pd.DataFrame) -> Any:
    return judged.dropna(subset="difference").groupby("plain", sort=False)


def _advice(plain: str, rows: pd.DataFrame) -> Iterator[str]:
    if rows["seed_sd"].isna().all():
        yield (
            f"{plain} was trained once, so none of its methods can be told from the luck of training. "
            f"Set train.seeds to {SEEDS}."
        )
        return
    is_oracle = rows["method"] == "oracle"
    tried = rows[~is_oracle]
    yield from _against_zero_shot(plain, tried[tried["method"] == "zero_shot"])

    helpful = tried[tried["helps"]]
    yield from _recommended(plain, helpful, tried[tried["harms"] & tried["figure"].isin(list(SETS))])
    others = tried[~tried["model"].isin(helpful["model"]) & (tried["method"] != "zero_shot")].drop_duplicates("model")
    if len(others):
        titles = list(dict.fromkeys(_title(row) for row in others.itertuples()))
        yield f"For {plain}, {_listed(titles)} {'is' if len(titles) == 1 else 'are'} not shown to help."
    for row in rows[is_oracle & rows["helps"]].head(1).itertuples():
        yield f"Labelling the adapt part shows how much there is to win for {plain}: it {_gain(row)}."


def _against_zero_shot(plain: str, rows: pd.DataFrame) -> Iterator[str]:
    for _, own in rows[rows["figure"] != GAP].groupby("model", sort=False):
        places = own["figure"].replace(WORST, "the worst group")
        beaten = list(places[own["harms"]])
        others = list(places[~own["harms"]])
        claims = [f"beats it on {_listed(beaten)}"] if beaten else []
        claims += [f"is not shown to beat it on {_listed(others, 'or')}"] if others else []
        yield f"Zero-shot needs no training. {plain} {', and '.join(claims)}."


def _recommended(plain: str, gains: pd.DataFrame, losses: pd.DataFrame) -> Iterator[str]:
    """A sentence for each method that helps, on the first figure where it does, and any accuracy that it loses.

    Of several for one aim, the one to use is that of the largest gain among those that lose nothing.
    """
    ranked = gains.drop_duplicates("model")
    ranked = ranked.assign(loses=ranked["model"].isin(losses["model"]), gain=ranked["difference"].abs())
    ranked = ranked.sort_values(["loses", "gain"], ascending=[True, False])
    for aim, rivals in ranked.groupby(ranked["figure"].map(AIMS), sort=False):
        for place, row in enumerate(rivals.itertuples()):
            name = f"{_title(row)} ({row.model})"
            claim = f"{aim}, {name} helps too" if place else f"{aim}, use {name} in place of {plain}"
            own = losses[losses["model"] == row.model]
            lost = [f"{points(-loss.difference)} points on {loss.figure}" for loss in own.itertuples()]
            yield f"{claim}: it {_gain(row)}." + (f" It loses {_listed(lost)}." if lost else "")


def _gain(row: Any) -> str:
    sign = -1 if row.figure == GAP else 1
    low, high = sorted([sign * row.low, sign * row.high])
    return f"{GAINS[row.figure]} by {points(sign * row.difference)} points (interval {points(low)} to {points(high)})"


def _title(row: Any) -> str:
    return METHODS[row.method].title


def _listed(words: list[str], conjunction: str = "and") -> str:
    return f" {conjunction} ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def method_tables(methods: pd.DataFrame, study: pd.DataFrame) -> list[Table]:
    """From methods.csv and the study's: a row for each model, and a column for each figure."""
    tables = []
    if len(methods):
        seeds = int(methods["seeds"].max())
        title = "Methods on this split" + (f", with {seeds} seeds for each network" if seeds > 1 else "")
        tables.append(Table(title, "methods.csv", _rows(judge(methods)), NOTE.format("the seeds"), terms=TERMS))
    for task, own in study.groupby("task", sort=False):
        title = f"Methods over the study's splits, on {TASKS[task]}"
        rows = _rows(judge(_as_on_one_split(own)))
        tables.append(Table(title, "study/methods.csv", rows, NOTE.format("the splits"), terms=TERMS))
    return tables


def _rows(judged: pd.DataFrame) -> list[dict[str, Cell | str]]:
    """Each plain model is followed by its methods. A figure is shaded where a method is shown to help."""
    rows: list[dict[str, Cell | str]] = []
    for plain, family in judged.groupby("plain", sort=False):
        for model in dict.fromkeys([plain, *family["model"]]):
            own = family[family["model"] == model]
            cells = {row.figure: _cell(row) for row in own.itertuples()}
            name = Cell(model, small=AT_CHANCE if is_at_chance(own).any() else "")
            rows.append({"Model": name, **{HEADINGS[each]: cells[each] for each in HEADINGS if each in cells}})
    return rows


def _cell(row: Any) -> Cell:
    beside = ""
    if pd.notna(row.difference):
        beside = ("+" if round(100 * row.difference, 1) > 0 else "") + points(row.difference)
    if pd.notna(row.low):
        beside += f": {points(row.low)} to {points(row.high)}"
    return Cell(points(row.value), 100 * row.value, beside, bool(row.helps))

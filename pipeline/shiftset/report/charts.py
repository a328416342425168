"""The charts of curves and distributions."""

import numpy as np
import pandas as pd
from scipy.special import softmax

from shiftset.benchmark.scoring.classification import reliability
from shiftset.report.cells import SETS, set_name
from shiftset.report.drawing import COLOURS, GREY, SET_COLOURS, Axis, Chart, Panel
from shiftset.report.run import Run, graded_answers
from shiftset.report.views import Dataset

MAP_POINTS, MAP_LABELS = 6000, 24  # as many as can be told apart on the page
MOST_PANELS = 8  # in one chart
FEWEST_IN_BIN = 5  # photos; the accuracy of fewer is mostly noise
OUTLINED = ("id_test", "da", "ood", "near_ood", "far_ood")


def environment_map(data: Dataset) -> Panel:
    shown = data.members.dropna(subset="x").head(MAP_POINTS)
    across, up = (Axis(shown[name].min(), shown[name].max()) for name in "xy")
    panel = Panel("A map of the environments", across, up)
    largest = shown["environment"].value_counts().index[:MAP_LABELS]
    for number, own in shown.groupby("environment"):
        colour = COLOURS[number % len(COLOURS)]
        panel.draw(own["x"], own["y"], colour, "dots")
        if number in largest:
            panel.labels.append((str(number), colour, *panel.place(own["x"].median(), own["y"].median())))
    return panel


def histograms(run: Run) -> Chart:
    chart = Chart("Detectors' scores. A good one puts what is new to the right of the grey.", _legend(run, OUTLINED))
    for model, detector in run.shown_detectors()[:MOST_PANELS]:
        values = _scores(run, model, detector)
        if logarithmic := detector in ("softmax", "temperature"):
            values = np.log10(values.clip(lower=1e-12))
        edges = np.histogram_bin_edges(values.clip(*values.quantile([0.002, 0.99])), 30)
        label = "logarithm of the score" if logarithmic else "score"
        _outlines(chart, f"{run.named(model)} / {detector}", label, values, edges)
    return chart


def roc_curves(run: Run) -> Chart:
    shown = run.shown_detectors()[:MOST_PANELS]
    scores = {f"{run.named(model)} / {detector}": _scores(run, model, detector) for model, detector in shown}
    chart = Chart("ROC curves. Higher is better, and the dotted line is chance.", dict(zip(scores, COLOURS)))
    for name in run.detection["manifest"].unique()[:MOST_PANELS]:
        panel = chart.panel(set_name(name), Axis(0, 1, "share of id_test flagged"), Axis(0, 1, "share of it flagged"))
        panel.draw([0, 1], [0, 1], GREY, "dotted")
        for pair, values in scores.items():
            if name in values.index:
                familiar, shifted = (np.sort(values[values.index == each]) for each in ("id_test", name))
                cuts = np.r_[np.inf, np.quantile(familiar, np.linspace(1, 0, 120)), -np.inf]
                panel.draw(_share_from(cuts, familiar), _share_from(cuts, shifted), chart.legend[pair])
    return chart


def reliability_diagrams(run: Run) -> Chart:
    caption = "Reliability. Points below the dotted line are answers given with more confidence than they deserve."
    names = ("id_test", "da", "ood")
    classes = len(run.design.classes)
    chart = Chart(caption, _legend(run, names))
    for model, rows in graded_answers(run.scores, run.design).dropna(subset="sure").groupby("model", sort=False):
        least = min(1 / classes, rows["sure"].min())
        panel = chart.panel(run.named(model), Axis(least, 1, "confidence"), Axis(0, 1, "accuracy"))
        panel.draw([least, 1], [least, 1], GREY, "dotted")
        for name, own in rows[rows["manifest"].isin(names)].groupby("manifest"):
            bins = reliability(own["right"].to_numpy(bool), own["sure"].to_numpy(), classes)
            bins = bins[bins["n"] >= FEWEST_IN_BIN]
            for style in ("line", "dots"):
                panel.draw(bins["confidence"], bins["accuracy"], SET_COLOURS[name], style)
    return chart


def temperatures(run: Run) -> Chart:
    if not run.logits:
        return Chart("", {})
    model, logits = run.logits
    chosen = run.evaluation.temperatures[model] or 1
    caption = f"The confidence of {run.named(model)} when its logits are divided by a temperature T."
    chart = Chart(caption, _legend(run, OUTLINED))
    for value in sorted({1, chosen, 3, 10}):
        top = pd.Series(softmax(logits.to_numpy() / value, axis=1).max(axis=1), logits.index)
        title = f"T = {value:.3g}" + (" (chosen on val.csv)" if value == chosen else "")
        _outlines(chart, title, "largest probability", top, np.linspace(1 / logits.shape[1], 1, 26))
    return chart


def trade_offs(curves: pd.DataFrame) -> Chart:
    """From `check`'s curves. Lower is better in both panels."""
    chart = Chart("What each threshold lets through. Lower is better.", dict(zip(curves["guard"].unique(), COLOURS)))
    panels = {"mistakes": ("Mistakes among those kept", "% wrong"), "foreign": ("Photos of other classes", "% let in")}
    for column, (title, unit) in panels.items():
        if len(curves) and curves[column].notna().any():
            panel = chart.panel(title, Axis(0, 100, "% of its classes kept"), Axis(0, 100 * curves[column].max(), unit))
            for name, curve in curves.groupby("guard", sort=False):
                panel.draw(100 * curve["kept"], 100 * curve[column], chart.legend[name])
    return chart


def labels_bought(curve: pd.DataFrame) -> Chart:
    legend = {"picked by collect": COLOURS[0], "random, with their range": GREY}
    chart = Chart("Accuracy on the test part, after labelling some of the adapt part.", legend)
    for model, rows in curve.groupby("model"):
        labels = rows["labels"]
        accuracy = Axis(rows[["random_low", "picked"]].min(axis=None) - 0.01, 1, "balanced accuracy")
        panel = chart.panel(f"On {model}'s features", Axis(0, labels.max(), "labels bought"), accuracy)
        panel.draw([*labels, *labels[::-1]], [*rows["random_low"], *rows["random_high"][::-1]], GREY, "area")
        panel.draw(labels, rows["random"], GREY)
        panel.draw(labels, rows["picked"], COLOURS[0])
    return chart


def _legend(run: Run, names: tuple[str, ...]) -> dict[str, str]:
    scored = set(run.scores["manifest"].unique())
    return {set_name(name): SET_COLOURS[name] for name in SETS if name in scored and name in names}


def _scores(run: Run, model: str, detector: str) -> pd.Series:
    return run.scores.loc[run.scores["model"] == model, ["manifest", detector]].set_index("manifest")[detector].dropna()


def _share_from(cuts: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    return 1 - np.searchsorted(ordered, cuts) / len(ordered)


def _outlines(chart: Chart, title: str, label: str, values: pd.Series, edges: np.ndarray) -> None:
    """A panel with the histogram of each test set's `values`."""
    by_set = values[values.index.isin(OUTLINED)].clip(edges[0], edges[-1]).groupby(level=0, sort=False)
    shares = {name: np.histogram(own, edges)[0] / len(own) for name, own in by_set}
    panel = chart.panel(title, Axis(edges[0], edges[-1], label), Axis(0, max(map(max, shares.values()), default=1)))
    for name, own in shares.items():
        panel.draw(edges.repeat(2), [0, *own.repeat(2), 0], SET_COLOURS[name], "area" if name == "id_test" else "line")

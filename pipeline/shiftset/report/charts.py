"""The report's charts. Each panel is an SVG of its own, so that they wrap, and its ink is the page's."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from io import StringIO
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from markupsafe import Markup
from matplotlib.figure import Figure
from scipy.special import softmax

from shiftset.benchmark.scoring.classification import reliability
from shiftset.evaluate.recommend import ranking
from shiftset.report.cells import SETS, set_name
from shiftset.report.run import Run, graded_answers
from shiftset.report.views import Dataset

COLOURS = ("#3b82cc", "#e08a1e", "#2fa36b", "#d9534a", "#9673cc", "#a3775a", "#d46fae", "#8a929c", "#a5a52b", "#24a8b8")
GREY = COLOURS[7]
SET_COLOURS = dict(zip(("id_test", "da", "ood", "near_ood", "far_ood"), (GREY, *COLOURS)))
INK, PAPER = "#010101", "#fefefe"  # these stand for the page's colours
STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "shiftset",
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.limits": (-3, 4),
    **dict.fromkeys(("text.color", "axes.edgecolor", "axes.labelcolor", "xtick.color", "ytick.color"), INK),
}
MAP_POINTS, MAP_LABELS = 6000, 24  # as many as can be told apart on the page
MOST_PANELS = 8  # in one chart
FEWEST_IN_BIN = 5  # photos; the accuracy of fewer is mostly noise


@dataclass
class Chart:
    caption: str
    legend: dict[str, str]  # the colour of each name
    panels: dict[str, Markup] = field(default_factory=dict)  # by title

    @contextmanager
    def panel(self, title: str, **labels: Any) -> Iterator[Any]:
        with matplotlib.rc_context(STYLE):
            figure = Figure((3, 2.3))
            axes = figure.add_axes((0.19, 0.2, 0.76, 0.77) if "ylabel" in labels else (0.06, 0.2, 0.88, 0.77))
            yield axes
            axes.set(**labels)
            axes.locator_params(nbins=4)
            self.panels[title] = _svg(figure)


def environment_map(data: Dataset) -> Markup:
    members = data.members
    with matplotlib.rc_context(STYLE):
        figure = Figure((5.5, 3.6))
        axes = figure.add_axes((0, 0, 1, 1))
        shown = members.head(MAP_POINTS)
        colours = [COLOURS[number % len(COLOURS)] for number in shown["environment"]]
        size = 6 if len(shown) > 2000 else 14
        axes.scatter(shown["x"], shown["y"], c=colours, s=size, alpha=0.6, linewidths=0, rasterized=True)
        largest = members["environment"].value_counts().index[:MAP_LABELS]
        for number, centre in members.groupby("environment")[["x", "y"]].median().loc[largest].iterrows():
            ring = {"boxstyle": "circle", "fc": PAPER, "ec": COLOURS[number % len(COLOURS)], "lw": 1.5}
            axes.text(centre["x"], centre["y"], str(number), ha="center", va="center", weight="bold", bbox=ring)
        axes.set_axis_off()
        return _svg(figure)


def histograms(run: Run) -> Chart:
    chart = Chart("Detectors' scores. A good one puts what is new to the right of the grey.", _legend(run))
    for model, detector in _charted(run):
        values = _scores(run, model, detector)
        if logarithmic := detector in ("softmax", "temperature"):
            values = np.log10(values.clip(lower=1e-12))
        edges = np.histogram_bin_edges(values.clip(*values.quantile([0.002, 0.99])), 30)
        title = f"{run.named(model)} / {detector}"
        with chart.panel(title, xlabel="logarithm of the score" if logarithmic else "score") as axes:
            _outline(axes, values, edges)
    return chart


def roc_curves(run: Run) -> Chart:
    scores = {f"{run.named(model)} / {detector}": _scores(run, model, detector) for model, detector in _charted(run)}
    chart = Chart("ROC curves. Higher is better, and the dotted line is chance.", dict(zip(scores, COLOURS)))
    for name in run.detection["manifest"].unique()[:MOST_PANELS]:
        with chart.panel(set_name(name), xlabel="share of id_test flagged", ylabel="share of this set flagged") as axes:
            axes.plot([0, 1], [0, 1], color=GREY, ls=":")
            for pair, values in scores.items():
                if name in values.index:
                    cuts = np.r_[np.inf, np.quantile(values[["id_test"]], np.linspace(1, 0, 120)), -np.inf]
                    flagged = (_share_from(cuts, values[[each]]) for each in ("id_test", name))
                    axes.plot(*flagged, color=chart.legend[pair], lw=1.3)
    return chart


def reliability_diagrams(run: Run) -> Chart:
    caption = "Reliability. Points below the dotted line are answers given with more confidence than they deserve."
    names = ("id_test", "da", "ood")
    classes = len(run.design.classes)
    chart = Chart(caption, _legend(run, names))
    for model, rows in graded_answers(run.scores, run.design).dropna(subset="sure").groupby("model", sort=False):
        with chart.panel(run.named(model), xlabel="confidence", ylabel="accuracy", ylim=(0, 1.03)) as axes:
            axes.plot([1 / classes, 1], [1 / classes, 1], color=GREY, ls=":")
            for name, own in rows[rows["manifest"].isin(names)].groupby("manifest"):
                bins = reliability(own["right"].to_numpy(bool), own["sure"].to_numpy(), classes)
                bins = bins[bins["n"] >= FEWEST_IN_BIN]
                axes.plot(bins["confidence"], bins["accuracy"], "o-", ms=3.5, lw=1, color=SET_COLOURS[name])
    return chart


def temperatures(run: Run) -> Chart:
    if not run.logits:
        return Chart("", {})
    model, logits = run.logits
    chosen = run.evaluation.temperatures[model] or 1
    caption = f"The confidence of {run.named(model)} when its logits are divided by a temperature T."
    chart = Chart(caption, _legend(run))
    for value in sorted({1, chosen, 3, 10}):
        top = pd.Series(softmax(logits.to_numpy() / value, axis=1).max(axis=1), logits.index)
        title = f"T = {value:.3g}" + (" (chosen on val.csv)" if value == chosen else "")
        with chart.panel(title, xlabel="largest probability") as axes:
            _outline(axes, top, np.linspace(1 / logits.shape[1], 1, 26))
    return chart


def trade_offs(curves: pd.DataFrame) -> Chart:
    """From `check`'s curves. Lower is better in both panels."""
    chart = Chart("What each threshold lets through. Lower is better.", dict(zip(curves["guard"].unique(), COLOURS)))
    panels = {"mistakes": ("Mistakes among those kept", "% wrong"), "foreign": ("Photos of other classes", "% let in")}
    for column, (title, unit) in panels.items():
        if len(curves) and curves[column].notna().any():
            with chart.panel(title, xlabel="% of its own classes kept", ylabel=unit, ylim=(0, None)) as axes:
                for name, curve in curves.groupby("guard", sort=False):
                    axes.plot(100 * curve["kept"], 100 * curve[column], color=chart.legend[name], lw=1.5)
    return chart


def labels_bought(curve: pd.DataFrame) -> Chart:
    legend = {"picked by collect": COLOURS[0], "random, with their range": GREY}
    chart = Chart("Accuracy on the test part, after labelling some of the adapt part.", legend)
    for model, rows in curve.groupby("model"):
        with chart.panel(f"On {model}'s features", xlabel="labels bought", ylabel="balanced accuracy") as axes:
            axes.fill_between(rows["labels"], rows["random_low"], rows["random_high"], color=GREY, alpha=0.2, lw=0)
            axes.plot(rows["labels"], rows["random"], color=GREY)
            axes.plot(rows["labels"], rows["picked"], "o-", ms=3.5, color=COLOURS[0])
    return chart


def _charted(run: Run) -> list[tuple[str, str]]:
    """The recommended detector and the paper's, then one of each other model."""
    classic = {(card.name, detector) for card in run.cards for detector in card.classic_detectors}
    pairs = [*run.featured()[:1], *(pair for pair in ranking(run.detection).index if pair in classic)]
    return [*dict.fromkeys(pairs), *(pair for pair in run.featured() if pair[0] not in dict(pairs))][:MOST_PANELS]


def _legend(run: Run, names: tuple[str, ...] = tuple(SETS)) -> dict[str, str]:
    scored = set(run.scores["manifest"].unique())
    return {set_name(name): colour for name, colour in SET_COLOURS.items() if name in scored and name in names}


def _scores(run: Run, model: str, detector: str) -> pd.Series:
    return run.scores.loc[run.scores["model"] == model, ["manifest", detector]].set_index("manifest")[detector].dropna()


def _share_from(cuts: np.ndarray, scores: pd.Series) -> np.ndarray:
    return 1 - np.searchsorted(np.sort(scores), cuts) / len(scores)


def _outline(axes: Any, values: pd.Series, edges: np.ndarray) -> None:
    for name, colour in SET_COLOURS.items():
        if len(own := values[values.index == name]):
            shares = np.histogram(own.clip(edges[0], edges[-1]), edges)[0] / len(own)
            axes.stairs(shares, edges, color=colour, fill=name == "id_test", alpha=0.45 if name == "id_test" else 1)
    axes.set_yticks([])
    axes.spines["left"].set_visible(False)


def _svg(figure: Figure) -> Markup:
    """It is safe as markup, since no name from the source is drawn in it."""
    nothing = dict.fromkeys(("Date", "Creator", "Format", "Type"))
    figure.savefig(file := StringIO(), format="svg", dpi=170, transparent=True, metadata=nothing)
    svg = file.getvalue().replace(INK, "currentColor").replace(PAPER, "var(--page)")
    return Markup(svg[svg.index("<svg") :])

"""The report's charts, each as an SVG data address."""

import base64
import warnings
from io import BytesIO
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.special import softmax

from shiftset.report.run import Run
from shiftset.scoring.classification import reliability

COLOURS = ("#2f6fb0", "#e08a1e", "#2e9160", "#c8473f", "#8365b5", "#8a6248", "#d46fae", "#6f7780", "#a5a52b", "#24a8b8")
SETS = {"id_test": "#22272e", "da": COLOURS[0], "ood": COLOURS[1], "near_ood": COLOURS[2], "far_ood": COLOURS[3]}
STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "shiftset",
    "text.parse_math": False,
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
MAP_POINTS = 6000


def draw_figures(run: Run) -> dict[str, str]:
    """Those that the run has the data for."""
    charts = [environment_map]
    charts += [histograms, roc_curves] if len(run.detection) else []
    charts += [reliability_diagrams] if _calibrated(run) else []
    charts += [temperatures] if run.logits else []
    with matplotlib.rc_context(STYLE), warnings.catch_warnings(action="ignore"):  # the browser supplies missing glyphs
        drawn = {chart.__name__: _svg(chart(run)) for chart in charts}
    drawn |= {"effects": run.study["figure"]} if len(run.effects) else {}
    return {name: "data:image/svg+xml;base64," + base64.b64encode(svg).decode() for name, svg in drawn.items()}


def environment_map(run: Run) -> Figure:
    figure, (axes,) = _panels(1, 1, 4.2, width=6)
    shown = run.members.sample(min(len(run.members), MAP_POINTS), random_state=0)
    colours = [COLOURS[number % len(COLOURS)] for number in shown["environment"]]
    axes.scatter(
        shown["x"], shown["y"], c=colours, s=6 if len(shown) > 2000 else 14, alpha=0.6, linewidths=0, rasterized=True
    )
    for number, centre in run.members.groupby("environment")[["x", "y"]].median().head(40).iterrows():
        ring = {"boxstyle": "circle", "fc": "white", "ec": COLOURS[number % len(COLOURS)], "lw": 1.5}
        axes.text(centre["x"], centre["y"], str(number), ha="center", va="center", weight="bold", bbox=ring)
    axes.set_axis_off()
    return figure


def histograms(run: Run) -> Figure:
    detectors = _featured(run)
    rows = len(detectors) // 4 + 1
    figure, panels = _panels(rows, 4, 2.2 * rows)
    for axes, (model, detector) in zip(panels, detectors):
        values = _scores(run, model, detector)
        if logarithmic := detector in ("softmax", "temperature"):
            values = np.log10(values.clip(lower=1e-12))
        edges = np.histogram_bin_edges(values.clip(*values.quantile([0.002, 0.99])), 30)
        _outline(axes, values, edges)
        axes.set(title=f"{model} / {detector}", xlabel="log₁₀ score" if logarithmic else "score")
    for axes in panels[len(detectors) :]:
        axes.set_axis_off()
    panels[-1].legend(*panels[0].get_legend_handles_labels(), loc="center")
    return figure


def roc_curves(run: Run) -> Figure:
    names = [name for name in ("da", "ood", "near_ood", "far_ood") if name in set(run.detection["manifest"])]
    names = names or run.ranked_on[:4]
    figure, panels = _panels(1, len(names), 3.3)
    for colour, (model, detector) in zip(COLOURS, _featured(run)):
        values = _scores(run, model, detector)
        cuts = np.r_[np.inf, np.quantile(values[["id_test"]], np.linspace(1, 0, 120)), -np.inf]
        flagged = {
            name: 1 - np.searchsorted(np.sort(values[[name]]), cuts) / len(values[[name]])
            for name in ["id_test", *names]
            if name in values.index
        }
        for axes, name in ((axes, name) for axes, name in zip(panels, names) if name in flagged):
            axes.plot(flagged["id_test"], flagged[name], color=colour, lw=1.3, label=f"{model} / {detector}")
            axes.set(title=name, xlabel="id_test flagged", xlim=(0, 1), ylim=(0, 1.01))
    for axes in panels:
        axes.plot([0, 1], [0, 1], color="#bbb", ls=":")
    panels[0].set_ylabel("shifted set flagged")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure


def reliability_diagrams(run: Run) -> Figure:
    models, design = _calibrated(run), run.design
    figure, panels = _panels(1, len(models), 2.9, width=min(10.5, 3.5 * len(models)))
    for axes, model in zip(panels, models):
        axes.plot(*[[1 / len(design.classes), 1]] * 2, color="#bbb", ls=":")
        for name in ("id_test", "da", "ood"):
            rows = run.scores[(run.scores["model"] == model) & (run.scores["manifest"] == name)]
            rows = rows.dropna(subset="probability")
            if design.binary:
                right, confidence = (
                    rows["prediction"] == rows["label"],
                    np.maximum(rows["probability"], 1 - rows["probability"]),
                )
            else:
                right, confidence = rows["prediction"].map(design.labels) == rows["label"], rows["probability"]
            bins = reliability(right.to_numpy(bool), confidence.to_numpy(), len(design.classes)).query("n >= 5")
            axes.plot(bins["confidence"], bins["accuracy"], "o-", ms=3.5, lw=1, color=SETS[name], label=name)
        axes.set(title=model, xlabel="confidence", ylim=(0, 1.03))
    panels[0].set_ylabel("accuracy")
    panels[-1].legend(loc="lower right")
    return figure


def temperatures(run: Run) -> Figure:
    assert run.logits
    model, logits = run.logits
    chosen = run.evaluation["temperatures"][model]
    figure, panels = _panels(1, 4, 2.6)
    for axes, value in zip(panels, sorted([1, chosen, 3, 10])):
        top = pd.Series(softmax(logits.to_numpy() / value, axis=1).max(axis=1), logits.index)
        _outline(axes, top, np.linspace(1 / logits.shape[1], 1, 26))
        axes.set(
            title=f"T = {value:.3g}" + (" (chosen on val)" if value == chosen else ""), xlabel="largest probability"
        )
    panels[-1].legend()
    return figure


def _calibrated(run: Run) -> list[str]:
    """The models that say how sure they are."""
    known = run.classification.reindex(columns=["model", "calibration_error"]).dropna()
    return list(known["model"].unique())


def _featured(run: Run) -> list[tuple[str, str]]:
    """The best detector and the paper's, then each other model's best."""
    ranking = run.ranking()
    first = (ranking.index == 0) | (ranking["in_paper"] == 1)
    others = ranking[~ranking["model"].isin(ranking["model"][first])].drop_duplicates("model")
    chosen = pd.concat([ranking[first], others]).head(len(COLOURS))
    return list(zip(chosen["model"], chosen["detector"]))


def _scores(run: Run, model: str, detector: str) -> pd.Series:
    return run.scores.loc[run.scores["model"] == model, ["manifest", detector]].set_index("manifest")[detector].dropna()


def _outline(axes: Any, values: pd.Series, edges: np.ndarray) -> None:
    for name, colour in SETS.items():
        if len(own := values[values.index == name]):
            shares = np.histogram(own.clip(edges[0], edges[-1]), edges)[0] / len(own)
            axes.stairs(
                shares, edges, color=colour, label=name, fill=name == "id_test", alpha=0.25 if name == "id_test" else 1
            )
    axes.set_yticks([])
    axes.spines["left"].set_visible(False)


def _panels(rows: int, columns: int, height: float, width: float = 10.5) -> tuple[Figure, list[Any]]:
    figure = Figure((width, height), layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False).flat)


def _svg(figure: Figure) -> bytes:
    figure.savefig(svg := BytesIO(), format="svg", dpi=170, metadata={"Date": None})
    return svg.getvalue()

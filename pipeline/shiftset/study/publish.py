"""The study's main table as Markdown and LaTeX, and its figure as SVG. All are in percentage points."""

from io import StringIO
from typing import Any

import matplotlib
import pandas as pd
from matplotlib.figure import Figure

from shiftset.core.markup import latex_text, markdown_text
from shiftset.study.findings import SHIFTS, TASKS, points

HEADINGS = ("Task", "Model", "Shift", "Cost", "95% interval", "Plain", "Range of plain")
CAPTION = "Balanced accuracy lost to each shift, in percentage points."
COLOURS = {"surroundings": "#2f6fb0", "kinds": "#e08a1e", "both": "#8365b5"}
STYLE: Any = {"svg.fonttype": "none", "svg.hashsalt": "shiftset", "text.parse_math": False, "font.size": 9.5}


def _cells(effects: pd.DataFrame) -> list[tuple[str, ...]]:
    return [
        (
            *(row.task, row.model, row.effect, points(row.estimate), f"{points(row.low)} to {points(row.high)}"),
            *(
                (points(row.plain), f"{points(row.least)} to {points(row.greatest)}")
                if pd.notna(row.plain)
                else ("", "")
            ),
        )
        for row in effects.itertuples()
    ]


def markdown_table(effects: pd.DataFrame) -> str:
    rows = [HEADINGS, *([markdown_text(cell) for cell in row] for row in _cells(effects))]
    lines = [f"| {' | '.join(row)} |" for row in rows]
    return "\n".join([CAPTION, "", lines[0], "|---|---|---|---:|---:|---:|---:|", *lines[1:], ""])


def latex_table(effects: pd.DataFrame) -> str:
    """It needs the booktabs package."""
    lines = [" & ".join(map(latex_text, row)).replace("−", "$-$") + r" \\" for row in [HEADINGS, *_cells(effects)]]
    start = [r"\begin{table}", r"\centering", rf"\caption{{{CAPTION}}}", r"\begin{tabular}{lllrrrr}", r"\toprule"]
    return "\n".join([*start, lines[0], r"\midrule", *lines[1:], r"\bottomrule", r"\end{tabular}", r"\end{table}", ""])


def effects_figure(effects: pd.DataFrame) -> str:
    """A panel for each task: each cost with its interval, above the range that single splits give."""
    tasks = list(effects.groupby("task", sort=False))
    with matplotlib.rc_context(STYLE):
        height = 1.3 + 0.3 * max((len(rows) for _, rows in tasks), default=0)
        figure = Figure((4.8 * max(len(tasks), 1), height), layout="constrained")
        for axes, (task, rows) in zip(figure.subplots(1, max(len(tasks), 1), squeeze=False, sharex=True).flat, tasks):
            _draw(axes, rows)
            axes.set(title=TASKS[task].removeprefix("the ").capitalize(), xlabel="balanced accuracy lost (points)")
        if tasks:
            figure.legend(
                *figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False
            )
        figure.savefig(svg := StringIO(), format="svg", metadata={"Date": None, "Creator": None})
    return svg.getvalue()


def _draw(axes: Any, rows: pd.DataFrame) -> None:
    heights = -(pd.RangeIndex(len(rows)).to_numpy() + 0.6 * pd.factorize(rows["model"])[0])
    colours, percent = rows["effect"].map(COLOURS), 100 * rows.select_dtypes("float")
    axes.axvline(0, color="#888", lw=0.8)
    axes.hlines(heights - 0.27, percent["least"], percent["greatest"], "#c4c9cf", lw=1.5, label="plain: mean and range")
    axes.scatter(percent["plain"], heights - 0.27, marker="|", s=40, color="#6f7780", zorder=3)
    axes.hlines(heights, percent["low"], percent["high"], colours, lw=2.5, label="controlled, with 95% interval")
    axes.scatter(percent["estimate"], heights, s=32, color=colours, zorder=3)
    axes.set_yticks(heights, rows["model"] + ": " + rows["effect"].map(SHIFTS))
    axes.tick_params(axis="y", length=0)
    axes.spines[["top", "right", "left"]].set_visible(False)

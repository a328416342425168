"""study: deal many benchmarks from the corpus, run models on each, and estimate what each shift costs."""

from io import StringIO
from typing import Any

import matplotlib
import pandas as pd
from matplotlib.figure import Figure

from shiftset.benchmark.scoring.claims import AT_CHANCE, SAME_CLASSES, is_at_chance
from shiftset.evaluate.study.plans import TaskSplits, plan_study
from shiftset.evaluate.study.tables import as_tables, task_tables
from shiftset.io.files import write_text
from shiftset.io.tables import latex_text, markdown_text
from shiftset.params import Params
from shiftset.report.console import cost_lines
from shiftset.report.findings import SHIFTS, TASKS, findings, points
from shiftset.report.methods import study_recommendations
from shiftset.schema.corpus import Corpus
from shiftset.schema.records import StudyFindings
from shiftset.schema.results import write_results
from shiftset.schema.workspace import Workspace

NAMES = ("Task", "Model", "Shift")
FIGURES = ("Cost", "95% interval", "For others", "Kinds", "Restored", "Plain", "Range of plain")
HEADINGS = (*NAMES, *FIGURES)
CAPTION = (
    "Balanced accuracy lost to each shift, in percentage points. The first interval is for these kinds and "
    "environments, and the second for others like them."
)
COLOURS = {"surroundings": "#2f6fb0", SAME_CLASSES: "#2f6fb0", "kinds": "#e08a1e", "both": "#8365b5"}
STYLE: Any = {"svg.fonttype": "none", "svg.hashsalt": "shiftset", "text.parse_math": False, "font.size": 9.5}


def run(work: Workspace, out: Workspace, params: Params) -> str:
    models = params.study_models()
    tasks: list[TaskSplits] = []
    if not params.study.splits:
        notes = ["There is no study, since study.splits is 0."]
    elif not models:
        notes = ["There is no study, since train.models has no probe and study.models names no other model."]
    else:
        tasks, notes = plan_study(Corpus.read(work), params)

    rows = []
    for task in tasks:
        from shiftset.evaluate.study.trials import run_trials  # without a study, torch is not needed

        trials = run_trials(task, models, work, params)
        rows.append(task_tables(task, trials, params.train))
    tables = as_tables(rows)
    sentences = findings(tables) + study_recommendations(tables["methods"])

    for name, table in tables.items():
        write_results(out.effects if name == "effects" else out.study / f"{name}.csv", table)
    write_text(out.study / "effects.md", markdown_table(tables["effects"]))
    write_text(out.study / "effects.tex", latex_table(tables["effects"]))
    write_text(out.study / "effects.svg", effects_figure(tables["effects"]))
    write_text(out.study / "findings.md", "".join(f"- {markdown_text(line)}\n" for line in sentences + notes))
    StudyFindings(findings=sentences, notes=notes).write(out.study / "findings.json")
    return "\n  ".join([*_summary(tables["effects"], len(tasks[0].splits)), *notes] if tasks else notes)


def _summary(effects: pd.DataFrame, splits: int) -> list[str]:
    if effects.empty:
        return [f"{splits} splits, on which no cost was measured. findings.md has what they show."]
    return [f"points of balanced accuracy lost over {splits} splits, with 95% intervals.", *cost_lines(effects)]


def _cells(effects: pd.DataFrame) -> list[tuple[str, ...]]:
    return [
        (
            *(row.task, model, SHIFTS[row.effect].removeprefix("new ")),
            *(_written(row.estimate), _written(row.low, row.high), _written(row.others_low, row.others_high)),
            *(str(row.kinds), _written(row.estimate_restored), _written(row.plain), _written(row.least, row.greatest)),
        )
        for row, model in zip(effects.itertuples(), _model_names(effects))
    ]


def _written(*values: float) -> str:
    """A figure or a range, or nothing if it is missing."""
    return "" if pd.isna(values[0]) else " to ".join(map(points, values))


def _model_names(effects: pd.DataFrame) -> pd.Series:
    names = effects["model"].astype("str")
    return names.mask(is_at_chance(effects), names + f" ({AT_CHANCE})")


def markdown_table(effects: pd.DataFrame) -> str:
    rows = [HEADINGS, *([markdown_text(cell) for cell in row] for row in _cells(effects))]
    lines = [f"| {' | '.join(row)} |" for row in rows]
    alignment = "|" + "---|" * len(NAMES) + "---:|" * len(FIGURES)
    return "\n".join([CAPTION, "", lines[0], alignment, *lines[1:], ""])


def latex_table(effects: pd.DataFrame) -> str:
    """It needs the booktabs package."""
    lines = [" & ".join(map(latex_text, row)).replace("−", "$-$") + r" \\" for row in [HEADINGS, *_cells(effects)]]
    tabular = rf"\begin{{tabular}}{{{'l' * len(NAMES)}{'r' * len(FIGURES)}}}"
    start = [r"\begin{table}", r"\centering", r"\footnotesize", rf"\caption{{{CAPTION}}}", tabular, r"\toprule"]
    return "\n".join([*start, lines[0], r"\midrule", *lines[1:], r"\bottomrule", r"\end{tabular}", r"\end{table}", ""])


def effects_figure(effects: pd.DataFrame) -> str:
    """A panel for each task: each cost with its intervals, above the range that single splits give."""
    tasks = list(effects.groupby("task", sort=False))
    with matplotlib.rc_context(STYLE):
        height = 1.6 + 0.3 * max((len(rows) for _, rows in tasks), default=0)
        figure = Figure((5.6 * max(len(tasks), 1), height), layout="constrained")
        for axes, (task, rows) in zip(figure.subplots(1, max(len(tasks), 1), squeeze=False, sharex=True).flat, tasks):
            _draw(axes, rows)
            axes.set(title=TASKS[task].removeprefix("the ").capitalize(), xlabel="balanced accuracy lost (points)")
        if tasks:
            figure.legend(
                *figure.axes[0].get_legend_handles_labels(),
                loc="outside lower center",
                ncols=3 if tasks[1:] else 1,
                frameon=False,
            )
        figure.savefig(svg := StringIO(), format="svg", metadata={"Date": None, "Creator": None})
    return svg.getvalue()


def _draw(axes: Any, rows: pd.DataFrame) -> None:
    heights = -(pd.RangeIndex(len(rows)).to_numpy() + 0.6 * pd.factorize(rows["model"])[0])
    colours = rows["effect"].map(COLOURS)
    percent = 100 * rows.select_dtypes("float")
    axes.axvline(0, color="#888", lw=0.8)
    axes.hlines(heights - 0.27, percent["least"], percent["greatest"], "#c4c9cf", lw=1.5, label="plain: mean and range")
    axes.scatter(percent["plain"], heights - 0.27, marker="|", s=40, color="#6f7780", zorder=3)
    axes.hlines(heights, percent["low"], percent["high"], colours, lw=3, label="controlled, with 95% interval")
    axes.hlines(heights, percent["others_low"], percent["others_high"], colours, lw=0.9, label="for others like these")
    axes.scatter(percent["estimate"], heights, s=32, color=colours, zorder=3)
    axes.set_yticks(heights, _model_names(rows) + ": " + rows["effect"].map(SHIFTS))
    axes.tick_params(axis="y", length=0)
    axes.spines[["top", "right", "left"]].set_visible(False)

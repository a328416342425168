"""study: deal many benchmarks from the corpus, run models on each, and estimate what each shift costs."""

from shiftset.core.corpus import Corpus
from shiftset.core.files import write_json, write_text
from shiftset.core.markup import markdown_text
from shiftset.core.params import Params
from shiftset.core.workspace import Workspace
from shiftset.scoring.files import write_results
from shiftset.study.findings import findings
from shiftset.study.plans import TaskSplits, plan_study
from shiftset.study.publish import effects_figure, latex_table, markdown_table
from shiftset.study.result_rows import as_tables, task_tables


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
        from shiftset.study.runner import run_trials  # it loads torch, which a run without a study need not wait for

        trials = run_trials(task, models, work, params)
        rows.append(task_tables(task, trials, params.train.baselines(models)))
    tables = as_tables(rows)
    sentences = findings(tables)

    for name, table in tables.items():
        write_results(out.effects if name == "effects" else out.study / f"{name}.csv", table)
    write_text(out.study / "effects.md", markdown_table(tables["effects"]))
    write_text(out.study / "effects.tex", latex_table(tables["effects"]))
    write_text(out.study / "effects.svg", effects_figure(tables["effects"]))
    write_text(out.study / "findings.md", "".join(f"- {markdown_text(line)}\n" for line in sentences + notes))
    write_json(out.study / "findings.json", {"findings": sentences, "notes": notes})
    trained = [f"{len(task.splits)} {task.pool.task.name} splits of {_training_sizes(task)}" for task in tasks]
    return "\n  ".join([*([f"{' and '.join(trained)} training photos."] if tasks else []), *sentences, *notes])


def _training_sizes(task: TaskSplits) -> str:
    sizes = sorted(split.deal.plan.train_size or 0 for split in task.splits)
    return " to ".join(f"{size:,}" for size in dict.fromkeys([sizes[0], sizes[-1]]))

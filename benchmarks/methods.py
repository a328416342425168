"""Print the tables on training methods in docs/reference/measurements.md.

    python benchmarks/methods.py WORKSPACE shortcut [METHOD ...]
    python benchmarks/methods.py WORKSPACE adaptation [METHOD ...]
    python benchmarks/methods.py WORKSPACE text

WORKSPACE has been run to `cluster` or further. The first two train `resnet` with three seeds, plainly and by each
method, as `shiftset methods` does. They run it on no photo that their table does not need, which saves most of the time
on a CPU. `text` runs the study with `clip` and its blend. Only the workspace's `.shiftset` folder is changed.
"""

import sys
from pathlib import Path

import pandas as pd

from shiftset.benchmark.scoring.predictions import Predictions, stack_seeds
from shiftset.benchmark.scoring.results import score_models
from shiftset.benchmark.split.choose import choose_split
from shiftset.benchmark.split.pool import Pool
from shiftset.benchmark.split.task import choose_task
from shiftset.benchmark.split.writing import as_benchmark
from shiftset.evaluate.methods import with_seeds
from shiftset.evaluate.study.plans import plan_study
from shiftset.evaluate.study.tables import as_tables, task_tables
from shiftset.evaluate.study.trials import run_trials
from shiftset.evaluate.summary import method_table
from shiftset.io.hashes import derive
from shiftset.models.linear import by_label
from shiftset.models.neural import FineTuned
from shiftset.models.photos import StoredPhotos, context_in, open_stores
from shiftset.models.training import train_and_predict
from shiftset.params import Params
from shiftset.project import settings
from shiftset.project.compare import markdown
from shiftset.report.findings import points
from shiftset.report.methods import SEEDS, method_tables, recommendations, study_recommendations
from shiftset.schema.corpus import Corpus
from shiftset.schema.design import Design
from shiftset.schema.manifests import SEEN_KINDS
from shiftset.schema.workspace import Workspace

SHARES = {"shortcut": 0.95, "adaptation": None}
USUAL_METHODS = {
    "shortcut": ["balance", "groupdro", "vrex", "dfr"],
    "adaptation": ["batch_norm", "coral", "dann", "self_training", "oracle"],
}


def dealt(work: Workspace, params: Params) -> tuple[pd.DataFrame, Design]:
    """The rows of the seen kinds' manifests, as the split stage deals and orders them."""
    corpus = Corpus.read(work)
    included = corpus.photos[corpus.photos["included"]]
    task = choose_task(included, corpus.levels, corpus.taxonomy, params.split, params.seed)
    pool = Pool(corpus, task, typical_only=params.split.shortcut is not None)
    benchmark = as_benchmark(pool, choose_split(pool, params.split, params.seed), terms="")
    rows = benchmark.rows.assign(row=benchmark.rows.index, extra=False).sort_values("path")
    names = [name for name in SEEN_KINDS if name != "da" or not params.split.shortcut]
    return pd.concat([rows[rows["manifest"] == name] for name in names], ignore_index=True), benchmark.design


def trained(name: str, work: Workspace, params: Params, rows: pd.DataFrame, design: Design) -> Predictions:
    section = params.train.sections[name]
    photos = StoredPhotos(rows, open_stores(work, params.embed, section))
    shelf = work.shelf("benchmarks") / params.split.shortcut / ("resnet" if section.starts_plainly() else name)
    seeds = []
    for number in range(SEEDS):
        model = FineTuned(section, context_in(work, params.embed, section, shelf, design))
        result = train_and_predict(model, photos, design, params.train.head, derive(params.seed, "train", number))
        seeds.append((by_label(result.results, result.labels, len(design.classes)), {}))
    return stack_seeds(name, seeds)


def with_sections(work: Workspace, model: str, methods: list[str], changes: dict) -> Params:
    base = settings.load(work.params).train.sections[model].model_dump()
    sections = {f"train.{model}_{method}": base | {"method": method} for method in methods}
    names = [model, *(key.removeprefix("train.") for key in sections)]
    return settings.load(work.params, changes | sections | {"train.models": names})


def networks(work: Workspace, question: str, methods: list[str]) -> None:
    params = with_sections(work, "resnet", methods, {"split.shortcut": SHARES[question]})
    rows, design = dealt(work, params)
    print("Photos:", rows["manifest"].value_counts().to_dict(), flush=True)
    models = [trained(name, work, params, rows, design) for name in params.train.models]

    baselines = params.train.baselines(params.train.models)
    scores = score_models(rows, design, models, {"id_test": ""}, params.evaluate.draws, 1, list(baselines.items()))
    method_of = {name: params.train.sections[name].method for name in params.train.models}
    scores.classification = scores.classification.assign(method=lambda own: own["model"].map(method_of), chosen_by="")
    table = with_seeds(method_table(scores, baselines), rows, design, models, params.train)
    print(markdown(method_tables(table, as_tables([])["methods"])[0]), *recommendations(table), sep="\n")


def text(work: Workspace) -> None:
    params = with_sections(work, "clip", ["blend"], {})
    tasks, _ = plan_study(Corpus.read(work), params)
    rows = [task_tables(task, run_trials(task, params.train.models, work, params), params.train) for task in tasks]
    methods = as_tables(rows)["methods"]
    for table in method_tables(pd.DataFrame(), methods):
        print(markdown(table))
    for row in methods[methods["measure"] == "kinds"].itertuples():
        print(f"{row.task}: new kinds cost {row.model} {points(row.value)} points.")
    print(*study_recommendations(methods), sep="\n")


if __name__ == "__main__":
    folder, question, *chosen = sys.argv[1:]
    workspace = Workspace.find(Path(folder))
    if question == "text":
        text(workspace)
    else:
        networks(workspace, question, chosen or USUAL_METHODS[question])

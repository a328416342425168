"""`shiftset methods`: a section of params.yaml for each method on one model, and the table of what came out."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from shiftset.benchmark.scoring.claims import AT_CHANCE, is_at_chance
from shiftset.io.errors import ShiftsetError, choose
from shiftset.params import BUILT_IN
from shiftset.params.models import METHODS, HeadSettings, MethodSettings, ModelSettings, method_name
from shiftset.project import settings
from shiftset.project.upgrade import plan_upgrade
from shiftset.report.findings import points
from shiftset.schema.design import read_design
from shiftset.schema.manifests import in_adapt_part, read_manifest
from shiftset.schema.results import read_results
from shiftset.schema.workspace import Workspace


def has_target(work: Workspace) -> bool:
    return bool(in_adapt_part(read_manifest(work.manifests, "da", read_design(work.manifests))).any())


def with_methods(
    work: Workspace, changes: Mapping[str, Any], model: str, methods: list[str], in_study: bool, can_adapt: bool = True
) -> dict[str, Any]:
    """`changes`, and those that add the models. Plain training and the oracle frame every comparison."""
    planned = plan_upgrade(work, changes)
    train = planned.params.train
    model = choose(model, train.sections, "model")
    base = train.sections[model]
    if not isinstance(base, MethodSettings) or base.has_method():
        raise ShiftsetError(f"Methods are compared on a plainly trained classifier or probe, and {model} is not one.")
    added = {f"{model}_{method}": method for method in _methods_to_compare(base, methods, can_adapt)}

    changes = dict(changes)
    document = settings.parse_yaml(planned.params_text) if planned.params_text else settings.read_yaml(work.params)
    typed = {key: value for key, value in (document["train"].get(model) or {}).items() if value is not None}
    for name, method in added.items():
        if _needs_a_section(name, train.sections.get(name), base, method):
            changes[f"train.{name}"] = BUILT_IN.get(model, {}) | typed | {"method": method}
    changes["train.models"] = list(dict.fromkeys([*train.models, model, *added]))
    if in_study:
        changes["study.models"] = list(dict.fromkeys([*planned.params.study_models(), model, *added]))
    return changes


def _methods_to_compare(base: MethodSettings, typed: list[str], can_adapt: bool) -> list[str]:
    """The `typed` ones, or else all that suit the model and the benchmark. The oracle joins any that adapts."""
    try:
        wanted = {method_name(name) for name in typed}
    except ValueError as error:
        raise ShiftsetError(f"--method: {error}") from error
    if wanted == {"plain"}:
        raise ShiftsetError("Plain training is always included. Name another --method to compare with it.")
    if not wanted:
        for name, method in METHODS.items():
            suits_the_model = method.on_probes or not isinstance(base, HeadSettings)
            if suits_the_model and (can_adapt or not method.adapts_with):
                wanted.add(name)
    if any(METHODS[name].adapts_with for name in wanted):
        wanted.add("oracle")
    return [name for name in METHODS if name in wanted and name != "plain"]


def _needs_a_section(name: str, earlier: ModelSettings | None, base: MethodSettings, method: str) -> bool:
    """A section from an earlier comparison stays, with any weight that was set in it, while it still matches `base`."""
    if earlier is None:
        return True
    if earlier.plainly() == base.plainly() and earlier.adapts()[0] in ([], base.adapt_on):
        return False
    if getattr(earlier, "method", None) != method:
        raise ShiftsetError(f"train.{name} is a model of your own, which would be replaced. Rename it.")
    return True


def comparison(work: Workspace) -> str:
    """methods.csv and the study's, as Markdown in percentage points."""
    single, study = (read_results(path) for path in (work.methods, work.study / "methods.csv"))
    shortcut = single["metric"].isin(["worst_group_accuracy", "shortcut_gap"])
    single = single[shortcut] if shortcut.any() else single[single["manifest"] != "ood"]
    single = single.assign(column=single["manifest"] + " " + single["metric"].str.replace("_", " "))
    caption = (
        "On this split. Beside each figure is its paired difference from plain training, with a 95% interval that "
        "covers the choice of test photos, and not the luck of training."
    )
    tables = [f"{caption}\n\n{_markdown(single)}"]
    if len(study):
        study = study[study["measure"].isin(["accuracy_da", "accuracy_ood_da"])]
        columns = study["task"] + " " + study["measure"].str.removeprefix("accuracy_")
        tables.append("Balanced accuracy over the study's splits.\n\n" + _markdown(study.assign(column=columns)))
    return "\n\n".join(tables)


def _markdown(rows: pd.DataFrame) -> str:
    def cell(row: Any) -> str:
        if pd.isna(row.difference):
            return points(row.value)
        sign = "+" if round(100 * row.difference, 1) > 0 else ""
        return f"{points(row.value)} ({sign}{points(row.difference)}: {points(row.low)} to {points(row.high)})"

    cells = rows.assign(cell=[cell(row) for row in rows.itertuples()])
    cells.loc[is_at_chance(cells), "cell"] += f", {AT_CHANCE}"
    table = cells.pivot(index="model", columns="column", values="cell").fillna("")
    table = table.loc[rows["model"].unique(), rows["column"].unique()]
    lines = [["Model", *table.columns], ["---"] * (1 + table.shape[1]), *table.itertuples()]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)

"""`shiftset methods`: a section of params.yaml for each method on one model, and the table of what came out."""

from collections.abc import Mapping
from typing import Any

from shiftset.io.errors import ShiftsetError, choose
from shiftset.params import BUILT_IN
from shiftset.params.models import METHODS, Method, MethodSettings, ModelSettings, Schedule, method_name
from shiftset.project import settings
from shiftset.project.upgrade import plan_upgrade
from shiftset.report.cells import Cell, Table
from shiftset.report.methods import SEEDS, method_tables, recommendations, study_recommendations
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
    compared = _methods_to_compare(base, methods, can_adapt, planned.params.embed.precision)
    added = {f"{model}_{method}": method for method in compared}

    changes = dict(changes)
    if isinstance(base, Schedule):  # one run of a network cannot tell a method from the luck of training
        changes.setdefault("train.seeds", max(train.seeds, SEEDS))
    document = settings.parse_yaml(planned.params_text) if planned.params_text else settings.read_yaml(work.params)
    typed = {key: value for key, value in (document["train"].get(model) or {}).items() if value is not None}
    for name, method in added.items():
        if _needs_a_section(name, train.sections.get(name), base, method):
            changes[f"train.{name}"] = BUILT_IN.get(model, {}) | typed | {"method": method}
    changes["train.models"] = list(dict.fromkeys([*train.models, model, *added]))
    if in_study:
        changes["study.models"] = list(dict.fromkeys([*planned.params.study_models(), model, *added]))
    return changes


def _methods_to_compare(base: MethodSettings, typed: list[str], can_adapt: bool, precision: str) -> list[str]:
    """The `typed` ones, or else all that suit the model and the benchmark. The oracle joins any that adapts."""
    try:
        wanted = {method_name(name) for name in typed}
    except ValueError as error:
        raise ShiftsetError(f"--method: {error}") from error
    if wanted == {"plain"}:
        raise ShiftsetError("Plain training is always included. Name another --method to compare with it.")
    for name in sorted(wanted):
        if refusal := _refusal(base, METHODS[name], precision):
            raise ShiftsetError(f"--method {name}: {refusal}.")
    if not wanted:
        for name, method in METHODS.items():
            if (can_adapt or not method.adapts_with) and not _refusal(base, method, precision):
                wanted.add(name)
    if any(METHODS[name].adapts_with for name in wanted):
        wanted.add("oracle")
    return [name for name in METHODS if name in wanted and name != "plain"]


def _refusal(base: MethodSettings, method: Method, precision: str) -> str:
    """Why this model, with its encoder or backbone, cannot be trained by `method`, or ""."""
    if refusal := base.refusal(method):
        return refusal
    if method.needs == "batch_norm" and isinstance(base, Schedule):
        from shiftset.models.neural import batch_norm_refusal

        return batch_norm_refusal(base)
    for encoder in base.encoders() if method.needs == "text" else []:  # the judge always reads text
        from shiftset.encoders.catalogue import look_up

        if not look_up(encoder, precision).reads_text:
            return f"{method.title} needs an encoder that reads text, and {encoder.name} does not. Use a CLIP's probe"
    return ""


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
    """What the report says of the methods, as Markdown."""
    single, study = (read_results(path) for path in (work.methods, work.study / "methods.csv"))
    tables = [markdown(table) for table in method_tables(single, study)]
    advice = [f"- {sentence}" for sentence in [*recommendations(single), *study_recommendations(study)]]
    return "\n\n".join([*tables, "\n".join(advice)])


def markdown(table: Table) -> str:
    def written(cell: Cell) -> str:
        return f"{cell.text} ({cell.small})" if cell.small else cell.text

    headings = list(table.columns)
    rows = [[written(table.cell(row, heading)) for heading in headings] for row in table.rows]
    lines = [f"| {' | '.join(line)} |" for line in [headings, ["---"] * len(headings), *rows]]
    return "\n".join([f"{table.title}. {table.note}", "", *lines])

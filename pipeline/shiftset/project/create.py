"""`init`: making a workspace, with the first task that suits the source, and saying what was understood."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from shiftset.benchmark.split.inherit import split_settings_of
from shiftset.benchmark.split.preflight import try_split
from shiftset.benchmark.split.task import choose_task
from shiftset.corpus.environments.former import cluster_settings_of
from shiftset.corpus.environments.limits import has_value, is_given
from shiftset.corpus.sources.listing import Listing
from shiftset.corpus.sources.names import recurs
from shiftset.corpus.sources.select import list_source
from shiftset.io.errors import ShiftsetError, some
from shiftset.io.files import write_text
from shiftset.params import Cluster, Params
from shiftset.project import settings
from shiftset.project.git import ignore_listed
from shiftset.project.prepare import prepare
from shiftset.project.upgrade import plan_upgrade
from shiftset.schema.design import Design
from shiftset.schema.earlier import read_extended
from shiftset.schema.taxonomy import UNKNOWN
from shiftset.schema.workspace import Workspace

SHARE = 0.08  # 2,000 of iNaturalist's 24,160 chordates
HEADROOM = 0.9  # the share of photos that cleaning can be counted on to keep
ASKS_FOR_A_TASK = {f"split.{key}" for key in ("task", "target", "negatives", "seen_target", "seen_negatives")}
SUITS = 0.1  # the least share of the photos that each label of the binary task has, in a source that it suits
MULTICLASS = {"split.task": "multiclass"}
NAMED = 8  # names in one line


@dataclass(frozen=True)
class WorkspacePlan:
    params: Params
    params_text: str
    listing: Listing
    notes: list[str]  # what was understood of the source, and what follows from it


def create(folder: Path, source: Path, changes: Mapping[str, Any]) -> list[str]:
    """Make a workspace for `source`, and return what the user should know about it."""
    work = Workspace(folder.resolve())
    for path in (work.pipeline, work.params, work.data):
        if path.exists():
            raise ShiftsetError(f"{path} exists, and init replaces nothing. Choose another folder.")
    plan = plan_workspace(work, source, changes)
    write_text(work.params, plan.params_text)
    write_text(work.pipeline, settings.template("dvc.yaml"))
    plan_upgrade(work, {}).apply()
    prepare(work, plan.params)
    photos = plan.listing.photos
    ignore_listed(work, plan.listing.root, photos["path"].tolist())
    return [f"Made a workspace in {folder} for {photos['included'].sum():,} photos.", *plan.notes]


def plan_workspace(work: Workspace, source: Path, typed: Mapping[str, Any]) -> WorkspacePlan:
    """The `typed` settings, and those that the source calls for. Nothing is written."""
    source = Path(os.path.abspath(source.expanduser()))
    if work.root.is_relative_to(source.resolve()):
        raise ShiftsetError(f"{work.root} is inside the source, which shiftset never writes to. Choose another folder.")
    changes = {"source.path": work.name_of(source), "source.download": None, **typed}
    params = settings.validate(_document(changes))
    for name, typed_folder in params.source.extra_ood.items():  # typed here, like the source
        changes[f"source.extra_ood.{name}"] = os.path.abspath(os.path.expanduser(typed_folder))

    extends = params.split.extends and work.name_of(Path(os.path.abspath(os.path.expanduser(params.split.extends))))
    if earlier := read_extended(work, extends):
        inherited = split_settings_of(earlier.design) | cluster_settings_of(earlier.design)
        changes = inherited | changes | {"split.extends": extends}
        params = settings.validate(_document(changes))

    listing = list_source(source, params.source)
    included = listing.photos[listing.photos["included"]]
    notes = describe_listing(listing, params)
    changes |= listing.settings
    if not listing.taxonomy:
        changes.setdefault("source.include", None)
    if not ASKS_FOR_A_TASK & changes.keys():
        task, why = pick_task(listing, params)
        changes |= task
        notes += why
    if "cluster.size_min" not in changes:
        size, why = _pick_size(included, params.cluster)
        changes |= size
        notes += why

    params = settings.validate(_document(changes))
    try:
        notes += describe_task(try_split(listing.photos, listing.levels, listing.taxonomy, params, earlier), included)
    except ShiftsetError as error:
        if any(key.startswith("split.") for key in typed):
            raise
        notes.append(f"As it is set, `shiftset run` will be refused before any photo is embedded: {error}")
    return WorkspacePlan(params, settings.dump(_document(changes)), listing, notes)


def _pick_size(included: pd.DataFrame, cluster: Cluster) -> tuple[dict[str, Any], list[str]]:
    """A smaller minimum for the environments, if the photos are too few for the usual one, and a note on that."""
    placed = has_value(cluster.features, included).sum() or len(included)  # iNaturalist's JSON is yet to be read
    if is_given(cluster, included) or cluster.size_min * cluster.n_clusters <= placed * HEADROOM:
        return {}, []
    share = round(SHARE * 10 / cluster.n_clusters, 4)
    note = (
        f"The photos are too few for {cluster.n_clusters} environments of {cluster.size_min:,.0f}, "
        f"so cluster.size_min is {share}: the same proportion as on iNaturalist."
    )
    return {"cluster.size_min": share}, [note]


def _document(changes: Mapping[str, Any]) -> Any:
    return settings.change(settings.parse_yaml(settings.template("params.yaml"), comments=True), changes)


def pick_task(listing: Listing, params: Params) -> tuple[dict[str, Any], list[str]]:
    """The settings that differ from the default task's, and a note on why they do."""
    why_not_binary = _why_not_binary(listing, params)
    if not why_not_binary and not (refusal := _refusal(listing, params, {})):
        return {}, []
    candidates = list(_multiclass_tasks(listing, params))
    chosen = next((task for task in candidates if not _refusal(listing, params, task)), None)
    if chosen is None and not _refusal(listing, params, {}):
        return {}, []
    why_not_binary = why_not_binary or f"{params.split.target} against other classes would be refused. {refusal}"
    return chosen or candidates[0], [f"split.task is multiclass. {why_not_binary}"]


def _why_not_binary(listing: Listing, params: Params) -> str:
    if listing.traps:
        return "The photos come from fixed cameras, whose users tell all their animals apart."
    included = listing.photos[listing.photos["included"]]
    try:
        task = choose_task(included, listing.levels, listing.taxonomy, params.split, params.seed)
    except ShiftsetError:
        return f"The source does not have several kinds of {params.split.target}, and other classes beside them."
    labels = included[task.class_rank].map(task.labels)
    if min((labels == label).mean() for label in (0, 1)) < SUITS:
        return f"{params.split.target}, or the classes to tell them from, are under {SUITS:.0%} of the photos."
    return ""


def _multiclass_tasks(listing: Listing, params: Params) -> Iterator[dict[str, Any]]:
    """By the usual level, or for a camera trap by the finest, and then by each coarser one."""
    included = listing.photos[listing.photos["included"]]
    is_named = "class" in listing.levels[1:] and not listing.taxonomy and not params.split.rank
    if is_named and recurs(included["class"], included[listing.levels[0]]):  # the first level is no coarser label
        yield MULTICLASS | {"split.rank": "class"}
    if not listing.traps or params.split.rank:
        yield MULTICLASS
    for level in [] if params.split.rank else reversed(listing.levels):
        if _is_varied(included[level]) or level == listing.levels[0]:
            yield MULTICLASS | {"split.rank": level}


def _is_varied(names: pd.Series) -> bool:
    return names[~names.isin(UNKNOWN)].nunique() > 1


def _refusal(listing: Listing, params: Params, task: dict[str, Any]) -> str:
    """The first line of the error that this task would end in, or ""."""
    split = params.split.model_copy(update={key.removeprefix("split."): value for key, value in task.items()})
    try:
        try_split(listing.photos, listing.levels, listing.taxonomy, params.model_copy(update={"split": split}))
    except ShiftsetError as error:
        return str(error).partition("\n")[0]
    return ""


def describe_listing(listing: Listing, params: Params) -> list[str]:
    included = listing.photos[listing.photos["included"]]
    others = (~listing.photos["included"]).sum()
    levels = (f"{level} ({included[level][~included[level].isin(UNKNOWN)].nunique():,})" for level in listing.levels)
    lines = [*listing.roles, *listing.account(), f"Levels, with how many names each has: {', '.join(levels)}."]
    if is_given(params.cluster, included):
        lines.append(
            f"{included['environment'].nunique():,} environments from the source: {_counted(included['environment'])}."
        )
    elif params.split.extends:
        lines.append("The environments will be those of the benchmark that is extended.")
    else:
        by_appearance = params.cluster.features == "scene" and not listing.taxonomy
        otherwise = ", or up to as many by appearance if the photos are not of nature" if by_appearance else ""
        lines.append(
            f"{params.cluster.n_clusters} environments will be found, by {params.cluster.features}{otherwise}."
        )
    if others:
        lines.append(f"{others:,} more photos are outside {listing.include}, and far_ood.csv is drawn from them.")
    if listing.strays:
        lines.append(f"{len(listing.strays):,} photos cannot be placed and are skipped: {some(listing.strays, 3)}.")
    return lines + listing.notes + ([f"`shiftset run` will stop: {listing.refusal}"] if listing.refusal else [])


def describe_task(design: Design, included: pd.DataFrame) -> list[str]:
    taxa = included[design.class_rank]
    if design.binary:
        target, negatives = (_counted(taxa[taxa.isin(names)]) for names in ([design.target], design.negatives))
        task = f"The task is binary: {target} against {negatives}."
    else:
        counts = _counted(taxa[taxa.isin(design.classes)])
        task = f"The task has {len(design.classes):,} classes, by {design.class_rank}: {counts}."
    kinds = f"Kinds are seen or unseen by {design.kind_rank}."
    if not design.kind_rank:
        kinds = f"There is no level below {design.class_rank}, so no kind can be unseen: ood.csv will be empty."
    return [task, *design.why_not_trained(NAMED), kinds]


def _counted(names: pd.Series) -> str:
    counts = names.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    return some((f"{name} ({count:,})" for name, count in counts.items()), NAMED)

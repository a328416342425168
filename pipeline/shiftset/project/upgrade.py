"""Bringing a workspace's dvc.yaml and params.yaml up to this release.

A workspace keeps the dvc.yaml that it was given in `SHIPPED`. Whatever differs from that is the user's, and is carried
over to the next one. So a release that adds stages or parameters changes the two templates and nothing here.

dvc.yaml and `SHIPPED` must change together, though a kill can come between any two writes. So the next form of each is
first written aside, and one rename of `NEXT_PIPELINE` decides: once that file is gone, `PENDING` counts for `SHIPPED`.
"""

import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shiftset.io.errors import ShiftsetError, some
from shiftset.io.files import atomic, read_json, remove, write_json, write_text
from shiftset.params import BUILT_IN, Params
from shiftset.project import first_release, settings
from shiftset.project.merge import carry_edits, fill
from shiftset.schema.workspace import Workspace

if TYPE_CHECKING:
    from shiftset.project.extending import Keeping

SHIPPED = ".dvc/shipped.yaml"
NEXT_PIPELINE = ".dvc/upgrade.next"
PENDING = ".dvc/upgrade.json"  # the backup's name, and the next `SHIPPED`
NOTES = "notes.txt"  # in the backup: what the upgrade says, for the run that finishes it and for later
NAMED = 40  # keys in one note


@dataclass
class Upgrade:
    work: Workspace
    params: Params
    params_text: str | None  # None leaves the file as it is
    pipeline: str
    notes: list[str]
    outdated: bool
    keeping: "Keeping | None" = None  # of the manifests that are to be extended

    def apply(self) -> list[str]:
        """Write the files, and return the notes. An upgrade that was interrupted is taken up again."""
        work = self.work
        notes = _finish(work)
        if self.keeping:
            notes.append(self.keeping.apply())
        if self.outdated:
            _begin(work, self.pipeline, self.notes)
        if self.params_text is not None:
            write_text(work.params, self.params_text)
        if self.outdated:
            (work.root / NEXT_PIPELINE).replace(work.pipeline)
            return notes + _finish(work)
        if _shipped(work) != (latest := settings.template("dvc.yaml")):
            write_text(work.root / SHIPPED, latest)
        for abandoned in (PENDING, NEXT_PIPELINE):  # the user has since put this release's dvc.yaml in place
            remove(work.root / abandoned)
        return notes + self.notes


def plan_upgrade(work: Workspace, changes: Mapping[str, Any]) -> Upgrade:
    """What `shiftset run` must write before DVC starts. Invalid parameters are refused, and nothing is written yet."""
    pipeline = settings.read_text(work.pipeline)
    text = settings.read_text(work.params)
    outdated = _is_outdated(work)
    notes: list[str] = []
    if first_release.wrote(pipeline):
        document, notes = first_release.convert_params(text, work)
    else:
        document = settings.parse_yaml(text, work.params, comments=True)
    if _names_another_source(document, changes):
        changes = {"source.roles": None, "source.tables": None, **changes}
        notes.append("source.roles and source.tables were those of the earlier source, and are now null.")
    params = settings.validate(settings.change(document, changes))
    keeping = _plan_keeping(work, params.split.extends) if params.split.extends else None
    if keeping:
        settings.change(document, {"split.extends": keeping.extends})
    if added := list(fill(document, _defaults(document, params))):
        notes.append(f"params.yaml gained these, at their defaults: {some(added, NAMED)}.")
    respelled = document["train"]["models"] != params.train.models
    if respelled:  # DVC makes a stage of each item, as it is spelled
        settings.change(document, {"train.models": params.train.models})
    if outdated:
        pipeline, pipeline_notes = _merge_pipeline(work, pipeline)
        notes += pipeline_notes
    new_text = settings.dump(document) if changes or notes or respelled or keeping else None
    return Upgrade(work, settings.validate(document), new_text, pipeline, notes, outdated, keeping)


def _plan_keeping(work: Workspace, extends: str) -> "Keeping | None":
    from shiftset.project.extending import plan_keeping  # every command imports this file, and few need pandas

    return plan_keeping(work, extends)


def _names_another_source(document: Any, changes: Mapping[str, Any]) -> bool:
    """A source that has only moved keeps its name, and with it the roles that `init` wrote."""
    source = document.get("source")
    if "source.path" not in changes or not isinstance(source, Mapping) or source.get("roles") is None:
        return False
    return Path(str(changes["source.path"])).name != Path(str(source.get("path"))).name


def require_current(work: Workspace) -> None:
    if _is_outdated(work):
        raise ShiftsetError(
            f"{work.root} was made by another release of shiftset. Run `shiftset run` once: it upgrades dvc.yaml and "
            "params.yaml, and keeps your settings."
        )


def require_exact_models(work: Workspace, params: Params) -> None:
    """DVC reads params.yaml more strictly than shiftset does, and would find the fault only after deleting outputs."""
    train = settings.read_yaml(work.params).get("train", {})
    if train.get("models") != params.train.models or not set(params.train.models) <= train.keys():
        raise ShiftsetError(
            f"DVC needs train.models spelled as [{', '.join(params.train.models)}], and a section for each. "
            "Run `shiftset run`, which mends params.yaml."
        )


def _shipped(work: Workspace) -> str | None:
    if _pipeline_is_replaced(work):
        return read_json(work.root / PENDING)["shipped"]
    return settings.read_text(work.root / SHIPPED) if (work.root / SHIPPED).exists() else None


def _is_outdated(work: Workspace) -> bool:
    pipeline = settings.read_text(work.pipeline)
    latest = settings.template("dvc.yaml")
    return pipeline != latest and (first_release.wrote(pipeline) or _shipped(work) != latest)


def _defaults(document: Any, params: Params) -> Any:
    """The template, without the models that the user has taken out or made into another kind."""
    defaults = settings.parse_yaml(settings.template("params.yaml"), comments=True)
    for name, built_in in BUILT_IN.items():
        wanted = name in (document.get("train") or {}) or name in params.train.models
        if not wanted or params.train.sections[name].kind != built_in["kind"]:
            defaults["train"].pop(name, None)
    return defaults


def _merge_pipeline(work: Workspace, text: str) -> tuple[str, list[str]]:
    """This release's dvc.yaml with the user's edits, and notes on what became of them."""
    latest = settings.template("dvc.yaml")
    new = settings.parse_yaml(latest, comments=True)
    edited = settings.parse_yaml(text, work.pipeline, comments=True)
    base_text = first_release.pipeline() if first_release.wrote(text) else _shipped(work)
    base = settings.parse_yaml(base_text) if base_text else _own_stages(edited, new)
    if first_release.wrote(text) and "train" in edited["stages"]:  # that list has moved to params.yaml
        edited["stages"]["train"]["foreach"] = base["stages"]["train"]["foreach"]
    notes = _release_notes(base["stages"], new["stages"])

    edits = dict(carry_edits(base, edited, new))
    kept = [key for key, carried in edits.items() if carried]
    lost = [key for key, carried in edits.items() if not carried]
    merged = settings.dump(new, indent_lists=True) if kept else latest
    for comment in re.findall(r"(?:^|\s)(#.*)", text):
        if comment not in merged and comment not in (base_text or ""):
            lost.append(f"the comment {comment!r}")

    if kept:
        notes.append(f"Your own changes to dvc.yaml are kept: {some(kept, NAMED)}.")
    if lost:
        notes.append(f"These changes to dvc.yaml are NOT kept; copy them from the backup: {some(lost, len(lost))}.")
    return merged, notes


def _own_stages(edited: Any, new: Any) -> Any:
    """In place of a lost `SHIPPED`. Edits to shiftset's own stages then pass for an earlier release's form of them."""
    return {"stages": {name: body for name, body in edited.get("stages", {}).items() if name in new["stages"]}}


def _release_notes(before: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    """What this release changes in the stages."""
    notes = []
    if added := [name for name in now if name not in before]:
        notes.append(f"dvc.yaml has new stages: {some(added, NAMED)}.")
    if changed := [name for name, body in before.items() if now.get(name) != body]:
        notes.append(f"dvc.yaml has this release's form of: {some(changed, NAMED)}.")
    return notes


def _begin(work: Workspace, pipeline: str, notes: list[str]) -> None:
    """Write all that comes before the first change to a user's file. A second attempt keeps the first one's backup."""
    if (work.root / PENDING).exists():
        name = read_json(work.root / PENDING)["backup"]
    else:
        name = next(name for number in count(1) if not (work.root / (name := f"before-upgrade-{number}")).exists())
    write_text(work.root / NEXT_PIPELINE, pipeline)
    write_json(work.root / PENDING, {"backup": name, "shipped": settings.template("dvc.yaml")})

    backup = work.root / name
    if not backup.exists():
        _back_up(work, backup)
    with atomic(backup / "dvc.yaml.bak") as aside:  # at each attempt, since the user may have edited it in between
        shutil.copyfile(work.pipeline, aside)
    write_text(backup / NOTES, "".join(f"{note}\n" for note in dict.fromkeys([*_notes_in(backup), *notes])))


def _finish(work: Workspace) -> list[str]:
    """Complete an upgrade that has replaced dvc.yaml, if there is one, and return its notes."""
    if not _pipeline_is_replaced(work):
        return []
    pending = read_json(work.root / PENDING)
    notes = _notes_in(work.root / pending["backup"])
    write_text(work.root / SHIPPED, pending["shipped"])
    remove(work.root / PENDING)
    return [f"Upgraded this workspace. Its earlier settings and manifests are in {pending['backup']}.", *notes]


def _pipeline_is_replaced(work: Workspace) -> bool:
    return (work.root / PENDING).exists() and not (work.root / NEXT_PIPELINE).exists()


def _notes_in(backup: Path) -> list[str]:
    return settings.read_text(backup / NOTES).splitlines() if (backup / NOTES).exists() else []


def _back_up(work: Workspace, folder: Path) -> None:
    """Copy to a new folder what the upgrade and the run after it replace. DVC would take a dvc.yaml for a pipeline."""
    with atomic(folder) as aside:
        aside.mkdir()
        for file in filter(Path.exists, (work.pipeline, work.params, work.root / "dvc.lock")):
            shutil.copyfile(file, aside / f"{file.name}.bak")
        if work.manifests.is_dir():
            shutil.copytree(work.manifests, aside / "manifests")

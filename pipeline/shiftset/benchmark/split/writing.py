"""A deal as a benchmark: the manifests' rows, the design that describes them, and the datasheet."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from shiftset.benchmark.split.choose import count_sides
from shiftset.benchmark.split.deal import Deal
from shiftset.benchmark.split.kinds import trained_photos
from shiftset.benchmark.split.pool import NO_KIND, REASONS, Place, Pool
from shiftset.encoders.spec import Spec
from shiftset.io.files import write_text
from shiftset.io.tables import markdown_text, read_table
from shiftset.schema.corpus import count_corrections
from shiftset.schema.design import BY_SOURCE, NO_LABEL, Design
from shiftset.schema.manifests import MANIFESTS, sealed, write_manifests
from shiftset.schema.records import Clustering, Scanned
from shiftset.schema.workspace import Workspace

TOO_FEW_TO_TRAIN = "the training environments have too few of their photos"
NO_PINNED_KIND = "split.seen_negatives names no kind of theirs"


@dataclass(frozen=True)
class Manifests:
    design: Design
    rows: pd.DataFrame  # the manifests' columns and `manifest`, indexed by the photo's row in the corpus

    def write(self, folder: Path, facts: "Provenance") -> None:
        grouped_by = BY_SOURCE if facts.clustering.given else facts.clustering.features
        design = sealed(replace(self.design, grouped_by=grouped_by), self.rows)
        write_manifests(folder, self.rows, design)
        write_text(folder / "DATASHEET.md", render_datasheet(design, self.rows, facts))


def as_benchmark(pool: Pool, dealt: Deal, terms: str, pins: dict[int, np.ndarray] | None = None) -> Manifests:
    design = _design(pool, dealt, terms, pins or {})
    return Manifests(design, rows_of(pool, dealt, design, pool.kept & (dealt.place <= Place.FAR_OOD)))


def rows_of(pool: Pool, dealt: Deal, design: Design, chosen: np.ndarray) -> pd.DataFrame:
    """The chosen photos as rows of the manifests that they were dealt to."""
    corpus = pool.corpus
    place = dealt.place[chosen]
    label_of_kind = pool.kinds["taxon"].map(design.labels).fillna(NO_LABEL).to_numpy(int)
    labelled = (place <= Place.OOD_DA) & (pool.kind[chosen] != NO_KIND)
    away = (place == Place.DA) | (place == Place.OOD_DA)
    names = pd.array([*corpus.environments["name"], ""], dtype="str")  # −1, for no environment, indexes the last
    return corpus.photos[chosen].assign(
        manifest=pd.array(list(MANIFESTS), dtype="str").take(place),
        label=np.where(labelled, label_of_kind[pool.kind[chosen]], design.stranger_label),
        environment_name=names.take(pool.environment[chosen]),
        borrowed=dealt.borrowed[chosen],
        part=pd.array(["", "test", "adapt"], dtype="str").take(np.where(away, 1 + dealt.adapt[chosen], 0)),
        group=corpus.group_names[corpus.groups[chosen]],
    )


def _design(pool: Pool, dealt: Deal, terms: str, pins: dict[int, np.ndarray]) -> Design:
    task, plan = pool.task, dealt.plan
    seen = pool.kinds.assign(trained=trained_photos(pool, dealt))[plan.seen]
    seen_kinds = (
        seen.sort_values("trained", ascending=False, kind="stable").groupby("taxon")["name"].agg(list).to_dict()
    )
    dropped = [taxon for taxon in task.labels if taxon not in seen_kinds]
    classes = task.classes
    labels = {taxon: label for taxon, label in task.labels.items() if taxon in seen_kinds or plan.untrained is None}
    if not task.binary:  # a class that could not be trained gives up its number
        classes = list(labels)
        labels = {name: label for label, name in enumerate(classes)}
    why_dropped = NO_PINNED_KIND if 0 in pins else TOO_FEW_TO_TRAIN
    not_trained = {task.why_held_out: task.held_out, why_dropped: dropped}
    if shortcut := plan.shortcut:
        shortcut = replace(shortcut, usual_side={name: shortcut.usual_side[name] for name in classes})
    left_out = np.bincount(dealt.place[pool.kept], minlength=len(Place))
    return Design(
        task=task.name,
        classes=classes,
        labels=labels,
        levels=pool.corpus.levels,
        class_rank=task.class_rank,
        kind_rank=task.kind_rank,
        seen_kinds={taxon: seen_kinds.get(taxon, []) for taxon in labels},
        held_out=sorted(task.held_out + dropped) if plan.untrained == Place.NEAR_OOD else task.held_out,
        not_trained={reason: taxa for reason, taxa in not_trained.items() if taxa},
        train_environments=plan.environments,
        sides=count_sides(pool, pins).to_dict("records"),
        left_out={reason: int(left_out[place]) for place, reason in REASONS.items() if left_out[place]},
        terms=terms,
        shortcut=shortcut,
    )


@dataclass(frozen=True)
class Provenance:
    """What the datasheet says about the corpus."""

    source: Scanned
    clustering: Clustering
    judge: str
    removed: dict[str, int]  # photos, by reason
    seed: int
    study_split: int | None = None
    corrected: dict[str, int] | None = None  # kept photos, by what the review corrected

    @classmethod
    def read(cls, work: Workspace, seed: int) -> "Provenance":
        removed = read_table(work.removed)["reason"].value_counts().to_dict()
        judge = Spec.read(work.encoder).model
        clustering = Clustering.read(work.clustering)
        return cls(work.scanned(), clustering, judge, removed, seed, corrected=count_corrections(work))


def render_datasheet(design: Design, rows: pd.DataFrame, facts: Provenance) -> str:
    loader = FileSystemLoader(Path(__file__).with_name("templates"))
    jinja = Environment(loader=loader, trim_blocks=True, keep_trailing_newline=True, undefined=StrictUndefined)
    jinja.filters["md"] = markdown_text
    manifests = {name: rows[rows["manifest"] == name] for name in MANIFESTS}
    return jinja.get_template("DATASHEET.md.j2").render(
        vars(facts), design=design, manifests=manifests, meanings=MANIFESTS
    )

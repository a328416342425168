"""evaluate: run every detector on every model's stored outputs, and score them."""

import numpy as np
import pandas as pd

from shiftset.benchmark.scoring.predictions import Predictions, stack_seeds
from shiftset.benchmark.scoring.results import score_models
from shiftset.encoders.embedder import Embedder
from shiftset.encoders.spec import Spec
from shiftset.evaluate.detectors import fit_temperature, run_detectors
from shiftset.evaluate.label_curve import CURVE_COLUMNS, label_curve
from shiftset.evaluate.methods import with_seeds, zero_shot_baselines
from shiftset.evaluate.recommend import USUAL_MODELS
from shiftset.evaluate.summary import add_card_columns, headline_metrics, method_table, per_photo, summary
from shiftset.io.console import progress, warn
from shiftset.io.errors import some
from shiftset.io.files import write_json
from shiftset.models.linear import by_label
from shiftset.models.prompts import THINGS, describe, kind_prompts
from shiftset.models.stored import PHOTOS, Card, Reference, load_arrays
from shiftset.params import Params
from shiftset.schema.design import Design, read_design
from shiftset.schema.features import Features
from shiftset.schema.manifests import MANIFESTS, manifest_hashes, read_manifests, read_restored, sealed
from shiftset.schema.records import Evaluation
from shiftset.schema.results import write_results
from shiftset.schema.workspace import Workspace

FAMILIAR = 0.1  # the share of an extra set that may look like training classes before that is pointed out


def run(work: Workspace, out: Workspace, params: Params) -> str:
    design = read_design(work.manifests)
    cards = [Card.load(work.models / name) for name in params.train.models]
    listed = pd.read_parquet(work.outputs / cards[0].name / PHOTOS)
    manifests = read_manifests(work.manifests, design)
    design = sealed(design, manifests)  # manifests that were edited by hand are another benchmark
    described = pd.concat([manifests, read_restored(work.restored, design, manifests)])
    rows = listed.merge(described, how="left", on=["path", "manifest"])

    models = read_predictions(work, cards)
    hashes = manifest_hashes(work.manifests)
    baselines = params.train.baselines(params.train.models)
    for probe, zero_shot in zero_shot_baselines(work, cards, params.train).items():
        models.append(zero_shot)
        baselines[zero_shot.name] = probe
    settings = params.evaluate
    scores = score_models(rows, design, models, hashes, settings.draws, settings.keep, list(baselines.items()))
    add_card_columns(scores, cards)
    notes = _familiar_sets(work, params, design, rows)
    if alone := [card.name for card in cards if card.has_method and card.name not in baselines]:
        notes.append(f"No model is the plain training of {some(alone)}. `shiftset methods` sets up a comparison.")
    for note in notes:
        warn(note)

    write_results(out.classification, scores.classification)
    write_results(out.detection, scores.detection)
    write_results(out.slices, scores.slices)
    write_results(out.label_curve, _label_curve(work, params, rows))
    write_results(out.groups, scores.groups)
    write_results(out.methods, with_seeds(method_table(scores, baselines), rows, design, models, params.train))
    per_photo(listed, models, design).to_parquet(out.scores)
    write_json(out.metrics, headline_metrics(scores))
    Evaluation(
        benchmark_id=design.id,
        models=params.train.models,
        temperatures={card.name: temperature_of(work, card) for card in cards},
        warnings=notes,
        manifest_sha256=hashes,
    ).write(out.evaluation)
    return summary(scores, design.id)


def _label_curve(work: Workspace, params: Params, rows: pd.DataFrame) -> pd.DataFrame:
    """On the features of the usual probe, or else of the first. One with a method may not be run on the adapt part."""
    probes = [name for name in params.train.probes() if not params.train.sections[name].has_method()]
    for model in (name for name in (*USUAL_MODELS, *probes) if name in probes):
        return label_curve(model, rows, load_arrays(work.outputs / model, "outputs", 0)["features"])
    return pd.DataFrame(columns=CURVE_COLUMNS)


def _familiar_sets(work: Workspace, params: Params, design: Design, rows: pd.DataFrame) -> list[str]:
    extra = pd.read_parquet(work.extra_photos).rename(columns={"set": "manifest"}).reset_index(names="row")
    extra = extra.merge(rows.loc[~rows["manifest"].isin(list(MANIFESTS)), ["manifest", "path"]])
    if extra.empty:
        return []
    embeddings = Features(work.extra_features)["embedding"][extra["row"]]
    judge = Embedder.as_recorded(Spec.read(work.encoder), params.embed)
    return familiar_sets(extra, embeddings, rows[rows["manifest"] == "train"], design, judge)


def read_predictions(work: Workspace, cards: list[Card]) -> list[Predictions]:
    """A model that classifies nothing has its rejections judged on the first classifier's answers."""
    models = []
    with progress("Running detectors", len(cards)) as advance:
        for card in cards:
            models.append(_predictions(work, card))
            advance(1)
    first_answers = next((model.predicted[:1] for model in models if model.predicted is not None), None)
    for model in models:
        model.guarded = first_answers
    return models


def temperature_of(work: Workspace, card: Card) -> float | None:
    """That of the first seed, for the report, if the model has logits."""
    reference = Reference.load(work.models / card.name, 0)
    return round(fit_temperature(reference), 4) if "logits" in reference.val else None


def _predictions(work: Workspace, card: Card) -> Predictions:
    seeds = []
    for seed in card.seeds:
        outputs = load_arrays(work.outputs / card.name, "outputs", seed)
        scores = run_detectors(Reference.load(work.models / card.name, seed), outputs)
        seeds.append((by_label(outputs, card.labels, len(card.label_names)), scores))
    return stack_seeds(card.name, seeds)


def familiar_sets(
    extra: pd.DataFrame, embeddings: np.ndarray, train: pd.DataFrame, design: Design, judge: Embedder
) -> list[str]:
    """`extra` has the `manifest` and `path` of each row of the judge's `embeddings`."""
    own = kind_prompts(train, design.class_rank, design.kind_rank) + kind_prompts(train, design.class_rank, "")
    closest = (embeddings @ judge.text(own + [describe(thing) for thing in THINGS]).T).argmax(axis=1)
    notes = []
    for name, rows in extra.assign(familiar=closest < len(own)).groupby("manifest"):
        if (share := rows["familiar"].mean()) > FAMILIAR:
            folders = rows["familiar"].groupby(rows["path"].str.rpartition("/")[0]).mean().drop("", errors="ignore")
            where = f", mainly in {', '.join(folders.index[folders > 0.5][:8])}" if (folders > 0.5).any() else ""
            notes.append(
                f"{share:.0%} of the OOD set {name} looks like the training classes to CLIP{where}. "
                "Those photos are not foreign, so its scores understate the detectors."
            )
    return notes

"""evaluate: run every detector on every model's stored outputs, and score them."""

import pandas as pd

from shiftset.core.console import progress, warn
from shiftset.core.design import Design, read_design
from shiftset.core.errors import some
from shiftset.core.features import Features
from shiftset.core.files import read_json, write_json
from shiftset.core.identity import sealed
from shiftset.core.manifests import MANIFESTS, manifest_hashes, read_manifests, read_restored
from shiftset.core.params import Params
from shiftset.core.workspace import Workspace
from shiftset.embed.service import Embedder
from shiftset.evaluate.comparison import method_table
from shiftset.evaluate.detectors import fit_temperature, run_detectors
from shiftset.evaluate.familiar import familiar_sets
from shiftset.evaluate.summary import headline_metrics, per_photo, summary
from shiftset.models.linear import by_label
from shiftset.models.stored import PHOTOS, Card, Reference, load_arrays
from shiftset.scoring.predictions import Predictions, stack_seeds
from shiftset.scoring.results import score_models, write_results


def run(work: Workspace, out: Workspace, params: Params) -> str:
    design, cards = read_design(work.manifests), [Card.load(work.models / name) for name in params.train.models]
    listed, manifests = pd.read_parquet(work.outputs / cards[0].name / PHOTOS), read_manifests(work.manifests, design)
    design = sealed(design, manifests)  # manifests that were edited by hand are another benchmark
    described = pd.concat([manifests, read_restored(work.restored, design, manifests)])
    rows = listed.merge(described, how="left", on=["path", "manifest"])

    models, temperatures = [], {}
    with progress("Running detectors", len(cards)) as advance:
        for card in cards:
            models.append(_predictions(work, card))
            reference = Reference.load(work.models / card.name, 0)
            temperatures[card.name] = round(fit_temperature(reference), 4) if "logits" in reference.val else None
            advance(1)
    first_answers = next((model.predicted[:1] for model in models if model.predicted is not None), None)
    for model in models:  # one that classifies nothing has its rejections judged on the first classifier's answers
        model.guarded = first_answers

    hashes = manifest_hashes(work.manifests)
    baselines, settings = params.train.baselines(params.train.models), params.evaluate
    scores = score_models(rows, design, models, hashes, settings.draws, settings.keep, list(baselines.items()))
    for column in ("method", "chosen_by"):
        scores.classification[column] = scores.classification["model"].map({c.name: getattr(c, column) for c in cards})
    classic = {(card.name, detector) for card in cards for detector in card.classic_detectors}
    pairs = zip(scores.detection["model"], scores.detection["detector"])
    scores.detection.insert(4, "in_paper", [int(pair in classic) for pair in pairs])
    notes = _familiar_sets(work, params, design, rows)
    if alone := [card.name for card in cards if card.method != "plain" and card.name not in baselines]:
        notes.append(f"No model is the plain training of {some(alone)}. `shiftset methods` sets up a comparison.")
    for note in notes:
        warn(note)

    write_results(out.classification, scores.classification)
    write_results(out.detection, scores.detection)
    write_results(out.groups, scores.groups)
    write_results(out.methods, method_table(scores, baselines))
    per_photo(listed, models, design).to_parquet(out.scores)
    write_json(out.metrics, headline_metrics(scores))
    facts = {
        "benchmark_id": design.id,
        "models": params.train.models,
        "temperatures": temperatures,
        "warnings": notes,
        "manifest_sha256": hashes,
    }
    write_json(out.evaluation, facts)
    return summary(scores, design.id)


def _predictions(work: Workspace, card: Card) -> Predictions:
    seeds = []
    for seed in card.seeds:
        outputs = load_arrays(work.outputs / card.name, "outputs", seed)
        scores = run_detectors(Reference.load(work.models / card.name, seed), outputs)
        seeds.append((by_label(outputs, card.labels, len(card.label_names)), scores))
    return stack_seeds(card.name, seeds)


def _familiar_sets(work: Workspace, params: Params, design: Design, rows: pd.DataFrame) -> list[str]:
    extra = pd.read_parquet(work.extra_photos).rename(columns={"set": "manifest"}).reset_index(names="row")
    extra = extra.merge(rows.loc[~rows["manifest"].isin(list(MANIFESTS)), ["manifest", "path"]])
    if extra.empty:
        return []
    embeddings = Features(work.extra_features)["embedding"][extra["row"]]
    judge = Embedder.as_recorded(read_json(work.encoder), params.embed)
    return familiar_sets(extra, embeddings, rows[rows["manifest"] == "train"], design, judge)

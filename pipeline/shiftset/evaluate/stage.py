"""evaluate: run every detector on every model's stored outputs, and score them."""

import pandas as pd

from shiftset.core.console import warn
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
from shiftset.evaluate.familiar import familiar_sets
from shiftset.evaluate.stored_outputs import read_predictions, temperature_of
from shiftset.evaluate.summary import add_card_columns, headline_metrics, per_photo, summary
from shiftset.models.stored import PHOTOS, Card
from shiftset.scoring.files import write_results
from shiftset.scoring.results import score_models


def run(work: Workspace, out: Workspace, params: Params) -> str:
    design, cards = read_design(work.manifests), [Card.load(work.models / name) for name in params.train.models]
    listed, manifests = pd.read_parquet(work.outputs / cards[0].name / PHOTOS), read_manifests(work.manifests, design)
    design = sealed(design, manifests)  # manifests that were edited by hand are another benchmark
    described = pd.concat([manifests, read_restored(work.restored, design, manifests)])
    rows = listed.merge(described, how="left", on=["path", "manifest"])

    models = read_predictions(work, cards)
    hashes = manifest_hashes(work.manifests)
    baselines, settings = params.train.baselines(params.train.models), params.evaluate
    scores = score_models(rows, design, models, hashes, settings.draws, settings.keep, list(baselines.items()))
    add_card_columns(scores, cards)
    notes = _familiar_sets(work, params, design, rows)
    if alone := [card.name for card in cards if card.has_method and card.name not in baselines]:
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
        "temperatures": {card.name: temperature_of(work, card) for card in cards},
        "warnings": notes,
        "manifest_sha256": hashes,
    }
    write_json(out.evaluation, facts)
    return summary(scores, design.id)


def _familiar_sets(work: Workspace, params: Params, design: Design, rows: pd.DataFrame) -> list[str]:
    extra = pd.read_parquet(work.extra_photos).rename(columns={"set": "manifest"}).reset_index(names="row")
    extra = extra.merge(rows.loc[~rows["manifest"].isin(list(MANIFESTS)), ["manifest", "path"]])
    if extra.empty:
        return []
    embeddings = Features(work.extra_features)["embedding"][extra["row"]]
    judge = Embedder.as_recorded(read_json(work.encoder), params.embed)
    return familiar_sets(extra, embeddings, rows[rows["manifest"] == "train"], design, judge)

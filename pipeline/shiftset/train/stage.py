"""train: fit one model on train.csv, choose it on val.csv, and record its outputs for every photo."""

from pathlib import Path
from typing import Any

import numpy as np

from shiftset.core.features import Arrays
from shiftset.core.files import read_json
from shiftset.core.params import Params
from shiftset.core.workspace import Workspace
from shiftset.embed.service import Embedder
from shiftset.train.inputs import Inputs
from shiftset.train.probe import THINGS, describe, fit_probe, probe_outputs
from shiftset.train.stored import PHOTOS, Card, Reference, save_arrays

EXAMPLES = 4  # reconstructions of each manifest, for the report


def run(work: Workspace, out: Workspace, params: Params, name: str) -> str:
    inputs, settings = Inputs(work, params.train.head), getattr(params.train, name).model_dump()
    model, outputs = out.models / name, out.outputs / name
    if name == "clip":
        settings["encoder"] = read_json(work.encoder)
        losses = [_train_probe(inputs, params, settings, model, outputs)]
        chosen = f"strength {settings['strengths'][np.argmin(losses[0])]:g}"
    else:
        losses = [_train_network(work, inputs, params, name, n, model, outputs) for n in range(params.train.seeds)]
        chosen = f"epoch {', '.join(str(np.argmin(each) + 1) for each in losses)} of {settings['epochs']}"
    Card(name, settings, inputs.classes, inputs.labels, losses).save(model)
    inputs.rows[["path", "manifest"]].to_parquet(outputs / PHOTOS)
    recipe = " on the paper's schedule" if params.train.recipe and name != "clip" else ""
    return f"trained on {len(inputs.of('train')):,} photos{recipe}; chose {chosen}, val loss {min(losses[0]):.3f}."


def _train_network(
    work: Workspace, inputs: Inputs, params: Params, name: str, number: int, model: Path, outputs: Path
) -> list[float]:
    from shiftset.train import neural
    from shiftset.train.networks import Vae

    schedule, rows = getattr(params.train, name), inputs.rows
    network, losses = neural.train(inputs, schedule, params, number, work.scratch / "checkpoints" / name)
    results = neural.predict(network, len(rows), schedule.size, lambda part: inputs.pixels(rows[part], schedule.size))
    save_arrays(model, "weights", number, neural.weights_of(network))
    if isinstance(network, Vae):
        examples = rows.sort_values("sha256").groupby("manifest").head(EXAMPLES).sort_index()
        pixels = inputs.pixels(examples, schedule.size)
        pairs = {"rows": examples.index.to_numpy(), "pixels": pixels, "rebuilt": neural.reconstruct(network, pixels)}
        save_arrays(outputs, "reconstructions", number, pairs)
    _save(inputs, results, {} if isinstance(network, Vae) else neural.weights_of(network.head), number, model, outputs)
    return losses


def _train_probe(inputs: Inputs, params: Params, settings: dict[str, Any], model: Path, outputs: Path) -> list[float]:
    embeddings, train, val = inputs.stored("embedding", inputs.rows), inputs.of("train"), inputs.of("val")
    val = val[val["classes"] >= 0]
    fitting, choosing = ((embeddings[rows.index], rows["classes"].to_numpy()) for rows in (train, val))
    head, losses = fit_probe(*fitting, *choosing, settings["strengths"])

    embedder = Embedder.as_recorded(settings["encoder"], params.embed)
    groups = sorted({group for _, group in inputs.seen})
    own = [describe(*taxa) for taxa in inputs.seen] + [describe(group) for group in groups]
    text = embedder.text(own + [describe(thing) for thing in THINGS])
    familiar = (embeddings @ text.T).argmax(axis=1) < len(own)
    save_arrays(outputs, "resemblance", 0, {"familiar": familiar})
    _save(inputs, probe_outputs(head, embeddings), head | {"text": text[: len(inputs.seen)]}, 0, model, outputs)
    return losses


def _save(inputs: Inputs, results: Arrays, head: Arrays, number: int, model: Path, outputs: Path) -> None:
    train, val = (
        {name: values[rows.index] for name, values in results.items()} | {"classes": rows["classes"].to_numpy()}
        for rows in (inputs.of("train"), inputs.of("val"))
    )
    Reference(train, val, head).save(model, number)
    save_arrays(outputs, "outputs", number, results)

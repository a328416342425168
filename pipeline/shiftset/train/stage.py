"""train: fit one model on train.csv, choose it on val.csv, and record its outputs for every photo."""

import numpy as np

from shiftset.core.design import read_design
from shiftset.core.kinds import model_class
from shiftset.core.params import Params
from shiftset.core.seeds import derive
from shiftset.core.workspace import Workspace
from shiftset.models.contract import Context
from shiftset.models.for_filter import sample_tests, units_of
from shiftset.models.photos import StoredPhotos, stored_records
from shiftset.models.stored import PHOTOS, save_arrays, save_parts
from shiftset.models.training import train_and_predict
from shiftset.train.card import card_of
from shiftset.train.inputs import list_inputs

EXAMPLES = 4  # reconstructions of each manifest, for the report


def run(work: Workspace, out: Workspace, params: Params, name: str) -> str:
    settings, design = params.train.sections[name], read_design(work.manifests)
    rows, records = list_inputs(work, design), stored_records(work, settings.encoders())
    photos = StoredPhotos(rows, work, records)
    context = Context(params.embed, work.root, work.scratch / "checkpoints" / name, records, design)
    kind, folder, outputs = model_class(settings.kind), out.models / name, out.outputs / name

    losses = []
    for number in range(params.train.seeds if kind.random else 1):
        model = kind(settings, context)
        trained = train_and_predict(model, photos, design, params.train.head, derive(params.seed, "train", number))
        losses.append(trained.losses)
        state = model.save(folder, number)
        trained.reference.save(folder, number)
        save_arrays(outputs, "outputs", number, trained.results)
        if number == 0:
            save_parts(folder, "units", number, units_of(rows, design))
            save_parts(folder, "samples", number, sample_tests(rows, trained.results))
            shown = rows[~rows["restored"]].sort_values("sha256").groupby("manifest").head(EXAMPLES).index.sort_values()
            if pictures := model.reconstruct(photos.take(shown.to_numpy())):
                save_arrays(outputs, "reconstructions", number, pictures | {"rows": shown.to_numpy()})

    card_of(name, model, trained, state, losses, design, rows).save(folder)
    rows[["path", "manifest", "restored"]].to_parquet(outputs / PHOTOS)
    if not losses[0]:
        return f"{model.describe()}."
    return (
        f"{model.describe()}, trained on {len(trained.reference.train['classes']):,} photos. Candidate "
        f"{np.argmin(losses[0]) + 1} of {len(losses[0])} has the least loss on val.csv, {min(losses[0]):.3f}."
    )

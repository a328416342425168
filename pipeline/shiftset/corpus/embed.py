"""embed: fill the judge's feature store, and embed the phrases that clean and cluster compare photos with."""

import pandas as pd
from safetensors.numpy import save

from shiftset.corpus.environments.limits import is_given, minimum_size
from shiftset.corpus.stores import fill_store
from shiftset.encoders.embedder import Embedder
from shiftset.io.errors import ShiftsetError, some
from shiftset.params import Params
from shiftset.schema.features import Features
from shiftset.schema.workspace import Workspace

TOLERATED = 10  # unreadable files that never stop a run, however small the source


def run(work: Workspace, out: Workspace, params: Params) -> str:
    photos = work.read_photos()
    if not is_given(params.cluster, photos):
        distinct = photos["sha256"][photos["included"]].nunique()
        minimum_size(params.cluster, distinct - int(distinct * params.clean.unclear_fraction))
    check_readable(photos, photos["sha256"].eq("").map({True: "cannot be opened", False: ""}), params)

    for encoder in params.encoders():  # they embed later, but a mistyped name is refused now
        Embedder(params.embed, encoder)
    judge = Embedder(params.embed)
    scenes = judge.scenes()
    prompts = judge.prompts()
    paths, problems = fill_store(work, out.store(None), judge)
    scenes.to_parquet(out.scenes)
    out.prompts.write_bytes(save(prompts))
    reasons = Features(out.features).problems()
    check_readable(photos, reasons, params)

    cached = len(paths.keys() - problems.keys()) - judge.computed
    return f"{judge.computed:,} photos embedded, {cached:,} from the cache, {(reasons != '').sum():,} unreadable."


def check_readable(photos: pd.DataFrame, reasons: pd.Series, params: Params) -> None:
    """`reasons` says why each of `photos` cannot be read, or is ""."""
    failed = reasons != ""
    if failed.all() or failed.sum() > max(TOLERATED, params.embed.max_unreadable * len(photos)):
        raise ShiftsetError(
            f"{failed.sum():,} of {len(photos):,} photos cannot be read, which looks like a lost disk or wrong paths: "
            f"{some(photos['path'][failed] + ' (' + reasons[failed] + ')', 3)}. "
            "Mend the source, or raise embed.max_unreadable to go on without them."
        )

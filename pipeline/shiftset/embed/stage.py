"""embed: fill the feature stores, and embed the phrases that clean and cluster compare photos with."""

import pandas as pd
from safetensors.numpy import save

from shiftset.core.errors import ShiftsetError, some
from shiftset.core.features import Arrays, FeatureWriter
from shiftset.core.files import read_json, write_json
from shiftset.core.limits import minimum_size
from shiftset.core.params import Params
from shiftset.core.workspace import Workspace
from shiftset.embed.service import Embedder

TOLERATED = 10  # unreadable files that never stop a run, however small the source


def run(work: Workspace, out: Workspace, params: Params) -> str:
    photos, extra, source = pd.read_parquet(work.photos), pd.read_parquet(work.extra_photos), read_json(work.source)
    if "environment" not in photos:
        distinct = photos["sha256"][photos["included"]].nunique()
        minimum_size(params.cluster, distinct - int(distinct * params.clean.unclear_fraction))
    _check_readable(photos, photos["sha256"].eq("").map({True: "cannot be opened", False: ""}), params)

    folders = {name: str(work.locate(folder)) for name, folder in read_json(work.extra_folders).items()}
    paths = dict(zip(photos["sha256"], f"{work.locate(source['root'])}/" + photos["path"]))
    paths |= {digest: f"{folders[name]}/{path}" for name, path, digest in extra.itertuples(index=False)}
    writers = FeatureWriter(out.features, photos["sha256"]), FeatureWriter(out.extra_features, extra["sha256"])

    def receive(hashes: list[str], arrays: Arrays) -> None:
        for writer in writers:
            writer.add(hashes, arrays)

    embedder = Embedder(params.embed)
    embedder.scenes().to_parquet(out.scenes)
    out.prompts.write_bytes(save(embedder.prompts()))
    problems = embedder.photos(paths, receive)
    reasons, _ = (writer.finish(problems) for writer in writers)
    _check_readable(photos, reasons, params)
    write_json(out.encoder, embedder.record())
    cached = len(paths.keys() - problems.keys()) - embedder.computed
    return f"{embedder.computed:,} photos embedded, {cached:,} from the cache, {(reasons != '').sum():,} unreadable."


def _check_readable(photos: pd.DataFrame, reasons: pd.Series, params: Params) -> None:
    failed = reasons != ""
    if failed.all() or failed.sum() > max(TOLERATED, params.embed.max_unreadable * len(photos)):
        raise ShiftsetError(
            f"{failed.sum():,} of {len(photos):,} photos cannot be read, which looks like a lost disk or wrong paths: "
            f"{some(photos['path'][failed] + ' (' + reasons[failed] + ')', 3)}. "
            "Mend the source, or raise embed.max_unreadable to go on without them."
        )

"""embed: fill the feature stores, and embed the phrases that clean and cluster compare photos with."""

import pandas as pd
from safetensors.numpy import save

from shiftset.corpus.environments.limits import is_given, minimum_size
from shiftset.encoders.embedder import Embedder, embed_together
from shiftset.io.errors import ShiftsetError, some
from shiftset.params import Params
from shiftset.schema.features import Features, StoreWriter, extra_files, source_files, view_hashes, with_boxes
from shiftset.schema.workspace import Workspace

TOLERATED = 10  # unreadable files that never stop a run, however small the source


def run(work: Workspace, out: Workspace, params: Params) -> str:
    photos = work.read_photos()
    extra = pd.read_parquet(work.extra_photos)
    if not is_given(params.cluster, photos):
        distinct = photos["sha256"][photos["included"]].nunique()
        minimum_size(params.cluster, distinct - int(distinct * params.clean.unclear_fraction))
    check_readable(photos, photos["sha256"].eq("").map({True: "cannot be opened", False: ""}), params)

    hashes = view_hashes(photos)
    extra_hashes = view_hashes(extra)
    paths = dict(zip(hashes, with_boxes(source_files(work.source_root(), photos), photos)))
    paths |= dict(zip(extra_hashes, with_boxes(extra_files(work, extra), extra)))

    encoders = [None, *dict.fromkeys(params.encoders())]  # None is the judge
    embedders = [Embedder(params.embed, encoder) for encoder in encoders]
    stores = [StoreWriter(out.store(encoder), hashes, extra_hashes) for encoder in encoders]
    judge = embedders[0]
    judge.scenes().to_parquet(out.scenes)
    out.prompts.write_bytes(save(judge.prompts()))
    problems = embed_together(embedders, paths, [store.add for store in stores])
    for embedder, store in zip(embedders, stores):
        store.finish(problems, embedder.spec.record())
    reasons = Features(out.features).problems()
    check_readable(photos, reasons, params)

    readable = len(paths.keys() - problems.keys())
    judged, *further = (
        f"{one.computed:,} photos embedded, {readable - one.computed:,} from the cache" for one in embedders
    )
    others = [f"{embedder.spec.model}: {counts}." for embedder, counts in zip(embedders[1:], further)]
    return " ".join([f"{judged}, {(reasons != '').sum():,} unreadable.", *others])


def check_readable(photos: pd.DataFrame, reasons: pd.Series, params: Params) -> None:
    """`reasons` says why each of `photos` cannot be read, or is ""."""
    failed = reasons != ""
    if failed.all() or failed.sum() > max(TOLERATED, params.embed.max_unreadable * len(photos)):
        raise ShiftsetError(
            f"{failed.sum():,} of {len(photos):,} photos cannot be read, which looks like a lost disk or wrong paths: "
            f"{some(photos['path'][failed] + ' (' + reasons[failed] + ')', 3)}. "
            "Mend the source, or raise embed.max_unreadable to go on without them."
        )

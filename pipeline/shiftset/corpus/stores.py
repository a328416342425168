"""Filling the feature stores: the judge's when embed runs, and any other encoder's when it is first needed."""

from collections.abc import Container, Mapping
from contextlib import chdir
from pathlib import Path

import pandas as pd
from filelock import FileLock

from shiftset.encoders.embedder import Embedder, Files
from shiftset.io.errors import ShiftsetError
from shiftset.io.files import remove, write_text
from shiftset.io.kept import Shelf
from shiftset.params import Embed, Params
from shiftset.params.models import Encoder
from shiftset.schema.features import Features, StoreWriter, extra_files, source_files, view_hashes, with_boxes
from shiftset.schema.workspace import Workspace


def fill_store(work: Workspace, folder: Path, embedder: Embedder) -> tuple[Files, dict[str, str]]:
    """Embed the scanned and the extra photos into `folder`. Return their files, and why some cannot be read."""
    photos = work.read_photos()
    extra = pd.read_parquet(work.extra_photos)
    hashes = view_hashes(photos)
    extra_hashes = view_hashes(extra)
    paths = dict(zip(hashes, with_boxes(source_files(work.source_root(), photos), photos)))
    paths |= dict(zip(extra_hashes, with_boxes(extra_files(work, extra), extra)))

    record = embedder.spec.record()
    store = StoreWriter(folder, hashes, extra_hashes)
    problems = embedder.photos(paths, store.add)
    store.finish(problems, record)
    return paths, problems


def further_store(work: Workspace, embed: Embed, encoder: Encoder) -> Path:
    """The folder of an encoder besides the judge, which is filled now if it is missing or stale."""
    folder = work.store(encoder)
    if _stamp(work, embed, encoder).exists():
        return folder
    folder.parent.mkdir(exist_ok=True)
    with FileLock(work.scratch / "stores.lock"), chdir(work.root):
        if not (stamp := _stamp(work, embed, encoder)).exists():
            remove(folder)
            paths, problems = fill_store(work, folder, Embedder(embed, encoder))
            require_still_readable(paths, problems, _unreadable_to_the_judge(work))
            write_text(stamp, "")
    return folder


def remove_stale_stores(work: Workspace, params: Params) -> None:
    """Their rows may no longer be the scanned ones."""
    fresh = [work.store(each) for each in params.encoders() if _stamp(work, params.embed, each).exists()]
    for folder in set(work.further_stores.glob("*")) - set(fresh):
        remove(folder)


def require_still_readable(paths: Files, problems: Mapping[str, str], never_were: Container[str] = ()) -> None:
    for digest, problem in problems.items():
        if digest and digest not in never_were:
            raise ShiftsetError(
                f"{paths[digest]} was embedded before, but cannot be read now ({problem}). "
                "Put it back, or run `shiftset scan` again."
            )


def _unreadable_to_the_judge(work: Workspace) -> set[str]:
    unreadable: set[str] = set()
    for photos, store in (work.read_photos(), work.features), (pd.read_parquet(work.extra_photos), work.extra_features):
        unreadable.update(view_hashes(photos).to_numpy()[Features(store).problems() != ""])
    return unreadable


def _stamp(work: Workspace, embed: Embed, encoder: Encoder) -> Path:
    """A file that a whole store has, if it was made from what it would be given now."""
    given = encoder, work.files_named_in(encoder), embed.precision, work.photos, work.extra_photos
    return Shelf(work.store(encoder) / "stamp", work.hashes).file_for(*given)

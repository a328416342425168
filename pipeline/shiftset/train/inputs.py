"""The photos that a model is trained and run on: every manifest's, then those of the extra OOD sets."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd

from shiftset.core import images
from shiftset.core.console import warn
from shiftset.core.errors import ShiftsetError, some
from shiftset.core.features import Features
from shiftset.core.files import read_json
from shiftset.core.machine import cores
from shiftset.core.manifests import MANIFESTS, read_design, read_manifests
from shiftset.core.workspace import Workspace


class Inputs:
    def __init__(self, work: Workspace, head: str) -> None:
        source, design, rows = read_json(work.source), read_design(work.manifests), read_manifests(work.manifests)
        self.stores = Features(work.features), Features(work.extra_features)
        rows["row"] = pd.Index(pd.read_parquet(work.photos, columns=["path"])["path"]).get_indexer(rows["path"])
        rows["file"] = f"{work.locate(source['root'])}/" + rows["path"]

        trained = rows["manifest"] == "train"
        by_kind = head == "orders"
        key = rows[design.class_rank] + "/" + rows[design.kind_rank] if by_kind else rows["label"].astype("str")
        outputs = rows[trained].groupby(key).agg(label=("label", "first"))
        self.classes = list(outputs.index) if by_kind else [", ".join(design.negatives), design.target]
        self.labels = outputs["label"].tolist()
        self.seen = sorted(set(zip(rows[design.kind_rank][trained], rows[design.class_rank][trained])))
        rows["classes"] = outputs.index.get_indexer(key)

        extra = pd.read_parquet(work.extra_photos).rename(columns={"set": "manifest"}).rename_axis("row").reset_index()
        folders = {name: work.locate(folder) for name, folder in read_json(work.extra_folders).items()}
        extra["file"] = [f"{folders[name]}/{path}" for name, path in zip(extra["manifest"], extra["path"])]
        if (unreadable := self.stores[1].problems() != "").any():
            warn(f"Unreadable, and left out of the extra OOD sets: {some(extra['file'][unreadable])}.")
        if (own := extra["sha256"].isin(rows["sha256"][rows["manifest"].isin(["train", "val", "id_test"])])).any():
            warn(f"In train, val or id_test, so left out of the extra OOD sets: {some(extra['file'][own])}.")
        columns = ["path", "manifest", "sha256", "row", "file"]
        parts = [rows[[*columns, "classes"]], extra.loc[~unreadable & ~own, columns].assign(classes=-1)]
        self.rows = pd.concat([part for part in parts if len(part)], ignore_index=True)

    def of(self, manifest: str) -> pd.DataFrame:
        return self.rows[self.rows["manifest"] == manifest]

    def stored(self, field: str, rows: pd.DataFrame) -> np.ndarray:
        """One field of the feature stores, for rows in the order of `self.rows`."""
        own = rows["manifest"].isin(list(MANIFESTS))
        return np.concatenate([store[field][rows["row"][mine]] for store, mine in zip(self.stores, (own, ~own))])

    def pixels(self, rows: pd.DataFrame, size: int) -> np.ndarray:
        """The stored thumbnails. Any other size needs the photos to be decoded again."""
        if size == images.THUMBNAIL:
            return self.stored("pixels", rows)
        pixels, problems = decode_pixels(list(rows["file"]), size)
        if broken := [file for file, problem in zip(rows["file"], problems) if problem]:
            raise ShiftsetError(f"No longer readable: {some(broken)}. Run `shiftset run` to list the photos again.")
        return pixels


def decode_pixels(files: list[str], size: int) -> tuple[np.ndarray, list[str]]:
    """Training images made as embed makes them, and why each unreadable file's is black."""
    pixels = np.zeros((len(files), size, size, 3), dtype=np.uint8)

    def decode(row: int) -> str:
        try:
            pixels[row] = images.thumbnail(images.square(images.open_photo(files[row]), max(224, size)), size)
        except images.Unreadable as problem:
            return str(problem)
        return ""

    with ThreadPoolExecutor(cores()) as pool:
        return pixels, list(pool.map(decode, range(len(files))))

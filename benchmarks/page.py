"""The report's size, and how long it takes to open, at iNaturalist's size: `python benchmarks/page.py WORKSPACE`.

A finished workspace's photos are listed again under made-up names, which link to the same files.
"""

import hashlib
import math
import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from playwright.sync_api import sync_playwright

from shiftset.io.files import read_json, write_json
from shiftset.io.tables import read_table, write_table
from shiftset.params import Params
from shiftset.report import stage
from shiftset.schema.manifests import MANIFESTS
from shiftset.schema.workspace import Workspace

PHOTOS = 25_000
QUIET = ["--disable-gpu", "--disable-background-networking", "--disable-component-update", "--disable-sync"]


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def renamed(path: str, copy: int) -> str:
    """With a file name as long as iNaturalist's."""
    return f"{copy}{Path(path).parent}/{digest(f'{copy}{path}')[:36]}.jpg"


def repeated(rows: pd.DataFrame, copies: int, photos: int) -> pd.DataFrame:
    parts = []
    for copy in range(copies):
        part = rows.copy()
        for name in part.columns.intersection(["path", "other"]):
            part[name] = part[name].map(renamed, na_action="ignore", copy=copy)
        if "sha256" in part:
            part["sha256"] = part["path"].map(digest)
        if "row" in part:
            part["row"] += copy * photos
        parts.append(part)
    return pd.concat(parts, ignore_index=True)


def enlarge(finished: Workspace, folder: Path) -> Workspace:
    work, paths = Workspace(folder), pd.read_parquet(finished.photos)["path"]
    shutil.copytree(finished.data, work.data)
    copies, source = math.ceil(PHOTOS / len(paths)), finished.source_root()
    for copy in range(copies):
        for path in paths:
            (link := folder / "photos" / renamed(path, copy)).parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(source / path)
    for file in (work.photos, work.status, work.verdicts, work.members, work.scores):
        repeated(pd.read_parquet(file), copies, len(paths)).to_parquet(file)
    for file in (work.manifests / f"{name}.csv" for name in MANIFESTS):
        write_table(file, repeated(read_table(file), copies, len(paths)))
    np.save(pixels := work.features / "pixels.npy", np.tile(np.load(pixels), (copies, 1, 1, 1)))
    write_json(work.source, read_json(work.source) | {"root": "photos"})
    return work


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        work = enlarge(Workspace(Path(sys.argv[1]).absolute()), Path(scratch))
        stage.run(work, work, Params())
        print(f"{len(pd.read_parquet(work.photos)):,} photos, {work.report.stat().st_size / 1e6:.1f} MB")
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        for _ in range(5):
            page, start = browser.new_page(), time.perf_counter()
            page.goto(work.report.as_uri())
            page.evaluate("new Promise(requestAnimationFrame)")
            print(f"opened in {time.perf_counter() - start:.2f} s")
            page.close()

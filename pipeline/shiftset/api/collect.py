"""`shiftset.collect`: which unlabelled photos to label next."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from shiftset.api.benchmark import Benchmark
from shiftset.benchmark.versions import check_photos, with_files
from shiftset.corpus.clean.relatives import PhotoSet, find_relatives
from shiftset.evaluate.cover import SAMPLE, Cover, stand_ins
from shiftset.evaluate.good_photos import files_in
from shiftset.evaluate.training_photos import MOST_FITTED, TrainingPhotos, describer, embed_rows
from shiftset.io.console import say
from shiftset.io.errors import ShiftsetError
from shiftset.io.images import WHOLE
from shiftset.io.tables import write_table
from shiftset.params import Embed, Params
from shiftset.project.git import ignore_page
from shiftset.project.outside import outside_params, read_training_photos
from shiftset.report.collect import write_collect_page
from shiftset.schema.features import with_boxes
from shiftset.schema.manifests import in_adapt_part

Place = str | PathLike[str]
MOST_PICKS = SAMPLE // 2
BLANK = 2  # grey levels; a thumbnail with a smaller standard deviation shows nothing
SHOWN_WITH = 3  # photos that a pick stands for, on the page


def collect(
    pool: Place,
    budget: int,
    trained_on: Place | pd.DataFrame | None = None,
    *,
    benchmark: Benchmark | None = None,
    out: Place | None = None,
    settings: Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """The `budget` photos under the folder `pool` to label first, as `path` and how many others each `stands_for`.

    The labelled photos are `trained_on`, or else the `benchmark`'s train.csv. No copy or relative of those, or of the
    benchmark's test photos, is picked. With `out`, the table is written there, and a page of the picks beside it.
    """
    if not isinstance(budget, int | np.integer) or not 1 <= budget <= MOST_PICKS:
        raise ShiftsetError(f"The budget is a number of photos from 1 to {MOST_PICKS:,}, not {budget!r}.")
    if trained_on is None and benchmark is None:
        raise ShiftsetError("collect needs the photos that are labelled. Give --trained-on, or run it in a workspace.")
    table_file = Path(out).expanduser() if out else None
    if table_file:
        _require_room(table_file)
    files = files_in(Path(pool).expanduser())
    params = outside_params(settings, benchmark.workspace if benchmark else None)
    known = _known_photos(benchmark, None if trained_on is None else read_training_photos(trained_on, params))
    picks, summary = _pick(files, str(pool), budget, known, params)
    say(summary)
    table = picks[["path", "stands_for"]]
    if table_file:
        page = table_file.with_suffix(".html")
        write_table(table_file, table)
        ignore_page(page)
        write_collect_page(page, picks, summary)
        say(f"Wrote {table_file}. Open {page} to see them.")
    return table


def _require_room(table: Path) -> None:
    page = table.with_suffix(".html")
    if taken := next((file for file in (table, page) if file.exists()), None):
        raise ShiftsetError(f"{taken} exists, and collect replaces nothing. Choose another name.")
    if table == page:
        raise ShiftsetError(f"{table} would be the page. Name the table, such as picks.csv.")


def _pick(files: pd.DataFrame, pool: str, budget: int, known: "_Known", params: Params) -> tuple[pd.DataFrame, str]:
    """Each pick's `path`, `file` and `stands_for`, with the files of a few that are `alike`; and a summary."""
    embedder = describer(params)
    some_labelled = known.labelled.sample(min(len(known.labelled), MOST_FITTED), random_state=0)
    labelled = embed_rows(embedder, some_labelled, "the training photos")[1]
    readable, features = embed_rows(embedder, files.assign(box=WHOLE) if "box" in some_labelled else files, pool)

    off_limits = PhotoSet.of_files(with_boxes(known.off_limits["file"], known.off_limits), params.embed)
    is_copy = readable["sha256"].duplicated() | readable["sha256"].isin(off_limits.hashes)
    if is_copy.all():
        raise ShiftsetError(f"Every photo of {pool} is a training or test photo. Give a folder of new ones.")
    shuffled = readable[~is_copy].sort_values("sha256").index
    new = readable.loc[shuffled].reset_index(drop=True)
    features = features[shuffled]

    places, barred = _vetted_picks(Cover.of(features, labelled), budget, _vetting(new, off_limits, params.embed))
    if not len(places):
        raise ShiftsetError(f"Every photo of {pool} is blank, or related to a training or test photo. Give new ones.")
    covered = new.assign(pick=stand_ins(features, places, labelled)).query("pick >= 0").groupby("pick")["file"]
    picks = new.loc[places, ["path", "file"]].reset_index(drop=True)
    picks["stands_for"] = covered.size().reindex(picks.index, fill_value=0)
    picks["alike"] = pd.Series({pick: own[:SHOWN_WITH].tolist() for pick, own in covered}, dtype=object)
    summary = (
        f"{len(picks):,} picks from {len(files):,} photos stand for {picks['stands_for'].sum():,} others. Passed over: "
        f"{len(files) - len(readable):,} unreadable, {is_copy.sum():,} exact copies, and {barred:,} candidates that "
        "are blank or related to a training or test photo."
    )
    return picks, summary


@dataclass(frozen=True)
class _Known:
    """Rows with a whole `file`."""

    labelled: pd.DataFrame
    off_limits: pd.DataFrame


def _known_photos(benchmark: Benchmark | None, training: TrainingPhotos | None) -> _Known:
    """The adapt part is there to be learnt from, so it is not off limits."""
    parts = [training.rows] if training else []
    if benchmark:
        rows = with_files(benchmark.photos, benchmark.rows())
        rows = rows[~in_adapt_part(rows)]
        check_photos(benchmark.photos, rows)  # the copies of one that cannot be read would be picked
        rows = rows.assign(file=f"{benchmark.photos}/" + rows["file"])
        parts = [*(parts or [rows[rows["manifest"] == "train"]]), rows]
    return _Known(parts[0], pd.concat(parts).filter(["file", "box"]).drop_duplicates())


def _vetting(pool: pd.DataFrame, off_limits: PhotoSet, embed: Embed) -> Callable[[np.ndarray], np.ndarray]:
    """A function that says which of some places in the pool may be picked."""

    def are_fit(places: np.ndarray) -> np.ndarray:
        rows = pool.iloc[places]
        photos = PhotoSet.of_files(with_boxes(rows["file"], rows), embed)
        return (find_relatives(photos, off_limits) < 0) & (photos.grey.std(axis=(1, 2)) >= BLANK)

    return are_fit


def _vetted_picks(cover: Cover, budget: int, are_fit: Callable[[np.ndarray], np.ndarray]) -> tuple[np.ndarray, int]:
    """The picks, and how many were barred. Vetting is slow, so it starts with the picks and widens if they fail."""
    allowed = np.ones(len(cover.similarity), bool)
    vetted = ~allowed
    ahead = budget
    while len(unsure := np.setdiff1d(cover.picks(budget, allowed), np.flatnonzero(vetted))):
        if vetted.any():
            ahead *= 2
            unsure = np.setdiff1d(cover.picks(ahead, allowed), np.flatnonzero(vetted))
        allowed[unsure] = are_fit(unsure)
        vetted[unsure] = True
    return cover.picks(budget, allowed), int((~allowed).sum())

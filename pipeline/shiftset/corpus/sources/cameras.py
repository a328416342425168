"""What the photos' own files add to a source: the times in EXIF, and the cameras and individuals in their paths."""

import re
from pathlib import Path

import pandas as pd

from shiftset.corpus.sources.doubts import BLANK, marks_of
from shiftset.corpus.sources.folders import SPLIT_FOLDER
from shiftset.corpus.sources.guesses import BEINGS, MIN_GROUPS
from shiftset.corpus.sources.names import recurs
from shiftset.corpus.sources.records import first_of
from shiftset.corpus.sources.roles import Reading
from shiftset.corpus.sources.sites import has_fixed_cameras
from shiftset.corpus.sources.wildlife import is_wildlife
from shiftset.io.dates import iso_texts, read_dates
from shiftset.io.images import time_and_camera
from shiftset.params import Source
from shiftset.schema.groups import together
from shiftset.schema.taxonomy import finest_taxon

SAMPLE = 40  # photos whose EXIF decides whether to read that of all
BURST_GAP = pd.Timedelta(minutes=1)
IN_BURSTS = 0.25  # the least share of frames that follow another so closely
HANDHELD = re.compile(
    r"canon|nikon|sony|fuji|olympus|om digital|panasonic|pentax|ricoh|leica|kodak|casio"
    r"|apple|samsung|google|huawei|honor|xiaomi|oneplus|oppo|vivo|realme|motorola|nokia|lg",
    re.IGNORECASE,
)


def add_from_files(reading: Reading, paths: pd.Series, root: Path, source: Source) -> bool:
    """Fill in the date, site and group where no column gives them. Return whether the cameras are fixed ones."""
    table = reading.table
    labels = table[reading.levels[-1]]

    def is_wanted(heading: str, role: str) -> bool | None:
        """None leaves it to the photos."""
        given = (source.roles or {}).get(heading)
        if role in table or role in source.columns:
            return False
        return given == role if given or reading.settled else None

    def take(heading: str, role: str, cells: pd.Series) -> None:
        table[role] = reading.cells[heading] = cells
        reading.roles[heading] = role

    if (wanted := is_wanted("id_folder", "group")) is not False:
        ids = _id_folders(paths)
        coarser = max(labels.nunique(), first_of(table, "environment").nunique())  # the folders may be just those
        if wanted or ids.nunique() >= max(MIN_GROUPS, coarser + 1):
            take("id_folder", "group", ids)

    exif = pd.DataFrame({"camera": ""}, table.index)
    wanted = is_wanted("exif_time", "date")
    if wanted or (wanted is None and (_exif(paths[:: max(1, len(paths) // SAMPLE)], root)["date"] != "").mean() > 0.5):
        exif = _exif(paths, root)
    frames = table.assign(date=exif["date"]) if "date" in exif else table
    if "date" not in frames:
        return False
    handheld = exif["camera"].str.match(HANDHELD).mean() > 0.5

    if "environment" not in table and (by_folder := is_wanted("top_folder", "site")) is not False:
        folders = _top_folders(paths)
        may_be_sites = not reading.records.is_tree and folders.nunique() > 1 and recurs(labels, folders)
        if by_folder or (may_be_sites and not handheld and _are_triggered(frames.assign(site=folders), reading.levels)):
            take("top_folder", "site", folders)
    if "date" in exif:
        sites = first_of(table.assign(camera=exif["camera"].replace("", "camera")), "site", "environment", "camera")
        at_stations = not handheld and bool({"site", "environment"} & set(table.columns))
        is_survey = at_stations and is_wildlife(labels.unique(), fixed_cameras=True)
        if wanted or _are_triggered(frames.assign(site=sites), reading.levels, is_survey):
            take("exif_time", "date", exif["date"])
            if not {"site", "environment"} & set(table.columns):
                take("exif_camera", "site", sites)
            return not handheld
    return has_fixed_cameras(table)


def _exif(paths: pd.Series, root: Path) -> pd.DataFrame:
    """`date` and `camera`."""
    read = {path: time_and_camera(f"{root}/{path}") for path in paths.unique()}
    exif = pd.DataFrame([read[path] for path in paths.tolist()], paths.index, ["date", "camera"], dtype="str")
    return exif.assign(date=iso_texts(read_dates(exif["date"])).fillna(""))


def _are_triggered(frames: pd.DataFrame, levels: list[str], is_survey: bool = False) -> bool:
    """Whether frames come in many separate bursts. One sitting for each class would leave nothing to test on."""
    moments = read_dates(frames["date"])
    timed = frames.assign(moment=moments["day"] + moments["time"]).sort_values("moment")
    in_bursts = (timed.groupby("site")["moment"].diff() <= BURST_GAP).mean() >= IN_BURSTS
    has_blanks = (marks_of(frames[levels[-1]], traps=True) == BLANK).any() and timed["moment"].notna().mean() > 0.5
    taxa = finest_taxon(frames, levels)
    bursts = together(frames, levels)["burst"]
    of_its_class = taxa.groupby([taxa, bursts]).transform("size") / taxa.map(taxa.value_counts())
    in_one_sitting = ((of_its_class > 0.5) & (bursts != "")).mean() > 0.5
    return bool(in_bursts or has_blanks or is_survey) and not in_one_sitting


def _top_folders(paths: pd.Series) -> pd.Series:
    """The first folder in which the paths differ, other than those of a split."""
    levels = paths.str.replace(r"/?[^/]*$", "", regex=True).str.split("/", expand=True).fillna("").astype("str")
    telling = (names for _, names in levels.items() if not names.str.fullmatch(SPLIT_FOLDER).all())
    return next((names for names in telling if names.nunique() > 1), pd.Series("", paths.index, dtype="str"))


def _id_folders(paths: pd.Series) -> pd.Series:
    """The first folder of each path that is named like `patient00012`, or ""."""
    name = rf"(?i:{BEINGS})[ _-]?\d+"
    having = paths[paths.str.contains(f"{name}/")]
    return having.str.extract(f"({name})/", expand=False).reindex(paths.index).fillna("").astype("str")

"""Which photos belong together, so that a split keeps them on one side."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from shiftset.io.dates import iso_texts, read_dates
from shiftset.schema.taxonomy import RANKS, finest_taxon, spelling_key

SAME_TAXON_GAP = pd.Timedelta(minutes=30)  # the usual interval between independent events in camera-trap studies
ANY_TAXON_GAP = pd.Timedelta(minutes=2)  # frames so close show one scene, whatever each is labelled
# One camera does not record more than this at one instant, so such a timestamp is a date alone or a reset clock.
MAX_TAXA_AT_ONCE = 3
MAX_FRAMES_AT_ONCE = 30
MAX_FRAMES_A_MINUTE = 180  # the same for a timestamp that may have lost its seconds


def together(photos: pd.DataFrame, levels: Sequence[str] = RANKS) -> dict[str, pd.Series]:
    """For each way of belonging together, a key that such photos share, or "". The keys do not depend on row order.

    - outing: one field worker's or rights holder's photos of one taxon on one day, at one site if the source has sites
    - burst: a chain of frames at one site
    - group: the source's own `group` column

    `photos` has the columns of photos.parquet, where `environment` is the one that the source gives.
    """
    rows = photos.reset_index(drop=True)
    dates = _column(rows, "date")
    moments = read_dates(dates)
    workers = _column(rows, "field_worker")
    holders = workers.mask(workers == "", _column(rows, "rights_holder"))
    unread = dates.mask(dates != "", "unread")  # dates that cannot be read may all be the same day
    frames = pd.DataFrame(
        {
            "taxon": finest_taxon(rows, levels),
            "holder": holders.map({name: spelling_key(name) for name in holders.unique()}).astype("str"),
            "site": (_column(rows, "environment") + "/" + _column(rows, "site")).str.strip("/"),
            "day": moments["day"].dt.strftime("%Y-%m-%d").astype("str").fillna(unread),
            "moment": moments["day"] + moments["time"],
            "when": iso_texts(moments).fillna(unread),
        }
    )
    dated = frames[frames["day"] != ""]
    credited = dated[dated["holder"] != ""]
    at_site = ("/" + _column(rows, "site")[credited.index]).str.removesuffix("/")  # one person can run many cameras
    keys = {
        "outing": credited["taxon"] + "/" + credited["holder"] + "/" + credited["day"] + at_site,
        "burst": _bursts(dated[dated["site"] != ""]),
        "group": _column(rows, "group"),
    }
    return {
        way: key.reindex(rows.index, fill_value="").astype("str").set_axis(photos.index) for way, key in keys.items()
    }


def taken_near(frames: pd.DataFrame, chosen: pd.Series) -> pd.Series:
    """Whether each frame is in an unbroken run with a chosen one. `frames` has `site`, `moment` and `taxon`.

    A run counts for SAME_TAXON_GAP to either side, since that of a time-lapse camera never breaks.
    """
    timed = frames[frames["moment"].notna()].sort_values(["site", "moment"])
    timed = timed[_believable(timed, MAX_FRAMES_A_MINUTE)]
    run = (~(timed.groupby("site")["moment"].diff() <= ANY_TAXON_GAP)).cumsum()
    of_chosen = timed["moment"].where(chosen[timed.index]).groupby(run)
    since = timed["moment"] - of_chosen.ffill()
    until = of_chosen.bfill() - timed["moment"]
    near = (since <= SAME_TAXON_GAP) | (until <= SAME_TAXON_GAP)
    return near.reindex(frames.index, fill_value=False)


def _believable(timed: pd.DataFrame, most_frames: int) -> pd.Series:
    at_once = timed.groupby(["site", "moment"])["taxon"]
    return (at_once.transform("nunique") <= MAX_TAXA_AT_ONCE) & (at_once.transform("size") <= most_frames)


def _column(photos: pd.DataFrame, name: str) -> pd.Series:
    return photos[name].astype("str").fillna("") if name in photos else pd.Series("", photos.index, dtype="str")


def _bursts(dated: pd.DataFrame) -> pd.Series:
    """The key of each frame's burst, which names the site, time and taxon of its first frame."""
    if dated.empty:
        return dated["site"]
    ordered = dated.sort_values(["site", "day", "moment", "taxon"])
    frames = ordered.reset_index(drop=True)
    timed = frames[frames["moment"].notna()]
    whole_day = ["site", "taxon", "day"]
    some_untimed = frames.assign(untimed=frames["moment"].isna()).groupby(whole_day)["untimed"].transform("any")

    links = np.hstack(  # [2, links]
        [
            _successive(timed, ["site", "taxon"], SAME_TAXON_GAP),
            _successive(timed[_believable(timed, MAX_FRAMES_AT_ONCE)], ["site"], ANY_TAXON_GAP),
            _successive(frames[some_untimed], whole_day, None),
        ]
    )
    graph = coo_array((np.ones(links.shape[1]), tuple(links)), shape=(len(frames), len(frames)))
    _, burst = connected_components(graph, directed=False)
    names = frames["site"] + "/" + frames["when"] + "/" + frames["taxon"]
    return names.groupby(burst).transform("first").set_axis(ordered.index)


def _successive(frames: pd.DataFrame, alike: list[str], gap: pd.Timedelta | None) -> np.ndarray:
    """[2, links]: the row of each frame, and of the last one that is alike, if at most `gap` lies between them."""
    previous = frames.assign(row=frames.index).groupby(alike)[["row", "moment"]].shift()
    linked = previous["row"].notna() if gap is None else frames["moment"] - previous["moment"] <= gap
    return np.array([frames.index[linked], previous["row"][linked]], dtype=np.int64)

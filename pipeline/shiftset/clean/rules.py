"""The cleaning rules, in the order that they apply.

A rule takes the photos that are left and returns a frame on some of their index, with `score` (higher is worse),
`flagged`, `detail` and, if it compared two photos, `other`.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from shiftset.clean.duplicates import CANDIDATES, connect, find_pairs
from shiftset.clean.labels import doubt_labels
from shiftset.clean.neighbours import nearest
from shiftset.clean.visibility import confusion, unclear_scores, worst
from shiftset.core.features import Arrays
from shiftset.core.params import Clean
from shiftset.core.taxonomy import UNKNOWN, finest_taxon
from shiftset.embed.vocabulary import SCENES

OUTSIDE = "something outside source.include"


@dataclass
class Evidence:
    """Arrays with a row for each scanned photo, and the embedded prompts."""

    embedding: np.ndarray
    area: np.ndarray
    pixels: np.ndarray
    prompts: Arrays
    _searched: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None

    def neighbours(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As `nearest`, among `rows`. A later rule reuses an earlier one's search, with −1 for photos removed since."""
        if self._searched is None or not np.isin(rows, self._searched[0]).all():
            self._searched = rows, *nearest(self.embedding[rows], CANDIDATES)
        searched, cosines, found = self._searched
        at = pd.Index(searched).get_indexer(rows)
        return cosines[at], np.append(pd.Index(rows).get_indexer(searched), -1)[found[at]]


def duplicate(photos: pd.DataFrame, evidence: Evidence, params: Clean) -> pd.DataFrame:
    """Keep the first of each group of copies, or none if their taxa disagree."""
    first = photos.groupby("sha256", sort=False).ngroup().to_numpy()
    distinct = np.unique(first, return_index=True)[1]
    rows = photos.index.to_numpy()[distinct]
    pairs = find_pairs(evidence.pixels, rows, *evidence.neighbours(rows))
    copies = np.flatnonzero(distinct[first] != np.arange(len(photos)))
    exact = pd.DataFrame({"a": distinct[first[copies]], "b": copies, "score": 1.0})
    pairs = pd.concat([pairs.assign(a=distinct[pairs["a"]], b=distinct[pairs["b"]]), exact], ignore_index=True)

    same = pairs[pairs["score"] >= params.duplicate_threshold]
    leader = connect(len(photos), same["a"].to_numpy(), same["b"].to_numpy())
    torn = finest_taxon(photos).groupby(leader).transform("nunique").to_numpy() > 1
    is_copy = leader != np.arange(len(photos))
    both_ways = pd.concat([pairs, pairs.rename(columns={"a": "b", "b": "a"})])
    best = (
        both_ways.sort_values(["score", "a"], ascending=[False, True]).drop_duplicates("b").set_index("b").sort_index()
    )
    at, paths = best.index.to_numpy(), photos["path"].to_numpy()
    other = pd.Series(paths[np.where(is_copy[at], leader[at], best["a"])], photos.index[at], dtype="str")
    detail = ("copy of " + other).mask(torn[at], "copy of " + other + ", under another taxon")
    return pd.DataFrame(
        {"score": best["score"].to_numpy(), "flagged": (is_copy | torn)[at], "detail": detail, "other": other}
    )


def label(photos: pd.DataFrame, evidence: Evidence, params: Clean) -> pd.DataFrame:
    """Judge labels at the class, or at the first rank below it in which the included photos differ."""
    rank = label_rank(photos)
    photos = photos[~photos["included"] | ~photos[rank].isin(UNKNOWN)]
    labels, names = pd.factorize(photos[rank].where(photos["included"], OUTSIDE), sort=True)
    if len(names) < 2:
        return pd.DataFrame()
    rows = photos.index.to_numpy()
    score, rival = doubt_labels(evidence.embedding[rows], labels, evidence.neighbours(rows)[1])
    detail = "filed under " + names[labels] + ", looks like " + names[rival]
    return pd.DataFrame({"score": score, "flagged": score > params.label_threshold, "detail": detail}, photos.index)


def unclear(photos: pd.DataFrame, evidence: Evidence, params: Clean) -> pd.DataFrame:
    """Remove the least clear of the included animals."""
    photos = photos[photos["included"] & photos["kingdom"].str.lower().isin(["animalia", "metazoa", ""])]
    if photos.empty:
        return pd.DataFrame()
    embeddings, area = evidence.embedding[photos.index], evidence.area[photos.index]
    classes = pd.factorize(photos[label_rank(photos)])[0]
    score = unclear_scores(embeddings, area, evidence.prompts)
    score += confusion(classes, evidence.neighbours(photos.index.to_numpy())[1])
    likeness = embeddings @ evidence.prompts["scenery"].T
    scene_of_phrase = np.repeat(np.arange(len(SCENES)), [len(phrases) for phrases in SCENES.values()])
    scenes = scene_of_phrase[(likeness - likeness.mean(axis=0)).argmax(axis=1)]
    flagged = worst(score, params.unclear_fraction, [classes, scenes])
    detail = [f"the animal fills about {share:.0%} of the frame" for share in area]
    return pd.DataFrame({"score": score, "flagged": flagged, "detail": detail}, photos.index)


RULES: dict[str, Callable[[pd.DataFrame, Evidence, Clean], pd.DataFrame]] = {
    "duplicate": duplicate,
    "label": label,
    "unclear": unclear,
}


def label_rank(photos: pd.DataFrame) -> str:
    included = photos[photos["included"]]
    return next((rank for rank in ("class", "order", "family") if included[rank].nunique() > 1), "class")

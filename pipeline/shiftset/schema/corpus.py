"""The corpus: all that scan, clean and cluster found out about each photo. Every benchmark is dealt from it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from shiftset.io.dates import read_dates
from shiftset.schema.groups import together
from shiftset.schema.records import Clustering
from shiftset.schema.workspace import Workspace

NO_ENVIRONMENT = -1
WAYS = ("outing", "burst", "group", "look-alike", "copy")  # of belonging together; versions count as look-alikes
JUDGED = ("label", "unclear")  # removals that rest on a model's opinion, and so could flatter that model
CORRECTED = "corrected "  # before the names of the columns in status.parquet that hold the review's corrections
NO_LINKS = np.empty((2, 0), np.int64)


@dataclass(frozen=True)
class Corpus:
    """`photos` has a row for each scanned photo, numbered from 0, with scan's columns and these:

    - `passed`: no cleaning rule removed it, and `kept`: it is left after the review too;
    - `reason`: why a rule removed it, or "";
    - `environment`, and `basis`: the same, or −1 unless it passed and was clustered;
    - `typical`: whether it shows what its environment stands for.

    Its levels, `included`, `environment` and `typical` are as the review has corrected them.
    """

    photos: pd.DataFrame
    levels: list[str]
    taxonomy: bool
    environments: pd.DataFrame  # `name` and `scene`, by number
    distances: np.ndarray  # (environments, environments)
    given: bool  # whether the source gives the environments
    links: dict[str, np.ndarray]  # for each way of belonging together, (2, links): rows of photos that do
    ordered: bool = False  # whether the environments are periods, numbered from the earliest
    stability: float | None = None  # how well half of the photos give the same environments
    filed: pd.DataFrame | None = None  # `photos` without the review's corrections

    @classmethod
    def read(cls, work: Workspace) -> "Corpus":
        source = work.scanned()
        clustering = Clustering.read(work.clustering)
        photos, filed = join_photos(work)
        links = source_links(filed, source.levels)  # a correction parts no group
        pairs = pd.read_parquet(work.pairs)
        for way, chosen in {"copy": pairs[pairs["copy"]], "look-alike": pairs[~pairs["copy"]]}.items():
            links[way] = chosen[["a", "b"]].to_numpy(np.int64).T
        return cls(
            photos=photos,
            levels=source.levels,
            taxonomy=source.taxonomy,
            environments=pd.DataFrame({"name": clustering.names, "scene": clustering.scenes}),
            distances=np.array(clustering.distances),
            given=clustering.given,
            links=links,
            ordered=clustering.ordered,
            stability=clustering.stability,
            filed=filed,
        )

    def uncorrected(self) -> "Corpus":
        return self if self.filed is None else replace(self, photos=self.filed, filed=None)

    @cached_property
    def corrected(self) -> pd.DataFrame:
        """For each photo, whether the review has changed its `labels`, and whether its `environment`."""
        return what_changed(self.photos, self.uncorrected().photos, self.levels)

    @property
    def removed_by_judgement(self) -> np.ndarray:
        return (self.photos["reason"].isin(JUDGED) & ~self.photos["kept"]).to_numpy()

    @cached_property
    def days(self) -> np.ndarray:
        """The day on which each photo was taken, or NaT."""
        return read_dates(self.photos["date"])["day"].to_numpy()

    @cached_property
    def groups(self) -> np.ndarray:
        """For each photo, a number that it shares with those that it belongs together with, however indirectly."""
        return self._components(np.hstack([NO_LINKS, *self.links.values()]))

    @cached_property
    def ties(self) -> dict[str, np.ndarray]:
        """The same for each way of belonging together on its own."""
        return {way: self._components(self.links.get(way, NO_LINKS)) for way in WAYS}

    @cached_property
    def group_names(self) -> np.ndarray:
        """For each group, a name made from its content. The letter keeps a spreadsheet from reading a number."""
        by_content = self.photos[["sha256"]].assign(group=self.groups).sort_values("sha256", ascending=False)
        return ("g" + by_content.drop_duplicates("group").sort_values("group")["sha256"].str[:16]).to_numpy(object)

    def _components(self, links: np.ndarray) -> np.ndarray:
        graph = coo_array((np.ones(links.shape[1]), tuple(links)), shape=(len(self.photos),) * 2)
        return connected_components(graph, directed=False)[1]


def read_status(work: Workspace) -> tuple[pd.DataFrame, pd.DataFrame]:
    """For each photo, what clean made of it, and the review's levels, `included` and typed `environment`, or NaN."""
    status = pd.read_parquet(work.status)
    columns = ["included", "environment", *work.scanned().levels]
    stored = [CORRECTED + name for name in columns]
    corrections = status.reindex(columns=stored).set_axis(columns, axis=1).astype({"included": "boolean"})
    return status.drop(columns=stored, errors="ignore"), corrections


def join_photos(work: Workspace) -> tuple[pd.DataFrame, pd.DataFrame]:
    """`Corpus.photos` and `Corpus.filed`: what scan, clean and cluster each wrote of a photo, in one row."""
    status, corrections = read_status(work)
    scanned = work.read_photos().join(status)
    members = pd.read_parquet(work.members).set_index("row")

    def of_all(column: str, otherwise: object) -> pd.Series:
        return members[column].reindex(scanned.index, fill_value=otherwise)

    filed = scanned.assign(
        environment=of_all("found", NO_ENVIRONMENT),
        basis=of_all("basis", NO_ENVIRONMENT),
        typical=of_all("found_typical", False),
    )
    photos = filed.assign(environment=of_all("environment", NO_ENVIRONMENT), typical=of_all("typical", False))
    for name, values in corrections.drop(columns="environment").dropna().items():
        photos.loc[values.index, name] = values.astype(photos[name].dtype)
    photos["basis"] = photos["environment"].where(photos["basis"] != NO_ENVIRONMENT, NO_ENVIRONMENT)
    return photos, filed


def what_changed(photos: pd.DataFrame, filed: pd.DataFrame, levels: list[str]) -> pd.DataFrame:
    """As `Corpus.corrected`. A photo that new labels take out of the included taxa only loses its environment."""
    moved = (photos["environment"] != filed["environment"]) & photos["included"]
    return pd.DataFrame({"labels": (photos[levels] != filed[levels]).any(axis=1), "environment": moved})


def count_corrections(work: Workspace) -> dict[str, int]:
    """How many kept photos have corrected `labels`, and how many a corrected `environment`."""
    photos, filed = join_photos(work)
    changed = what_changed(photos, filed, work.scanned().levels)[photos["kept"]]
    return {name: int(count) for name, count in changed.sum().items()}


def source_links(photos: pd.DataFrame, levels: list[str]) -> dict[str, np.ndarray]:
    """What the source's own columns say belongs together, as a link from each photo to the first with its key."""
    links = {}
    for way, keys in together(photos, levels).items():
        rows = np.flatnonzero(keys != "")
        firsts = pd.Series(rows).groupby(keys.iloc[rows].to_numpy()).transform("first").to_numpy(np.int64)
        links[way] = np.stack([firsts, rows])[:, firsts != rows]
    return links

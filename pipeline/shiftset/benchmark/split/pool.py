"""A corpus seen through one task, as arrays of numbers. Every split of that task is dealt from them."""

from enum import IntEnum
from functools import cached_property

import numpy as np
import pandas as pd

from shiftset.benchmark.split.task import Task
from shiftset.schema.corpus import NO_ENVIRONMENT, Corpus
from shiftset.schema.design import NO_LABEL
from shiftset.schema.taxonomy import UNKNOWN, finest_taxon

NO_KIND = -1


class Place(IntEnum):
    """Where a photo goes: to a manifest, in the order of MANIFESTS, or to none for one of REASONS."""

    TRAIN = 0
    VAL = 1
    ID_TEST = 2
    DA = 3
    OOD = 4
    OOD_DA = 5
    NEAR_OOD = 6
    FAR_OOD = 7
    UNNAMED = 8
    NOT_CHOSEN = 9
    TOO_FEW = 10
    SAME_SCENE = 11
    ATYPICAL = 12
    TOGETHER = 13
    COPY = 14
    UNPLACED = 15
    EARLIER = 16
    SURPLUS = 17
    CROSSING = 18
    ADAPTED = 19
    RETIRED = 20


REASONS = {
    Place.UNNAMED: "the source does not name its class or kind",
    Place.NOT_CHOSEN: "its class has no label and is not held out",
    Place.TOO_FEW: "its class has too few photos in the training environments",
    Place.SAME_SCENE: "its environment shows the same scene as a training one",
    Place.ATYPICAL: "it is not typical of its environment",
    Place.TOGETHER: "keeping it would split a group between train.csv and another manifest",
    Place.COPY: "a copy of it is in another manifest",
    Place.UNPLACED: "it lacks the date or the coordinates that environments go by",
    Place.EARLIER: "it is older than the last training period and in none of them",
    Place.SURPLUS: "the shortcut's share, or the match between the sides of id_test.csv, has no room for it",
    Place.CROSSING: "an earlier version trained on it, and its label or environment would now have it tested",
    Place.ADAPTED: "it or a relative was in an earlier version's adapt part, and it would now be tested",
    Place.RETIRED: "an earlier version trained on its kind, which now has too few training photos",
}


class Pool:
    """Arrays have an entry for each photo of the corpus.

    Only photos with a `basis` have a say in any choice. That leaves out what the review did, so that a review
    changes the place of no photo but those that it names.
    """

    def __init__(self, corpus: Corpus, task: Task, typical_only: bool = False) -> None:
        self.corpus = corpus
        self.task = task
        photos = corpus.photos
        taxon = corpus.photos[task.class_rank]
        kind_name = photos[task.kind_rank] if task.kind_rank else pd.Series("", photos.index, dtype="str")
        unnamed_kind = kind_name.isin(UNKNOWN)
        # A multi-class task takes a class that has no named kind as one kind.
        whole_class = unnamed_kind.groupby(taxon).transform("all") & (not task.binary or not task.kind_rank)
        whole_class |= taxon.isin(task.whole)
        cases = {
            Place.FAR_OOD: ~photos["included"],
            Place.UNPLACED: photos["environment"] == NO_ENVIRONMENT,  # or it could not be read, and so is not kept
            Place.UNNAMED: taxon.isin(UNKNOWN) | (taxon.isin(task.labels) & unnamed_kind & ~whole_class),
            Place.NEAR_OOD: taxon.isin(task.held_out),
            Place.NOT_CHOSEN: ~taxon.isin(task.labels),
            Place.ATYPICAL: ~photos["typical"] & typical_only,
        }
        self.fixed_place = np.select(list(cases.values()), list(cases), -1).astype(np.int8)  # −1: the plan decides
        labelled = self.fixed_place < 0

        names = pd.DataFrame({"taxon": taxon, "name": kind_name.mask(unnamed_kind, "")})[labelled]
        self.kinds = names.drop_duplicates().sort_values(["taxon", "name"], ignore_index=True)
        self.kinds["label"] = self.kinds["taxon"].map(task.labels).astype(int)
        self.kind = np.full(len(photos), NO_KIND)
        self.kind[labelled] = names.groupby(["taxon", "name"]).ngroup()
        self.label = self.of_kind(self.kinds["label"].to_numpy(), NO_LABEL)

        self.environment = photos["environment"].to_numpy()
        self.basis = np.where(labelled, photos["basis"], NO_ENVIRONMENT)
        self.passed = photos["passed"].to_numpy()
        self.kept = photos["kept"].to_numpy()
        has_basis = self.basis != NO_ENVIRONMENT
        self.counts = self._count(has_basis)
        self.typical_counts = self._count(has_basis & photos["typical"].to_numpy())

    @cached_property
    def species(self) -> np.ndarray:
        return pd.factorize(finest_taxon(self.corpus.photos, self.corpus.levels), sort=True)[0]

    def of_kind(self, by_kind: np.ndarray, without_kind: object) -> np.ndarray:
        """For each photo, its kind's entry of `by_kind`, or `without_kind` if it has no kind."""
        return np.append(by_kind, np.array(without_kind))[self.kind]  # NO_KIND, −1, indexes the appended entry

    def _count(self, chosen: np.ndarray) -> np.ndarray:
        """(kinds, environments): the chosen photos by kind and basis."""
        counts = np.zeros((len(self.kinds), len(self.corpus.environments)), dtype=int)
        np.add.at(counts, (self.kind[chosen], self.basis[chosen]), 1)
        return counts

    def kinds_of(self, label: int, counts: np.ndarray) -> np.ndarray:
        """The label's kinds that have any of `counts`, the largest first."""
        kinds = np.flatnonzero((self.kinds["label"].to_numpy() == label) & (counts > 0))
        return kinds[np.argsort(-counts[kinds], kind="stable")]

    def by_label(self, counts: np.ndarray) -> np.ndarray:
        """Sum (kinds, …) into (labels, …)."""
        sums = np.zeros((len(self.task.classes), *counts.shape[1:]), dtype=counts.dtype)
        np.add.at(sums, self.kinds["label"].to_numpy(), counts)
        return sums

    def count_kinds(self, chosen: np.ndarray) -> np.ndarray:
        """How many of the chosen photos are of each kind."""
        return np.bincount(self.kind[chosen & (self.kind != NO_KIND)], minlength=len(self.kinds))


def group_hashes(corpus: Corpus, seed: int) -> np.ndarray:
    """For each photo, a hash of its group from 0 to 1."""
    hashes = pd.util.hash_array(corpus.group_names, hash_key=f"{seed:016x}", categorize=False)
    return hashes[corpus.groups] / 2**64


def ranks(keys: np.ndarray) -> np.ndarray:
    """How many earlier entries have the same key."""
    return pd.Series(keys).groupby(keys).cumcount().to_numpy()

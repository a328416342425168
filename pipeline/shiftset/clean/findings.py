"""What more than one rule needs to know, each worked out once and from all readable photos."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from shiftset.clean.duplicates import match_photos
from shiftset.clean.evidence import Evidence
from shiftset.clean.lookalikes import alike, in_small_groups, told_apart
from shiftset.clean.visibility import visibility
from shiftset.core.taxonomy import finest_taxon
from shiftset.core.together import together


@dataclass
class Findings:
    photos: pd.DataFrame  # the readable ones, indexed by scanned row
    evidence: Evidence
    duplicate_threshold: float

    @cached_property
    def matches(self) -> pd.DataFrame:
        """As `match_photos`."""
        return match_photos(self.photos, self.evidence, self.duplicate_threshold)

    @cached_property
    def pairs(self) -> pd.DataFrame:
        """Rows `a` < `b` that stay on one side of a split: a `copy`, or else look-alikes."""
        visits = together(self.photos, self.evidence.levels)["burst"]
        same_subject = self._alike[~told_apart(self._alike, [self._taxa, visits])]
        lookalikes = in_small_groups(same_subject, self.evidence.embeddings).assign(copy=False)
        pairs = pd.concat([self.matches[self.matches["copy"]], lookalikes])
        return pairs[["a", "b", "copy"]].sort_values(["a", "b"], ignore_index=True)

    @cached_property
    def before_one_backdrop(self) -> np.ndarray:
        """The rows of photos that share their scene with a photo of another label."""
        return np.unique(self._alike.loc[told_apart(self._alike, [self._taxa]), ["a", "b"]])

    @cached_property
    def visibility(self) -> pd.DataFrame:
        """As `visibility.visibility`, for the photos of a taxonomy's animals. A repeated file counts once."""
        evidence = self.evidence
        animals = self.photos[self.photos["kingdom"].str.lower() == "animalia"]
        if animals.empty or not evidence.taxonomy:
            return pd.DataFrame({"score": np.zeros(0), "hidden": np.zeros(0, dtype=bool)})
        files = animals["sha256"].drop_duplicates()
        attention = None if evidence.attention is None else evidence.attention[files.index]
        seen = visibility(evidence.embeddings[0][files.index], evidence.area[files.index], attention, evidence.prompts)
        return seen.set_axis(files).loc[animals["sha256"]].set_axis(animals.index)

    @cached_property
    def _alike(self) -> pd.DataFrame:
        return alike(self.matches, len(self.evidence.area))

    @cached_property
    def _taxa(self) -> pd.Series:
        return finest_taxon(self.photos, self.evidence.levels)

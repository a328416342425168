"""The sets that are scored, and the one bootstrap that serves every model, detector and the audit."""

import numpy as np
import pandas as pd

from shiftset.core.design import Design
from shiftset.core.manifests import MANIFESTS, NEW_SURROUNDINGS, SEEN_KINDS, in_adapt_part, is_restored
from shiftset.core.taxonomy import finest_taxon
from shiftset.scoring.bootstrap import Draws


class ScoredSets:
    """`rows` holds every manifest's rows, and may hold more:

    - extra OOD sets, with only `path` and `manifest`;
    - test photos that cleaning removed, marked `restored`. They are in no set, and in no draw.

    With `test_part_only`, da and ood_da leave out their adapt part.
    """

    def __init__(self, rows: pd.DataFrame, design: Design, draws: int, test_part_only: bool = False) -> None:
        self.rows, self.design = rows.reset_index(drop=True), design
        rows, manifest = self.rows, self.rows["manifest"]
        restored = is_restored(rows).to_numpy()
        self.labels = rows["label"].fillna(design.stranger_label).to_numpy(dtype=int)
        self.test_part_only = test_part_only
        scored_in = manifest.mask(in_adapt_part(rows) & test_part_only)
        self.sets = {
            name: np.flatnonzero((scored_in == name) & ~restored) for name in scored_in[~restored].dropna().unique()
        }
        self.restored = {name: np.flatnonzero((scored_in == name) & restored) for name in self.sets}

        folder = rows["path"].str.replace(r"[^/]*$", "", regex=True)  # an extra set's subfolders stand for species
        self.species = (
            finest_taxon(rows[manifest.isin(list(MANIFESTS))], design.levels).reindex(rows.index).fillna(folder)
        )
        # Manifests that share their species are drawn together, which makes differences between them paired.
        family = manifest.replace(dict.fromkeys(SEEN_KINDS, "id_test") | {"ood_da": "ood"})
        strata = (family + pd.Series(self.labels).astype("str")).mask(restored, "restored")
        groups = rows["group"].fillna(rows["path"])
        self.groups = pd.factorize(groups)[0]
        self.draws = Draws.make(strata, self.species, groups, draws)

    def part(self, name: str) -> str:
        return "test" if self.test_part_only and name in NEW_SURROUNDINGS else "all"

    def covered(self, present: np.ndarray) -> dict[str, np.ndarray]:
        """The sets for all of whose photos `present` is true."""
        return {name: rows for name, rows in self.sets.items() if present[rows].all()}

    def with_restored(self, name: str) -> np.ndarray:
        return np.concatenate([self.sets[name], self.restored[name]])

    def representative(self, name: str) -> np.ndarray:
        """The photos of a set that speak for its environments: typical of theirs, and not borrowed."""
        rows = self.sets[name]
        return rows[self.rows["typical"].iloc[rows].to_numpy(bool) & ~self.rows["borrowed"].iloc[rows].to_numpy(bool)]

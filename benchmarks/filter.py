"""For docs/reference/measurements.md: what the filter accepts of iNaturalist's photos and of the stand-in set.

    python benchmarks/filter.py STANDIN REAL

STANDIN is a workspace on the stand-in photo set whose probes dino and clip are trained. REAL is a workspace on
iNaturalist photos, of which only the source is used.
"""

import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from shiftset import Benchmark, ShiftsetError
from shiftset.evaluate.good_photos import GoodPhotos, read_good_photos
from shiftset.evaluate.guard import Rule
from shiftset.evaluate.promise import Aim
from shiftset.evaluate.recommend import USUAL_DETECTOR
from shiftset.evaluate.stored_screen import StoredScreen, calibrated_rule, describe_costs, usual_rule
from shiftset.models.linear import Labelled, apply_head, fit_head
from shiftset.models.stage import list_inputs
from shiftset.models.stored import Reference, load_arrays, units_of
from shiftset.params import Embed
from shiftset.project.trained import choose_filter
from shiftset.schema.design import Design
from shiftset.schema.manifests import SEEN_KINDS, TESTS
from shiftset.schema.taxonomy import RANKS, finest_taxon
from shiftset.schema.workspace import Workspace
from standin import StandIn, table

FOLDS = 5
DRAWS = 200  # of the folder for --calibrate
FOLDERS = [(70, 1), (70, 0), (70, 3), (30, 1), (200, 1)]  # its photos, and how many of those are foreign
SEEN, UNSEEN, OTHER, FOREIGN = "seen orders", "unseen orders", "other chordates", "not chordates"


@dataclass(frozen=True)
class Setting:
    """One way to call the filter on a probe of the stand-in workspace."""

    name: str
    folder: Path
    screen: StoredScreen
    detector: str
    aim: Aim

    @classmethod
    def choose(cls, name: str, model: str | None, aim: Aim) -> "Setting":
        chosen = choose_filter(model, None)
        detector = chosen.detector or USUAL_DETECTOR
        screen = StoredScreen.load(chosen.folder, Embed())
        return cls(f"{name} ({chosen.folder.name}/{detector})", chosen.folder, screen, detector, aim)

    def rule(self) -> Rule:
        return usual_rule(self.screen, self.detector, self.aim)

    def accepts_after_training(self, rows: pd.DataFrame, features: np.ndarray, design: Design) -> pd.Series:
        """For each row, with the head, the detector and the threshold fitted anew on those of train and val."""
        kinds = design.kind_of(rows)
        classes = pd.Index(kinds[rows["manifest"] == "train"].unique()).get_indexer(kinds)
        known = rows["manifest"].where(classes >= 0)
        examples = [Labelled(features[known == name], classes[known == name]) for name in ("train", "val")]
        head = self.screen.reference.head | fit_head(*examples, self.screen.card.settings["strengths"])[0]
        reference = Reference(*(apply_head(head, each.features) | {"classes": each.targets} for each in examples), head)
        screen = replace(self.screen, reference=reference, units=units_of(rows[known.notna()], design))
        return pd.Series(replace(self, screen=screen).rule().accepts(apply_head(head, features)), rows.index)


def describe_real(photos: GoodPhotos, design: Design) -> pd.DataFrame:
    """Each photo's taxa, from its folder's name, and the `part` that it plays for the stand-in's task."""
    rows = pd.DataFrame([path.split("/")[0].split("_")[1:] for path in photos.paths], columns=list(RANKS))
    own_class = rows[design.class_rank].isin(list(design.labels))
    conditions = [rows[design.kind_rank].isin(design.seen), own_class, rows["phylum"] == "Chordata"]
    part = np.select(conditions, [SEEN, UNSEEN, OTHER], FOREIGN)
    return rows.assign(part=part, sha256=[f"{number:015x}" for number in rows.index])


def uncalibrated(setting: Setting, photos: GoodPhotos, design: Design) -> Iterator[dict]:
    """As the stand-in trained it, and cross-validated over the species of the real photos of its seen orders."""
    rows = describe_real(photos, design)
    accepted = pd.Series(setting.rule().accepts(photos.outputs))
    yield {"setting": setting.name, "trained on": "stand-in"} | accepted.groupby(rows["part"]).mean().to_dict()

    folds = pd.factorize(finest_taxon(rows), sort=True)[0] % FOLDS
    tested = []
    for fold in range(FOLDS):
        places = np.select([folds == fold, folds == (fold + 1) % FOLDS], ["test", "val"], "train")
        dealt = rows.assign(manifest=np.where(rows["part"] == SEEN, places, "test"))
        accepted = setting.accepts_after_training(dealt, photos.outputs["features"], design)
        tested.append(dealt.assign(accepted=accepted).query("manifest == 'test'"))
    shares = pd.concat(tested).groupby("part")["accepted"].mean()
    yield {"setting": setting.name, "trained on": "real"} | shares.to_dict()


def calibrated(screen: StoredScreen, photos: GoodPhotos, design: Design, size: int, wrong: int) -> dict:
    """Good photos are those of the task's classes. Each draw is judged on the photos that are not in its folder."""
    parts = describe_real(photos, design)["part"]
    good, foreign = parts.isin([SEEN, UNSEEN]).to_numpy(), (parts == FOREIGN).to_numpy()
    random, draws = np.random.default_rng(0), []
    for _ in range(DRAWS):
        chosen = np.zeros(len(parts), bool)
        chosen[random.choice(np.flatnonzero(good), size - wrong, replace=False)] = True
        chosen[random.choice(np.flatnonzero(foreign), wrong, replace=False)] = True
        rule = calibrated_rule(screen, None, photos.take(chosen, "are not drawn"), Aim())
        accepted = rule.accepts(photos.outputs)
        kept, let_in = accepted[good & ~chosen].mean(), accepted[foreign & ~chosen].mean()
        promised = int(re.findall(r"at least (\d+)%", rule.promised.lines[0])[0]) / 100
        draws.append(
            {"good": kept, "foreign": let_in, "good ≥ 90%, foreign < 40%": kept >= 0.9 and let_in < 0.4}
            | {"promised": promised, "fell short": kept < promised, "refused": is_refused(screen, rule)}
        )
    return {"model": screen.card.name, "photos": size, "wrong": wrong} | pd.DataFrame(draws).mean().to_dict()


def is_refused(screen: StoredScreen, rule: Rule) -> bool:
    try:
        describe_costs(screen, rule, refuse=True)
    except ShiftsetError:
        return True
    return False


def on_standin(setting: Setting, work: Workspace, design: Design) -> dict:
    """For the new species, a fifth of the seen kinds' species at a time are taken out of train.csv and val.csv."""
    rows = list_inputs(work, design).query("not restored")
    stored = load_arrays(work.outputs / setting.folder.name, "outputs", 0)
    outputs = {name: values[rows.index] for name, values in stored.items()}
    rule = setting.rule()
    print(setting.name, *rule.promised.lines, sep="\n  ", flush=True)
    shares = pd.Series(rule.accepts(outputs), rows.index).groupby(rows["manifest"]).mean().reindex(TESTS).to_dict()

    species = finest_taxon(rows, design.levels)
    folds = folds_of(species, design.kind_of(rows), rows["manifest"] == "train")
    folds = folds.where(rows["manifest"].isin(SEEN_KINDS))
    decisions = []
    for fold in folds.dropna().unique():
        without = rows.assign(manifest=rows["manifest"].mask(folds == fold, "new"))
        decisions.append(setting.accepts_after_training(without, outputs["features"], design)[folds == fold])
    new = pd.concat(decisions)
    away = rows["manifest"][new.index] == "da"
    shares["new species"] = new[~away].groupby(species).mean().mean()
    shares["new species, in da"] = new[away].groupby(species).mean().mean()
    return {"setting": setting.name} | shares | {"species": species[folds.notna()].nunique()}


def folds_of(species: pd.Series, kinds: pd.Series, trained: pd.Series) -> pd.Series:
    """Each row's fold. A species that is its kind's only one in train.csv has none, since the kind would be unseen."""
    kind_of_species = kinds[trained].groupby(species).first()
    with_siblings = kind_of_species.index[kind_of_species.duplicated(keep=False)]
    return species.map(pd.Series(np.arange(len(with_siblings)) % FOLDS, with_siblings))


if __name__ == "__main__":
    tree = StandIn.open(Path(sys.argv[2]).absolute()).tree
    work = Workspace.find(Path(sys.argv[1]).absolute())
    os.chdir(work.root)
    benchmark = Benchmark(work.root)
    design = benchmark.design
    settings = [
        Setting.choose("default", None, Aim()),
        Setting.choose("--no-new-species", None, Aim(new_species=False)),
        Setting.choose("--model clip", "clip", Aim()),
    ]
    usual = StoredScreen.load(choose_filter(None, None, calibrated=True).folder, Embed())
    clip = settings[-1].screen
    real = {screen.card.name: read_good_photos(screen, tree, Embed()) for screen in (settings[0].screen, usual, clip)}
    print("Stand-in:", benchmark.rows()["manifest"].value_counts().to_dict(), "Seen:", design.seen)
    print("Real:", describe_real(real["clip"], design)["part"].value_counts().to_dict())

    results = [row for each in settings for row in uncalibrated(each, real[each.screen.card.name], design)]
    table("The share accepted of the real photos, without --calibrate", results)
    cases = [*((usual, folder) for folder in FOLDERS), (clip, FOLDERS[0])]
    results = [calibrated(screen, real[screen.card.name], design, *folder) for screen, folder in cases]
    table(f"With --calibrate on real photos, as means over {DRAWS} draws", results)
    table("The share accepted of the stand-in photos", [on_standin(each, work, design) for each in settings])

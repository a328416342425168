"""The checks that fail a run. Each takes the manifests' rows and returns one line for each fault.

`rows` has the manifests' columns, `manifest`, and `row`: the photo's row in the corpus, or −1. No rule here is shared
with the split stage, so a mistake there cannot hide itself.
"""

import numpy as np
import pandas as pd

from shiftset.schema.corpus import Corpus
from shiftset.schema.design import LEARNABLE, Design
from shiftset.schema.manifests import (
    IN_DISTRIBUTION,
    LABELLED,
    NEW_SURROUNDINGS,
    SEEN_KINDS,
    in_adapt_part,
    required_manifests,
)
from shiftset.schema.taxonomy import RANKS

AT_HOME = (*IN_DISTRIBUTION, "ood")
SHARE_TOLERANCE = 0.005  # beyond what whole photos allow
STRADDLING = {
    "outing": "one outing in training and elsewhere",
    "burst": "one burst in training and elsewhere",
    "group": "one group in training and elsewhere",
    "look-alike": "look-alikes in training and elsewhere",
}


def find_leaks(rows: pd.DataFrame, corpus: Corpus, design: Design) -> dict[str, list[str]]:
    """The checks that need no photo to be read. The study runs them on every split."""
    scanned = rows[rows["row"] >= 0] if (rows["row"] < 0).any() else rows
    ties = {way: numbers[scanned["row"]] for way, numbers in corpus.ties.items()}
    return {
        "path listed twice": shared_paths(rows),
        "same content in two manifests": in_two_manifests(rows, pd.factorize(rows["sha256"])[0]),
        "near-duplicates in two manifests": in_two_manifests(scanned, ties["copy"]),
        **{fault: straddling(scanned, ties[way]) for way, fault in STRADDLING.items()},
        "forbidden taxon": misplaced_kinds(rows, design) + misplaced_strangers(scanned, corpus, design),
        "forbidden environment": misplaced_environments(scanned, corpus, design),
        **({"tested before training": tested_too_early(scanned, corpus)} if corpus.ordered else {}),
        "misplaced part": misplaced_parts(scanned, corpus.groups[scanned["row"]]),
        **({"shortcut of another share": wrong_share(rows, design)} if design.shortcut else {}),
        "manifest without a label": lacking_labels(rows, design),
    }


def _where(rows: pd.DataFrame) -> pd.Series:
    return rows["path"] + " in " + rows["manifest"] + ".csv"


def _each(rows: pd.DataFrame, fault: str | pd.Series) -> list[str]:
    return list(_where(rows) + " " + fault) if len(rows) else []


def shared_paths(rows: pd.DataFrame) -> list[str]:
    repeated = rows[rows["path"].duplicated(keep=False)]
    return list(_where(repeated).groupby(repeated["path"]).agg(" and ".join))


def in_two_manifests(rows: pd.DataFrame, keys: np.ndarray) -> list[str]:
    """Different paths that have one key and are not in one manifest."""
    sharing = np.bincount(keys)[keys] > 1
    rows = rows[sharing].assign(key=keys[sharing]).drop_duplicates("path")
    torn = rows[rows.groupby("key")["manifest"].transform("nunique") > 1]
    return list(_where(torn).groupby(torn["key"]).agg(" and ".join))


def straddling(rows: pd.DataFrame, keys: np.ndarray) -> list[str]:
    """Photos outside train.csv that have the key of a photo in it."""
    trained = (rows["manifest"] == "train").to_numpy()
    astray = ~trained & np.isin(keys, keys[trained])
    if not astray.any():
        return []
    partner = _where(rows[trained]).groupby(keys[trained]).first()
    return [f"{partner[key]} and {where}" for key, where in zip(keys[astray], _where(rows[astray]))]


def misplaced_kinds(rows: pd.DataFrame, design: Design) -> list[str]:
    """What is seen follows from train.csv. benchmark.json is then held to that."""
    kind = design.kind_of(rows)
    manifest = rows["manifest"]
    in_training = kind[manifest == "train"].value_counts()
    trained = kind.map(in_training).fillna(0).astype(int)
    thin = rows[manifest.isin(SEEN_KINDS) & (trained < LEARNABLE)]
    leaked = rows[manifest.isin(["ood", "ood_da"]) & (trained > 0)]
    faults = []
    for wrong, why in ((thin, f"; a seen kind needs {LEARNABLE}"), (leaked, "; an unseen kind has none")):
        counts = trained[wrong.index].astype("str")
        faults += _each(wrong, "is of " + kind[wrong.index] + ", of which train.csv has " + counts + why)
    if design.kind_rank:
        claimed = {kind for kinds in design.seen_kinds.values() for kind in kinds if kind}
        present = set(rows.loc[manifest == "train", design.kind_rank].unique())
        faults += [f"benchmark.json calls {name} seen, and train.csv has none" for name in sorted(claimed - present)]
    return faults


def misplaced_strangers(rows: pd.DataFrame, corpus: Corpus, design: Design) -> list[str]:
    """Only far_ood.csv is from outside the included taxa, and only near_ood.csv of included taxa without a label."""
    included = corpus.photos["included"].to_numpy()[rows["row"]]
    taxon = rows[design.class_rank]
    has_label = taxon.isin(design.labels) | taxon.isin(taxon[rows["manifest"] == "train"].unique())
    allowed = np.select(
        [rows["manifest"] == "far_ood", rows["manifest"] == "near_ood"],
        [~included, included & ~has_label],
        included & taxon.isin(design.labels),
    )
    wrong = rows[~allowed.astype(bool)]
    return _each(wrong, "is of " + design.kind_of(wrong) + ", which the design puts elsewhere")


def misplaced_environments(rows: pd.DataFrame, corpus: Corpus, design: Design) -> list[str]:
    environment = rows["environment"]
    manifest = rows["manifest"]
    scenes = corpus.environments["scene"]
    training_scene = scenes.index[scenes.isin(scenes.reindex(design.train_environments))]
    excused = rows["borrowed"] & (manifest == "ood")
    not_home = manifest.isin(AT_HOME) & ~environment.isin(design.train_environments) & ~excused
    not_new = manifest.isin(NEW_SURROUNDINGS) & (environment.isin(training_scene) | (environment < 0))
    changed = environment != corpus.photos["environment"].to_numpy()[rows["row"]]
    faults = []
    for wrong, why in (
        (not_home, ", which is not a training one"),
        (not_new, ", whose surroundings are not new"),
        (changed, ", but clustering or the review gave it another"),
    ):
        faults += _each(rows[wrong], "is in environment " + environment[wrong].astype("str") + why)
    return faults + _each(rows[rows["borrowed"] & ~excused], "is marked as borrowed, which only ood.csv may be")


def tested_too_early(rows: pd.DataFrame, corpus: Corpus) -> list[str]:
    """Where environments are periods, the photos of other periods must be dated after all that a model learns from."""
    days = pd.Series(corpus.days[rows["row"]], rows.index)
    last = days[rows["manifest"].isin(["train", "val"])].max()
    early = (rows["manifest"].isin(NEW_SURROUNDINGS) | rows["borrowed"]) & ~(days > last)
    return _each(rows[early], f"is not dated after {last:%Y-%m-%d}, when training ends") if pd.notna(last) else []


def misplaced_parts(rows: pd.DataFrame, groups: np.ndarray) -> list[str]:
    """A method sees the adapt part, so nothing that is tested may belong with a photo of it."""
    if "part" not in rows:
        return []
    adapt = in_adapt_part(rows).to_numpy()
    away = rows["manifest"].isin(NEW_SURROUNDINGS)
    return [
        *_each(rows[~adapt & np.isin(groups, groups[adapt])], "belongs with a photo of the adapt part"),
        *_each(rows[away & (rows["part"] == "")], "has no part"),
        *_each(rows[~away & (rows["part"] != "")], "has a part, which only da.csv and ood_da.csv have"),
    ]


def agreeing_shares(rows: pd.DataFrame, design: Design) -> pd.DataFrame:
    """For train, val and id_test: the `share` of photos on their class's usual side, and how many there are (`n`)."""
    assert design.shortcut
    own = rows[rows["manifest"].isin(IN_DISTRIBUTION)]
    agrees = design.shortcut.agrees(own["label"].to_numpy(), own["environment"].to_numpy(), design.classes)
    return pd.Series(agrees).groupby(own["manifest"].to_numpy()).agg(share="mean", n="size")


def wrong_share(rows: pd.DataFrame, design: Design) -> list[str]:
    assert design.shortcut
    faults = []
    for name, share, photos in agreeing_shares(rows, design).itertuples():
        due = design.shortcut.share if name == "train" else 0.5
        if abs(share - due) > SHARE_TOLERANCE + len(design.classes) / 2 / photos:  # each class rounds to whole photos
            faults.append(f"{share:.1%} of {name}.csv is on its class's usual side, and {due:.1%} should be")
    return faults


def lacking_labels(rows: pd.DataFrame, design: Design) -> list[str]:
    present = {name: set(labels) for name, labels in rows.groupby("manifest")["label"].unique().items()}
    needed = required_manifests(design)
    faults = [f"{name}.csv has fewer than two labels" for name in needed if len(present.get(name, ())) < 2]
    absent = [name for label, name in enumerate(design.classes) if label not in present.get("train", ())]
    return faults + [f"train.csv has no photo of {name}" for name in absent]


def wrong_labels(rows: pd.DataFrame, corpus: Corpus, design: Design) -> list[str]:
    taxon = rows[design.class_rank]
    levels = list(dict.fromkeys([*RANKS, *design.levels]))
    due = taxon.map(design.labels).where(rows["manifest"].isin(LABELLED)).fillna(design.stranger_label)
    mislabelled = rows[rows["label"] != due]
    scanned = rows[rows["row"] >= 0]
    source = corpus.photos[levels].iloc[scanned["row"]].set_axis(scanned.index)
    return [
        *_each(mislabelled, "is of " + mislabelled[design.class_rank] + " but has another label"),
        *_each(
            scanned[(scanned[levels] != source).any(axis=1)], "has another taxonomy than in the source and the review"
        ),
    ]


def changed_photos(rows: pd.DataFrame, corpus: Corpus, on_disk: np.ndarray) -> list[str]:
    """`on_disk` holds the hash of each row's file as it is now."""
    missing = on_disk == ""
    changed = ~missing & (on_disk != rows["sha256"])
    unlisted = rows["path"].map(corpus.photos.set_index("path")["sha256"]) != rows["sha256"]
    return [
        *_each(rows[missing], "is missing or unreadable"),
        *_each(rows[changed], "has changed: its hash differs"),
        *_each(rows[~missing & ~changed & unlisted], "is not a photo that scan listed"),
    ]

"""Dealing photos into manifests."""

import numpy as np
import pandas as pd

from shiftset.core.errors import ShiftsetError, some
from shiftset.core.manifests import LABELLED, MANIFESTS, Design
from shiftset.core.params import Split
from shiftset.core.seeds import derive
from shiftset.core.taxonomy import UNKNOWN, outings
from shiftset.split.choices import Task, candidate_environments, choose_task, count_sides, seen_negatives

SHARES = {"train": 0.6, "val": 0.2, "id_test": 0.2}
UNNAMED = "the source does not name its kind"
SAME_OUTING = "its outing is also in train.csv"
COPY = "a copy of it is in another manifest"


def split_photos(
    photos: pd.DataFrame, distances: np.ndarray, split: Split, seed: int, terms: str
) -> tuple[dict[str, pd.DataFrame], Design]:
    """The manifests and their design.

    `photos` has the kept photos with `included`, `environment`, `environment_name` and `twin`, which copies share.
    `distances` holds the distance between each pair of environments.
    """
    included = photos[photos["included"]]
    task = choose_task(included, split)
    sides = count_sides(included, task, split)
    photos = photos.assign(label=(photos["included"] & (photos[task.class_rank] == task.target)).astype(int))
    refusal = ""
    for environments in candidate_environments(sides, split):
        seen = seen_negatives(included, task, split, environments)
        dealt = _deal(photos, task, seen, environments, distances, split.ood_min, seed)
        manifests = {name: dealt[dealt["place"] == name] for name in MANIFESTS}
        lacking = [
            f"{name}.csv would have no photo of label {label}"
            for name in LABELLED
            for label in (1, 0)
            if not (manifests[name]["label"] == label).any()
        ]
        if not lacking:
            left_out = {reason: int((dealt["place"] == reason).sum()) for reason in (UNNAMED, SAME_OUTING, COPY)}
            return manifests, Design(
                **vars(task),
                seen_negatives=seen,
                train_environments=environments,
                sides=sides.to_dict("records"),
                left_out={reason: count for reason, count in left_out.items() if count},
                terms=terms,
            )
        refusal = refusal or f"Training on environments {environments}, {some(lacking, 4)}."
    raise ShiftsetError(
        f"No valid split exists. {refusal}\nPositives are {some(task.seen_target)} and negatives are "
        f"{some(task.negatives)}:\n{sides.to_string(index=False, max_rows=60)}\n"
        "Each label needs seen and unseen kinds, in and outside the training environments. "
        "Change split.target, split.negatives or the pinned choices, or lower cluster.n_clusters."
    )


def _deal(
    photos: pd.DataFrame,
    task: Task,
    seen_negative: list[str],
    environments: list[int],
    distances: np.ndarray,
    ood_min: int,
    seed: int,
) -> pd.DataFrame:
    """Add `borrowed`, and `place`: a manifest's name, or the reason for being in none."""
    kind, positive = photos[task.kind_rank], photos["label"] == 1
    seen = (positive & kind.isin(task.seen_target)) | (~positive & kind.isin(seen_negative))
    home = photos["environment"].isin(environments)
    cases = {
        "far_ood": ~photos["included"],
        UNNAMED: photos[task.class_rank].isin(UNKNOWN),
        "near_ood": ~photos[task.class_rank].isin([task.target, *task.negatives]),
    }
    place = pd.Series(np.select([seen & home, seen, home], ["train", "da", "ood"], "ood_da"), photos.index, dtype="str")
    place = place.mask(kind.isin(UNKNOWN), UNNAMED).case_when([(case, name) for name, case in cases.items()])
    lots = pd.Series(pd.util.hash_array(photos["sha256"].to_numpy(object), hash_key=f"{derive(seed, 'split'):016x}"))
    photos = photos.assign(place=place, borrowed=0, lot=lots.to_numpy(), outing=outings(photos))

    photos.update(_divide(photos[photos["place"] == "train"], task.kind_rank).rename("place"))
    borrowed = _borrow(photos, distances[environments].min(axis=0), ood_min)
    photos.loc[borrowed, ["place", "borrowed"]] = "ood", 1
    trained = photos["outing"][(photos["place"] == "train") & (photos["outing"] != "")]
    photos.loc[(photos["place"] != "train") & photos["outing"].isin(trained), "place"] = SAME_OUTING
    twins = photos[photos["place"].isin(MANIFESTS) & photos["twin"].duplicated(keep=False)]
    photos.loc[twins.index[twins["place"] != twins.groupby("twin")["place"].transform("first")], "place"] = COPY
    return photos


def _divide(photos: pd.DataFrame, kind_rank: str) -> pd.Series:
    """60/20/20 within each label, kind and environment. Outings and copies stay whole.

    A photo's part follows from its lot's place in its stratum, so adding or dropping a photo moves few others.
    What one stratum's rounding leaves over is made up in the next.
    """
    group = photos["outing"].where(photos["outing"] != "", photos["twin"].astype("str"))
    groups = photos.groupby(group).agg(
        label=("label", "min"),
        kind=(kind_rank, "min"),
        environment=("environment", "min"),
        lot=("lot", "min"),
        size=("lot", "size"),
    )
    places, shares, dealt = pd.Series("", groups.index), np.array(list(SHARES.values())), np.zeros((2, len(SHARES)))
    for (label, _, _), stratum in groups.sort_values("lot").groupby(["label", "kind", "environment"]):
        sizes = stratum["size"].to_numpy()
        due = np.maximum(shares * (dealt[label].sum() + sizes.sum()) - dealt[label], 0)
        parts = np.searchsorted(due.cumsum() / due.sum(), (sizes.cumsum() - sizes / 2) / sizes.sum())
        dealt[label] += np.bincount(parts, sizes, len(SHARES))
        places[stratum.index] = np.array(list(SHARES))[parts]
    return group.map(places).astype("str")


def _borrow(photos: pd.DataFrame, remoteness: np.ndarray, ood_min: int) -> list[int]:
    """Rows of ood_da, nearest environment first, for each label that ood is short of. ood_da keeps the larger part."""
    rows = []
    for _, side in photos.groupby("label"):
        have, spare = (side["place"] == "ood").sum(), side[side["place"] == "ood_da"]
        wanted = max(0, min(ood_min, (have + len(spare)) // 2) - have)
        spare = spare.assign(remoteness=remoteness[spare["environment"]]).sort_values(["remoteness", "lot"])
        rows += list(spare.index[:wanted])
    return rows

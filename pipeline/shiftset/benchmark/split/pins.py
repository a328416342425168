"""What the choices that params.yaml pins refer to, and whether they still mean what they did."""

import numpy as np
import pandas as pd

from shiftset.benchmark.split.pool import Pool
from shiftset.io.errors import ShiftsetError, choose, some, suggest
from shiftset.params import Split
from shiftset.schema.corpus import Corpus
from shiftset.schema.design import Design
from shiftset.schema.manifests import IN_DISTRIBUTION
from shiftset.schema.taxonomy import spelling_key

SAME_MEANING = 0.75  # the least overlap (Jaccard index) of the photos that a pin meant before and means now


def pinned_kinds(pool: Pool, split: Split) -> dict[int, np.ndarray]:
    """By label, a binary task's kinds that are seen in any environments. The default is the target's largest."""
    if not pool.task.binary or not pool.task.kind_rank:
        return {}
    pins = {1: pool.kinds_of(1, pool.counts.sum(axis=1))[:1]}
    for label, key in ((1, "seen_target"), (0, "seen_negatives")):
        kinds = pool.kinds[pool.kinds["label"] == label]
        what = f"{pool.task.kind_rank} of {some(kinds['taxon'].unique())} for split.{key}"
        if names := [choose(name, kinds["name"], what) for name in getattr(split, key) or []]:
            pins[label] = kinds.index[kinds["name"].isin(names)].to_numpy()
    return pins


def pinned_environments(typed: list[str], environments: pd.DataFrame, given: bool) -> list[int]:
    """A pin is a name however it is spelled, so 1 is the site 01. It is a number only if no site is named by one."""
    by_name = {spelling_key(name): number for number, name in environments["name"].items()}
    named_by_numbers = given and any(name.isdigit() for name in by_name)
    by_number = {} if named_by_numbers else {str(number): number for number in environments.index}
    known = by_number | by_name
    for name in typed:
        if spelling_key(name) not in known:
            hint = suggest(name, [*environments["name"], *by_number])
            raise ShiftsetError(f"There is no environment for split.train_environments called {name!r}. {hint}")
    return sorted({int(known[spelling_key(name)]) for name in typed})


def check_pin(typed: list[str], corpus: Corpus, earlier: Design, earlier_rows: pd.DataFrame) -> None:
    """Refuse if the pin named the earlier benchmark's training environments, and now names other photos."""
    earlier_environments = pd.DataFrame(earlier.sides).set_index("environment")
    try:
        if pinned_environments(typed, earlier_environments, corpus.given) != sorted(earlier.train_environments):
            return
    except ShiftsetError:  # the pin is newer than that benchmark
        return
    now = pinned_environments(typed, corpus.environments, corpus.given)
    names_then = list(earlier_environments["name"][earlier.train_environments])
    names_now = list(corpus.environments["name"][now])
    if corpus.given and set(map(spelling_key, names_then)) == set(map(spelling_key, names_now)):
        return

    clustered = corpus.photos[corpus.photos["environment"] >= 0].drop_duplicates("sha256").set_index("sha256")
    environment_now = earlier_rows["sha256"].map(clustered["environment"]).dropna().astype(int)
    rows = earlier_rows.loc[environment_now.index]
    was_in = rows["environment"].isin(earlier.train_environments)
    is_in = environment_now.isin(now)
    if not rows["manifest"].isin(IN_DISTRIBUTION).any():  # another source altogether
        return
    if (overlap := (was_in & is_in).sum() / (was_in | is_in).sum()) < SAME_MEANING:
        heirs = environment_now[was_in].groupby(rows["environment"]).agg(lambda numbers: numbers.mode()[0])
        closest = sorted({int(number) for number in heirs})
        choice = list(corpus.environments["name"][closest]) if corpus.given else closest
        nearer = f"The closest now are {choice}: set split.train_environments to those. " if closest != now else ""
        raise ShiftsetError(
            f"split.train_environments ({some(typed)}) meant {some(names_then)}. The environments have changed since, "
            f"and it would now mean {some(names_now)}, which overlap with them by {overlap:.0%}. {nearer}"
            "To accept the new meaning, delete data/manifests/benchmark.json and run again."
        )

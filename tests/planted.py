"""A made-up classifier whose losses to new surroundings and new kinds are known."""

import numpy as np

from made_up import pool_of, wildlife
from shiftset.split.pool import Place
from shiftset.study.layout import Layout
from shiftset.study.plans import TaskSplits, plan_splits
from shiftset.study.result_rows import effect_tables


def study_of(seed, task="binary", splits=30, **shape):
    pool = pool_of(wildlife(seed, **shape), typical_only=True, task=task, held_out=[] if task != "binary" else None)
    planned = TaskSplits(pool, plan_splits(pool, splits, seed))
    return planned, Layout.of(planned)


def planted_errors(planned, layout, random, surroundings, kinds, familiarity=0.3):
    """(splits, photos): which answers are wrong. The two costs hold on average over species, kinds and splits.

    A seen species is also learnt the better the more of it the training environments hold, by up to `familiarity`.
    That is no effect of a photo's own surroundings, and it is centred so that it adds nothing to the cost of kinds.
    """
    place, species, kind = layout.place, layout.species, planned.pool.kind
    away, unseen = np.isin(place, [Place.DA, Place.OOD_DA]), np.isin(place, [Place.OOD, Place.OOD_DA])
    home = np.stack([np.isin(planned.pool.environment, split.deal.plan.environments) for split in planned.splits])
    share_at_home = np.stack([(np.bincount(species, each) / np.bincount(species))[species] for each in home])
    seen_tested = np.isin(place, [Place.ID_TEST, Place.DA])
    unfamiliar = familiarity * (share_at_home[seen_tested].mean() - share_at_home) * ~unseen

    def varying(groups, spread):
        return 1 + random.uniform(-spread, spread, groups.max() + 1)[groups]

    by_split = varying(np.arange(len(place)), 0.5)[:, None]
    chance = 0.4 * varying(species, 0.3) + unfamiliar
    chance = chance + surroundings * away * varying(species, 0.8) * by_split + kinds * unseen * varying(kind, 0.8)
    # A hard photo is hard on every split: most of the time, its answer rests on the same draw.
    luck = np.where(random.random(place.shape) < 0.8, random.random(place.shape[1]), random.random(place.shape))
    return luck < chance


def effects_of(layout, **wrong):
    return {(row["model"], row["effect"]): row for row in effect_tables(layout, wrong, {})["effects"]}

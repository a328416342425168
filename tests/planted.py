"""A made-up classifier whose losses to new surroundings and new kinds are known."""

import numpy as np
import pandas as pd

from made_up import pool_of, wildlife
from shiftset.benchmark.split.pool import Place
from shiftset.evaluate.study.effects import Effects, Layout
from shiftset.evaluate.study.plans import TaskSplits, plan_splits
from shiftset.evaluate.study.tables import effect_tables


def study_of(seed, task="binary", splits=30, **shape):
    return study_on(wildlife(seed, **shape), seed, task, splits)


def study_on(corpus, seed=0, task="binary", splits=30):
    pool = pool_of(corpus, typical_only=True, task=task, held_out=[] if task != "binary" else None)
    planned = TaskSplits(pool, plan_splits(pool, splits, seed))
    return planned, Layout.of(planned)


def varying(random, groups, spread):
    """For each photo, its group's factor, which is 1 on average."""
    return 1 + random.uniform(-spread, spread, groups.max() + 1)[groups]


def unequal_costs(layout, random, mean):
    """Each photo's cost of each shift. Environments' and kinds' own costs are drawn from zero to twice the mean."""
    surroundings = mean * varying(random, layout.environment, 1) * varying(random, layout.species, 0.5)
    kinds = mean * varying(random, layout.kind, 1) * varying(random, layout.environment, 0.5)
    return surroundings, kinds


def planted_errors(planned, layout, random, surroundings, kinds, familiarity=0.3):
    """(splits, photos): which answers are wrong. Each cost is one number, or one for each photo.

    A seen species is also learnt the better the more of it the training environments hold, by up to `familiarity`.
    That is no effect of a photo's own surroundings, and it is centred so that it adds nothing to the cost of kinds.
    """
    place, species = layout.place, layout.species
    away, unseen = np.isin(place, [Place.DA, Place.OOD_DA]), np.isin(place, [Place.OOD, Place.OOD_DA])
    home = np.stack([np.isin(planned.pool.environment, split.deal.plan.environments) for split in planned.splits])
    share_at_home = np.stack([(np.bincount(species, each) / np.bincount(species))[species] for each in home])
    seen_tested = np.isin(place, [Place.ID_TEST, Place.DA])
    unfamiliar = familiarity * (share_at_home[seen_tested].mean() - share_at_home) * ~unseen

    by_split = varying(random, np.arange(len(place)), 0.5)[:, None]
    chance = 0.3 * varying(random, species, 0.3) + unfamiliar + surroundings * away * by_split + kinds * unseen
    # A hard photo is hard on every split: most of the time, its answer rests on the same draw.
    luck = np.where(random.random(place.shape) < 0.8, random.random(place.shape[1]), random.random(place.shape))
    return luck < chance


def effects_of(layout, **wrong):
    return {(row["model"], row["effect"]): row for row in effect_tables(layout, wrong, {})["effects"]}


def coverage_trials(planned, layout, random, mean, trials):
    """A row for each trial and effect: its errors, and whether each interval holds its own truth.

    The truth for these kinds and environments is the mean cost of the photos, with labels counting equally. The truth
    for others is the mean that the costs were drawn around.
    """
    effects, rows = Effects(layout), []
    for _ in range(trials):
        surroundings, kinds = unequal_costs(layout, random, mean)
        wrong = planted_errors(planned, layout, random, surroundings, kinds)
        for effect, estimate in effects.controlled(wrong).items():
            costs = {"kinds": kinds, "both": kinds + surroundings}.get(effect, surroundings)
            these = pd.Series(costs).groupby(layout.label).mean().mean()
            others = 2 * mean if effect == "both" else mean
            (low, high), (others_low, others_high) = estimate.interval(), estimate.interval_for_others()
            rows.append(
                {"effect": effect, "error": estimate.value - these}
                | {"plain error": effects.plain(wrong, effect).mean() - these}
                | {"covers these": low <= these <= high, "margin": (high - low) / 2}
                | {"covers others": others_low <= others <= others_high, "wider margin": (others_high - others_low) / 2}
            )
    return pd.DataFrame(rows)

"""Animals that cannot be made out. No label is consulted, so a photo does not go for being hard to classify."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from shiftset.clean.neighbours import nearest
from shiftset.core.arrays import unit
from shiftset.core.features import Arrays
from shiftset.embed.vocabulary import SCENES

LOGIT_SCALE = 100  # CLIP's own, from a cosine to log odds
SHARE_CAP = 4  # no class or scene loses more than this many times the overall fraction

# Tuned on the demo, and on 192 model-labelled stand-in photos whose hashes start with 0 to 7.
SCENERY_WEIGHT, AREA_WEIGHT = 0.5, 4
AMPLE_AREA, LEAST_AREA = 0.25, 0.01  # shares of the frame
NEIGHBOURS, VOTERS, CLEAR_MATCHES = 20, 10, 3
CLEAR_SHARE = 0.8  # of the photos, by the judge's odds, count as examples of a clear one
MIN_ODDS = 2.5  # the judge's own, below which a photo stays whatever the second encoder says
MIN_SECOND = 0.5  # standard deviations by which the second encoder must find a photo less clear than the mean
SECOND_WEIGHT = 2.5  # log odds for each of those
MIN_JOINT_ODDS, MIN_ODDS_ALONE = 10.8, 6  # with a second encoder and without


def visibility(embeddings: Sequence[np.ndarray], area: np.ndarray, prompts: Arrays) -> pd.DataFrame:
    """For each photo a `score` in standard deviations, higher if less clear, and whether its animal is `hidden`.

    With two encoders, each must lean that way and together they must be sure.
    """
    odds = judged_odds(embeddings[0], area, prompts)
    if len(embeddings) == 1:
        return pd.DataFrame({"score": _standard(odds), "hidden": odds >= MIN_ODDS_ALONE})
    second = second_opinion(embeddings[1], odds)
    hidden = (odds >= MIN_ODDS) & (second >= MIN_SECOND) & (odds + SECOND_WEIGHT * second >= MIN_JOINT_ODDS)
    return pd.DataFrame({"score": (_standard(odds) + second) / 2, "hidden": hidden})


def judged_odds(embedding: np.ndarray, area: np.ndarray, prompts: Arrays) -> np.ndarray:
    """The judge's log odds that no animal can be made out. They depend on no other photo."""
    hidden = embedding @ (unit(prompts["hidden"].mean(axis=0)) - unit(prompts["clear"].mean(axis=0)))
    scenery = (embedding @ prompts["scenery"].T).max(axis=1) - (embedding @ prompts["animals"].T).max(axis=1)
    smallness = np.log(AMPLE_AREA / (area.astype(float) + LEAST_AREA))
    return LOGIT_SCALE * (hidden + SCENERY_WEIGHT * scenery) + AREA_WEIGHT * smallness


def second_opinion(embedding: np.ndarray, odds: np.ndarray) -> np.ndarray:
    """In standard deviations: how unclear a photo's neighbours are, and how far it is from any clear photo.

    An encoder without text can say only what a photo is like. If it sees the animal, however small, that is other
    photos of the animal. If not, it is other photos of scenery. The judge's `odds` on the photo itself play no part.
    """
    if len(embedding) <= NEIGHBOURS:
        return np.zeros(len(embedding))
    cosines, neighbours = nearest(embedding, NEIGHBOURS)  # each (photos, NEIGHBOURS), nearest first
    found = neighbours >= 0
    cosines, their_odds = np.where(found, cosines, 0), np.where(found, odds[neighbours], odds.mean())
    # A clear photo that is not among the neighbours is no nearer than the last of them.
    to_clear = np.where(their_odds <= np.quantile(odds, CLEAR_SHARE), cosines, cosines[:, -1:])
    nearness = np.sort(to_clear, axis=1)[:, -CLEAR_MATCHES:].mean(axis=1)
    return _standard(_standard(their_odds[:, :VOTERS].mean(axis=1)) - _standard(nearness))


def scenes(embedding: np.ndarray, prompts: Arrays) -> np.ndarray:
    """The number of the scene that each photo is most like, compared with the other photos."""
    likeness = embedding @ prompts["scenery"].T  # (photos, phrases)
    scene_of_phrase = np.repeat(np.arange(len(SCENES)), [len(phrases) for phrases in SCENES.values()])
    return scene_of_phrase[(likeness - likeness.mean(axis=0)).argmax(axis=1)]


def worst(scores: pd.Series, fraction: float, groupings: Sequence[np.ndarray]) -> pd.Series:
    """Mark the highest `fraction` of scores, but not those beyond the share that their group may lose."""
    share = min(SHARE_CAP * fraction, (1 + fraction) / 2)
    marked = scores.rank(method="first", ascending=False) <= fraction * len(scores)
    for groups in groupings:
        group = scores.groupby(groups)
        marked &= group.rank(method="first", ascending=False) <= share * group.transform("size")
    return marked


def _standard(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / max(values.std(), 1e-9)

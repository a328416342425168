"""Animals that cannot be made out. No label is consulted, so a photo does not go for being hard to classify."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.stats import entropy

from shiftset.encoders.vocabulary import SCENES
from shiftset.io.arrays import unit
from shiftset.schema.features import Arrays

LOGIT_SCALE = 100  # CLIP's own, from a cosine to log odds
SHARE_CAP = 4  # no class or scene loses more than this many times the overall fraction

# Tuned on the demo, and on 192 model-labelled stand-in photos whose hashes start with 0 to 7.
SCENERY_WEIGHT, AREA_WEIGHT = 0.5, 4
AMPLE_AREA, LEAST_AREA = 0.25, 0.01  # shares of the frame
MIN_ODDS = 6  # the judge's

MIN_SPREAD = 0.5  # of the frame. Attention that is spread wider has found nothing to look at.
USUAL_SPREAD, SPREAD_DEVIATION = 0.33, 0.5  # its geometric mean on iNaturalist photos, and its log's standard deviation
NOMINEES, FEWEST_NOMINEES = 3, 200  # for each photo that may be removed, and in all


def visibility(odds: pd.Series, spread: pd.Series | None) -> pd.DataFrame:
    """For each photo a `score` in standard deviations, higher if less clear, and whether its animal is `hidden`.

    The judge's `odds` take any small animal for a hidden one. The second encoder's attention still finds a duck on a
    lake. Its `spread` is NaN where it was not asked, and such a photo is not hidden.
    """
    standard_odds = (odds - odds.mean()) / max(odds.std(ddof=0), 1e-9)
    if spread is None:
        return pd.DataFrame({"score": standard_odds, "hidden": odds >= MIN_ODDS})
    standard_spread = (np.log(spread / USUAL_SPREAD) / SPREAD_DEVIATION).fillna(0)
    return pd.DataFrame(
        {"score": (standard_odds + standard_spread) / 2, "hidden": (odds >= MIN_ODDS) & (spread >= MIN_SPREAD)}
    )


def spread_of(attention: np.ndarray) -> np.ndarray:
    """The perplexity of the second encoder's attention, as a share of the frame."""
    return np.exp(entropy(attention.astype(np.float32), axis=1)) / attention.shape[1]


def nominees(odds: pd.Series, fraction: float) -> pd.Index:
    """The photos that the judge finds least clear, of which the second encoder must confirm any that is removed."""
    return odds[odds >= MIN_ODDS].nlargest(max(FEWEST_NOMINEES, round(NOMINEES * fraction * len(odds)))).index


def judged_odds(embedding: np.ndarray, area: np.ndarray, prompts: Arrays) -> np.ndarray:
    """The judge's log odds that no animal can be made out. They depend on no other photo."""
    hidden = embedding @ (unit(prompts["hidden"].mean(axis=0)) - unit(prompts["clear"].mean(axis=0)))
    scenery = (embedding @ prompts["scenery"].T).max(axis=1) - (embedding @ prompts["animals"].T).max(axis=1)
    smallness = np.log(AMPLE_AREA / (area.astype(float) + LEAST_AREA))
    return LOGIT_SCALE * (hidden + SCENERY_WEIGHT * scenery) + AREA_WEIGHT * smallness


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

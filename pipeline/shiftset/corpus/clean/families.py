"""Which photos stay together: copies, versions and look-alikes.

A *family* is one exposure with its copies and versions, and is never divided. Look-alikes, such as the frames of a
burst or one product in two colours, join families into groups of limited size. Every frame of a fixed camera matches
every other, so to follow all matches would make one group of a whole site.
"""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import DisjointSet
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from shiftset.corpus.clean.alignment import are_slight
from shiftset.corpus.clean.closeup import Closeup
from shiftset.corpus.clean.evidence import Evidence
from shiftset.corpus.clean.matching import MIN_SCORE, Matcher, grey_thumbnails, look_alike, poses_of
from shiftset.corpus.clean.stems import namesakes

NEIGHBOURS = 3  # that each photo is compared with
MORE_NEIGHBOURS = 12  # for a photo that may have relatives
AUGMENTED = 0.01  # the share of photos with a turned or cut-out twin that shows an augmenter at work
TWIN_SCORE = 0.9  # which hardly any pair reaches by chance
STANDING_FOR_MANY = 3  # photos that stand for a large set of matching ones
CLOSE_LOOKS = 3  # fruitless ones that a family takes, so that a site's thousand frames cost no million looks
LIKENESS_WEIGHT = 2  # of two photos' cosine, beside the score of their thumbnails
LARGEST_GROUP = 12  # families; a camera trap's burst has up to ten frames


def match_photos(photos: pd.DataFrame, evidence: Evidence, threshold: float) -> pd.DataFrame:
    """As `Matcher.match`, with whether the two are `namesakes`, and whether one is a `copy` of the other.

    A copy needs a score of `threshold`. A file that is repeated to the byte is matched only with its first instance.
    """
    first = photos.index.to_series().groupby(photos["sha256"]).transform("min")
    repeated = first != photos.index
    exact = pd.DataFrame({"a": first[repeated], "b": photos.index[repeated], "score": 1.0, "copy": True})

    matches = _search(photos["path"][~repeated], evidence)
    suspects = matches[(matches["score"] >= threshold) & are_slight(poses_of(matches))]
    closeup = Closeup.of(photos, evidence.root, evidence.pixels)
    confirmed = _confirmed(suspects, len(evidence.area), closeup.are_copies)
    matches = pd.concat([exact.assign(namesakes=False), matches.assign(copy=matches.index.isin(confirmed))])
    return matches.astype({"a": int, "b": int, "copy": bool}).sort_values(["a", "b"], ignore_index=True)


def _search(paths: pd.Series, evidence: Evidence) -> pd.DataFrame:
    """Compare each photo with its namesakes and a few neighbours, and look further only where that finds something."""
    count = len(evidence.area)
    matcher = Matcher(evidence.embedding, grey_thumbnails(evidence.cues, np.arange(count)))
    rows = paths.index.to_numpy()
    named = namesakes(paths).assign(likely=True)
    matches = matcher.match(pd.concat([matcher.neighbours(rows, rows, NEIGHBOURS), named]))

    # Behind a neighbour that aligns at all may be more relatives. If an augmenter has been at work, behind any.
    asking = np.unique(matches[["a", "b"]])
    twins = matches[matches["score"] >= TWIN_SCORE]
    if len(np.unique(twins.loc[~are_slight(poses_of(twins)), ["a", "b"]])) > AUGMENTED * len(rows):
        matcher.learn_edits(twins)
        asking = rows
    further = pd.concat([matcher.neighbours(asking, rows, MORE_NEIGHBOURS), named[named["a"].isin(asking)]])
    matches = _extended(matches, further, matcher)

    # Many versions that are edited alike are each other's only neighbours, so a few of them look beyond the rest.
    scene = first_of_group(matches[look_alike(matches)], count)
    few_of_each = pd.Series(rows).groupby(scene[rows]).head(STANDING_FOR_MANY).to_numpy()
    crowded = few_of_each[np.bincount(scene)[scene[few_of_each]] > MORE_NEIGHBOURS / 2]
    matches = _extended(matches, matcher.neighbours(crowded, few_of_each, MORE_NEIGHBOURS), matcher)
    return matches.assign(namesakes=_among(matches, named))


def _extended(matches: pd.DataFrame, pairs: pd.DataFrame, matcher: Matcher) -> pd.DataFrame:
    """`matches`, with those among `pairs` that it lacks."""
    known = matches[matches["score"] >= MIN_SCORE]
    return _best_of_each_pair(pd.concat([matches, matcher.match(pairs[~_among(pairs, known)])], ignore_index=True))


def _best_of_each_pair(matches: pd.DataFrame) -> pd.DataFrame:
    return matches.sort_values("score", ascending=False, kind="stable").drop_duplicates(["a", "b"])


def _among(pairs: pd.DataFrame, others: pd.DataFrame) -> np.ndarray:
    """Which of `pairs` are also in `others`, either way round."""
    own, known = (pd.MultiIndex.from_arrays(np.sort(some[["a", "b"]], axis=1).T) for some in (pairs, others))
    return own.isin(known)


def _confirmed(suspects: pd.DataFrame, count: int, look: Callable[[pd.DataFrame], np.ndarray]) -> list[int]:
    """The index of enough `suspects` that pass the `look` to link each family, among `count` rows.

    As in Borůvka's algorithm, each family looks at its best match with another. It stops after a few fruitless looks.
    """
    confirmed: list[int] = []
    family = np.arange(count)
    looks_left = np.full(count, CLOSE_LOOKS)  # by a family's first row
    while True:
        between = suspects.assign(a=family[suspects["a"]], b=family[suspects["b"]]).query("a != b")
        best = both_ways(between).drop_duplicates("a")
        best = best[looks_left[best["a"]] > 0]
        if best.empty:
            return confirmed
        chosen = best.index.unique()
        passed = chosen[look(suspects.loc[chosen])]
        confirmed += list(passed)
        family = first_of_group(between.loc[passed], count)[family]
        looks_left[best["a"]] -= 1
        looks_left[family[between["a"][passed]]] = CLOSE_LOOKS
        suspects = suspects.drop(chosen)


def kept_together(
    matches: pd.DataFrame, keys: Sequence[pd.Series], closeup: Closeup, embedding: np.ndarray
) -> pd.DataFrame:
    """The pairs `a` < `b` that stay on one side of a split, and whether each is a `copy`. `keys` are as `told_apart`'s.

    Photos are opened to see whether they are versions only if they might not stay together as look-alikes.
    """
    count = len(embedding)
    copies = matches[matches["copy"]]
    possible = close_matches(matches, count)
    similar = possible[look_alike(possible) | possible["namesakes"]]
    scene = first_of_group(similar, count)
    apart = told_apart(similar, keys)
    divided = (np.bincount(scene)[scene] > LARGEST_GROUP) | np.isin(scene, scene[similar["a"][apart]])

    suspects = possible[divided[possible["a"]] | (scene[possible["a"]] != scene[possible["b"]])]
    versions = possible.loc[_confirmed(suspects, count, closeup.are_versions)]
    lookalikes = in_small_groups(similar[~apart], first_of_group(versions, count), embedding)
    pairs = pd.concat([copies, pd.concat([versions, lookalikes]).assign(copy=False)])[["a", "b", "copy"]]
    return pairs.drop_duplicates().sort_values(["a", "b"], ignore_index=True)


def first_of_group(pairs: pd.DataFrame, count: int) -> np.ndarray:
    """For each of `count` rows, the first row that a chain of `pairs` leads to."""
    links = coo_array((np.ones(len(pairs)), (pairs["a"].to_numpy(), pairs["b"].to_numpy())), shape=(count, count))
    groups = connected_components(links, directed=False)[1]
    return np.unique(groups, return_index=True)[1][groups]


def both_ways(pairs: pd.DataFrame) -> pd.DataFrame:
    """Each pair as (a, b) and as (b, a), best score first, with its index kept."""
    doubled = pd.concat([pairs, pairs.rename(columns={"a": "b", "b": "a"})])
    return doubled.sort_values(["score", "a", "b"], ascending=[False, True, True])


def close_matches(matches: pd.DataFrame, count: int) -> pd.DataFrame:
    """Those of different photos that may show one scene. In `a` and `b`, the first of some copies stands for all."""
    original = first_of_group(matches[matches["copy"]], count)
    close = matches[matches["score"] >= MIN_SCORE]
    a, b = np.sort(original[close[["a", "b"]].to_numpy()], axis=1).T
    return _best_of_each_pair(close.assign(a=a, b=b)[a != b]).astype({"moving": int, "fixed": int})


def told_apart(pairs: pd.DataFrame, keys: Sequence[pd.Series]) -> np.ndarray:
    """Which pairs share only a backdrop, since one of `keys` (a label, a visit; "" if unknown) differs within them.

    Two photos that match nothing else are more likely one photo, retouched and filed twice.
    """
    differ = np.zeros(len(pairs), dtype=bool)
    for key in keys:
        a, b = key[pairs["a"]].to_numpy(), key[pairs["b"]].to_numpy()
        differ |= (a != b) & (a != "") & (b != "")
    partners = pd.concat([pairs["a"], pairs["b"]]).value_counts()
    alone = (pairs["a"].map(partners) == 1) & (pairs["b"].map(partners) == 1)
    return differ & ~alone.to_numpy()


def in_small_groups(pairs: pd.DataFrame, family: np.ndarray, embedding: np.ndarray) -> pd.DataFrame:
    """Take the pairs, closest first, but none that would chain more than LARGEST_GROUP families together.

    This is single linkage with a limit on size. Thumbnails mostly see the scene, so the embedding has a say too.
    """
    a, b = pairs["a"].to_numpy(), pairs["b"].to_numpy()
    cosines = np.array([embedding[one] @ embedding[other] for one, other in zip(a, b)])
    closeness = pairs["score"].to_numpy() + LIKENESS_WEIGHT * cosines
    groups = DisjointSet(np.union1d(family[a], family[b]))
    taken = np.zeros(len(pairs), dtype=bool)
    for pair in np.argsort(-closeness, kind="stable"):
        one, other = family[a[pair]], family[b[pair]]
        if groups.connected(one, other) or groups.subset_size(one) + groups.subset_size(other) <= LARGEST_GROUP:
            groups.merge(one, other)
            taken[pair] = True
    return pairs[taken]

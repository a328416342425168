"""The cleaning rules, in the order that they apply.

A rule takes the photos that are left and returns a frame on some of their index, with `score` (higher is worse),
`flagged`, `detail` and, if it compared two photos, `other`. One that would file a photo elsewhere gives the `level`
and the name that it `suggests`. `akin` marks a match that was close enough for a copy, and proved to be none.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import logit
from threadpoolctl import threadpool_limits

from shiftset.corpus.clean.closeup import Closeup
from shiftset.corpus.clean.evidence import Evidence, Judged
from shiftset.corpus.clean.families import (
    both_ways,
    close_matches,
    first_of_group,
    kept_together,
    match_photos,
    told_apart,
)
from shiftset.corpus.clean.labels import SMALLEST_CLASS, fixed_sample, label_error_scores
from shiftset.corpus.clean.matching import look_alike
from shiftset.corpus.clean.unclear import judged_odds, nominees, scenes, spread_of, visibility, worst
from shiftset.params import Clean
from shiftset.schema.groups import together
from shiftset.schema.taxonomy import OUTSIDE, UNKNOWN, finest_taxon

VERDICT = ["reason", "score", "flagged", "detail", "other", "akin", "level", "suggests"]
# Each standard deviation by which an animal is less clear than the mean asks this much more log odds of a wrong label.
ODDS_PER_DEVIATION = 3


@dataclass
class Findings:
    photos: pd.DataFrame  # the readable ones, indexed by scanned row
    evidence: Evidence
    duplicate_threshold: float

    @cached_property
    def matches(self) -> pd.DataFrame:
        """As `families.match_photos`."""
        return match_photos(self.photos, self.evidence, self.duplicate_threshold)

    @cached_property
    def pairs(self) -> pd.DataFrame:
        """Rows `a` < `b` that stay on one side of a split: a `copy`, or else versions or look-alikes."""
        evidence = self.evidence
        visits = together(self.photos, evidence.levels)["burst"]
        closeup = Closeup.of(self.photos, evidence.root, evidence.pixels)
        return kept_together(self.matches, [self._taxa, visits], closeup, evidence.embedding)

    @cached_property
    def before_one_backdrop(self) -> np.ndarray:
        """The rows of photos that share their scene with a photo of another label."""
        possible = close_matches(self.matches, len(self.evidence.area))
        similar = possible[look_alike(possible)]
        return np.unique(similar.loc[told_apart(similar, [self._taxa]), ["a", "b"]])

    @cached_property
    def hidden_odds(self) -> pd.Series:
        """As `unclear.judged_odds`, for the photos of a taxonomy's animals."""
        evidence = self.evidence
        rows = self.photos.index[(self.photos["kingdom"].str.lower() == "animalia") & evidence.taxonomy]
        if rows.empty:
            return pd.Series(dtype=float)
        return pd.Series(judged_odds(evidence.embedding[rows], evidence.area[rows], evidence.prompts), rows)

    def visibility(self, asked: pd.Index) -> pd.DataFrame:
        """As `unclear.visibility`, with the second opinion on the `asked` rows. A repeated file counts once."""
        files = self.photos["sha256"][self.hidden_odds.index]
        spread = None
        if self.evidence.second_opinion and len(asked := asked.intersection(files.index)):
            attention = self.evidence.second_opinion(self.photos.loc[asked]).get("attention")
            spread = (
                None if attention is None else pd.Series(spread_of(attention), files[asked]).groupby(level=0).first()
            )
        distinct = files.drop_duplicates()
        odds = self.hidden_odds[distinct.index].set_axis(distinct)
        return visibility(odds, None if spread is None else spread.reindex(distinct)).loc[files].set_axis(files.index)

    @cached_property
    def _taxa(self) -> pd.Series:
        return finest_taxon(self.photos, self.evidence.levels)


def duplicate(photos: pd.DataFrame, findings: Findings, params: Clean) -> pd.DataFrame:
    """Keep one of each group of copies, or none if their labels contradict each other."""
    matches, evidence = findings.matches, findings.evidence
    best = _best_match_of_each(matches)  # this and all below are indexed by the rows of the photos that have a match
    group = first_of_group(matches[matches["copy"]], len(evidence.area))[best.index]
    keeper, conflicting = _choose_keepers(photos.loc[best.index, list(evidence.levels)], group)
    is_copy = keeper != best.index
    flagged = is_copy | conflicting

    other = photos.loc[keeper.where(is_copy, best["b"])].set_axis(best.index)  # what each is compared with
    detail = _describe_match(photos.loc[best.index], other, flagged, conflicting)
    verdicts = pd.DataFrame({"score": best["score"], "flagged": flagged, "detail": detail, "other": other["path"]})
    return verdicts.assign(akin=~flagged & (best["score"] >= params.duplicate_threshold))


def _best_match_of_each(matches: pd.DataFrame) -> pd.DataFrame:
    """By a photo's row, the row `b` and the `score` of its best match. A copy comes before any look-alike."""
    best = both_ways(matches).sort_values("copy", ascending=False, kind="stable").drop_duplicates("a")
    return best.set_index("a").sort_index().rename_axis(None)


def _choose_keepers(labels: pd.DataFrame, group: np.ndarray) -> tuple[pd.Series, pd.Series]:
    """For each photo, the first most fully labelled row of its group, and whether two labels of the group conflict."""
    given = labels.mask(labels.isin(UNKNOWN))
    keeper = given.count(axis=1).groupby(group).transform("idxmax")
    return keeper, (given.groupby(group).transform("nunique") > 1).any(axis=1)


def _describe_match(
    photos: pd.DataFrame, others: pd.DataFrame, flagged: pd.Series, conflicting: pd.Series
) -> pd.Series:
    copy = "copy of " + others["path"]
    copy = copy.mask(_environments(photos) != _environments(others), copy + ", in another environment")
    copy = copy.mask(conflicting, "copy of " + others["path"] + "; the copies' labels conflict")
    return copy.where(flagged, "resembles " + others["path"])


def label(photos: pd.DataFrame, findings: Findings, params: Clean) -> pd.DataFrame:
    """Remove photos that plainly show another class than they are filed under."""
    evidence = findings.evidence
    level = label_level(photos, evidence)
    classes = photos[level].where(photos["included"], OUTSIDE)
    classes = classes[~classes.isin(UNKNOWN) & (classes.map(classes.value_counts()) >= SMALLEST_CLASS)]
    if classes.nunique() < 2:
        return pd.DataFrame()
    photos = photos.loc[classes.index]
    kinds = finest_taxon(photos, evidence.levels)
    labels = pd.DataFrame({"class": classes, "kind": kinds, "environment": _environments(photos)})
    labels["sampled"] = fixed_sample(labels, photos["sha256"])
    ask = evidence.second_opinion
    second = (lambda places: ask(photos.iloc[places])["embedding"]) if ask else None
    errors = label_error_scores(evidence.embedding[photos.index], labels, second)

    # Where the encoders see mostly surroundings, what they take the photo for says little about its label.
    seen = findings.visibility(photos.index[errors["agreed"]])
    unclearness = seen["score"].reindex(photos.index, fill_value=0).clip(lower=0)
    in_plain_view = ~photos.index.isin(seen.index[seen["hidden"]]) & ~photos.index.isin(findings.before_one_backdrop)
    convincing = logit(errors["score"]) > logit(params.label_threshold) + ODDS_PER_DEVIATION * unclearness
    detail = "filed under " + classes + ", looks like " + errors["rival"]
    flagged = convincing & errors["agreed"] & in_plain_view
    verdicts = pd.DataFrame({"score": errors["score"], "flagged": flagged, "detail": detail})
    return verdicts.assign(level=level, suggests=errors["rival"].mask(errors["rival"] == OUTSIDE))


def unclear(photos: pd.DataFrame, findings: Findings, params: Clean) -> pd.DataFrame:
    """Remove included photos of animals in which no encoder can make one out, up to `unclear_fraction` of them."""
    evidence = findings.evidence
    photos = photos[photos["included"] & photos.index.isin(findings.hidden_odds.index)]
    if photos.empty:
        return pd.DataFrame()
    seen = findings.visibility(nominees(findings.hidden_odds[photos.index], params.unclear_fraction)).loc[photos.index]
    groupings = [
        photos[label_level(photos, evidence)].to_numpy(),
        _environments(photos).to_numpy(),
        scenes(evidence.embedding[photos.index], evidence.prompts),
    ]
    flagged = seen["hidden"] & worst(seen["score"].where(seen["hidden"], -np.inf), params.unclear_fraction, groupings)
    detail = np.where(seen["hidden"], "the encoders could not make out an animal", "not unclear enough to remove")
    return pd.DataFrame({"score": seen["score"], "flagged": flagged, "detail": detail})


RULES: dict[str, Callable[[pd.DataFrame, Findings, Clean], pd.DataFrame]] = {
    "duplicate": duplicate,
    "label": label,
    "unclear": unclear,
}


def judge(photos: pd.DataFrame, problems: pd.Series, evidence: Evidence, params: Clean) -> Judged:
    """The verdicts on all scanned photos, the unreadable ones first. `problems` says why each is so, or is ""."""
    findings = Findings(photos[problems == ""], evidence, params.duplicate_threshold)
    unreadable = {"reason": "unreadable", "score": 1.0, "flagged": True, "detail": problems[problems != ""]}
    return Judged(pd.concat([pd.DataFrame(unreadable), apply_rules(findings, params)]), findings.pairs)


def apply_rules(findings: Findings, params: Clean) -> pd.DataFrame:
    """Every rule's verdicts on what the earlier ones left, in the columns VERDICT and indexed by row."""
    left = findings.photos
    parts = []
    for reason, rule in RULES.items():
        with threadpool_limits(1):  # see neighbours.py
            verdicts = rule(left, findings, params)
        if len(verdicts):
            parts.append(verdicts.assign(reason=reason, score=verdicts["score"].astype(float).round(6)))
            left = left.drop(verdicts.index[verdicts["flagged"]])
    types = {"flagged": bool, "other": "str", "akin": "boolean", "level": "str", "suggests": "str"}
    return pd.concat([pd.DataFrame(), *parts]).reindex(columns=VERDICT).astype(types)


def label_level(photos: pd.DataFrame, evidence: Evidence) -> str:
    """The coarsest level in which the included photos differ. In a taxonomy, ranks above the class do not count."""
    levels = list(evidence.levels)
    if evidence.taxonomy and "class" in levels:
        levels = levels[levels.index("class") :]
    given = photos.loc[photos["included"], levels]
    return next((level for level in levels if len(set(given[level].unique()) - set(UNKNOWN)) > 1), levels[0])


def _environments(photos: pd.DataFrame) -> pd.Series:
    """Those that the source gives, or ""."""
    return photos["environment"] if "environment" in photos else pd.Series("", photos.index, dtype="str")

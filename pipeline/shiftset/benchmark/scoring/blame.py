"""Which slices a model's mistakes are due to, when kinds and environments go together.

A slice is a name at one level of labels, or an environment. It is blamed if it passes two tests:

1. It has more mistakes than the other photos, once the slices that are already blamed are allowed for. All slices
   together get a 5% chance of a false alarm.
2. It still has more when like is compared with like: a kind with the others in each environment, and an environment
   with the others for each kind.

Both are Mantel and Haenszel's test on stratified 2 × 2 tables. Slices are blamed in the order of their evidence, so one
failing species is not put down to its order, nor a failing order to each of its species.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import ndtri, rel_entr

from shiftset.benchmark.scoring.claims import NORMAL_QUANTILE, SMALL

ENVIRONMENT = "environment"
FALSE_ALARMS = 0.04  # a little under 5%, since the tails of small counts are approximate
MAIN_WEIGHT = 6  # the environments and the kinds each get so many times the false alarms of any other level
FEWEST_PHOTOS, FEWEST_MISTAKES = 5, 3  # independent ones; fewer make no slice worth a person's time
NEARLY_ALL = 0.9  # of an environment's mistakes
AS_LIKELY = 2 * np.log(20)  # in z²: a rival explanation that is at least a twentieth as likely
ONE_SIDED = 1.645  # standard deviations, for a test at 5%


@dataclass(frozen=True)
class Cells:
    """Photos that are in the same slices, counted together. Related photos count as one."""

    photos: np.ndarray  # (cells,)
    mistakes: np.ndarray  # (cells,)
    slices: dict[str, np.ndarray]  # by level, coarse to fine: each cell's slice, numbered on through the levels
    named: np.ndarray  # (slices,): whether it has a name. The photos that lack one at a level are not blamed.
    kind_level: str

    def total(self, values: np.ndarray) -> np.ndarray:
        """(slices,): the sum of its cells' values."""
        return np.sum([np.bincount(own, values, len(self.named)) for own in self.slices.values()], axis=0)

    def only(self, chosen: np.ndarray) -> "Cells":
        slices = {level: own[chosen] for level, own in self.slices.items()}
        return Cells(self.photos[chosen], self.mistakes[chosen], slices, self.named, self.kind_level)

    @cached_property
    def thresholds(self) -> np.ndarray:
        """(slices,): the z that the first test asks for, by Bonferroni's rule within each level."""
        large = (self.total(self.photos) >= FEWEST_PHOTOS) & (self.total(self.photos) < self.photos.sum() - 0.5)
        tested = {level: np.unique(own[(self.named & large)[own]]) for level, own in self.slices.items()}
        weights = {level: MAIN_WEIGHT if level in (self.kind_level, ENVIRONMENT) else 1 for level in tested}
        weights = {level: weight for level, weight in weights.items() if len(tested[level])}
        thresholds = np.full(len(self.named), np.inf)
        for level, weight in weights.items():
            thresholds[tested[level]] = -ndtri(FALSE_ALARMS * weight / sum(weights.values()) / len(tested[level]))
        return np.where(self.total(self.mistakes) >= FEWEST_MISTAKES, thresholds, np.inf)


@dataclass(frozen=True)
class Comparison:
    """Of each slice with the photos outside it that are in the same strata. Both are (slices,)."""

    z: np.ndarray
    excess: np.ndarray  # its error rate less theirs; 0 if there are none to compare with

    def __add__(self, other: "Comparison") -> "Comparison":
        return Comparison(self.z + other.z, self.excess + other.excess)


@dataclass(frozen=True)
class Blame:
    """Each is (slices,)."""

    blamed: np.ndarray
    tangled: np.ndarray  # it passes the first test only, so its kinds and its environments cannot be told apart
    for_one_kind: np.ndarray  # an environment that passes both only through a kind that is blamed itself
    excused: np.ndarray  # it looks bad by itself, and not once the blamed slices are allowed for
    excess: np.ndarray  # the error rate that is its own


def assign_blame(cells: Cells) -> Blame:
    blamed = np.zeros(len(cells.named), bool)
    cleared = blamed.copy()  # once blamed, and then explained by later ones
    looks_bad = _stands_out(cells, _against_the_rest(cells, blamed))
    while True:
        plain = _against_the_rest(cells, blamed)
        matched = _like_with_like(cells, blamed, plain)
        suspect = _stands_out(cells, plain)
        evidence = plain.z**2 - cells.thresholds**2
        guilty = suspect & (matched.z > NORMAL_QUANTILE)
        if (doubtful := blamed & ~guilty).any():
            weakest = _best_where_they_overlap(cells, doubtful, -evidence)
            blamed &= ~weakest
            cleared |= weakest
        elif (new := guilty & ~blamed & ~cleared).any():
            blamed |= _best_where_they_overlap(cells, new, evidence)
        else:
            break

    kinds_only = {level: own for level, own in cells.slices.items() if level != ENVIRONMENT}
    open_cases = suspect & ~guilty
    tangled = _best_where_they_overlap(cells, open_cases, evidence, kinds_only)
    for_one_kind = _for_one_kind(cells, blamed)
    excess = np.where(open_cases, plain.excess, matched.excess)
    return Blame(blamed & ~for_one_kind, tangled, for_one_kind, looks_bad & ~suspect, excess)


def _for_one_kind(cells: Cells, blamed: np.ndarray) -> np.ndarray:
    """That penguins fail most under water does not show that anything else would fail there."""
    environments = cells.slices[ENVIRONMENT]
    kinds = cells.slices[cells.kind_level]
    is_failing = np.any([blamed[own] for level, own in cells.slices.items() if level != ENVIRONMENT], axis=0)
    found = np.zeros(len(blamed), bool)
    for environment in np.unique(environments[blamed[environments]]):
        mistakes = cells.mistakes * (environments == environment)
        by_kind = np.bincount(kinds, mistakes * is_failing)
        if by_kind.max() > mistakes.sum() / 2:
            rest = cells.only(kinds != by_kind.argmax())
            without_it = _compare(rest, ENVIRONMENT, blamed, rest.slices[cells.kind_level])
            found[environment] = without_it.z[environment] <= ONE_SIDED or by_kind.max() >= NEARLY_ALL * mistakes.sum()
    return found


def _stands_out(cells: Cells, comparison: Comparison) -> np.ndarray:
    return (comparison.z > cells.thresholds) & (comparison.excess >= SMALL)


def _best_where_they_overlap(
    cells: Cells, candidates: np.ndarray, merit: np.ndarray, levels: dict[str, np.ndarray] | None = None
) -> np.ndarray:
    """The candidates that share no photo with a better one of these `levels`. Of equals, the first is the better."""
    standing = np.where(candidates, pd.Series(merit).rank(method="first", ascending=False), np.inf)
    beaten = np.zeros(len(candidates), bool)
    slices = list((levels or cells.slices).values())
    best = np.min([standing[own] for own in slices], axis=0)
    for own in slices:
        beaten[own[standing[own] > best]] = True
    return candidates & ~beaten


def _against_the_rest(cells: Cells, blamed: np.ndarray) -> Comparison:
    first, *others = (_compare(cells, level, blamed, _strata(cells, level, blamed)) for level in cells.slices)
    return sum(others, first)


def _like_with_like(cells: Cells, blamed: np.ndarray, plain: Comparison) -> Comparison:
    environments = cells.slices[ENVIRONMENT]
    comparison = _compare(cells, ENVIRONMENT, blamed, _kinds_to_match_on(cells, blamed, plain))
    for level in cells.slices.keys() - {ENVIRONMENT}:
        comparison += _compare(cells, level, blamed, _crossed(_strata(cells, level, blamed), environments))
    return comparison


def _kinds_to_match_on(cells: Cells, blamed: np.ndarray, plain: Comparison) -> np.ndarray:
    """The strata for an environment's second test: the kinds, and finer ones only where those matter.

    A species of ten photos is seldom in many environments, so to match on every one would waste most of the evidence.
    """
    environments = cells.slices[ENVIRONMENT]
    suspect = _stands_out(cells, plain)
    suspects_z = np.where(suspect[environments], plain.z[environments], np.inf)
    rivals = np.zeros(len(blamed), bool)
    for own in cells.slices.values():
        rivals[own[(plain.z[own] > 0) & (plain.z[own] ** 2 > suspects_z**2 - AS_LIKELY)]] = True
    kinds = _crossed(cells.slices[cells.kind_level], _strata(cells, ENVIRONMENT, blamed | rivals))

    finest = [own for level, own in cells.slices.items() if level != ENVIRONMENT][-1]
    otherwise_alike = _crossed(kinds, np.where(suspect[environments], environments, -1))
    return finest if _is_uneven(cells, finest, otherwise_alike) else kinds


def _is_uneven(cells: Cells, parts: np.ndarray, strata: np.ndarray) -> bool:
    """Whether the parts of a stratum differ in their error rates, by Pearson's χ² over all strata."""
    rate = np.bincount(strata, cells.mistakes) / np.bincount(strata, cells.photos)
    mixed = ((rate > 1e-9) & (rate < 1 - 1e-9))[strata]
    rate = rate[strata][mixed]
    pieces = _crossed(parts[mixed], strata[mixed])
    surplus = np.bincount(pieces, cells.mistakes[mixed] - cells.photos[mixed] * rate)
    variance = np.bincount(pieces, cells.photos[mixed] * rate * (1 - rate))
    freedom = len(surplus) - len(np.unique(strata[mixed]))
    return bool(freedom and (surplus**2 / variance).sum() > freedom + ONE_SIDED * np.sqrt(2 * freedom))


def _strata(cells: Cells, level: str, chosen: np.ndarray) -> np.ndarray:
    """Cells are in one stratum if they are in the same `chosen` slices of the other levels."""
    strata = np.zeros(len(cells.photos), np.int64)
    for other, own in cells.slices.items():
        if other != level and chosen[own].any():
            strata = _crossed(strata, np.where(chosen[own], own, -1))
    return strata


def _crossed(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return pd.factorize(one * (other.max(initial=0) + 2) + other)[0]


def _compare(cells: Cells, level: str, blamed: np.ndarray, strata: np.ndarray) -> Comparison:
    """For the slices of one level, and 0 for the others. No slice is compared with a blamed one of its own level."""
    own = cells.slices[level]
    tables = _crossed(own, strata)  # one for each slice and stratum
    a_cell = np.unique(tables, return_index=True)[1]
    innocent = ~blamed[own]

    def inside_and_outside(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        inside = np.bincount(tables, values)
        return inside, np.bincount(strata, values * innocent)[strata[a_cell]] - inside * innocent[a_cell]

    photos, other_photos = inside_and_outside(cells.photos)
    mistakes, other_mistakes = inside_and_outside(cells.mistakes)
    compared = other_photos > 1e-6
    both = photos + other_photos
    rate = ((mistakes + other_mistakes) / both).clip(0, 1)
    weight = photos * other_photos / both

    def by_slice(values: np.ndarray) -> np.ndarray:
        return np.bincount(own[a_cell], values * compared, len(blamed))

    observed = by_slice(mistakes)
    expected = by_slice(photos * rate)
    variance = by_slice(weight * rate * (1 - rate) * both / np.maximum(both - 1, 1))
    z = _signed_root(observed, expected, by_slice(photos), variance)
    return Comparison(z, (observed - expected) / np.maximum(by_slice(weight), 1e-9))


def _signed_root(observed: np.ndarray, expected: np.ndarray, photos: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """A z for the surplus. Rare mistakes are far from normal, so it is the root of the binomial deviance."""
    known = variance > 1e-9
    observed, expected, photos, variance = (values[known] for values in (observed, expected, photos, variance))
    deviance = 2 * (rel_entr(observed, expected) + rel_entr((photos - observed).clip(0), photos - expected))
    z = np.zeros(len(known))
    z[known] = np.sign(observed - expected) * np.sqrt(deviance.clip(0) * expected * (1 - expected / photos) / variance)
    return z

"""The task: which taxa are told apart, which are kept back, and what counts as a kind."""

from dataclasses import dataclass

import pandas as pd

from shiftset.io.errors import ShiftsetError, choose, some
from shiftset.io.hashes import derive
from shiftset.params import Split
from shiftset.schema.design import binary_classes
from shiftset.schema.taxonomy import UNKNOWN, commonest_first, find_taxon, level_column

ARTICLE_CLASSES = ("Aves", "Mammalia", "Amphibia")
HELD_OUT_SHARE = 0.2  # of a multi-class task's classes, rounded down, unless split.held_out says otherwise
ASKED_FOR = "split.held_out asks for it"


@dataclass(frozen=True)
class Task:
    """A kind is a taxon one level below the classes: an order, when the classes are those of Linnaeus."""

    name: str  # binary or multiclass
    class_rank: str
    kind_rank: str  # "" if there is no level below
    classes: list[str]  # the name of each label
    labels: dict[str, int]  # by taxon
    held_out: list[str]
    why_held_out: str
    whole: tuple[str, ...] = ()  # classes whose photos without a named kind are one kind, even beside named ones

    @property
    def binary(self) -> bool:
        return self.name == "binary"


def choose_task(photos: pd.DataFrame, levels: list[str], taxonomy: bool, split: Split, seed: int) -> Task:
    """`photos` are the included ones."""
    if split.task == "binary":
        return _binary(photos, levels, split, seed)
    return _multiclass(photos, levels, taxonomy, split, seed)


def _binary(photos: pd.DataFrame, levels: list[str], split: Split, seed: int) -> Task:
    try:
        rank, target = find_taxon(photos, split.target, "split.target", levels)
    except ShiftsetError as error:
        raise ShiftsetError(f"{error} To tell all classes apart, set split.task=multiclass.") from error
    kind_rank = _level_below(photos, levels, rank)
    taxa = photos[rank][~photos[rank].isin(UNKNOWN)]
    with_kinds = taxa[~photos[kind_rank].isin(UNKNOWN)] if kind_rank else taxa
    others = commonest_first(with_kinds[with_kinds != target])
    negatives = [
        choose(name, others, f"{rank} besides the target for split.negatives") for name in split.negatives or []
    ]
    spare = sorted(set(taxa.unique()) - {target, *negatives})
    if split.held_out is not None:
        held_out = _held_out(split.held_out, spare, f"{rank} besides those with a label", seed)
        negatives = negatives or [name for name in others if name not in held_out]
    else:
        negatives = negatives or _usual_negatives(target, others)
        held_out = [name for name in spare if name not in negatives]
    if not negatives:
        raise ShiftsetError(
            f"No {rank} but {target} is left, so label 0 has no photo. "
            "Widen source.include, hold fewer out, or set split.task=multiclass."
        )
    if kind_rank and len(kinds := commonest_first(photos[kind_rank][with_kinds.index[with_kinds == target]])) < 2:
        raise ShiftsetError(
            f"split.target: {target} needs one {kind_rank} to see and one to keep unseen, and has "
            f"{some(kinds) or 'none'}. Choose another target, or set split.task=multiclass."
        )
    labels = {target: 1} | dict.fromkeys(negatives, 0)
    why = "they are neither split.target nor among split.negatives" if split.held_out is None else ASKED_FOR
    return Task("binary", rank, kind_rank, binary_classes(target), labels, held_out, why)


def _usual_negatives(target: str, others: list[str]) -> list[str]:
    """The article's, if the target is one of its classes; otherwise the two largest."""
    articles = [name for name in ARTICLE_CLASSES if name in others]
    return articles if target in ARTICLE_CLASSES and articles else others[:2]


def _multiclass(photos: pd.DataFrame, levels: list[str], taxonomy: bool, split: Split, seed: int) -> Task:
    varied = [level for level in levels if len(_names(photos, level)) > 1]
    if split.rank:
        rank = choose(level_column(split.rank), levels, "level for split.rank")
    else:
        rank = "order" if taxonomy and "order" in varied else next(iter(varied), levels[-1])
    taxa = _names(photos, rank)
    wanted = int(HELD_OUT_SHARE * len(taxa)) / max(len(taxa), 1) if split.held_out is None else split.held_out
    held_out = _held_out(wanted, taxa, rank, seed)
    classes = [name for name in taxa if name not in held_out]
    if len(classes) < 2:
        raise ShiftsetError(
            f"A classifier needs two classes, and the level {rank} leaves {some(classes) or 'none'}. "
            "Change split.rank or split.held_out, or widen source.include."
        )
    labels = {name: label for label, name in enumerate(classes)}
    why = "a random fifth of the classes is kept back (split.held_out)" if split.held_out is None else ASKED_FOR
    return Task("multiclass", rank, _level_below(photos, levels, rank), classes, labels, held_out, why)


def _held_out(wanted: float | list[str], taxa: list[str], what: str, seed: int) -> list[str]:
    """The named taxa, or a seeded share of them that does not depend on the training environments."""
    if isinstance(wanted, list):
        return sorted({choose(name, taxa, f"{what} for split.held_out") for name in wanted})
    count = max(1, round(wanted * len(taxa))) if wanted else 0
    return sorted(sorted(taxa, key=lambda name: derive(seed, "held out", name))[:count])


def _names(photos: pd.DataFrame, level: str) -> list[str]:
    """In order. If all are whole numbers, that is their order as numbers, so classes 0 to 11 are labels 0 to 11."""
    names = sorted(set(photos[level].unique()) - set(UNKNOWN))
    return sorted(names, key=int) if all(name.isdecimal() for name in names) else names


def _level_below(photos: pd.DataFrame, levels: list[str], rank: str) -> str:
    return next((level for level in levels[levels.index(rank) + 1 :] if _names(photos, level)), "")

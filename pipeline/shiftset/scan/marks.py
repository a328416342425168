"""Photos that are left out: those of people, of nothing, or of more than one species."""

import re

import pandas as pd

from shiftset.core.taxonomy import spelling_key

PERSON = "of a person"
VEHICLE = "of a vehicle"
WITH_PERSON = "in a sequence with a person or a vehicle"
NOT_A_PHOTO = "not a usable photo"
SEVERAL = "of several species"
UNIDENTIFIED = "not identified"
BLANK = "blank"
REASONS = (PERSON, VEHICLE, WITH_PERSON, NOT_A_PHOTO, SEVERAL, UNIDENTIFIED, BLANK)  # the first that applies counts

HUMAN = re.compile(r"homo(?: .*)?")
# The labels that camera-trap projects use, as `_words` spells them.
TRAP_LABELS = {
    PERSON: re.compile(
        r"homo(?: .*)?|(?!.*\b(?:non|not|no) human)(?:.* )?(?:humans?|persons?|people)(?: .*)?|man|woman|child"
        r"|(?:park )?(?:hiker|hunter|poacher|ranger|researcher|staff|tourist|pedestrian|cyclist|biker|rider)s?"
        r"|(?:camera )?(?:set ?up|pick ?up|trapper)(?: pick ?up)?|horseback rider"
    ),
    VEHICLE: re.compile(
        r"(?:.* )?vehicles?(?: .*)?"
        r"|(?:car|truck|bus|tractor|atv|quad|snowmobile|boat|(?:motor|bi)cycle|(?:motor)?bike)s?"
    ),
    SEVERAL: re.compile(r"(?:multiple|mixed|several)(?: species| animals)?"),
    NOT_A_PHOTO: re.compile(r"corrupt(?:ed)?|(?:camera )?malfunction|(?:lens )?obscured"),
    UNIDENTIFIED: re.compile(
        r"(?:unknown|unidentified|unidentifiable)(?: .*)?"
        r"|unclassified|unlabell?ed|undetermined|animal|other|no cv result"
    ),
    BLANK: re.compile(r"empty|blank|nothing(?: here)?|none|no animals?|misfire|false (?:trigger|detection)|ghost"),
}


def marks_of(names: pd.Series, traps: bool) -> pd.Series:
    """The reason that each label gives for leaving its photo out, or "". Only camera traps have everyday words."""
    patterns = TRAP_LABELS if traps else {PERSON: HUMAN}
    marks = {
        name: next((reason for reason, pattern in patterns.items() if pattern.fullmatch(_words(name))), "")
        for name in names.unique()
    }
    return names.map(marks).astype("str")


def reasons_by_photo(photos: pd.Series, marks: pd.Series, taxa: pd.Series, groups: pd.Series) -> pd.Series:
    """For each row, why its photo is left out, or "". A photo has a row for each thing that was seen in it."""

    def on_any_row(chosen: pd.Series) -> pd.Series:
        return photos.isin(photos[chosen].unique())

    seen = taxa.where(marks == "", UNIDENTIFIED).where(marks.isin(["", UNIDENTIFIED]))  # NaN where no animal is
    private = on_any_row(marks.isin([PERSON, VEHICLE]))
    applies = {reason: on_any_row(marks == reason) for reason in REASONS}
    applies[WITH_PERSON] = on_any_row(groups.isin(groups[private].unique()) & (groups != ""))
    applies[SEVERAL] |= seen.groupby(photos).transform("nunique") > 1
    applies[BLANK] &= ~on_any_row(marks == "")
    reasons = pd.Series("", photos.index, dtype="str")
    for reason in reversed(REASONS):
        reasons = reasons.mask(applies[reason], reason)
    return reasons


def _words(name: str) -> str:
    return " ".join(re.findall(r"\w+", spelling_key(name)))

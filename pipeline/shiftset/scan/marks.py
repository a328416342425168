"""Why a photo is left out, and the labels that say so."""

import re

import pandas as pd

from shiftset.core.taxonomy import spelling_key

PERSON = "of a person"
VEHICLE = "of a vehicle"
WITH_PERSON = "in a sequence with a person or a vehicle"
NOT_PUBLIC = "marked as not public"
NOT_A_PHOTO = "not a usable photo"
ABSENT = "recorded as absent"
SPECIMEN = "of a fossil or a specimen"
CAPTIVE = "captive or cultivated"
BY_MACHINE = "with only a machine's guess for a label"
UNCONFIRMED = "with a label that is marked as uncertain"
SEVERAL = "of several species"
UNIDENTIFIED = "not identified"
BLANK = "blank"
DOUBTS = (ABSENT, SPECIMEN, CAPTIVE, BY_MACHINE, UNCONFIRMED)
# The first that applies counts.
REASONS = (PERSON, VEHICLE, WITH_PERSON, NOT_PUBLIC, NOT_A_PHOTO, *DOUBTS, SEVERAL, UNIDENTIFIED, BLANK)

# Patterns are for labels as `words_of` spells them.
HOMO_SAPIENS = r"(?:.* )?(?:homo|h) ?sapiens(?: .*)?"
HUMAN = r"humans?|humains?|humanos?|mensch(?:en)?|mens(?:en)?|människa|menneske"
ANYONE = rf"{HUMAN}|persons?|people|personnes?|personen|personas|pessoas?"
SURVEY_LABELS = {  # what wildlife surveys write in the place of a species
    PERSON: re.compile(
        rf"{HOMO_SAPIENS}|homo(?: .*)?|sapiens|(?!.*\b(?:non|not|no) (?:{ANYONE}))(?:.* )?(?:{ANYONE})(?: .*)?"
        r"|man|woman|child|men|women|children|(?:dog )?walkers?|horseback rider"
        r"|(?:park )?(?:hiker|hunter|poacher|ranger|researcher|staff|tourist|visitor|pedestrian|cyclist|biker|rider)s?"
        r"|(?:camera )?(?:set ?up|pick ?up|trapper)(?: pick ?up)?"
    ),
    VEHICLE: re.compile(
        r"(?:.* )?vehicles?(?: .*)?"
        r"|(?:car|truck|van|suv|bus|tractor|atv|quad|snowmobile|boat|(?:motor|bi)cycle|(?:motor)?bike)s?"
    ),
    SEVERAL: re.compile(r"(?:multiple|mixed|several)(?: species| animals)?"),
    NOT_A_PHOTO: re.compile(
        r"corrupt(?:ed)?|(?:camera )?(?:malfunction|problem|misdirected|tilted)|(?:.* )?obstruction"
        r"|(?:.* on|foggy|fogged|dirty|wet) lens|(?:lens )?(?:obscured|obstructed)"
        r"|fog(?:gy)?(?: weather)?|sun(?: glare)?|blurr(?:ed|y)|(?:over|under) ?exposed|ignore"
    ),
    UNIDENTIFIED: re.compile(
        r"(?:unknown|unidentified|unidentifiable)(?: .*)?"
        r"|unclassified|unlabell?ed|undetermined|animal|other|no cv result"
    ),
    BLANK: re.compile(r"empty|blanks?|nothing(?: here)?|none|no animals?|misfire|false (?:trigger|detection)|ghost"),
}
OTHER_LABELS = {PERSON: re.compile(HOMO_SAPIENS)}


def marks_of(names: pd.Series, traps: bool) -> pd.Series:
    """The reason that each label gives for leaving its photo out, or "". Only surveys have everyday words for it."""
    patterns = SURVEY_LABELS if traps else OTHER_LABELS
    marks = {name: _mark(words_of(name), patterns) for name in names.unique()}
    return names.map(marks).astype("str")


def words_of(name: str) -> str:
    """`human hiker` for `03_Human-Hiker`."""
    return " ".join(re.findall(r"[^\W\d]+", spelling_key(name)))


def _mark(words: str, patterns: dict[str, re.Pattern[str]]) -> str:
    return next((reason for reason, pattern in patterns.items() if pattern.fullmatch(words)), "")

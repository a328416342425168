"""Why a photo is left out, and the labels and columns that say so."""

import re

import pandas as pd

from shiftset.corpus.sources.records import first_of
from shiftset.schema.taxonomy import spelling_key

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
SEVERAL = "with several labels"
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
        r"(?:.* )?vehicles?(?: .*)?|v[eé]h?[ií]cul[eo]s?|fahrzeuge?|voertuig"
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
        r"|unclassified|unlabell?ed|undetermined|animal|other|no cv result|unbekannt|inconnu|desconocido"
    ),
    BLANK: re.compile(
        r"empty|blanks?|nothing(?: here)?|none|no animals?|misfire|false (?:trigger|detection)|ghost"
        r"|leer(?:bild(?:er)?)?|vides?|va[cz][ií][ao]s?|vuot[ao]|leeg"
    ),
}
OTHER_LABELS = {PERSON: re.compile(HOMO_SAPIENS)}

TRUE = r"true|t|yes|y|1|1\.0|wahr|vrai|verdadero|waar"  # a spreadsheet translates these
FALSE = r"false|f|no|n|0|0\.0|falsch|faux|falso|onwaar"
DOUBT_HEADINGS = re.compile(  # the columns that `flagged` reads, without their underscores
    "filepublic|classification(?:probability|method)|basisofrecord|occurrencestatus|captivecultivated|identifiedby"
    "|qualitygrade|identification(?:qualifier|verificationstatus)"
)
SURE = 0.9  # the least probability at which a label is taken for true


def marks_of(names: pd.Series, traps: bool) -> pd.Series:
    """The reason that each label gives for leaving its photo out, or "". Only surveys have everyday words for it."""
    patterns = SURVEY_LABELS if traps else OTHER_LABELS
    marks = {}
    for name in names.unique():
        words = words_of(name)
        marks[name] = next((reason for reason, pattern in patterns.items() if pattern.fullmatch(words)), "")
    return names.map(marks).astype("str")


def words_of(name: str) -> str:
    """`human hiker` for `03_Human-Hiker`."""
    return " ".join(re.findall(r"[^\W\d]+", spelling_key(name)))


def flagged(table: pd.DataFrame, keep_doubtful: bool) -> dict[str, pd.Series]:
    """For each reason, whether each record gives it."""
    bare = table.rename(columns=lambda heading: str(heading).replace("_", ""))
    bare = bare.loc[:, ~bare.columns.duplicated()]
    if not any(map(DOUBT_HEADINGS.fullmatch, bare)):
        return {}

    def says(heading: str, pattern: str) -> pd.Series:
        return first_of(bare, heading).str.lower().str.fullmatch(pattern)

    private = {NOT_PUBLIC: says("filepublic", FALSE)}
    if keep_doubtful:
        return private
    probability = _shares(first_of(bare, "classificationprobability"))
    unsure_machine = says("classificationmethod", "machine") & ~(probability >= SURE)
    preserved = says("basisofrecord", "preserved.?specimen|material.*")
    is_collection = preserved.mean() > 0.5  # such as a herbarium's, whose specimens are the task
    return private | {
        ABSENT: says("occurrencestatus", "absent"),
        SPECIMEN: says("basisofrecord", "fossil.*") | (preserved & (not is_collection)),
        CAPTIVE: says("captivecultivated", TRUE) | says("basisofrecord", "living.?specimen"),
        BY_MACHINE: unsure_machine | says("identifiedby", "computer.?vision"),
        UNCONFIRMED: (probability < SURE)
        | says("qualitygrade", "casual|needs.?id")
        | says("identificationqualifier", r"(?:.* )?(?:cf|aff|nr)\b.*|.*\?.*")
        | says("identificationverificationstatus", "rejected|incorrect|doubtful"),
    }


def _shares(cells: pd.Series) -> pd.Series:
    """From 0.2, 0,2 or 20%."""
    values = pd.to_numeric(cells.str.rstrip("% ").str.replace(",", "."), errors="coerce").astype("float64")
    return values.mask(cells.str.endswith("%") | (values > 1), values / 100)

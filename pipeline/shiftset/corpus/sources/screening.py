"""Which photos are left out. Folders, tables and exports all come here, as records."""

import re
from dataclasses import dataclass

import pandas as pd

from shiftset.corpus.sources.details import HEADINGS
from shiftset.corpus.sources.doubts import (
    ANYONE,
    BLANK,
    DOUBT_HEADINGS,
    DOUBTS,
    FALSE,
    HOMO_SAPIENS,
    PERSON,
    REASONS,
    SEVERAL,
    TRUE,
    UNIDENTIFIED,
    VEHICLE,
    WITH_PERSON,
    flagged,
    marks_of,
    words_of,
)
from shiftset.corpus.sources.names import is_placeholder, without_missing
from shiftset.corpus.sources.records import Records, first_of
from shiftset.corpus.sources.wildlife import is_wildlife, wild_animals
from shiftset.io.dates import read_dates
from shiftset.params import Source
from shiftset.schema.groups import taken_near

# Headings of columns that say what a photo shows, and of those that can name an animal or a person without doing so.
THE_SUBJECT = re.compile("common|vernacular|scientific|species|taxon|animal|observation_?type|^(genus|label|category)$")
NOT_THE_SUBJECT = re.compile("host|associated|remark|note|comment|descr|path|file|url|by$|user|observer|photographer")
TICK = re.compile(rf"(?:is|has|contains)?_?(?:{ANYONE})_?(?:present|presence|visible)?")
MIN_ANIMALS = 0.25  # the share of animals among the names in any other column that says what a photo shows
MAX_NAMES = 20_000  # a column with more holds ids or free text
PEOPLE_FOLDER = re.compile(f"{ANYONE}|{HOMO_SAPIENS}")


@dataclass
class Screening:
    taxa: pd.Series  # for each record, a number that those with the same labels share
    marks: pd.Series  # the reason that each record gives for leaving its photo out, or ""
    wildlife: bool
    consulted: list[str]  # the headings of the source's other columns that had a say


def screen(records: Records, labels: pd.DataFrame, source: Source, fixed_cameras: bool) -> Screening:
    """What the records say of themselves. `labels` has their index, and a column for each level."""
    theirs = records.theirs.drop(columns=labels.columns, errors="ignore")
    further_names = [] if records.wildlife else _further_names(theirs)
    lineages = labels.groupby(list(labels), sort=False).ngroup()
    distinct = labels[~lineages.duplicated()].apply(without_missing).reset_index(drop=True)

    wildlife = source.wildlife
    if wildlife is None:
        names = [name for column in [*map(distinct.get, distinct), *further_names] for name in column.unique()]
        as_survey = records.traps or "species" in labels or bool(source.columns.get("site"))
        of_organisms = any((first_of(part, "kingdom", "phylum", "genus") != "").any() for part in (distinct, theirs))
        wildlife = records.wildlife or of_organisms or is_wildlife(names, as_survey, fixed_cameras)

    applies = _marked_by_labels(distinct, wildlife).iloc[lineages].set_axis(labels.index)
    for column in [*records.marks, _people_folders(records.names[0])]:
        marks = marks_of(column, wildlife)
        for reason in set(marks.unique()) - {"", UNIDENTIFIED}:
            applies[reason] |= marks == reason
    applies[UNIDENTIFIED] &= ~applies[BLANK]
    for column in further_names:
        marks = marks_of(column, wildlife)
        applies[PERSON] |= marks == PERSON
        applies[VEHICLE] |= marks == VEHICLE
    ticks = _ticks(theirs) if wildlife else []
    for heading in ticks:
        applies[PERSON] |= theirs[heading].str.lower().str.fullmatch(TRUE)
    for reason, flags in flagged(theirs, source.keep_doubtful).items():
        applies[reason] |= flags

    doubts = [heading for heading in theirs if DOUBT_HEADINGS.fullmatch(heading.replace("_", ""))]
    consulted = [*(str(column.name) for column in further_names), *ticks, *doubts]
    return Screening(lineages, _first_reason(applies), wildlife, consulted)


def reasons_by_photo(table: pd.DataFrame, ids: pd.Series, taxa: pd.Series, marks: pd.Series) -> pd.Series:
    """For each record, why its photo is left out, or "". A photo has a record for each thing in it, all with its id."""
    photos = pd.Series(pd.factorize(ids)[0], ids.index)

    def on_any_row(chosen: pd.Series) -> pd.Series:
        return photos.isin(photos[chosen]) if chosen.any() else chosen

    applies = pd.DataFrame({reason: on_any_row(marks == reason) for reason in REASONS})
    private = applies[PERSON] | applies[VEHICLE]
    if private.any():
        groups = first_of(table, "group")
        in_sequence = groups.isin(groups[private].unique()) & (groups != "")
        frames = table[~photos.duplicated()]
        moments = read_dates(first_of(frames, "date"))
        cameras = first_of(frames, "site", "environment", "field_worker", "rights_holder")
        timed = pd.DataFrame({"site": cameras, "moment": moments["day"] + moments["time"], "taxon": taxa[frames.index]})
        in_time = taken_near(timed, private[frames.index]).reindex(table.index, fill_value=False)
        applies[WITH_PERSON] = on_any_row(in_sequence | in_time)

    seen = taxa.where(marks == "", -1).where(marks.isin(["", UNIDENTIFIED]))  # NaN without an animal
    applies[SEVERAL] |= seen.groupby(photos).transform("nunique") > 1
    trusted = on_any_row(marks == "")
    for overruled in (BLANK, *DOUBTS):
        applies[overruled] &= ~trusted
    return _first_reason(applies)


def _marked_by_labels(labels: pd.DataFrame, wildlife: bool) -> pd.DataFrame:
    """[lineage, reason]: whether the labels give it. A finer rank that is unknown does not undo a coarser one."""
    marks = labels.apply(marks_of, traps=wildlife)
    applies = pd.DataFrame({reason: (marks == reason).any(axis=1) for reason in REASONS})
    named = (labels != "") & ~labels.apply(is_placeholder) & (marks == "")
    return applies.assign(**{UNIDENTIFIED: ~named.any(axis=1)})


def _further_names(table: pd.DataFrame) -> list[pd.Series]:
    """The columns that are no level, and yet name animals, as `common_name` does beside `class` and `order`."""
    details = {heading for headings in HEADINGS.values() for heading in headings}
    columns = []
    for heading in table:
        cells = table[heading].drop_duplicates()
        if heading in details or NOT_THE_SUBJECT.search(heading) or len(cells) > MAX_NAMES:
            continue
        names = cells.map(words_of).astype("str")
        has_animals = len(wild_animals(names)) >= MIN_ANIMALS * len(names)
        if THE_SUBJECT.search(heading) or has_animals or names.str.fullmatch(HOMO_SAPIENS).any():
            columns.append(table[heading])
    return columns


def _people_folders(paths: pd.Series) -> pd.Series:
    """For each path, a folder along it that is named after people, or "". One that holds everything says nothing."""
    folders = paths.str.replace(r"[^/]*$", "", regex=True)
    along = {folder: set(folder.split("/")) for folder in folders.unique()}
    telling = set.union(set(), *along.values()) - set.intersection(*along.values() or [set()])
    of_people = {name for name in telling if PEOPLE_FOLDER.fullmatch(words_of(name))}
    return folders.map({folder: min(names & of_people, default="") for folder, names in along.items()}).astype("str")


def _ticks(table: pd.DataFrame) -> list[str]:
    """The columns of yes and no, such as `contains_human`, that say whether a person is in the photo."""
    headings = filter(TICK.fullmatch, table)
    return [name for name in headings if first_of(table, name).str.lower().str.fullmatch(f"{TRUE}|{FALSE}|").all()]


def _first_reason(applies: pd.DataFrame) -> pd.Series:
    reasons = pd.Series("", applies.index, dtype="str")
    for reason in reversed(REASONS):
        if applies[reason].any():
            reasons = reasons.mask(applies[reason], reason)
    return reasons

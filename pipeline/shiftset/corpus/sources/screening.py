"""Which photos are left out. Folders, tables and exports all come here, as records."""

import re
from dataclasses import dataclass

import pandas as pd

from shiftset.corpus.sources.details import HEADINGS, read_details, settle_date_order
from shiftset.corpus.sources.doubts import (
    ANYONE,
    BLANK,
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
from shiftset.corpus.sources.listing import LABEL_HEADINGS, Listing
from shiftset.corpus.sources.names import is_placeholder, one_spelling
from shiftset.corpus.sources.records import Records, first_of
from shiftset.corpus.sources.sites import has_fixed_cameras
from shiftset.corpus.sources.wildlife import is_wildlife, wild_animals
from shiftset.io.dates import read_dates
from shiftset.io.errors import ShiftsetError, some
from shiftset.io.tables import column_name
from shiftset.params import Source
from shiftset.schema.groups import taken_near
from shiftset.schema.taxonomy import ENVIRONMENT_LEVELS, RANKS, finest_taxon, level_column

# Headings of columns that say what a photo shows, and of those that can name an animal or a person without doing so.
THE_SUBJECT = re.compile("common|vernacular|scientific|species|taxon|animal|observation_?type")
NOT_THE_SUBJECT = re.compile("host|associated|remark|note|comment|descr|path|file|url|by$|user|observer|photographer")
MIN_ANIMALS = 0.25  # the share of animals among the names in any other column that says what a photo shows
MAX_NAMES = 20_000  # a column with more holds ids or free text
PEOPLE_FOLDER = re.compile(f"{ANYONE}|{HOMO_SAPIENS}")


@dataclass
class Screening:
    """What the records say of themselves.

    `rows` has, for each record, its `taxon`, `group`, `camera` and `moment`, and its `mark`: the reason that it gives
    for leaving its photo out, or "".
    """

    rows: pd.DataFrame
    wildlife: bool
    source: Source  # with the order of day and month, if any record settles it
    guessed_date: str  # a date that could be read in either order, or ""

    def record(self, listing: Listing, left_out: dict[str, int]) -> Listing:
        """Put in the listing what was left out, and how to overrule that."""
        listing.left_out = left_out
        listing.guessed_date = self.guessed_date
        if self.wildlife and self.source.wildlife is None and left_out.keys() & {PERSON, VEHICLE}:
            listing.facts.append("This reads as a wildlife survey, so people and vehicles are out (source.wildlife).")
        if left_out.keys() & set(DOUBTS):
            listing.facts.append("Records that the source marks as doubtful are out (source.keep_doubtful).")
        return listing


def screen(records: Records, source: Source) -> Screening:
    ours = records.ours.reset_index(drop=True)
    theirs = records.theirs.reset_index(drop=True)
    typed = [name for name in source.ranks or [] if column_name(name) not in ENVIRONMENT_LEVELS]
    headings = dict.fromkeys([*RANKS, *LABEL_HEADINGS, *map(column_name, typed), *map(level_column, typed)])
    labels = pd.DataFrame({level: one_spelling(first_of(ours, level)) for level in headings if level in ours})
    others = ours.drop(columns=labels.columns)
    source, guessed_date = settle_date_order(others, source)
    details = read_details(others, source.date_order)[0]
    further_names = [] if records.wildlife else _further_names(theirs.drop(columns=labels.columns, errors="ignore"))

    wildlife = source.wildlife
    if wildlife is None:
        names = [name for column in [*map(labels.get, labels), *further_names] for name in column.unique()]
        as_survey = bool(records.traps) or "species" in labels
        of_organisms = records.wildlife or (first_of(labels, "kingdom", "phylum", "genus") != "").any()
        wildlife = bool(of_organisms) or is_wildlife(names, as_survey, has_fixed_cameras(details))

    words = [column.reset_index(drop=True) for column in [*records.marks, _people_folders(records.names[0])]]
    applies = _marked_by_labels(labels, words, wildlife, ours.index)
    for column in further_names:
        marks = marks_of(column, wildlife)
        applies[PERSON] |= marks == PERSON
        applies[VEHICLE] |= marks == VEHICLE
    if wildlife:
        applies[PERSON] |= _ticked_as_person(theirs)
    for reason, flags in flagged(theirs, source.keep_doubtful).items():
        applies[reason] |= flags

    moments = read_dates(first_of(details, "date"))
    site = details.get("site", first_of(ours, *ENVIRONMENT_LEVELS))
    rows = pd.DataFrame(
        {
            "taxon": finest_taxon(labels, list(labels)) if len(labels.columns) else "",
            "mark": _first_reason(applies, ours.index),
            "group": first_of(details, "group"),
            "camera": site.mask(site == "", first_of(details, "field_worker", "rights_holder")),
            "moment": moments["day"] + moments["time"],
        }
    )
    return Screening(rows, wildlife, source, guessed_date)


def reasons_by_photo(rows: pd.DataFrame) -> pd.Series:
    """For each of a screening's rows, why its `photo` is left out, or "". A photo has a row for each thing in it."""
    photos = rows["photo"]
    marks = rows["mark"]
    groups = rows["group"]

    def on_any_row(chosen: pd.Series) -> pd.Series:
        return photos.isin(photos[chosen].unique())

    applies = {reason: on_any_row(marks == reason) for reason in REASONS}
    private = applies[PERSON] | applies[VEHICLE]
    frames = rows[~photos.duplicated()]
    in_time = taken_near(frames.rename(columns={"camera": "site"}), private[frames.index])
    in_sequence = groups.isin(groups[private].unique()) & (groups != "")
    applies[WITH_PERSON] = on_any_row(in_sequence | in_time.reindex(rows.index, fill_value=False))

    seen = rows["taxon"].where(marks == "", UNIDENTIFIED).where(marks.isin(["", UNIDENTIFIED]))  # NaN without an animal
    applies[SEVERAL] |= seen.groupby(photos).transform("nunique") > 1
    trusted = on_any_row(marks == "")
    for overruled in (BLANK, *DOUBTS):
        applies[overruled] &= ~trusted
    return _first_reason(applies, rows.index)


def screen_plainly(records: Records, source: Source) -> tuple[Screening, pd.Series, pd.Series]:
    """For folders and plain tables, where `other` or `mixed` is a class like any: which rows stay, and why not."""
    screening = screen(records, source)
    rows = screening.rows.assign(photo=records.names[0].to_numpy())
    as_classes = dict.fromkeys([SEVERAL, UNIDENTIFIED], "")
    reasons = reasons_by_photo(rows).replace(as_classes)
    kept = (reasons == "") & (rows["mark"].replace(as_classes) == "")
    reasons = reasons.mask(rows["photo"].duplicated(), "")
    return screening, kept.set_axis(records.ours.index), reasons.set_axis(records.ours.index)


def counted(reasons: pd.Series, order: tuple[str, ...] = REASONS) -> dict[str, int]:
    counts = reasons.value_counts()
    return {reason: int(counts[reason]) for reason in order if reason in counts}


def nothing_left(origin: object, left_out: dict[str, int]) -> ShiftsetError:
    reasons = some((f"{count:,} {reason}" for reason, count in left_out.items()), len(left_out))
    cure = "Mend source.path or source.root."
    if left_out.keys() & set(DOUBTS):
        cure = "To use doubtful records, set source.keep_doubtful=true."
    elif left_out.keys() <= set(REASONS):
        cure = "If those are the classes of your task, set source.wildlife=false."
    return ShiftsetError(f"{origin} leaves no photo of one animal: {reasons}. {cure}")


def _marked_by_labels(
    labels: pd.DataFrame, words: list[pd.Series], wildlife: bool, index: pd.Index
) -> dict[str, pd.Series]:
    """For each reason, whether each record's labels or further `words` give it."""
    of_labels = [marks_of(labels[level], wildlife) for level in labels]
    marks = pd.DataFrame(dict(enumerate([*of_labels, *(marks_of(column, wildlife) for column in words)])), index)
    applies = {reason: (marks == reason).any(axis=1) for reason in REASONS}
    # A finer rank that is unknown does not undo a coarser one that is known. No labels at all are explained later.
    named = pd.Series(not of_labels, index)
    for level, mark in zip(labels, of_labels):
        named |= (labels[level] != "") & ~is_placeholder(labels[level]) & (mark == "")
    applies[UNIDENTIFIED] = ~named & ~applies[BLANK]
    return applies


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


def _ticked_as_person(table: pd.DataFrame) -> pd.Series:
    """Whether a column of yes and no, such as `contains_human`, says that a person is in the photo."""
    ticked = pd.Series(False, table.index)
    for heading in table.filter(regex=rf"^(?:is|has|contains)?_?(?:{ANYONE})_?(?:present|presence|visible)?$"):
        cells = first_of(table, heading).str.lower()
        if cells.str.fullmatch(f"{TRUE}|{FALSE}|").all():
            ticked |= cells.str.fullmatch(TRUE)
    return ticked


def _first_reason(applies: dict[str, pd.Series], index: pd.Index) -> pd.Series:
    reasons = pd.Series("", index, dtype="str")
    for reason in reversed(REASONS):
        reasons = reasons.mask(applies[reason], reason)
    return reasons

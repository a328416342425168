"""From records of what was seen to a listing, with one row for each photo of one animal that is on the disk."""

import os
from pathlib import Path

import pandas as pd

from shiftset.corpus.sources.boxes import BOX_HEADINGS, largest_boxes
from shiftset.corpus.sources.doubts import REASONS
from shiftset.corpus.sources.listing import Listing
from shiftset.corpus.sources.locating import AMBIGUOUS, find_photos, locate
from shiftset.corpus.sources.names import one_spelling
from shiftset.corpus.sources.records import Records, first_of
from shiftset.corpus.sources.screening import counted, nothing_left, reasons_by_photo, screen, screen_plainly
from shiftset.corpus.sources.sites import why_not_environments
from shiftset.corpus.sources.table import list_table
from shiftset.io.errors import ShiftsetError, some
from shiftset.io.tables import cell_texts, column_name, read_table
from shiftset.params import Source
from shiftset.schema.manifests import CREDITS
from shiftset.schema.taxonomy import ENVIRONMENT_LEVELS

NAMELESS = "with no file name"
MISSING = "not on the disk"
UNSURE = "with a name that several files or rows share"
NO_SITE = "with no site"


def from_table(file: Path, source: Source) -> Listing | None:
    """A user's own table of `path` and labels. It is taken at its word: paths are exact, and any label is a class."""
    if not file.is_file():
        return None
    table = read_table(file).apply(cell_texts)
    _require_rows(table, file)
    screening, kept, reasons = screen_plainly(Records(table, table, [table["path"]]), source)
    if not kept.any():
        raise nothing_left(file, counted(reasons))
    root, paths = locate(table["path"][kept], source.photo_folder(file.parent), bool(source.root))
    listing = list_table(table[kept].assign(path=paths), file, root, screening.source)
    if absent := [path for path in listing.photos["path"].tolist() if not os.path.exists(f"{root}/{path}")]:
        listing.notes.append(f"{len(absent):,} photos are not in {root}: {some(absent, 3)}. Mend them, or source.root.")
    return screening.record(listing, counted(reasons))


def list_records(records: Records, file: Path, base: Path, source: Source) -> Listing:
    """`file` is the export's main file, and `base` is the folder in which the photos are looked for."""
    _require_rows(records.ours, file)
    screening = screen(records, source)
    source = screening.source
    root, rows = _found_rows(records, screening.rows, base, source)
    table = _own_credits(records.ours.iloc[rows["row"]].reset_index(drop=True), rows)
    rows["reason"] = reasons_by_photo(rows)
    refusal, notes = _check_missing(rows[rows["reason"] == ""].drop_duplicates("photo"), root, file, source)
    if refusal:  # the listing then describes the table as if the photos were there
        rows["path"] = rows["photo"]
    lacking = {NAMELESS: rows["name"] == "", MISSING: rows["path"] == "", UNSURE: rows["path"] == AMBIGUOUS}
    for reason, applies in lacking.items():
        rows.loc[(rows["reason"] == "") & applies, "reason"] = reason

    facts = list(records.facts)
    if "environment" in map(column_name, source.columns) and not source.environment_column:
        source = source.model_copy(update={"environment_column": "environment"})
    if _sites_are_wanted(records, source):
        usable = table["site"][rows["reason"] == ""].groupby(rows["photo"]).max()
        if why_not := why_not_environments(one_spelling(usable)):
            facts.append(f"{why_not}, so sites cannot serve as environments.")
        else:
            rows.loc[(rows["reason"] == "") & (table["site"] == ""), "reason"] = NO_SITE
            source = source.model_copy(update={"environment_column": "site"})
    left_out = counted(rows.drop_duplicates("photo")["reason"], (*REASONS, NAMELESS, MISSING, UNSURE, NO_SITE))

    kept = (rows["reason"] == "") & (rows["mark"] == "")
    if not kept.any():
        raise nothing_left(file, left_out)
    photos = _one_row_each(table.assign(path=rows["path"])[kept], rows["line"], source.crop == "box")
    if "box" in photos and source.crop is None and (boxed := (photos["box"] != "").sum()):
        facts.append(f"{boxed:,} photos have a box, which source.crop=box would crop them to.")
    listing = list_table(photos, file, root, source)
    if records.traps and screening.wildlife and listing.taxonomy and "kingdom" not in listing.levels:
        listing.photos = listing.photos.assign(kingdom="Animalia")  # which cleaning asks before it looks for an animal
    listing.facts = facts + listing.facts
    listing.notes = notes + listing.notes
    listing.refusal = refusal
    listing.traps |= bool(records.traps)
    return screening.record(listing, left_out)


def _require_rows(table: pd.DataFrame, file: Path) -> None:
    if table.empty:
        raise ShiftsetError(f"{file} lists no photo. Add some, or mend source.path.")


def _found_rows(records: Records, screened: pd.DataFrame, base: Path, source: Source) -> tuple[Path, pd.DataFrame]:
    """The root, and each row of `screened` once for each of its files, with `row`, `line`, `name`, `path`, `photo`."""
    names = [way.reset_index(drop=True) for way in records.names]
    observations = None if records.observations is None else records.observations.reset_index(drop=True)
    ways = pd.DataFrame(dict(enumerate([*names, observations]))).rename(columns=str)
    rows = screened.assign(line=records.ours.index, name=first_of(ways, *ways.columns))
    ids = rows["name"] if records.photos is None else records.photos.reset_index(drop=True)
    ids = ids.mask(ids == "", rows["name"]).replace("", None).fillna("row " + rows.index.to_series().astype("str"))

    root, paths = find_photos(ids, names, observations, base, bool(source.root))
    rows = rows.assign(row=rows.index, photo=ids).loc[paths.index].assign(path=paths.to_numpy()).reset_index(drop=True)
    rows["photo"] = rows["path"].where(~rows["path"].isin(["", AMBIGUOUS]), rows["photo"])
    return root, rows.astype({"path": "str", "photo": "str"})


def _own_credits(table: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """Empty the credits that may be another photo's: where a file's records disagree, or are too few for their files.

    That happens when files are named after their observation, and nothing says which of its photos each one is.
    """
    files = rows.groupby("row")["photo"].transform("size")
    records = rows.groupby("photo")["row"].transform("size")
    table = table.assign(field_worker=first_of(table, "field_worker", "rights_holder"))
    for name in table.columns.intersection(list(CREDITS)):
        disputed = table[name].groupby(rows["photo"]).transform("nunique") > 1
        table[name] = table[name].mask(disputed | ((files > records) & (name == "license")), "")
    return table


def _check_missing(photos: pd.DataFrame, root: Path, file: Path, source: Source) -> tuple[str, list[str]]:
    """A refusal if too many of the wanted photos were not found, or else a note if any were not."""
    named = photos[photos["name"] != ""]
    lost = named[named["path"].isin(["", AMBIGUOUS])]
    if lost.empty:
        return "", []
    unsure = (lost["path"] == AMBIGUOUS).sum()
    text = f"{len(lost):,} of the {len(named):,} photos in {file} were not found in {root}: {some(lost['name'], 3)}."
    if unsure:
        text += f" For {unsure:,} of them, several files or rows share the name."
    if len(lost) <= source.max_missing * len(named):
        return "", [text]
    return (
        f"{text} shiftset downloads none. Set source.root to their folder, say how they are named in "
        "source.columns.path, or raise source.max_missing to go on without them."
    ), []


def _sites_are_wanted(records: Records, source: Source) -> bool:
    chosen = {column_name(name) for name in [*(source.ranks or []), *records.ours.columns]}
    if source.environment_column or source.environments or chosen & set(ENVIRONMENT_LEVELS):
        return False
    return "site" in records.ours and bool((records.ours["site"] != "").any())


def _one_row_each(table: pd.DataFrame, lines: pd.Series, crop: bool) -> pd.DataFrame:
    """One row for each path, whatever the order of the rows, indexed by its line if each has its own."""
    if crop:
        table = table.assign(box=largest_boxes(first_of(table, *BOX_HEADINGS), table["path"]))
    repeated = table["path"].duplicated(keep=False)
    chosen = table[repeated].sort_values(list(table.columns), ascending=False).drop_duplicates("path")
    photos = pd.concat([table[~repeated], chosen]).sort_index()
    own_lines = lines[photos.index]
    return photos.set_axis(pd.Index(own_lines.to_numpy())) if own_lines.is_unique else photos

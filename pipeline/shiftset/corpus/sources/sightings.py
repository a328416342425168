"""From records to a listing, with one row for each photo of one thing that is on the disk, and a count of the rest."""

import re
from collections import Counter
from os.path import splitext
from pathlib import Path

import pandas as pd

from shiftset.corpus.sources.boxes import largest_boxes
from shiftset.corpus.sources.cameras import add_from_files
from shiftset.corpus.sources.doubts import BLANK, DOUBTS, PERSON, REASONS, SEVERAL, UNIDENTIFIED, VEHICLE
from shiftset.corpus.sources.folders import skipped
from shiftset.corpus.sources.lineages import as_lineages, contradictions
from shiftset.corpus.sources.listing import Listing, filled_levels, tally, with_all_ranks
from shiftset.corpus.sources.locating import AMBIGUOUS, find_photos, photos_beside
from shiftset.corpus.sources.names import is_taxonomy, one_spelling, taxon_names, without_missing
from shiftset.corpus.sources.records import TABLE, Records, ask, ask_to_skip, first_of
from shiftset.corpus.sources.roles import CHECK, UNUSED, Reading, give_roles
from shiftset.corpus.sources.screening import reasons_by_photo, screen
from shiftset.corpus.sources.sites import why_not_environments
from shiftset.corpus.sources.walk import UNREAD_SUFFIXES, Contents, why_unread
from shiftset.corpus.sources.wildlife import are_animals
from shiftset.io.errors import ShiftsetError, some
from shiftset.io.images import WHOLE
from shiftset.params import Source
from shiftset.schema.manifests import CREDITS
from shiftset.schema.taxonomy import spelling_key

SKIPPED = "named in source.skip"
NAMELESS = "with no file name"
MISSING = "not on the disk"
UNSURE = "with a name that several files or rows share"
UNREAD = "in a format that cannot be read"
NO_SITE = "with no site"
ALL_REASONS = (*REASONS, SKIPPED, NAMELESS, MISSING, UNSURE, UNREAD, NO_SITE)
NO_LABEL = r"[-−](?:1|9+|100)(?:[.,]0+)?|\?+|(?i:_?(?:unlabell?ed|unsorted|no[ _-]label|to[ _-]?(?:do|sort)|tbd))"
MAX_CONTRADICTING = 0.1  # of the rows. With more, the table mixes two taxonomies rather than has a few slips.


def list_records(
    records: Records, file: Path, base: Path, source: Source, settled: bool, contents: Contents | None
) -> Listing:
    """`file` is the source or its main table, and the photos are looked for in `base`. A folder has `contents`."""
    if records.ours.empty:
        raise ShiftsetError(f"{file} lists no photo. Add some, or mend source.path.")
    reading = give_roles(records.take(), file, source, settled)
    root, rows = _find_files(reading, base, source)
    listing = Listing(root, reading.table, records.layout, [], False, guessed_date=reading.guessed_date)
    listing.facts = records.facts + reading.facts
    listing.notes = reading.notes
    is_export = not records.is_tree and (records.layout != TABLE or any(source.columns.values()))

    fixed_cameras = records.layout != "inaturalist" and add_from_files(reading, rows["path"], root, source)
    wildlife = _give_reasons(rows, reading, source, fixed_cameras, as_classes=not is_export)
    _check_files(listing, rows, reading, file, source)
    if (is_export and "exif_camera" not in reading.roles) or "top_folder" in reading.roles:
        listing.facts += _sites_as_environments(reading.table, rows, source)
    counts = rows["reason"][~rows["photo"].duplicated()].value_counts()
    listing.left_out = {reason: int(counts[reason]) for reason in ALL_REASONS if reason in counts}
    kept = (rows["reason"] == "") & (rows["mark"] == "")
    if not kept.any():
        raise _nothing_left(file, listing.left_out)

    photos = reading.table.assign(path=rows["path"])[kept]
    photos = _one_row_each(_with_boxes(photos, listing, reading, source))
    _place(listing, photos, reading, file, source)
    _doubt_labels(listing, file, source.skip)
    _apply_trap_rules(listing, records, source, wildlife, fixed_cameras)
    if not records.is_tree:
        listing.unused = _unused(rows, root, contents if root == base.absolute() and not source.root else None)
    if contents:
        others = set(contents.others).difference(rows["path"].tolist() if contents.others else [])
        suffixes = Counter(splitext(path)[1].lower() or "other" for path in others)
        listing.unused |= {f"{suffix} files": count for suffix, count in sorted(suffixes.items())}
    listing.roles = reading.explained()
    listing.settings["source.roles"] = reading.roles
    return listing


def _find_files(reading: Reading, base: Path, source: Source) -> tuple[Path, pd.DataFrame]:
    """The root, and each row's `name`, `path` and `photo`. A row of the reading is repeated for each of its files."""
    records = reading.records
    if records.is_tree:
        return base, pd.DataFrame(dict.fromkeys(["name", "path", "photo"], records.names[0]))
    ways = pd.DataFrame(dict(enumerate([*records.names, records.observations]))).rename(columns=str)
    names = first_of(ways, *ways.columns)
    ids = names if records.photos is None else records.photos.mask(records.photos == "", names)
    ids = ids.replace("", None).fillna("row " + ids.index.to_series().astype("str"))
    root, paths = find_photos(records, ids, base, bool(source.root))

    lines = paths.index
    reading.records = records.take(lines)
    index = reading.records.ours.index
    rows = pd.DataFrame({"line": lines, "name": names[lines].array, "path": paths.array}, index)
    rows["photo"] = rows["path"].where(~rows["path"].isin(["", AMBIGUOUS]), ids[lines].to_numpy())
    reading.table = _own_credits(reading.table.loc[lines].set_axis(index), rows)
    reading.several = reading.several[lines].set_axis(index)
    return root, rows


def _own_credits(table: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """Empty the credits that may be another photo's: where a file's records disagree, or are too few for their files.

    That happens when files are named after their observation, and nothing says which of its photos each one is.
    """
    files = rows.groupby("line")["photo"].transform("size")
    records = rows.groupby("photo")["line"].transform("size")
    table = table.assign(field_worker=first_of(table, "field_worker", "rights_holder"))
    for name in table.columns.intersection(list(CREDITS)):
        disputed = table[name].groupby(rows["photo"]).transform("nunique") > 1
        table[name] = table[name].mask(disputed | ((files > records) & (name == "license")), "")
    return table


def _give_reasons(rows: pd.DataFrame, reading: Reading, source: Source, fixed_cameras: bool, as_classes: bool) -> bool:
    """Add each row's own `mark`, and the `reason` that its photo is left out for. Return whether this is wildlife.

    Labels such as `other` and `mixed` may count `as_classes`, except in the frames of camera traps.
    """
    labels = reading.table[reading.levels]
    screening = screen(reading.records, labels, source, fixed_cameras)
    marks = screening.marks
    if as_classes and not (fixed_cameras and screening.wildlife):
        marks = marks.mask(marks.isin([SEVERAL, UNIDENTIFIED]), "")
    rows["mark"] = marks.mask(reading.several & (marks == ""), SEVERAL)
    rows["reason"] = reasons_by_photo(reading.table, rows["photo"], screening.taxa, rows["mark"])
    for name in source.skip or []:
        chosen = skipped(rows["path"], [name]) | (labels.map(spelling_key) == spelling_key(name)).any(axis=1)
        rows.loc[rows["photo"].isin(rows["photo"][chosen]), "reason"] = SKIPPED
        if not chosen.any():
            reading.notes.append(f"source.skip has {name!r}, which is the name of no label, folder or file.")
    reading.roles |= {name: CHECK for name in screening.consulted if reading.roles.get(name) == UNUSED}
    return screening.wildlife


def _check_files(listing: Listing, rows: pd.DataFrame, reading: Reading, file: Path, source: Source) -> None:
    """Give a reason to the rows without a readable file. Many are a refusal, and a few are a note."""
    unread = rows["path"].str.lower().str.endswith(UNREAD_SUFFIXES)
    is_lost = rows["path"].isin(["", AMBIGUOUS])
    labelled = (reading.table[reading.levels] != "").any(axis=1)
    wanted = (rows["reason"] == "") & (rows["name"] != "") & labelled & ~rows["photo"].duplicated()
    most = source.max_missing * wanted.sum()
    if count := (wanted & unread).sum():
        text = f"{count:,} of {wanted.sum():,} photos are left out. {why_unread(rows['path'][unread].tolist())}"
        if count > most:
            raise ask(text, {"Or go on without them": {"max_missing": 1}})
        listing.notes.append(text)
    if len(lost := rows[wanted & is_lost]):
        text = f"{len(lost):,} of the {wanted.sum():,} photos in {file} were not found in {listing.root}: "
        text += f"{some(lost['name'], 3)}."
        if unsure := (lost["path"] == AMBIGUOUS).sum():
            text += f" For {unsure:,} of them, several files or rows share the name."
        if len(lost) <= most:
            listing.notes.append(text)
        else:
            listing.refusal = (
                f"{text} shiftset downloads none. Set source.root to their folder, say how they are named in "
                "source.columns.path, or raise source.max_missing to go on without them."
            )
            rows["path"] = rows["photo"]  # the listing then describes the table as if the photos were there
    lacking = {NAMELESS: rows["name"] == "", MISSING: rows["path"] == "", UNSURE: rows["path"] == AMBIGUOUS}
    for reason, applies in (lacking | {UNREAD: unread}).items():
        if applies.any():
            rows.loc[(rows["reason"] == "") & applies, "reason"] = reason


def _sites_as_environments(table: pd.DataFrame, rows: pd.DataFrame, source: Source) -> list[str]:
    """Make them so, unless there are others, or else say why not."""
    if "site" not in table or "environment" in table or source.environments or "environment" in source.columns:
        return []
    if why_not := why_not_environments(table["site"][rows["reason"] == ""].groupby(rows["photo"]).max()):
        return [f"{why_not}, so sites cannot serve as environments."]
    rows.loc[(rows["reason"] == "") & (table["site"] == ""), "reason"] = NO_SITE
    table["environment"] = table["site"]
    return []


def _nothing_left(origin: Path, left_out: dict[str, int]) -> ShiftsetError:
    cure = "Mend source.path or source.root."
    if left_out.keys() & set(DOUBTS):
        cure = "To use doubtful records, set source.keep_doubtful=true."
    elif left_out.keys() & {PERSON, VEHICLE, BLANK}:
        cure = "If those are the classes of your task, set source.wildlife=false."
    elif left_out.keys() & {SEVERAL, UNIDENTIFIED}:
        cure = "Name a column with one label for each photo in source.ranks."
    return ShiftsetError(f"{origin} leaves no photo with one label: {tally(left_out)}. {cure}")


def _doubt_labels(listing: Listing, file: Path, skip: list[str] | None) -> None:
    """Ask about labels such as -1. If source.skip was set for something else, name them."""
    labels = listing.photos[listing.levels]
    odd = sorted({name for _, names in labels.items() for name in names.unique() if re.fullmatch(NO_LABEL, name)})
    problem = f"{labels.isin(odd).any(axis=1).sum():,} photos in {file} have a label that may mean that they have none"
    if odd and skip is None:
        raise ask_to_skip(problem, odd)
    if odd and skip:
        listing.notes.append(f"{problem}: {some(odd)}. To leave them out, add it to source.skip.")


def _with_boxes(photos: pd.DataFrame, listing: Listing, reading: Reading, source: Source) -> pd.DataFrame:
    boxes = first_of(photos, "box")
    if source.crop != "box":
        if source.crop is None and (boxed := photos["path"][boxes.str.contains(r"\d")].nunique()):
            listing.facts.append(f"{boxed:,} photos have a box, which source.crop=box would crop them to.")
        return photos.drop(columns="box", errors="ignore")
    sides = {name: reading.cells.get(name) for name in ("width", "height") if reading.roles.get(name) != "box"}
    stated = pd.DataFrame(sides, photos.index, ["width", "height"])
    boxes = largest_boxes(boxes, photos["path"], stated.apply(pd.to_numeric, errors="coerce"), listing.root, source)
    whole = photos["path"][boxes == WHOLE].nunique()
    others = f" The other {whole:,} are seen whole." if whole else ""
    listing.facts.append(f"{photos['path'].nunique() - whole:,} photos are cropped to their largest box.{others}")
    return photos.assign(box=boxes)


def _one_row_each(table: pd.DataFrame) -> pd.DataFrame:
    """One row for each path, whatever the order of the rows."""
    repeated = table["path"].duplicated(keep=False)
    chosen = table[repeated].sort_values(list(table.columns), ascending=False).drop_duplicates("path")
    return pd.concat([table[~repeated], chosen]).sort_index() if repeated.any() else table


def _place(listing: Listing, photos: pd.DataFrame, reading: Reading, file: Path, source: Source) -> None:
    """Fill in the listing's photos and levels, with one spelling for each name. A folder's name is never missing."""
    is_tree = reading.records.is_tree
    labels = photos[reading.levels] if is_tree else photos[reading.levels].apply(without_missing)
    listing.taxonomy = is_taxonomy(labels, filled_levels(labels))
    if not listing.taxonomy:
        labels = labels.apply(one_spelling)
    elif listing.layout != "inaturalist":
        labels = labels.apply(taxon_names) if is_tree else as_lineages(labels)
    listing.levels = filled_levels(labels)
    details = photos.drop(columns=reading.levels)
    empty = [name for name in ("field_worker", "group", "site", "date") if (first_of(details, name) == "").all()]
    photos = with_all_ranks(labels.join(details.drop(columns=empty, errors="ignore")))

    unlabelled = (labels[listing.levels if listing.taxonomy else listing.levels[:1]] == "").all(axis=1)
    listing.strays = photos["path"][unlabelled].tolist()
    listing.photos = photos = photos[~unlabelled]
    if photos.empty:
        raise ShiftsetError(f"{file} lists no photo with a label. Add some, or mend source.path.")
    if "environment" in photos and not source.environments and len(blank := photos.index[photos["environment"] == ""]):
        raise ShiftsetError(f"{file} has no environment in line {some(blank)}. Fill it in, or delete the line.")
    if listing.taxonomy and not is_tree:
        _drop_contradictions(listing, file)


def _drop_contradictions(listing: Listing, file: Path) -> None:
    """Skip the rows whose lineage most others contradict, since nothing says which of their names is the wrong one."""
    clauses = contradictions(listing.photos)
    if clauses.empty:
        return
    named = "; ".join(f"{clause} (line {line})" for line, clause in clauses.drop_duplicates().head(3).items())
    if len(clauses) > MAX_CONTRADICTING * len(listing.photos):
        raise ShiftsetError(f"{file} contradicts itself in {len(clauses):,} lines: {named}. Use one name in all lines.")
    listing.photos = listing.photos.drop(clauses.index)
    listing.notes.append(f"{len(clauses):,} photos are skipped, as other lines contradict them: {named}. Mend {file}.")


def _apply_trap_rules(listing: Listing, records: Records, source: Source, wildlife: bool, fixed_cameras: bool) -> None:
    """Say whether these are camera traps and show animals, and how to overrule what was left out."""
    listing.traps = records.traps or fixed_cameras
    if wildlife and (listing.traps or source.columns.get("site")):
        names = (name for level in listing.levels for name in listing.photos[level].unique())
        of_animals = (records.traps and records.wildlife) or BLANK in listing.left_out or are_animals(names)
        listing.traps |= of_animals
        if of_animals and listing.taxonomy and "kingdom" not in listing.levels:
            listing.photos = listing.photos.assign(kingdom="Animalia")  # which cleaning asks before it looks for one
    if wildlife and source.wildlife is None and listing.left_out.keys() & {PERSON, VEHICLE}:
        listing.facts.append("This reads as a wildlife survey, so people and vehicles are out (source.wildlife).")
        listing.settings["source.wildlife"] = True
    if listing.left_out.keys() & set(DOUBTS):
        listing.facts.append("Records that the source marks as doubtful are out (source.keep_doubtful).")


def _unused(rows: pd.DataFrame, root: Path, contents: Contents | None) -> dict[str, int]:
    """The rows that repeat a photo, and the photos without a row: in the source's folder, or else beside the photos."""
    listed = set(rows["path"].tolist()) - {"", AMBIGUOUS}
    photos = contents.paths() if contents else photos_beside(root, listed)
    counts = {
        "further rows of the same photos": int(rows["photo"].duplicated().sum()),
        "photos that no row names": len(set(photos) - listed),
    }
    return {kind: count for kind, count in counts.items() if count}

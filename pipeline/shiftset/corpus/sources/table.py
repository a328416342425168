"""A table as a source. Other tools' exports are brought to our columns first, and then listed in the same way."""

import os
from collections import defaultdict
from pathlib import Path

import pandas as pd

from shiftset.corpus.sources.boxes import BOX_HEADINGS, largest_boxes
from shiftset.corpus.sources.details import HEADINGS, read_details, site_names
from shiftset.corpus.sources.listing import LABEL_HEADINGS, Listing, filled_levels, level_columns, with_all_ranks
from shiftset.corpus.sources.locating import locate
from shiftset.corpus.sources.names import (
    FISH_ORDERS,
    is_taxonomy,
    one_spelling,
    settle_class,
    taxon_names,
    without_missing,
)
from shiftset.corpus.sources.records import Records
from shiftset.corpus.sources.screening import counted, nothing_left, screen_plainly
from shiftset.corpus.sources.sites import has_fixed_cameras
from shiftset.io.errors import ShiftsetError, choose, some
from shiftset.io.tables import cell_texts, column_name, read_table
from shiftset.params import Source
from shiftset.schema.taxonomy import ENVIRONMENT_LEVELS, RANKS, UNKNOWN, commonest_first, level_column

MAX_CONTRADICTING = 0.1  # of the rows. With more, the table mixes two taxonomies rather than has a few slips.


Lineage = tuple[str, ...]  # a name for each of RANKS

# A taxon has one parent in each of the ranks that decide where a photo goes. Genera are exempt, since one name can
# stand for a plant and for an animal.
DECIDING_RANKS = RANKS[: RANKS.index("order") + 1]
UNIQUE_RANKS = ("phylum", "class", "order", "family", "species")


def from_table(path: Path, source: Source) -> Listing | None:
    """A CSV or Parquet file of `path` and some labels."""
    if not path.is_file():
        return None
    table = read_table(path).apply(cell_texts)
    if table.empty:
        raise ShiftsetError(f"{path} lists no photo. Add some, or mend source.path.")
    screening, kept, reasons = screen_plainly(Records(table, table, [table["path"]]), source)
    if not kept.any():
        raise nothing_left(path, counted(reasons))
    return screening.record(list_table(table[kept], path, screening.source), counted(reasons))


def list_table(table: pd.DataFrame, file: Path, source: Source, found_in: Path | None = None) -> Listing:
    """List a frame of text whose index is the line in `file`.

    Paths are absolute or relative to `source.root`, unless they have already been `found_in` a folder.
    """
    table, facts = (table, []) if source.ranks else settle_class(table)
    headings = _level_headings(table, file, source)
    labels = pd.DataFrame({level: table[heading] for level, heading in headings.items()})
    labels = labels.drop(columns="environment", errors="ignore").apply(without_missing)
    taxonomy = is_taxonomy(labels, filled_levels(labels))
    labels = _lineages(labels) if taxonomy else labels.apply(one_spelling)
    levels = filled_levels(labels)

    label_headings = [name for level, name in headings.items() if level != "environment"]
    details, notes = read_details(table.drop(columns=label_headings), source.date_order)
    if heading := headings.get("environment"):
        details["environment"] = one_spelling(table[heading])
        if heading in HEADINGS["site"]:
            details["environment"] = details["site"] = site_names(table, heading)
    elif "environment" in table and table["environment"].nunique() > 1:
        facts.append("Beside Linnaean ranks, `environment` is used only if source.environment_column names it.")
    if found_in:
        root = found_in
        paths = table["path"]
    else:
        root, paths = locate(table["path"], source.photo_folder(file.parent), bool(source.root))
    box_headings = [name for name in BOX_HEADINGS if name in table]
    if source.crop == "box" and box_headings:
        details["box"] = largest_boxes(table[box_headings[0]], paths)
    photos = _once_each(with_all_ranks(labels.join(details).assign(path=paths)), file)

    unlabelled = (photos[levels if taxonomy else levels[:1]] == "").all(axis=1)
    listing = Listing(root, photos[~unlabelled], "table", levels, taxonomy, list(photos["path"][unlabelled]))
    if source.environments != "cluster":
        _require_environments(listing.photos, file)
    listing.facts = facts
    listing.traps = has_fixed_cameras(details)
    listing.notes += notes + ([] if found_in else _absent_photos(listing))
    return _without_contradictions(listing, file) if taxonomy else listing


def _level_headings(table: pd.DataFrame, file: Path, source: Source) -> dict[str, str]:
    """The heading of each level's column, coarse to fine, and that of the environments if they are given."""
    what = f"column in {file}"
    if source.ranks:
        found = [choose(column_name(typed), table, what) for typed in source.ranks]
        headings = dict(zip(level_columns(source.ranks), found))
    else:
        found = [rank for rank in RANKS if rank in table] or [name for name in LABEL_HEADINGS if name in table][:1]
        if not found:
            raise ShiftsetError(
                f"{file} has no labels. Call a column `class`, `label` or another of {', '.join(RANKS)}, "
                f"or name yours in source.ranks or source.columns. It has {some(table.columns, 12)}."
            )
        headings = {level_column(name): name for name in found}
    # Beside a taxonomy, `domain` is the rank above kingdom, and `environment` may be marine or terrestrial.
    candidates: tuple[str, ...] = ENVIRONMENT_LEVELS
    if len(found) > 1 and is_taxonomy(table, found):
        candidates = ("environment",) if source.ranks else ()
    for name in candidates:
        if name in table and table[name].nunique() > 1:
            headings.setdefault("environment", name)
    if source.environment_column:
        headings["environment"] = choose(column_name(source.environment_column), table, what)
    return headings


def _lineages(labels: pd.DataFrame) -> pd.DataFrame:
    """The seven ranks, with species as binomials and the gaps that other rows settle filled in."""
    ranks = labels.reindex(columns=list(RANKS), fill_value="").astype("str").apply(taxon_names)
    epithet = ~ranks["species"].isin(UNKNOWN) & ~ranks["species"].str.contains("[ _]")
    binomials = (ranks["genus"] + " " + ranks["species"]).str.strip()
    return complete(ranks.assign(species=one_spelling(ranks["species"].mask(epithet, binomials))))


def _once_each(photos: pd.DataFrame, file: Path) -> pd.DataFrame:
    photos = photos.drop_duplicates()
    if len(repeated := photos[photos["path"].duplicated()]):
        lines = (f"{name} (line {line})" for line, name in repeated["path"].items())
        raise ShiftsetError(f"{file} describes a photo twice, differently: {some(lines)}. Keep one line for each.")
    return photos


def _require_environments(photos: pd.DataFrame, file: Path) -> None:
    if "environment" in photos and len(blank := photos.index[photos["environment"] == ""]):
        raise ShiftsetError(f"{file} has no environment in line {some(blank)}. Fill it in, or delete the line.")


def _absent_photos(listing: Listing) -> list[str]:
    """A note that names the photos that are not on the disk, if there are any."""
    absent = [path for path in listing.photos["path"].tolist() if not os.path.exists(f"{listing.root}/{path}")]
    if not absent:
        return []
    return [f"{len(absent):,} photos are not in {listing.root}: {some(absent, 3)}. Mend their paths, or source.root."]


def _without_contradictions(listing: Listing, file: Path) -> Listing:
    """Skip the rows whose lineage most others contradict, since nothing says which of their names is the wrong one."""
    clauses = contradictions(listing.photos)
    if clauses.empty:
        return listing
    named = "; ".join(f"{clause} (line {line})" for line, clause in clauses.drop_duplicates().head(3).items())
    if len(clauses) > MAX_CONTRADICTING * len(listing.photos):
        raise ShiftsetError(f"{file} contradicts itself in {len(clauses):,} lines: {named}. Use one name in all lines.")
    listing.photos = listing.photos.drop(clauses.index)
    listing.notes.append(f"{len(clauses):,} photos are skipped, as other lines contradict them: {named}. Mend {file}.")
    return listing


def complete(ranks: pd.DataFrame) -> pd.DataFrame:
    """Fill each gap above a taxon where the other rows of that taxon agree on the name. `ranks` has the seven RANKS."""
    rows: list[Lineage] = list(zip(*(ranks[rank].tolist() for rank in RANKS)))
    completed = {lineage: lineage for lineage in rows}
    for depth in range(1, len(RANKS)):  # coarse to fine, so that namesakes among genera are told apart by their kingdom
        ancestries: dict[str, set[Lineage]] = defaultdict(set)  # what the rows of a taxon have above it
        for lineage in completed.values():
            if _names_a_taxon(RANKS[depth], lineage[depth]):
                ancestries[lineage[depth]].add(lineage[:depth])
        for given, lineage in completed.items():
            completed[given] = _settled(lineage[:depth], ancestries[lineage[depth]]) + lineage[depth:]
    filled = pd.DataFrame([completed[row] for row in rows], ranks.index, list(RANKS), dtype="str")
    if (filled["class"] != "").any():
        filled.loc[filled["class"].isin(UNKNOWN) & filled["order"].isin(FISH_ORDERS), "class"] = "Actinopterygii"
    return filled


def contradictions(ranks: pd.DataFrame) -> pd.Series:
    """For each row that puts a taxon under a parent that is not its commonest one, a clause that says so."""
    clauses: dict[object, str] = {}
    for rank in UNIQUE_RANKS:
        taxa = [name for name in ranks[rank].unique() if _names_a_taxon(rank, name)]
        for parent in DECIDING_RANKS[: RANKS.index(rank)]:
            pairs = ranks.loc[ranks[rank].isin(taxa) & ~ranks[parent].isin(UNKNOWN), [rank, parent]]
            disputed = pairs[pairs.groupby(rank)[parent].transform("nunique") > 1]
            for taxon, parents in disputed.groupby(rank)[parent]:
                usual, runner_up = commonest_first(parents)[:2]
                tied = (parents == usual).sum() == (parents == runner_up).sum()
                for line, name in parents[(parents != usual) | tied].items():
                    other = runner_up if name == usual else usual
                    clauses.setdefault(line, f"{taxon} is in the {parent} {name}, but elsewhere in {other}")
    return pd.Series(clauses, dtype="str").sort_index()


def _settled(ancestry: Lineage, others: set[Lineage]) -> Lineage:
    """`ancestry`, with each gap filled for which the `others` that agree with it offer one name."""
    names = list(ancestry)
    for gap in (at for at, name in enumerate(ancestry) if name in UNKNOWN):
        offered = {other[gap] for other in others if _agree(ancestry, other)}.difference(UNKNOWN)
        if len(offered) == 1:
            names[gap] = offered.pop()
    return tuple(names)


def _agree(names: Lineage, other: Lineage) -> bool:
    return all(mine == theirs or mine in UNKNOWN or theirs in UNKNOWN for mine, theirs in zip(names, other))


def _names_a_taxon(rank: str, name: str) -> bool:
    """A bare epithet, `Indet sp.` or `other` can stand for different things in different places."""
    words = name.replace("_", " ").split()
    if not words or words[0] in UNKNOWN or words[0].lower() in ("other", "others", "misc", "unknown", "unidentified"):
        return False
    return rank != "species" or len(words) > 1

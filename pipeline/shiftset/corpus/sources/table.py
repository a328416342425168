"""From a table in our columns to the listing. A user's own table and every other tool's export end here."""

from pathlib import Path

import pandas as pd

from shiftset.corpus.sources.boxes import BOX_HEADINGS, largest_boxes
from shiftset.corpus.sources.details import HEADINGS, read_details, site_names
from shiftset.corpus.sources.lineages import complete, contradictions
from shiftset.corpus.sources.listing import LABEL_HEADINGS, Listing, filled_levels, level_columns, with_all_ranks
from shiftset.corpus.sources.names import (
    is_taxonomy,
    one_spelling,
    settle_class,
    taxon_names,
    without_missing,
)
from shiftset.corpus.sources.sites import has_fixed_cameras
from shiftset.io.errors import ShiftsetError, choose, some
from shiftset.io.tables import column_name
from shiftset.params import Source
from shiftset.schema.taxonomy import ENVIRONMENT_LEVELS, RANKS, UNKNOWN, level_column

MAX_CONTRADICTING = 0.1  # of the rows. With more, the table mixes two taxonomies rather than has a few slips.


def list_table(table: pd.DataFrame, file: Path, root: Path, source: Source) -> Listing:
    """List a frame of text whose index is the line in `file`, and whose paths start from `root`."""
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
    paths = table["path"]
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
    listing.notes += notes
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

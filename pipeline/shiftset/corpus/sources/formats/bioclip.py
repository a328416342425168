"""BioCLIP's tables: those of its evaluation sets, and the catalogues of TreeOfLife and Rare Species."""

from pathlib import Path

from shiftset.corpus.sources.records import Format, Records, as_paths, first_of, has_columns
from shiftset.io.tables import read_texts
from shiftset.params import Source

NAMES = ("filepath", "file_name", "treeoflife_id", "rarespecies_id")


def recognise(file: Path) -> Path | None:
    is_theirs = has_columns(file, "filepath", "class|cls") or has_columns(file, "|".join(NAMES), "kingdom")
    return file if is_theirs and not has_columns(file, "path") else None


def read(file: Path, _: Source) -> Records:
    """The columns have our names. Where `class` holds the species and `cls` the class, `rank_roles` sees to it."""
    table = read_texts(file, next(name for name in NAMES if has_columns(file, name)))
    return Records(table, table, [as_paths(first_of(table, name)) for name in NAMES if name in table])


FORMAT = Format("bioclip", "a BioCLIP table", recognise, read)

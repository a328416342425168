"""The result tables on disk."""

from pathlib import Path

import pandas as pd

from shiftset.io.tables import unguarded, write_table
from shiftset.schema.workspace import Workspace

# These hold users' names, which may look like numbers.
TEXT_COLUMNS = (
    *("model", "other", "manifest", "class", "surroundings"),
    *("worst_order", "worst_environment", "training_environment", "test_environment"),
    *("level", "name", "verdict", "within", "mistaken_for", "mostly"),
)


def write_results(path: Path, table: pd.DataFrame) -> None:
    write_table(path, table.round(8))


def read_results(path: Path) -> pd.DataFrame:
    table = pd.read_csv(path, keep_default_na=False, na_values="", dtype=dict.fromkeys(TEXT_COLUMNS, "str"))
    return table.assign(**{name: unguarded(table[name]) for name in table.select_dtypes("str")})


def read_study(work: Workspace) -> dict[str, pd.DataFrame]:
    """The study's tables by name, `effects` among them."""
    return {file.stem: read_results(file) for file in (work.effects, *work.study.glob("*.csv"))}


def read_all_results(work: Workspace) -> dict[str, pd.DataFrame]:
    """Every table that evaluate and study have written, by its path in the results' folder without the suffix."""
    folder = work.scores.parent
    files = [
        work.classification,
        work.detection,
        work.slices,
        work.label_curve,
        work.groups,
        work.methods,
        work.effects,
    ]
    files += work.study.glob("*.csv")
    tables = {
        file.relative_to(folder).with_suffix("").as_posix(): read_results(file) for file in files if file.exists()
    }
    return tables | ({"scores": pd.read_parquet(work.scores)} if work.scores.exists() else {})

"""The result tables on disk."""

from pathlib import Path

import pandas as pd

from shiftset.io.tables import unguarded, write_table
from shiftset.schema.workspace import Workspace

# These hold users' names, which may look like numbers.
TEXT_COLUMNS = (
    *("model", "other", "manifest", "class", "surroundings"),
    *("worst_order", "worst_environment", "training_environment", "test_environment"),
)


def write_results(path: Path, table: pd.DataFrame) -> None:
    write_table(path, table.round(8))


def read_results(path: Path) -> pd.DataFrame:
    table = pd.read_csv(path, keep_default_na=False, na_values="", dtype=dict.fromkeys(TEXT_COLUMNS, "str"))
    return table.assign(**{name: unguarded(table[name]) for name in table.select_dtypes("str")})


def read_study(work: Workspace) -> dict[str, pd.DataFrame]:
    """The study's tables by name, `effects` among them."""
    return {file.stem: read_results(file) for file in (work.effects, *work.study.glob("*.csv"))}

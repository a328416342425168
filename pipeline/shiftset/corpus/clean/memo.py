"""The rules' verdicts, kept between runs. The runner empties the memo unless only the review has changed."""

from contextlib import suppress
from pathlib import Path

import pandas as pd

from shiftset.io.files import atomic

Judged = tuple[pd.DataFrame, pd.DataFrame]  # the verdicts, and the pairs of photos that stay together
TABLES = ("verdicts.parquet", "pairs.parquet")


def remember(folder: Path, judged: Judged) -> None:
    for name, table in zip(TABLES, judged):
        with atomic(folder / name) as temporary:
            table.to_parquet(temporary)


def remembered(folder: Path) -> Judged | None:
    with suppress(OSError, ValueError):
        verdicts, pairs = (pd.read_parquet(folder / name) for name in TABLES)
        return verdicts, pairs
    return None

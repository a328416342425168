"""Tables as the page shows them."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

MISSING = "–"


@dataclass(frozen=True)
class Cell:
    text: str
    value: float | None = None  # what a figure is sorted by
    small: str = ""  # a second line, such as an interval
    shaded: bool = False
    shows: dict[str, Any] | None = None  # the photos that it leads to


@dataclass(frozen=True)
class Table:
    title: str
    file: str  # the CSV file behind it, seen from the page
    rows: list[dict[str, Cell | str]]  # by heading. Text needs no Cell.
    note: str = ""
    folded: bool = False
    terms: dict[str, str] = field(default_factory=dict)  # what headings mean

    @property
    def columns(self) -> dict[str, bool]:
        """Each heading that has something under it, and whether that is figures."""
        filled: dict[str, list[Cell]] = {}
        for row in self.rows:
            for heading in row:
                filled.setdefault(heading, []).append(self.cell(row, heading))
        return {
            heading: any(cell.value is not None for cell in cells)
            for heading, cells in filled.items()
            if any(cell.text not in ("", MISSING) for cell in cells)
        }

    @staticmethod
    def cell(row: dict[str, Cell | str], heading: str) -> Cell:
        content = row.get(heading, MISSING)
        return Cell(content) if isinstance(content, str) else content


def written(value: Any, spec: str = ".2f") -> str:
    return MISSING if pd.isna(value) else format(value, f"z{spec}" if "f" in spec else spec).replace("-", "−")


def figure(value: Any, spec: str = ".2f", low: Any = None, high: Any = None, shaded: bool = False) -> Cell:
    if pd.isna(value):
        return Cell(MISSING)
    interval = "" if pd.isna(low) else f"{written(low, spec)} to {written(high, spec)}"
    return Cell(written(value, spec), float(value), interval, bool(shaded))


def count(number: int, shows: dict[str, Any] | None = None) -> Cell:
    return Cell(f"{number:,}", int(number), shows=shows if number else None)

"""What a table says about a photo besides its labels: where, when and by whom it was taken."""

from collections.abc import Sequence

import pandas as pd

from shiftset.core.dates import read_dates, with_times
from shiftset.core.errors import some
from shiftset.scan.names import is_placeholder, one_spelling, without_missing

# The headings that each detail goes by, best first. They are compared without their underscores.
HEADINGS = {
    "license": ("license", "licence"),
    "rights_holder": ("rights_holder",),
    "group": ("group", "group_id", "sequence_id", "seq_id"),
    "site": (
        *("site", "site_id", "site_name", "station", "station_id", "location_id", "location_name"),
        *("deployment", "deployment_id", "location", "camera_id", "camera_name", "camera", "trap", "trap_id"),
    ),
    "date": (
        *("datetime", "timestamp", "date_time_original", "time_observed_at", "date_captured", "captured_at"),
        *("taken_at", "date", "observed_on", "event_date", "date_taken", "capture_date", "time"),
    ),
    "time": ("time", "event_time", "time_taken", "capture_time", "time_of_day", "timestamp"),
}


def read_details(table: pd.DataFrame) -> pd.DataFrame:
    """The columns `license`, `rights_holder`, `group`, `site` and `date`, as far as the table has them."""
    details = pd.DataFrame(index=table.index)
    for name in ("license", "rights_holder"):
        if columns := _columns(table, HEADINGS[name]):
            details[name] = without_missing(columns[0])
    if columns := _columns(table, HEADINGS["group"]):
        details["group"] = one_spelling(_given(columns[0]))
    if columns := [column for column in _columns(table, HEADINGS["site"]) if not column.str.contains("://").any()]:
        details["site"] = one_spelling(columns[0])
    if _columns(table, HEADINGS["date"]):
        details["date"] = _dates(table)
    return details


def unreadable_dates(details: pd.DataFrame) -> list[str]:
    """A note that names the dates that cannot be read, if there are any."""
    if "date" not in details:
        return []
    unread = details["date"][(details["date"] != "") & read_dates(details["date"])["day"].isna()]
    if unread.empty:
        return []
    cells = some((f"{text!r} (line {line})" for line, text in unread.items()), 3)
    return [
        f"{len(unread):,} dates cannot be read, and all count as one day: {cells}. Write them as 2024-12-31 10:15:00."
    ]


def _columns(table: pd.DataFrame, headings: Sequence[str]) -> list[pd.Series]:
    """The columns that have one of these headings and are not empty."""
    present = {str(name).replace("_", ""): name for name in table}
    columns = [table[present[bare]] for heading in headings if (bare := heading.replace("_", "")) in present]
    return [column for column in columns if (column != "").any()]


def _given(cells: pd.Series) -> pd.Series:
    return without_missing(cells).mask(is_placeholder(cells), "")


def _dates(table: pd.DataFrame) -> pd.Series:
    """Each photo's date in ISO 8601, from the best column that has one. Text that cannot be read stays as it is."""
    columns = [_given(column) for column in _columns(table, HEADINGS["date"])]
    moments = read_dates(columns[0])
    for column in columns[1:]:
        other = read_dates(column)
        better = (moments["day"].isna() & other["day"].notna()) | (moments["time"].isna() & other["time"].notna())
        moments.loc[better] = other[better]
    for column in _columns(table, HEADINGS["time"]):
        moments = with_times(moments, column)
    with_time = (moments["day"] + moments["time"]).dt.strftime("%Y-%m-%d %H:%M:%S")
    return with_time.fillna(moments["day"].dt.strftime("%Y-%m-%d")).fillna(columns[0]).astype("str")

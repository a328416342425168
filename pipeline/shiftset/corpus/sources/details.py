"""What a table says about a photo besides its labels: where, when and by whom it was taken."""

from collections.abc import Sequence

import pandas as pd

from shiftset.corpus.sources.names import is_placeholder, one_spelling, without_missing
from shiftset.io.dates import iso_texts, read_dates, shown_order, with_times
from shiftset.io.errors import ShiftsetError, some
from shiftset.params import Source
from shiftset.schema.manifests import CREDITS

# The headings that each detail goes by, best first. They are compared without their underscores.
HEADINGS = {
    "license": tuple(f"{of}{word}" for of in ("photo_", "image_", "media_", "") for word in ("license", "licence")),
    "rights_holder": ("rights_holder",),
    "field_worker": ("field_worker",),
    "group": ("group", "group_id", "sequence_id", "seq_id"),
    "site": (
        *("site", "site_id", "site_name", "station", "station_id", "location_id", "location_name"),
        *("deployment", "deployment_id", "location", "camera_id", "camera_name", "camera", "trap", "trap_id"),
    ),
    "date": (
        *("datetime", "timestamp", "date_time_original", "date_captured", "captured_at"),
        *("taken_at", "date", "observed_on", "event_date", "date_taken", "capture_date"),
    ),
    "time": ("time", "event_time", "time_taken", "capture_time", "time_of_day", "timestamp"),
    "latitude": ("latitude", "decimal_latitude", "lat", "gps_latitude"),
    "longitude": ("longitude", "decimal_longitude", "lon", "lng", "long", "gps_longitude"),
}
DATE_PARTS = ("year", "month", "day")
TIMESTAMP = r"\d+[-/:.]\d+[-/:.]\d+[ T]\d+:\d\d"
DONE_LATER = "creat|updat|modif|edit|load|added|import|export|identif|classif|label|annot|review|process|scrap|crawl"


def detail_roles(table: pd.DataFrame) -> dict[str, str]:
    """The detail that each column gives, going by its heading. Dates and times may each come from several."""
    roles: dict[str, str] = {}
    for role, headings in HEADINGS.items():
        columns = _columns(table, headings, empty=role in CREDITS) or _columns(table, headings, empty=True)
        if role == "site":
            columns = [column for column in columns if not column.str.contains("://").any()][:1]
            columns += _columns(table, [str(column.name).removesuffix("name") + "id" for column in columns])
        elif role == "date":
            columns = columns or _time_as_date(table) or _date_parts(table) or _timestamps(table)[:1]
        elif role != "time":
            columns = columns[:1]
        roles = {str(column.name): role for column in columns} | roles
    return roles


def is_usual(heading: str, role: str) -> bool:
    """Whether `read_details` knows what to do with a column of this heading."""
    others = {"date": ("time", *DATE_PARTS), "site": [name.removesuffix("name") + "id" for name in HEADINGS["site"]]}
    return heading.replace("_", "") in {name.replace("_", "") for name in (*HEADINGS[role], *others.get(role, ()))}


def read_details(table: pd.DataFrame, date_order: str | None) -> tuple[pd.DataFrame, list[str]]:
    """The details that the table has, under the names in HEADINGS, and notes on those that are in doubt."""
    details = pd.DataFrame(index=table.index)
    notes = []
    for name in CREDITS:  # where the photo's own is empty, no other stands in
        if columns := _columns(table, HEADINGS[name], empty=True):
            details[name] = without_missing(columns[0])
    if columns := _columns(table, HEADINGS["field_worker"]):
        details["field_worker"] = without_missing(columns[0])
    if columns := _columns(table, HEADINGS["group"]):
        details["group"] = one_spelling(_given(columns[0]))
    if columns := _columns(table, HEADINGS["site"]):
        details["site"] = site_names(table, str(columns[0].name))
    if columns := _date_columns(table):
        moments = _moments(columns, _columns(table, HEADINGS["time"]), date_order)
        details["date"] = iso_texts(moments).fillna(moments["text"])
        notes = _date_notes(moments)
    latitudes = _columns(table, HEADINGS["latitude"])
    longitudes = _columns(table, HEADINGS["longitude"])
    if latitudes and longitudes:
        details = details.join(read_coordinates(latitudes[0], longitudes[0]))
        if len(unread := table.index[(_given(latitudes[0]) != "") & details["latitude"].isna()]):
            notes.append(
                f"{len(unread):,} places are not in decimal degrees and count as missing: line {some(unread)}."
            )
    return details, notes


def site_names(table: pd.DataFrame, heading: str) -> pd.Series:
    """The names under a heading such as `site` or `site_name`, with the `site_id` added where two places share one."""
    names = one_spelling(table[heading])
    columns = _columns(table, [heading.removesuffix("name") + "id"])
    if not columns:
        return names
    ids = one_spelling(_given(columns[0]))
    shared = ids.where(ids != "").groupby(names.to_numpy()).transform("nunique") > 1
    return names.mask(shared & (names != "") & (ids != ""), names + " (" + ids + ")")


def settle_date_order(table: pd.DataFrame, source: Source) -> tuple[Source, str]:
    """The settings with the order that the table's dates show, or else with one of the dates that leave it open."""
    columns = _date_columns(table)
    if not columns:
        return source, ""
    shown = shown_order(pd.concat(columns).drop_duplicates())
    if shown and source.date_order not in (None, shown):
        raise ShiftsetError(
            f"source.date_order is {source.date_order}, and some dates can only be {shown}. Set it to null."
        )
    if order := source.date_order or shown:
        return source.model_copy(update={"date_order": order}), ""
    moments = _moments(columns, [], None)
    return source, min(moments["text"][moments["guessed"]], default="")


def read_coordinates(latitudes: pd.Series, longitudes: pd.Series) -> pd.DataFrame:
    """`latitude` and `longitude` in degrees. Both are NaN unless both are valid; 0, 0 is how devices say "no fix"."""
    latitude = _degrees(latitudes)
    longitude = _degrees(longitudes)
    valid = (latitude.abs() <= 90) & (longitude.abs() <= 180) & ((latitude != 0) | (longitude != 0))
    return pd.DataFrame({"latitude": latitude.where(valid), "longitude": longitude.where(valid)})


def _degrees(cells: pd.Series) -> pd.Series:
    """From -33.9, -33,9 or 33.9° S."""
    text = cells.astype("str").fillna("").str.upper().str.replace("−", "-").str.replace(",", ".")
    values = pd.to_numeric(text.str.strip("NSEW° "), errors="coerce").astype("float64")
    return values.mask(text.str.contains("[SW]"), -values.abs())


def _columns(table: pd.DataFrame, headings: Sequence[str], empty: bool = False) -> list[pd.Series]:
    """The columns that have one of these headings, without the `empty` ones unless they are asked for."""
    present = {str(name).replace("_", ""): name for name in table}
    columns = [table[present[bare]] for heading in headings if (bare := heading.replace("_", "")) in present]
    return [column for column in columns if empty or (column != "").any()]


def _given(cells: pd.Series) -> pd.Series:
    return without_missing(cells).mask(is_placeholder(cells), "")


def _date_columns(table: pd.DataFrame) -> list[pd.Series]:
    """The columns that may hold a date, best first."""
    columns = _columns(table, HEADINGS["date"]) or _time_as_date(table)
    if not columns and (parts := _date_parts(table)):
        year, month, day = map(_given, parts)
        columns = [(year + "-" + month + "-" + day).where((year != "") & (month != "") & (day != ""), "")]
    return [_given(column) for column in columns]


def _time_as_date(table: pd.DataFrame) -> list[pd.Series]:
    """A column called `time` can also hold a clock time, or `night`."""
    return [column for column in _columns(table, ["time"]) if read_dates(column)["day"].notna().any()]


def _timestamps(table: pd.DataFrame) -> list[pd.Series]:
    """The columns of days with a time, under any heading but that of something that was done to the photo later."""
    columns = table.drop(columns=table.filter(regex=DONE_LATER).columns)
    return [column for _, column in columns.items() if column.head(200).str.match(TIMESTAMP).mean() > 0.5]


def _date_parts(table: pd.DataFrame) -> list[pd.Series]:
    parts = _columns(table, DATE_PARTS)
    return parts if len(parts) == len(DATE_PARTS) else []


def _moments(dates: list[pd.Series], times: list[pd.Series], order: str | None) -> pd.DataFrame:
    """What `read_dates` gives, and the `text` that it read, from the best column that has a day and a time."""
    moments, *others = (read_dates(column, order).assign(text=column) for column in dates)
    for other in others:
        adds_text = (moments["text"] == "") & (other["text"] != "")
        adds_day, adds_time = (moments[part].isna() & other[part].notna() for part in ("day", "time"))
        moments = moments.mask(adds_text | adds_day | adds_time, other, axis="index")
    for column in times:
        moments = with_times(moments, column)
    return moments


def _date_notes(moments: pd.DataFrame) -> list[str]:
    faults = {
        "cannot be read, and all count as one day": (moments["text"] != "") & moments["day"].isna(),
        "could have the day or the month first, which source.date_order can say": moments["guessed"],
    }
    notes = []
    for fault, faulty in faults.items():
        if faulty.any():
            cells = some((f"{text!r} (line {line})" for line, text in moments["text"][faulty].items()), 3)
            notes.append(f"{faulty.sum():,} dates {fault}: {cells}. Write them as 2024-12-31 or 2024-12-31 10:15:00.")
    return notes

"""Dates and times of day, as cameras, databases and spreadsheets write them."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime

import pandas as pd
from dateutil import parser

SPREADSHEET_EPOCH = pd.Timestamp("1899-12-30")  # day 0 in Excel, LibreOffice and Google Sheets
SECONDS_A_DAY = 86_400
YEARS = range(1800, 2200)

# Spellings that are rewritten to the usual ones: EXIF's 2020:12:31, a file name's 20201231_101500, and 10-15-00.
REWRITES = (
    (r"^(\d{4}):(\d\d):(\d\d)", r"\1-\2-\3"),
    (r"^((?:19|20)\d\d)(\d\d)(\d\d)[ T_-]?(\d\d)(\d\d)(\d\d)(?:[._]\d+)?(?:Z|[+-]\d+)?$", r"\1-\2-\3 \4:\5:\6"),
    (r"^((?:19|20)\d\d)(\d\d)(\d\d)[ T_-]?(\d\d)(\d\d)$", r"\1-\2-\3 \4:\5"),
    (r"[ T_](\d\d)[-._](\d\d)[-._](\d\d)$", r" \1:\2:\3"),
)
CLOCK = r"(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,]\d+)?)?\s*(?P<half>[AaPp]\.?\s?[Mm]\.?)?"
ZONE = r"\s*(?:[A-Z]{1,5})?\s*(?:[+-]\d\d?(?::?\d\d)?)?"
YEAR_LAST = re.compile(r"\d{1,2}[/. -]+\d{1,2}[/. -]+(?:\d\d|\d{4})\.?")


def read_dates(texts: pd.Series) -> pd.DataFrame:
    """The `day` and the `time` of day that each text gives, NaT where it gives none, and whether the day is `guessed`.

    Times are read as the clock showed them, without their zone. A column that is mostly at midnight has no times.
    """
    text = texts.astype("str").fillna("").str.strip()
    for pattern, usual in REWRITES:
        text = text.str.replace(pattern, usual, regex=True)
    day_text = text.str.replace(f"(?:T|_|\\bat )?{CLOCK}{ZONE}", " ", regex=True).str.strip(" ,")
    days, guessed = _days(day_text.unique())
    day = day_text.map(days).astype("datetime64[s]")
    time = _clock_times(text)

    counted = _counted_moments(text)
    day = day.fillna(counted.dt.floor("D"))
    time = time.fillna((counted - day).where(~text.str.fullmatch(r"\d{5}"))).where(day.notna())
    at_midnight = time == pd.Timedelta(0)
    if at_midnight.sum() > time.notna().sum() / 2:
        time = time.mask(at_midnight)
    return pd.DataFrame({"day": day, "time": time, "guessed": day_text.isin(guessed)})


def iso_texts(moments: pd.DataFrame) -> pd.Series:
    """Each moment as 2024-12-31 10:15:00, or as 2024-12-31 if it has no time, or NaN if it has no day."""
    with_time = (moments["day"] + moments["time"]).dt.strftime("%Y-%m-%d %H:%M:%S").astype("str")
    return with_time.fillna(moments["day"].dt.strftime("%Y-%m-%d").astype("str"))


def with_times(moments: pd.DataFrame, texts: pd.Series) -> pd.DataFrame:
    """Give the moments that lack a time of day one from a column of times: 10:15, 101500 or a fraction of a day."""
    fraction = pd.to_numeric(texts.where(texts.str.fullmatch(r"0?[.,]\d+")).str.replace(",", "."))
    spelled = texts.str.replace(r"^(\d\d?)[-.h]?(\d\d)(?:[-.m]?(\d\d))?$", r"\1:\2:\3", regex=True)
    time = pd.to_timedelta((fraction * SECONDS_A_DAY).round(), unit="s").fillna(_clock_times(spelled))
    return moments.assign(time=moments["time"].fillna(time.astype("timedelta64[s]")).where(moments["day"].notna()))


def _clock_times(text: pd.Series) -> pd.Series:
    clock = text.str.extract(CLOCK)
    hour, minute, second = (clock[part].astype("float64") for part in ("hour", "minute", "second"))
    half = clock["half"].str[0].str.lower()
    hour = hour.mask(half == "a", hour % 12).mask(half == "p", hour % 12 + 12)
    seconds = (hour * 60 + minute) * 60 + second.fillna(0)
    return pd.to_timedelta(seconds.where((hour < 24) & (minute < 60)), unit="s").astype("timedelta64[s]")


def _counted_moments(text: pd.Series) -> pd.Series:
    """Numbers that count from an epoch: a spreadsheet's days, and Unix seconds or milliseconds."""

    def number(digits: str) -> pd.Series:
        return text.where(text.str.fullmatch(digits + r"(?:[.,]\d+)?")).str.replace(",", ".").astype("float64")

    epoch_gap = (pd.Timestamp(0) - SPREADSHEET_EPOCH).total_seconds()
    unix_seconds = (number(r"\d{5}") * SECONDS_A_DAY - epoch_gap).fillna(number(r"1?\d{9}"))
    unix_seconds = unix_seconds.fillna(number(r"1\d{12}") / 1000)
    return pd.to_datetime(unix_seconds.round(), unit="s").astype("datetime64[s]")


def _days(spellings: Iterable[str]) -> tuple[dict[str, date | None], list[str]]:
    """The day that each spelling means, and the spellings for which that is a guess.

    1/2/2024 is read in the order that the rest of the column supports. If nothing settles it, the day comes first,
    as it always does in 1.2.2024.
    """
    day_first = {text: _day(text, day_first=True) for text in spellings}
    month_first = {text: _day(text, day_first=False) for text in day_first}
    certain = {day for text, day in day_first.items() if day == month_first[text]}

    def support(reading: dict[str, date | None], day_at: int) -> tuple[int, int]:
        """How many spellings allow only this order, and how many days it shares with spellings that are certain."""
        numbers = [re.findall(r"\d+", text) for text in reading if YEAR_LAST.fullmatch(text)]
        return sum(int(parts[day_at]) > 12 for parts in numbers), sum(day in certain for day in reading.values())

    for_day, for_month = support(day_first, 0), support(month_first, 1)
    guessed = [text for text, day in day_first.items() if for_day == for_month and day != month_first[text]]
    return month_first if for_month > for_day else day_first, [text for text in guessed if "." not in text]


def _day(text: str, day_first: bool) -> date | None:
    """The day, if the text gives year, month and day. dateutil takes a missing part from a default, so try two."""
    if len(text) > 40 or re.fullmatch(r"\d{0,7}([.,]\d+)?|\d{9,}([.,]\d+)?", text):
        return None
    day_first = day_first and bool(YEAR_LAST.fullmatch(text))
    with suppress(ValueError, OverflowError):
        first, second = (parser.parse(text, default=datetime(2000 + n, n, n), dayfirst=day_first) for n in (1, 3))
        if first == second and first.year in YEARS:
            return first.date()
    return None

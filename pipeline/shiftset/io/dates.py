"""Dates and times of day, as cameras, databases and spreadsheets write them."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime

import pandas as pd
from dateutil import parser

from shiftset.io.errors import ShiftsetError

SPREADSHEET_EPOCH = pd.Timestamp("1899-12-30")  # day 0 in Excel, LibreOffice and Google Sheets
SECONDS_A_DAY = 86_400
ORDERS = DAY_FIRST, MONTH_FIRST = ("day_first", "month_first")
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


def read_dates(texts: pd.Series, order: str | None = None) -> pd.DataFrame:
    """The `day` and the `time` of day that each text gives, NaT where it gives none, and whether the day is `guessed`.

    Times are read as the clock showed them, without their zone. A column that is mostly at midnight has no times.
    `order` is one of ORDERS, and says how 1/2/2024 is read.
    """
    text = _rewritten(texts)
    day_text = _without_clock(text)
    days, guessed = _days(day_text.unique(), order)
    day = day_text.map(days).astype("datetime64[s]")
    time = _clock_times(text)

    counted = _counted_moments(text)
    day = day.fillna(counted.dt.floor("D"))
    time = time.fillna((counted - day).where(~text.str.fullmatch(r"\d{5}"))).where(day.notna())
    at_midnight = time == pd.Timedelta(0)
    if at_midnight.sum() > time.notna().sum() / 2:
        time = time.mask(at_midnight)
    return pd.DataFrame({"day": day, "time": time, "guessed": day_text.isin(guessed)})


def shown_order(texts: pd.Series) -> str | None:
    """The order of day and month, if some dates allow only that one and none allows only the other."""
    return _only_order(_without_clock(_rewritten(texts)).unique())


def unknown_order(example: str, stake: str) -> ShiftsetError:
    """The refusal to guess, where something that is at `stake` depends on the order."""
    return ShiftsetError(
        f"The date {example} could have the day or the month first, and {stake}. "
        f"Say which with --set source.date_order={DAY_FIRST} or --set source.date_order={MONTH_FIRST}."
    )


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


def _rewritten(texts: pd.Series) -> pd.Series:
    text = texts.astype("str").fillna("").str.strip()
    for pattern, usual in REWRITES:
        text = text.str.replace(pattern, usual, regex=True)
    return text


def _without_clock(text: pd.Series) -> pd.Series:
    return text.str.replace(f"(?:T|_|\\bat )?{CLOCK}{ZONE}", " ", regex=True).str.strip(" ,")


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


def _only_order(spellings: Iterable[str]) -> str | None:
    numbers = [re.findall(r"\d+", text) for text in spellings if YEAR_LAST.fullmatch(text) and _day(text, True)]
    shown = [order for day_at, order in enumerate(ORDERS) if any(int(parts[day_at]) > 12 for parts in numbers)]
    return shown[0] if len(shown) == 1 else None


def _days(spellings: Iterable[str], order: str | None) -> tuple[dict[str, date | None], list[str]]:
    """The day that each spelling means, and the spellings for which that is a guess.

    Without an `order`, 1/2/2024 is read in the one that the rest of the column shows. If nothing settles it, the guess
    is the reading that shares more days with the dates that are certain. In 1.2.2024 the day is known to come first.
    """
    day_first = {text: _day(text, day_first=True) for text in spellings}
    month_first = {text: _day(text, day_first=False) for text in day_first}
    if order := order or _only_order(day_first):
        return day_first if order == DAY_FIRST else month_first, []
    certain = {day for text, day in day_first.items() if day == month_first[text]}
    guessed = [text for text, day in day_first.items() if day != month_first[text] and "." not in text]
    likelier = max(day_first, month_first, key=lambda reading: sum(reading[text] in certain for text in guessed))
    return day_first | {text: likelier[text] for text in guessed}, guessed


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

"""Stopping a run in which too many photos cannot be read."""

import pandas as pd

from shiftset.core.errors import ShiftsetError, some
from shiftset.core.params import Params

TOLERATED = 10  # unreadable files that never stop a run, however small the source


def check_readable(photos: pd.DataFrame, reasons: pd.Series, params: Params) -> None:
    """`reasons` says why each of `photos` cannot be read, or is ""."""
    failed = reasons != ""
    if failed.all() or failed.sum() > max(TOLERATED, params.embed.max_unreadable * len(photos)):
        raise ShiftsetError(
            f"{failed.sum():,} of {len(photos):,} photos cannot be read, which looks like a lost disk or wrong paths: "
            f"{some(photos['path'][failed] + ' (' + reasons[failed] + ')', 3)}. "
            "Mend the source, or raise embed.max_unreadable to go on without them."
        )

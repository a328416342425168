"""Giving a finished file or folder its name."""

import time
from pathlib import Path

from shiftset.core.errors import ShiftsetError

PAUSES = (0, 0.1, 0.5, 2, 8)  # seconds before each try


def rename(finished: Path, target: Path) -> None:
    """`target` must not exist, since Windows cannot replace a folder.

    Windows also refuses while a virus scanner or an indexer has a new file open, so the rename is tried a few times.
    """
    for pause in PAUSES:
        time.sleep(pause)
        try:
            finished.rename(target)
            return
        except PermissionError as error:
            cause = error.strerror
    raise ShiftsetError(
        f"Cannot rename {finished} to {target.name}: {cause}. Close any program that has it open, and run again. "
        "Nothing needs to be downloaded again."
    )

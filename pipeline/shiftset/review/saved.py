"""Taking in the files that the page saves. Every run starts with this, so it imports little until there is work."""

from collections.abc import Sequence
from pathlib import Path

from shiftset.core.errors import some
from shiftset.core.workspace import Workspace

# What the page calls its file, and what a browser makes of a name that is taken.
PATTERNS = (f"review-{'[0-9]' * 8}-{'[0-9]' * 6}*.csv", "review (*).csv", "review(*).csv")


def take_in(work: Workspace, named: Sequence[Path] = ()) -> str:
    """Add these files, and those saved in the workspace, to review.csv. Say what that changed, if anything."""
    files = [*sorted(file for pattern in PATTERNS for file in work.root.glob(pattern)), *named]
    typed = work.review.exists() and len(work.review.read_bytes().splitlines()) > 1
    if not (files or typed or work.review_history.exists()):
        return ""
    from shiftset.review.history import add_to_review

    changes = add_to_review(work, files)
    if changes.empty:
        return ""
    counts = changes["after"].replace("", "undone").value_counts()
    summary = f"Changed {work.review.name}: {', '.join(f'{count:,} {word}' for word, count in counts.items())}."
    if len(replaced := changes.index[changes["before"] != ""]):
        summary += f" Later decisions replace those on {some(replaced)}; {work.review_history.name} has both."
    return summary

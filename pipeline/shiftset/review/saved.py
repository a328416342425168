"""Taking in the files that the page saves. Every run starts with this, so it imports little until there is work."""

from collections.abc import Sequence
from pathlib import Path

from shiftset.core.errors import some
from shiftset.core.workspace import Workspace

PATTERN = f"review-{'[0-9]' * 8}-{'[0-9]' * 6}*.csv"  # the page's name for its file, and whatever a browser adds


def take_in(work: Workspace, named: Sequence[Path] = ()) -> str:
    """Add these files, and those saved in the workspace, to review.csv. Say what that changed, if anything."""
    found = sorted(work.root.glob(PATTERN))
    typed = work.review.exists() and len(work.review.read_bytes().splitlines()) > 1
    if not (found or named or typed or work.review_history.exists()):
        return ""
    from shiftset.review.history import History

    history = History(work)
    earlier = history.latest(recorded_only=True)
    for file in (*found, *named):
        history.add_file(file, named=file in named)
    changes, sentences = history.save(), []

    if len(changes):
        counts = changes["after"].replace("", "undone").value_counts()
        sentences.append(f"Changed review.csv: {', '.join(f'{count:,} {word}' for word, count in counts.items())}.")
    if len(replaced := changes.index[changes["before"] != ""]):
        sentences.append(f"Later decisions replace those on {some(replaced)}; {work.review_history.name} has both.")
    ticked = earlier.query("typed == 0 and decision != ''").index
    deleted = history.latest().query("typed == 1 and decision == ''").index
    if len(undone := ticked[ticked.isin(deleted)]):
        sentences.append(
            f"review.csv no longer has the saved decisions on {some(undone)}, so they are undone. If an older copy was "
            "saved over it by mistake, `shiftset review FILE` with the page's file brings them back."
        )
    return " ".join(sentences)

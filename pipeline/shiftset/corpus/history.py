"""Every decision ever made about a photo, with its time. The latest one counts, and an empty one undoes the others.

A page can be older than review.csv, so its file cannot simply take that one's place. Both are added to the history,
which makes the order in which files arrive, and how often, of no account.
"""

import shutil
from collections.abc import Sequence
from itertools import count
from pathlib import Path

import pandas as pd

from shiftset.corpus.decisions import DECISIONS, read_lines, read_review
from shiftset.io.errors import ShiftsetError, some
from shiftset.io.paths import match_paths
from shiftset.io.tables import as_text, read_table, write_table
from shiftset.schema.workspace import Workspace

# `decided` is in milliseconds since 1970, and in ISO 8601 in files. `typed` is 1 for an edit of review.csv, and
# `pending` for a saved file's line that review.csv has not taken in yet.
COLUMNS = {"path": "str", "decision": "str", "decided": "int64", "typed": "int64", "pending": "int64"}
EVENT = ["path", "decision", "decided", "typed"]
EPOCH, MILLISECOND = pd.Timestamp(0, tz="UTC"), pd.Timedelta(milliseconds=1)
PATTERN = f"review-{'[0-9]' * 8}-{'[0-9]' * 6}*.csv"  # the page's name for its file, and whatever a browser adds


class History:
    """That of a workspace, with what has been done to its review.csv since, and the saved files in its folder."""

    def __init__(self, work: Workspace) -> None:
        scanned = work.photos.exists() and work.source.exists()
        self.work = work
        self.root = work.source_root() if scanned else work.root
        self.known = pd.read_parquet(work.photos, columns=["path"])["path"] if scanned else pd.Series(dtype="str")
        self.events = pd.DataFrame(columns=list(COLUMNS)).astype(COLUMNS)
        if work.review_history.exists():
            self._add(self._dated_lines(work.review_history, pending=0))
        self.recorded = len(self.events)
        read_review(work.review, self.known, self.root)  # refuses an unclear one
        self.typed = read_lines(work.review)
        # If a page's file was put in its place, a line that it lacks was not deleted.
        self.from_page = "decided" in self.typed and bool(_times(self.typed["decided"]).notna().any())
        self.edits = self.events.head(0) if self.from_page else self._edits()
        self._add(self._dated_lines(work.review) if self.from_page else self.edits)
        for file in sorted(work.root.glob(PATTERN)):
            self.add_file(file, named=False)

    def latest(self, recorded_only: bool = False) -> pd.DataFrame:
        """Each path's last event, by path. `recorded_only` leaves out what the history's file does not have yet."""
        return _last_of_each(self.events.head(self.recorded) if recorded_only else self.events)

    def add_file(self, file: Path, named: bool) -> None:
        """A file that the user has `named` also brings back its lines that were deleted from review.csv."""
        lines = self._dated_lines(file)
        unheard_of = ~lines["path"].isin(self.known) & ~lines["path"].isin(self.events["path"])
        if len(self.known) and len(lines) and unheard_of.all():
            raise ShiftsetError(
                f"{file} names only photos that this workspace lacks: {some(lines['path'])}. "
                "Take it to the workspace whose page it was saved from."
            )
        self._refuse_unordered(lines, file)
        self._add(lines)
        if named:
            deleted = self.latest().query("decision == '' and typed == 1")["decided"]
            again = lines[lines["path"].isin(deleted.index) & (lines["decision"] != "")]
            self._add(again.assign(decided=deleted[again["path"]].to_numpy() + 1))

    def _refuse_unordered(self, lines: pd.DataFrame, file: Path) -> None:
        """All new edits have the time at which review.csv was last saved, so one of them may be older than a tick."""
        new = lines.merge(self.events[EVENT], how="left", indicator=True).query("_merge == 'left_only'")
        pairs = new.merge(self.edits, on="path", suffixes=("", "_edit"))
        torn = pairs.query("decision != decision_edit and decided < decided_edit")
        if len(torn):
            raise ShiftsetError(
                f"{file.name} and an edit of {self.work.review.name} disagree about {some(torn['path'])}, and either "
                "may be the later. Make their lines agree, or delete those of the saved file."
            )

    def changes(self) -> pd.DataFrame:
        """`before` and `after`, by path, for each line of review.csv that a later decision changes."""
        both = pd.DataFrame({"before": self._typed_decisions(), "after": self.latest()["decision"]}).fillna("")
        return both[both["before"] != both["after"]]

    def save(self) -> pd.DataFrame:
        """Bring review.csv and the history's file up to date, and return the `changes`."""
        changes = self.changes()
        # review.csv goes first: if the history is then not written, its new lines only pass for typed ones.
        if len(changes) or self.from_page:
            self._keep_as_typed()
            write_table(self.work.review, self._typed_with(changes["after"]))
        if self.events["pending"].any():
            self.events["pending"] = 0
            self.recorded = 0
        self.record()
        return changes

    def record(self) -> None:
        """Bring the history's file alone up to date."""
        if len(self.events) > self.recorded:
            times = (EPOCH + self.events["decided"] * MILLISECOND).dt.strftime("%Y-%m-%dT%H:%M:%S.%f").str[:-3] + "Z"
            write_table(self.work.review_history, self.events.assign(decided=times))

    def _keep_as_typed(self) -> None:
        """Rewriting would lose a title line or another encoding, so a file that shiftset did not write is copied."""
        file = self.work.review
        ours = as_text(self.typed).to_csv(index=False, lineterminator="\n").encode()
        if len(self.typed) and not self.from_page and file.read_bytes() != ours:
            copies = (file.with_name(f"{file.name}.{number}.bak") for number in count(1))
            shutil.copyfile(file, next(copy for copy in copies if not copy.exists()))

    def _add(self, events: pd.DataFrame) -> None:
        self.events = pd.concat([self.events, events[list(COLUMNS)]]).drop_duplicates(EVENT, ignore_index=True)

    def _spelled(self, paths: pd.Series) -> pd.Series:
        """As scan lists them, where it does."""
        return match_paths(paths, self.known, self.root).fillna(paths) if len(paths) else paths

    def _dated_lines(self, file: Path, pending: int = 1) -> pd.DataFrame:
        """A line without a time of its own has the file's."""
        lines = read_table(file)
        if "decision" not in lines or not lines["decision"].str.lower().isin(["", *DECISIONS]).all():
            raise ShiftsetError(f"{file} needs a column `decision` of keep, drop or nothing. Mend it, or save again.")
        times = _times(lines.get("decided", pd.Series("", lines.index)))
        decided = times.fillna(_modified(file)).astype("int64")
        for flag, otherwise in {"typed": 0, "pending": pending}.items():
            lines[flag] = (lines[flag] == "1").astype("int64") if flag in lines else otherwise
        lines = lines.assign(path=self._spelled(lines["path"]), decision=lines["decision"].str.lower(), decided=decided)
        return lines[(lines["decision"] != "") | times.notna()]

    def _typed_decisions(self) -> pd.Series:
        lines = self.typed[self.typed["decision"] != ""]
        decisions = lines["decision"].str.lower().set_axis(self._spelled(lines["path"]))
        return decisions[~decisions.index.duplicated()]

    def _edits(self) -> pd.DataFrame:
        """The lines that were typed, changed or deleted. Each is later than what it replaces, whatever the clock."""
        written = _last_of_each(self.events[self.events["pending"] == 0])["decision"]
        typed = self._typed_decisions()
        paths = written.index.union(typed.index)
        before = written.reindex(paths, fill_value="")
        after = typed.reindex(paths, fill_value="")
        decided = (self.latest()["decided"].reindex(paths, fill_value=0) + 1).clip(lower=_modified(self.work.review))
        lines = pd.DataFrame({"decision": after, "decided": decided, "typed": 1, "pending": 0})
        return lines[before != after].reset_index(names="path")

    def _typed_with(self, decisions: pd.Series) -> pd.DataFrame:
        """review.csv with these decisions. Its other lines, and columns such as a note, stay."""
        table = self.typed.drop(columns=["decided"] if self.from_page else [])
        paths = self._spelled(self.typed["path"])
        table["decision"] = paths.map(decisions).fillna(table["decision"])
        added = decisions[~decisions.index.isin(paths)].rename("decision").rename_axis("path").reset_index()
        table = pd.concat([table, added]).fillna("")
        return table[(table.drop(columns="path") != "").any(axis=1)]


def _last_of_each(events: pd.DataFrame) -> pd.DataFrame:
    in_order = events[EVENT].sort_values("decided", kind="stable")
    return in_order.drop_duplicates("path", keep="last").set_index("path").sort_index()


def _times(stamps: pd.Series) -> pd.Series:
    return (pd.to_datetime(stamps, format="ISO8601", utc=True, errors="coerce") - EPOCH) // MILLISECOND


def _modified(file: Path) -> int:
    return file.stat().st_mtime_ns // 10**6 if file.exists() else 0


def _has_decisions(work: Workspace) -> bool:
    typed = work.review.exists() and len(work.review.read_bytes().splitlines()) > 1
    return typed or work.review_history.exists() or any(work.root.glob(PATTERN))


def saved_decisions(work: Workspace) -> dict[str, str]:
    """What saved files say and review.csv does not yet, by path. An empty decision undoes one.

    review.csv is left as it is. The history is written, so that a later edit is known to be later.
    """
    if not _has_decisions(work):
        return {}
    history = History(work)
    history.record()
    return history.changes()["after"].to_dict()


def take_in(work: Workspace, named: Sequence[Path] = ()) -> str:
    """Add these files, and those saved in the workspace, to review.csv. Say what that changed, if anything."""
    if not (named or _has_decisions(work)):
        return ""
    history = History(work)
    earlier = history.latest(recorded_only=True)
    for file in named:
        history.add_file(file, named=True)
    changes = history.save()

    sentences = []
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

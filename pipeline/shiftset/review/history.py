"""Every decision ever made about a photo, with its time. The latest one counts, and an empty one undoes the others.

A page can be older than review.csv, so its file cannot simply take that one's place. Both are added to the history,
which makes the order in which files arrive, and how often, of no account.
"""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from shiftset.clean.review import DECISIONS, read_review
from shiftset.core.errors import ShiftsetError, some
from shiftset.core.tables import match_paths, read_table, write_table
from shiftset.core.workspace import Workspace

COLUMNS = ["path", "decision", "decided"]  # `decided` is in milliseconds since 1970, and in ISO 8601 in files
EPOCH, MILLISECOND = pd.Timestamp(0, tz="UTC"), pd.Timedelta(milliseconds=1)


class History:
    """That of a workspace, with what has been done to its review.csv since it was last written."""

    def __init__(self, work: Workspace) -> None:
        scanned = work.photos.exists() and work.source.exists()
        self.work, self.root = work, work.source_root() if scanned else work.root
        self.known = pd.read_parquet(work.photos, columns=["path"])["path"] if scanned else pd.Series(dtype="str")
        self.events = pd.DataFrame(columns=COLUMNS).astype({"path": "str", "decision": "str", "decided": "int64"})
        if work.review_history.exists():
            self._add(self._dated_lines(work.review_history))
        self.recorded = len(self.events)
        self.typed = self._read_typed()
        if "decided" in self.typed:  # a page's file was put in its place, so a line that it lacks was not deleted
            self._add(self._dated_lines(work.review))
        else:
            self._add(self._edits())

    def latest(self) -> pd.DataFrame:
        """`decision` and `decided`, by path."""
        in_order = self.events.sort_values("decided", kind="stable")
        return in_order.drop_duplicates("path", keep="last").set_index("path").sort_index()

    def add_file(self, file: Path) -> None:
        lines = self._dated_lines(file)
        unheard_of = ~lines["path"].isin(self.known) & ~lines["path"].isin(self.events["path"])
        if len(self.known) and len(lines) and unheard_of.all():
            raise ShiftsetError(
                f"{file} names only photos that this workspace lacks: {some(lines['path'])}. "
                "Take it to the workspace whose page it was saved from."
            )
        self._add(lines)

    def save(self) -> pd.DataFrame:
        """Bring review.csv and the history's file up to date. Return `before` and `after` for each changed line."""
        both = pd.DataFrame({"before": self._typed_decisions(), "after": self.latest()["decision"]}).fillna("")
        changes = both[both["before"] != both["after"]]
        # review.csv goes first: if the history is then not written, its new lines only pass for typed ones.
        if len(changes) or "decided" in self.typed:
            write_table(self.work.review, self._typed_with(changes["after"]))
        if len(self.events) > self.recorded:
            times = (EPOCH + self.events["decided"] * MILLISECOND).dt.strftime("%Y-%m-%dT%H:%M:%S.%f").str[:-3] + "Z"
            write_table(self.work.review_history, self.events.assign(decided=times))
        return changes

    def _add(self, events: pd.DataFrame) -> None:
        self.events = pd.concat([self.events, events[COLUMNS]]).drop_duplicates(ignore_index=True)

    def _spelled(self, paths: pd.Series) -> pd.Series:
        """As scan lists them, where it does."""
        return match_paths(paths, self.known, self.root).fillna(paths) if len(paths) else paths

    def _dated_lines(self, file: Path) -> pd.DataFrame:
        """A line without a time of its own has the file's."""
        lines = read_table(file)
        if "decision" not in lines or not lines["decision"].str.lower().isin(["", *DECISIONS]).all():
            raise ShiftsetError(f"{file} needs a column `decision` of keep, drop or nothing. Mend it, or save again.")
        stamps = lines.get("decided", pd.Series("", lines.index))
        times = (pd.to_datetime(stamps, format="ISO8601", utc=True, errors="coerce") - EPOCH) // MILLISECOND
        decided = times.fillna(_modified(file)).astype("int64")
        lines = lines.assign(path=self._spelled(lines["path"]), decision=lines["decision"].str.lower(), decided=decided)
        return lines[(lines["decision"] != "") | times.notna()]

    def _read_typed(self) -> pd.DataFrame:
        """review.csv with all its columns, of which the one with the decisions is called `decision`."""
        file = self.work.review
        if not file.exists() or not file.read_bytes().strip():
            return self.events[["path", "decision"]].head(0)
        read_review(file, self.known, self.root)  # refuses an unclear one
        table = read_table(file)
        if "decision" not in table:
            holding = (name for name in table if table[name].str.lower().isin(DECISIONS).any())
            table = table.rename(columns=dict.fromkeys(holding, "decision"))
        return table if "decision" in table else table.assign(decision="")

    def _typed_decisions(self) -> pd.Series:
        lines = self.typed[self.typed["decision"] != ""]
        decisions = lines["decision"].str.lower().set_axis(self._spelled(lines["path"]))
        return decisions[~decisions.index.duplicated()]

    def _edits(self) -> pd.DataFrame:
        """The lines that were typed, changed or deleted. Each is later than what it replaces, whatever the clock."""
        latest, typed = self.latest(), self._typed_decisions()
        paths = latest.index.union(typed.index)
        before, after = (each.reindex(paths, fill_value="") for each in (latest["decision"], typed))
        decided = (latest["decided"].reindex(paths, fill_value=0) + 1).clip(lower=_modified(self.work.review))
        return pd.DataFrame({"decision": after, "decided": decided})[before != after].reset_index(names="path")

    def _typed_with(self, decisions: pd.Series) -> pd.DataFrame:
        """review.csv with these decisions. Its other lines, and columns such as a note, stay."""
        table, paths = self.typed.drop(columns="decided", errors="ignore"), self._spelled(self.typed["path"])
        table["decision"] = paths.map(decisions).fillna(table["decision"])
        added = decisions[~decisions.index.isin(paths)].rename("decision").rename_axis("path").reset_index()
        table = pd.concat([table, added]).fillna("")
        return table[(table.drop(columns="path") != "").any(axis=1)]


def add_to_review(work: Workspace, files: Sequence[Path]) -> pd.DataFrame:
    """Add the files' decisions to review.csv, and return the changes to it."""
    history = History(work)
    for file in files:
        history.add_file(file)
    return history.save()


def _modified(file: Path) -> int:
    return file.stat().st_mtime_ns // 10**6 if file.exists() else 0

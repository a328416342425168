"""Every decision and correction ever made, with its time. The latest counts, and an empty one undoes the others.

A page can be older than review.csv, so its file cannot simply take that one's place. Both are added to the history,
which makes the order in which files arrive, and how often, of no account.

The history's file and the page's have the columns of review.csv, and a line for each event. A line that undoes a
correction says `labels` or `environment` under `undone`, and one that says nothing at all undoes the decision.
"""

import shutil
from collections.abc import Sequence
from itertools import count
from pathlib import Path

import pandas as pd

from shiftset.corpus.corrections import check_columns
from shiftset.corpus.decisions import (
    DECISION,
    ENVIRONMENT,
    LABELS,
    agreed_statements,
    cells_of,
    correcting_columns,
    read_lines,
    spoken_cells,
    statements,
)
from shiftset.io.console import warn
from shiftset.io.errors import ShiftsetError, some
from shiftset.io.paths import match_paths
from shiftset.io.tables import as_text, read_table, write_table
from shiftset.schema.taxonomy import RANKS
from shiftset.schema.workspace import Workspace

# `decided` is in milliseconds since 1970, and in ISO 8601 in files. `typed` is 1 for an edit of review.csv, and
# `pending` for a saved file's line that review.csv has not taken in yet.
COLUMNS = {"path": "str", "about": "str", "value": "str", "decided": "int64", "typed": "int64", "pending": "int64"}
SUBJECT = ["path", "about"]
EVENT = [*SUBJECT, "value", "decided", "typed"]
BOOKKEEPING = ["decided", "typed", "pending", "undone"]
EPOCH, MILLISECOND = pd.Timestamp(0, tz="UTC"), pd.Timedelta(milliseconds=1)
PATTERN = f"review-{'[0-9]' * 8}-{'[0-9]' * 6}*.csv"  # the page's name for its file, and whatever a browser adds


class History:
    """That of a workspace, with what has been done to its review.csv since, and the saved files in its folder."""

    def __init__(self, work: Workspace) -> None:
        scanned = work.photos.exists() and work.source.exists()
        self.work = work
        self.root = work.source_root() if scanned else work.root
        self.source_levels = work.scanned().levels if scanned else list(RANKS)
        columns = ["path", *self.source_levels]
        self.photos = work.read_photos(columns) if scanned else pd.DataFrame(columns=columns, dtype="str")
        self.known = self.photos["path"]
        self.levels = self.source_levels
        self.events = pd.DataFrame(columns=list(COLUMNS)).astype(COLUMNS)
        if work.review_history.exists():
            recorded = read_table(work.review_history)
            # Corrections outlast their level, which a clone does not know before its first scan.
            levels = recorded.columns.difference(["path", DECISION, ENVIRONMENT, *BOOKKEEPING], sort=False)
            self.levels = list(dict.fromkeys([*self.source_levels, *levels]))
            self._add(self._dated_lines(recorded, work.review_history, pending=0))
        self.recorded = len(self.events)
        self.typed = read_lines(work.review)
        self.stated = agreed_statements(self._cells(self.typed, work.review), work.review)
        # If a page's file was put in its place, a line that it lacks was not deleted.
        self.from_page = "decided" in self.typed and bool(_times(self.typed["decided"]).notna().any())
        self.edits = self.events.head(0) if self.from_page else self._edits()
        self._add(self._dated_lines(self.typed, work.review) if self.from_page else self.edits)
        for file in sorted(work.root.glob(PATTERN)):
            self.add_file(file, named=False)

    def latest(self, recorded_only: bool = False) -> pd.DataFrame:
        """The last event by `path` and `about`. `recorded_only` leaves out what the history's file does not have."""
        return _last_of_each(self.events.head(self.recorded) if recorded_only else self.events)

    def add_file(self, file: Path, named: bool) -> None:
        """A file that the user has `named` also brings back its lines that were deleted from review.csv."""
        lines = self._dated_lines(self._read_saved(file, named), file)
        unheard_of = ~lines["path"].isin(self.known) & ~lines["path"].isin(self.events["path"])
        if len(self.known) and len(lines) and unheard_of.all():
            raise ShiftsetError(
                f"{file} names only photos that this workspace lacks: {some(lines['path'].unique())}. "
                "Take it to the workspace whose page it was saved from."
            )
        self._refuse_unordered(lines, file)
        self._add(lines)
        if named:
            deleted = self.latest().query("value == '' and typed == 1")["decided"].reset_index()
            again = lines[lines["value"] != ""].drop(columns="decided").merge(deleted, on=SUBJECT)
            self._add(again.assign(decided=again["decided"] + 1))

    def _read_saved(self, file: Path, named: bool) -> pd.DataFrame:
        """A saved file, unless what it says would be lost."""
        table = read_table(file)
        said = table.drop(columns=BOOKKEEPING, errors="ignore")
        correcting = correcting_columns(table, self.levels)
        unread = said.columns.difference(["path", DECISION, *correcting.values()])
        if len(self.known):
            check_columns(said, self.photos, self.source_levels, file)
        elif named and len(unread):
            warn(f"{file}: if {some(unread)} is a level, run `shiftset scan` and then this command again.")
        if DECISION not in table and not correcting:
            raise ShiftsetError(f"{file} needs a column `decision` of keep, drop or nothing. Mend it, or save again.")
        return table

    def _refuse_unordered(self, lines: pd.DataFrame, file: Path) -> None:
        """All new edits have the time at which review.csv was last saved, so one of them may be older than a tick."""
        new = lines.merge(self.events[EVENT], how="left", indicator=True).query("_merge == 'left_only'")
        pairs = new.merge(self.edits, on=SUBJECT, suffixes=("", "_edit"))
        torn = pairs.query("value != value_edit and decided < decided_edit")["path"].unique()
        if len(torn):
            raise ShiftsetError(
                f"{file.name} and an edit of {self.work.review.name} disagree about {some(torn)}, and either "
                "may be the later. Make their lines agree, or delete those of the saved file."
            )

    def changes(self) -> pd.DataFrame:
        """`before` and `after`, by `path` and `about`, for each statement of review.csv that a later one changes."""
        after = self.latest()["value"]
        both = pd.DataFrame({"before": self.stated.reindex(after.index, fill_value=""), "after": after})
        return both[both["before"] != both["after"]]

    def save(self) -> pd.DataFrame:
        """Bring review.csv and the history's file up to date, and return the `changes`."""
        changes = self.changes()
        # review.csv goes first: if the history is then not written, its new lines only pass for typed ones.
        if len(changes) or self.from_page:
            self._keep_as_typed()
            stated = self.latest()["value"] if self.from_page else changes["after"]
            write_table(self.work.review, self._typed_with(stated))
        if self.events["pending"].any():
            self.events["pending"] = 0
            self.recorded = 0
        self.record()
        return changes

    def record(self) -> None:
        """Bring the history's file alone up to date."""
        events = self.events
        if len(events) > self.recorded:
            times = (EPOCH + events["decided"] * MILLISECOND).dt.strftime("%Y-%m-%dT%H:%M:%S.%f").str[:-3] + "Z"
            cells = pd.DataFrame(
                cells_of(about, value) if value or about == DECISION else {"undone": about}
                for about, value in zip(events["about"], events["value"])
            )
            columns = dict.fromkeys(["path", DECISION, "decided", "typed", "pending", *cells])
            lines = events.assign(decided=times)[["path", "decided", "typed", "pending"]].join(cells)
            write_table(self.work.review_history, lines.reindex(columns=list(columns)))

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

    def _cells(self, table: pd.DataFrame, file: Path) -> pd.DataFrame:
        return spoken_cells(table, self.levels, file).assign(path=self._spelled(table["path"]))

    def _dated_lines(self, table: pd.DataFrame, file: Path, pending: int = 1) -> pd.DataFrame:
        """The events in a file's table. A line without a time of its own has the file's, and undoes nothing."""
        books = table.reindex(columns=BOOKKEEPING, fill_value="").astype("str")
        times = _times(books["decided"])
        says_nothing = (table.drop(columns=["path", *BOOKKEEPING], errors="ignore") == "").all(axis=1)
        undone = books["undone"].mask(says_nothing & (books["undone"] == ""), DECISION)
        lines = pd.DataFrame(
            {
                "decided": times.fillna(_modified(file)).astype("int64"),
                "typed": (books["typed"] == "1").astype("int64"),
                "pending": (books["pending"] == "1").astype("int64") if "pending" in table else pending,
                "undone": undone.where(times.notna(), ""),
            }
        )
        events = statements(self._cells(table, file)).join(lines).sort_index(kind="stable")
        return events[(events["value"] != "") | (events["about"] == events["undone"])].reset_index(drop=True)

    def _edits(self) -> pd.DataFrame:
        """What was typed, changed or deleted. Each is later than what it replaces, whatever the clock."""
        written = _last_of_each(self.events[self.events["pending"] == 0])["value"]
        subjects = written.index.union(self.stated.index)
        before = written.reindex(subjects, fill_value="")
        after = self.stated.reindex(subjects, fill_value="")
        replaced = self.latest()["decided"].reindex(subjects, fill_value=0)
        decided = (replaced + 1).clip(lower=_modified(self.work.review))
        lines = pd.DataFrame({"value": after, "decided": decided, "typed": 1, "pending": 0})
        return lines[before != after].reset_index().astype(COLUMNS)

    def _typed_with(self, stated: pd.Series) -> pd.DataFrame:
        """review.csv with these statements, each on its photo's first line. Other lines and columns of notes stay."""
        table = self.typed.drop(columns=["decided", "undone"] if self.from_page else [], errors="ignore")
        headings = correcting_columns(table, self.levels)
        lines = table.to_dict("records")
        lines_of: dict[str, list[dict[str, str]]] = {}
        for path, line in zip(self._spelled(table["path"]), lines):
            lines_of.setdefault(path, []).append(line)

        for (path, about), value in stated.items():
            if path not in lines_of:
                lines.append({"path": path})
                lines_of[path] = lines[-1:]
            replaced = [headings.get(name, name) for name in (self.levels if about == LABELS else [about])]
            for line in lines_of[path]:
                line.update({heading: "" for heading in replaced if heading in line})
            lines_of[path][0].update({headings.get(name, name): cell for name, cell in cells_of(about, value).items()})

        filled = pd.DataFrame(lines)
        added = [name for name in (DECISION, *self.levels, ENVIRONMENT) if name in filled and name not in table]
        table = filled.reindex(columns=[*table.columns, *added]).astype("str").fillna("")
        return table[(table.drop(columns="path") != "").any(axis=1)]


def _last_of_each(events: pd.DataFrame) -> pd.DataFrame:
    in_order = events[EVENT].sort_values("decided", kind="stable")
    return in_order.drop_duplicates(SUBJECT, keep="last").set_index(SUBJECT).sort_index()


def _times(stamps: pd.Series) -> pd.Series:
    return (pd.to_datetime(stamps, format="ISO8601", utc=True, errors="coerce") - EPOCH) // MILLISECOND


def _modified(file: Path) -> int:
    return file.stat().st_mtime_ns // 10**6 if file.exists() else 0


def _has_decisions(work: Workspace) -> bool:
    typed = work.review.exists() and len(work.review.read_bytes().splitlines()) > 1
    return typed or work.review_history.exists() or any(work.root.glob(PATTERN))


def saved_statements(work: Workspace) -> list[list[str]]:
    """The `path`, `about` and `value` of what saved files say and review.csv does not yet. An empty value undoes.

    review.csv is left as it is. The history is written, so that a later edit is known to be later.
    """
    if not _has_decisions(work):
        return []
    history = History(work)
    history.record()
    return history.changes()["after"].reset_index().to_numpy().tolist()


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
        is_decision = changes.index.get_level_values("about") == DECISION
        counts = changes["after"].where(is_decision, "corrected").mask(changes["after"] == "", "undone").value_counts()
        sentences.append(f"Changed review.csv: {', '.join(f'{count:,} {word}' for word, count in counts.items())}.")
    if len(replaced := changes.index[changes["before"] != ""].unique("path")):
        sentences.append(f"Later decisions replace those on {some(replaced)}; {work.review_history.name} has both.")
    ticked = earlier.query("typed == 0 and value != ''").index
    deleted = history.latest().query("typed == 1 and value == ''").index
    if len(undone := ticked[ticked.isin(deleted)].unique("path")):
        sentences.append(
            f"review.csv no longer has the saved decisions on {some(undone)}, so they are undone. If an older copy was "
            "saved over it by mistake, `shiftset review FILE` with the page's file brings them back."
        )
    return " ".join(sentences)

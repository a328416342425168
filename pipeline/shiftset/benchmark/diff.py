"""What changed between two copies of the manifests. It needs nothing but them."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from shiftset.io.errors import ShiftsetError, some
from shiftset.io.paths import composed
from shiftset.io.tables import write_table
from shiftset.schema.design import Design
from shiftset.schema.manifests import LABELLED, MANIFESTS, sealed
from shiftset.schema.taxonomy import spelling_key

CHANGES = ("crossed", "added", "removed", "relabelled", "moved", "environment", "renamed")
COLUMNS = ["path", "change", "manifest", "old", "new", "sha256"]


@dataclass(frozen=True, repr=False)
class Diff:
    """`changes` has a row for each change to a photo, so a photo can have several. Printing it gives a summary.

    `change` is one of CHANGES, and `old` and `new` are what changed: the manifest and part, the names, the environment
    or the path. `path` and `manifest` are those of the new copy, unless the photo was removed.
    """

    old: Design
    new: Design
    changes: pd.DataFrame

    @property
    def counts(self) -> dict[str, int]:
        """How many photos had each of CHANGES."""
        return {change: len(self._of(change)) for change in CHANGES}

    def crossing(self) -> str:
        """How many photos changed sides of training, in a sentence without its full stop."""
        crossed = self._of("crossed")
        if crossed.empty:
            return "No photo changed sides of training"
        entered = int((crossed["manifest"] == "train").sum())
        return (
            f"{_photos(len(crossed))} changed sides of training: {entered:,} entered train.csv from another manifest, "
            f"and {len(crossed) - entered:,} left it for one"
        )

    def save(self, file: str | Path) -> None:
        """Write `changes` to a new CSV file."""
        if Path(file).exists():
            raise ShiftsetError(f"{file} exists, and diff replaces nothing. Choose another name.")
        write_table(Path(file), self.changes)

    def __repr__(self) -> str:
        lines = [f"{self.crossing()}."]
        for change in ("added", "removed"):
            counts = self._of(change)["manifest"].value_counts()
            by_manifest = [f"{counts[name]:,} in {name}" for name in MANIFESTS if name in counts]
            lines.append(_line(change.capitalize(), int(counts.sum()), by_manifest, len(MANIFESTS)))
        headings = {"relabelled": "Relabelled", "moved": "Moved between other manifests or parts"}
        for change, heading in (headings | {"environment": "In another environment"}).items():
            rows = self._of(change)
            counts = ("from " + rows["old"] + " to " + rows["new"]).value_counts().sort_index()
            ways = [f"{count:,} {way}" for way, count in counts.sort_values(ascending=False, kind="stable").items()]
            lines.append(_line(heading, len(rows), ways, 3))
        lines.append(_line("Renamed", self.counts["renamed"], [], 0))
        before = _design_in_words(self.old)
        for what, now in _design_in_words(self.new).items():
            if now != before[what]:
                lines.append(f"{what}: {now or 'none'}, in place of {before[what] or 'none'}.")
        return "\n".join([*lines, self._kinship()])

    def _of(self, change: str) -> pd.DataFrame:
        return self.changes[self.changes["change"] == change]

    def _kinship(self) -> str:
        if self.new.id == self.old.id:
            return f"Both are benchmark {self.old.id}."
        derived = ", which is derived from it" if self.new.derived_from == self.old.id else ""
        return f"The old benchmark is {self.old.id}, and the new one {self.new.id}{derived}."


def compare(old: Design, old_rows: pd.DataFrame, new: Design, new_rows: pd.DataFrame) -> Diff:
    """The rows are those of all manifests, with a column `manifest`. A photo is known by its hash and its box."""
    levels = [level for level in new.levels if level in old.levels]
    with_parts = "part" in old_rows and "part" in new_rows
    before = _comparable(old_rows, old, levels, with_parts)
    after = _comparable(new_rows, new, levels, with_parts)
    then, now = _pair(before, after)
    removed = before.drop(then.index)
    added = after.drop(now.index)
    then = then.set_axis(now.index)

    # Whatever its box, a model has seen a file that was in train.csv.
    was_in = after["sha256"].map(before.drop_duplicates("sha256").set_index("sha256")["place"]).astype("str")
    crossed = was_in.notna() & ((was_in == "train") != (after["place"] == "train"))
    old_names, new_names = _differing_names(then, now, levels, same_classes=old.classes == new.classes)
    changes = [
        _listed("crossed", after[crossed], was_in, after["place"]),
        _listed("added", added, "", added["place"]),
        _listed("removed", removed, removed["place"], ""),
        _listed("relabelled", now[old_names != new_names], old_names, new_names),
        _listed("moved", now[(then["place"] != now["place"]) & ~crossed[now.index]], then["place"], now["place"]),
        _listed("environment", now[then["setting"] != now["setting"]], then["setting"], now["setting"]),
        _listed("renamed", now[then["spelled"] != now["spelled"]], then["path"], now["path"]),
    ]
    return Diff(sealed(old, old_rows), sealed(new, new_rows), pd.concat(changes, ignore_index=True).astype("str"))


def _comparable(rows: pd.DataFrame, design: Design, levels: list[str], with_parts: bool) -> pd.DataFrame:
    rows = rows.reset_index(drop=True)
    names = {side["environment"]: side["name"] for side in design.sides}
    columns = {
        "path": rows["path"],
        "spelled": rows["path"].map(composed),
        "sha256": rows["sha256"],
        "box": rows.get("box", ""),
        "manifest": rows["manifest"],
        "place": (rows["manifest"] + "/" + rows["part"]).str.removesuffix("/") if with_parts else rows["manifest"],
        "setting": rows["environment"].map(names).fillna("none"),
        "label": rows["label"].map(dict(enumerate(design.classes))).where(rows["manifest"].isin(LABELLED)).fillna(""),
    }
    return pd.DataFrame(columns | {f"level {level}": rows[level] for level in levels}).astype("str")


def _pair(before: pd.DataFrame, after: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows of both that are one photo, in the same order. Of repeated files, those of one path are paired first."""
    thens, nows = [], []
    for keys in (["sha256", "box", "spelled"], ["sha256", "box"]):
        one, other = (rows[keys].assign(turn=rows.groupby(keys).cumcount()).reset_index() for rows in (before, after))
        pairs = one.merge(other, on=[*keys, "turn"])
        thens.append(before.loc[pairs["index_x"]])
        nows.append(after.loc[pairs["index_y"]])
        before = before.drop(pairs["index_x"])
        after = after.drop(pairs["index_y"])
    return pd.concat(thens), pd.concat(nows)


def _differing_names(
    then: pd.DataFrame, now: pd.DataFrame, levels: list[str], same_classes: bool
) -> tuple[pd.Series, pd.Series]:
    """Each photo's old and new name at the coarsest level where they differ, or else those of its label; or ""."""
    differs = (then["label"] != now["label"]) & (then["label"] != "") & (now["label"] != "") & same_classes
    old_names = then["label"].where(differs, "")
    new_names = now["label"].where(differs, "")
    for level in reversed(levels):
        old_name, new_name = then[f"level {level}"], now[f"level {level}"]
        keys = {name: spelling_key(name) for name in {*old_name.unique(), *new_name.unique()}}
        differs = old_name.map(keys) != new_name.map(keys)
        old_names = old_names.mask(differs, old_name.replace("", "unknown"))
        new_names = new_names.mask(differs, new_name.replace("", "unknown"))
    return old_names, new_names


def _listed(change: str, rows: pd.DataFrame, old: pd.Series | str, new: pd.Series | str) -> pd.DataFrame:
    values = {"old": old, "new": new}
    aligned = {name: value if isinstance(value, str) else value[rows.index] for name, value in values.items()}
    return rows.assign(change=change, **aligned)[COLUMNS].sort_values("path")


def _design_in_words(design: Design) -> dict[str, str]:
    return {
        "Task": design.title,
        "Classes": some(design.classes, 12),
        "Seen kinds": some(sorted(design.seen), 12),
        "Training environments": some((design.sides[number]["name"] for number in design.train_environments), 12),
        "Shortcut": f"{design.shortcut.share:g}" if design.shortcut else "",
    }


def _line(heading: str, count: int, details: list[str], most: int) -> str:
    return f"{heading}: {count:,}" + (f", of which {some(details, most)}." if details else ".")


def _photos(count: int) -> str:
    return "1 photo" if count == 1 else f"{count:,} photos"

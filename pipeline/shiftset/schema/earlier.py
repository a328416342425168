"""An earlier copy of the manifests as `split.extends` reads it, and the ledger that one version leaves for the next.

The manifests say where the photos are. The ledger says where they have been, and which photos belong with them, also
for photos that are in no manifest or have left the source.
"""

from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from shiftset.io.errors import ShiftsetError
from shiftset.io.tables import numbers, read_table, write_table
from shiftset.schema.design import DESIGN_FILE, Design, read_design
from shiftset.schema.manifests import TRUTHS, differences, in_adapt_part, read_manifests, sealed
from shiftset.schema.workspace import Workspace

LEDGER_FILE = "ledger.csv"
NEAR = ["near_train", "near_adapt", "near_test"]  # whether a photo or a relative has ever been on each side
FLAGS = ["borrowed", "typical", "spare", *NEAR]
# The ledger's columns, with what they say of a photo that it does not know.
LEDGER = {
    "path": "",
    "sha256": "",
    "manifest": "",  # the last one that it was in
    "part": "",
    "environment": -1,
    **dict.fromkeys(FLAGS, False),  # `spare`: it was left out for its group's sake, or for a shortcut's
    "fingerprint": "",
}
UNKNOWN_PHOTO = LEDGER | {"group": "", "listed": False, "known": False}
ANEW = "set split.extends=null for a benchmark that starts anew"


@dataclass(frozen=True)
class Earlier:
    """`photos` has a row for each file, with the ledger's columns, its `group`, and whether a manifest has it `listed`.

    A copy without a ledger knows some photos by their paths alone, and those have no `sha256`.
    """

    folder: Path
    design: Design  # with its id, even in format 1
    photos: pd.DataFrame
    has_ledger: bool

    @classmethod
    def read(cls, folder: Path) -> "Earlier":
        if not (folder / DESIGN_FILE).is_file():
            raise ShiftsetError(
                f"split.extends: there is no {DESIGN_FILE} in {folder}. Name the folder that has it and the eight "
                "manifests, by its whole path or as it is seen from the workspace."
            )
        recorded = read_design(folder)
        rows = read_manifests(folder, recorded)
        design = sealed(recorded, rows)
        if found := differences(recorded, design):
            raise ShiftsetError(
                f"split.extends: the manifests in {folder} are no longer benchmark {recorded.id}: {'; '.join(found)}. "
                "Copy them again, or keep the edit with `shiftset verify --adopt` in that folder."
            )
        held_out = {*design.held_out, *rows[design.class_rank][rows["manifest"] == "near_ood"]}  # format 1 names none
        listed = _completed(with_sides(rows).assign(listed=True))
        has_ledger = (folder / LEDGER_FILE).is_file()
        if has_ledger:
            photos = _with_ledger(listed, _read_ledger(folder / LEDGER_FILE, design))
        else:
            photos = _with_unlisted(listed, folder, design)
        photos = photos[(photos["sha256"] == "") | ~photos["sha256"].duplicated()].assign(known=True)
        return cls(folder, replace(design, held_out=sorted(held_out)), photos.reset_index(drop=True), has_ledger)

    @property
    def environments(self) -> pd.DataFrame:
        """`name` and `scene`, by number. In format 1 each is a scene of its own."""
        names = [side["name"] for side in self.design.sides]
        return pd.DataFrame({"name": names, "scene": [side.get("scene", side["name"]) for side in self.design.sides]})

    def records_of(self, photos: pd.DataFrame) -> pd.DataFrame:
        """For each of `photos`, what is `known` of it. A file is on one side whatever its path or box."""
        by_content = self.photos[self.photos["sha256"] != ""]
        by_path = self.photos[self.photos["sha256"] == ""]
        row = photos["sha256"].map(pd.Series(by_content.index, by_content["sha256"]))
        row = row.fillna(photos["path"].map(pd.Series(by_path.index, by_path["path"])))
        return _completed(self.photos.reindex(row.fillna(-1).astype(int))).set_axis(photos.index)

    def gone_from(self, photos: pd.DataFrame) -> pd.DataFrame:
        """The records of the files that `photos` no longer has."""
        hashes = self.photos["sha256"]
        return self.photos[(hashes != "") & ~hashes.isin(photos["sha256"])]


def read_extended(work: Workspace, extends: str | None) -> Earlier | None:
    """The copy that split.extends names, if it names one."""
    if extends is None:
        return None
    folder = work.manifests_at(extends)
    if folder.resolve() == work.manifests.resolve():
        raise ShiftsetError(
            f"split.extends names {work.name_of(work.manifests)}, which this stage replaces. Run `shiftset run --set "
            f"split.extends=data/manifests`, which first copies them to {work.versions.name}/ and extends the copy."
        )
    return Earlier.read(folder)


def with_sides(rows: pd.DataFrame) -> pd.DataFrame:
    """The manifests' rows, with the side that each is on itself as the columns NEAR."""
    trained = rows["manifest"] == "train"
    adapt = in_adapt_part(rows)
    return rows.assign(near_train=trained, near_adapt=adapt, near_test=~trained & ~adapt)


def write_ledger(folder: Path, ledger: pd.DataFrame) -> None:
    rows = ledger[list(LEDGER)].astype(dict.fromkeys(FLAGS, int))
    write_table(folder / LEDGER_FILE, rows.sort_values(["path", "sha256"]))


def _completed(rows: pd.DataFrame) -> pd.DataFrame:
    """Exactly the columns of `Earlier.photos`, with no gap."""
    columns = {}
    for name, unknown in UNKNOWN_PHOTO.items():
        cells = rows[name].fillna(unknown) if name in rows else pd.Series(unknown, rows.index)
        columns[name] = cells.astype(type(unknown))
    return pd.DataFrame(columns)


def _read_ledger(file: Path, design: Design) -> pd.DataFrame:
    rows = read_table(file)
    cure = "Copy it again with the manifests."
    if missing := [name for name in LEDGER if name not in rows]:
        raise ShiftsetError(f"{file} lacks the column {', '.join(missing)}. {cure}")
    flags = rows[FLAGS].apply(lambda cells: cells.str.lower().map(TRUTHS))
    rows = rows.assign(**rows[["sha256", "manifest", "part", "fingerprint"]].apply(lambda c: c.str.lower()))
    environment = numbers(rows, "environment", str(file))
    damaged = flags.isna().any(axis=1) | ~environment.isin(range(-1, len(design.sides)))
    damaged |= ~rows["manifest"].isin(["", *design.manifests]) | ~rows["fingerprint"].str.fullmatch("f[0-9a-f]{64}|")
    if damaged.any():
        raise ShiftsetError(f"{file}, line {damaged.idxmax()}: this is not what shiftset wrote. {cure}")
    return _completed(rows.assign(environment=environment, **flags))


def _with_ledger(listed: pd.DataFrame, ledger: pd.DataFrame) -> pd.DataFrame:
    """The manifests overrule the ledger, since they may have been edited and adopted."""
    noted = _completed(ledger.drop_duplicates("sha256").set_index("sha256").reindex(listed["sha256"]))
    noted = noted.set_axis(listed.index)
    listed = listed.assign(fingerprint=noted["fingerprint"], **(listed[NEAR] | noted[NEAR]))
    return pd.concat([listed, ledger], ignore_index=True)


def _with_unlisted(listed: pd.DataFrame, folder: Path, design: Design) -> pd.DataFrame:
    """In place of a ledger: the copies that removed.csv names, and the other photos of environments.csv."""
    parts = [listed]
    if (file := folder / "removed.csv").is_file() and "detail" in (removed := read_table(file)):
        original = removed["detail"].str.extract(r"^copy of (.+?)(?:, in another environment|; the copies'.*)?$")[0]
        sides = listed.drop_duplicates("path").set_index("path")[NEAR].reindex(original, fill_value=False)
        parts.append(_completed(sides.set_axis(removed.index).assign(path=removed["path"])))
    if (file := folder / "environments.csv").is_file() and "environment_name" in (clustered := read_table(file)):
        number_of = {side["name"]: side["environment"] for side in design.sides}
        typical = clustered.get("typical", pd.Series("1", clustered.index)).str.lower().map(TRUTHS)
        environment = clustered["environment_name"].map(number_of)
        unlisted = clustered[["path"]].assign(environment=environment, typical=typical, spare=bool(design.shortcut))
        parts.append(_completed(unlisted))
    return pd.concat(parts, ignore_index=True).drop_duplicates("path")

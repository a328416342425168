import json
import re

import pandas as pd
import pytest

from helpers import all_rows, read, stages
from shiftset import ShiftsetError
from shiftset.audit import checks, measures
from shiftset.core.files import sha256


def add(work, name, row):
    path = work.manifests / f"{name}.csv"
    pd.concat([read(path), pd.DataFrame([row])])[read(path).columns].to_csv(path, index=False)


def take(work, name, **changes):
    rows = read(path := work.manifests / f"{name}.csv")
    rows[1:].to_csv(path, index=False)
    return rows.iloc[0].to_dict() | changes


def fails(work, kind, *paths):
    with pytest.raises(ShiftsetError, match=re.escape(kind)) as refusal:
        stages(work, "audit")
    audit = json.loads(work.audit.read_text())
    assert not audit["passed"]
    for path in paths:
        assert path in str(refusal.value)
        assert any(path in line for line in audit["faults"][kind])
    with pytest.raises(ShiftsetError, match="shiftset audit"):
        stages(work, "train@clip")


@pytest.mark.parametrize(
    ("source", "target", "changes", "kind"),
    [
        ("ood", "train", {}, "forbidden taxon"),
        ("near_ood", "far_ood", {}, "forbidden taxon"),
        ("da", "train", {}, "forbidden environment"),
        ("da", "train", {"environment": 0}, "forbidden environment"),
        ("da", "train", {"borrowed": 1}, "forbidden environment"),
        ("ood_da", "ood", {}, "forbidden environment"),
        ("train", "train", {"label": 0}, "wrong label"),
        ("train", "train", {"label": 0, "class": "Amphibia", "order": "Anura"}, "wrong label"),
        ("train", "train", {"sha256": "0" * 64}, "missing or changed photo"),
    ],
)
def test_a_moved_or_edited_row(work, source, target, changes, kind):
    add(work, target, row := take(work, source, **changes))
    fails(work, kind, row["path"], f"{target}.csv")


def test_a_path_in_two_manifests(work):
    add(work, "val", row := read(work.manifests / "train.csv").iloc[0])
    fails(work, "path listed twice", row["path"], "train.csv", "val.csv")


def test_the_same_content_under_another_name(work):
    row, tree = read(work.manifests / "train.csv").iloc[0].to_dict(), work.root / "synthetic/val"
    (tree / "other.jpg").write_bytes((tree / row["path"]).read_bytes())
    add(work, "id_test", row | {"path": "other.jpg"})
    fails(work, "same content in two manifests", row["path"], "other.jpg")


def test_a_near_duplicate(work, truth):
    copy = truth.merge(all_rows(work), left_on="copy_of", right_on="path", suffixes=["", "_original"]).iloc[2]
    row = copy.to_dict() | {"sha256": sha256(work.root / "synthetic/val" / copy["path"])}
    add(work, "val" if copy["manifest"] != "val" else "train", row)
    fails(work, "near-duplicates in two manifests", copy["path"], copy["copy_of"])


def test_missing_and_changed_photos(work):
    gone, changed = read(work.manifests / "da.csv")["path"][:2]
    (work.root / "synthetic/val" / gone).unlink()
    (work.root / "synthetic/val" / changed).write_bytes(b"other")
    fails(work, "missing or changed photo", gone, changed)


def test_an_outing_on_both_sides(demo):
    rows = all_rows(demo).query("species == 'Songbird prima'").groupby("manifest").head(1)
    source = rows.assign(rights_holder=["a", "b", "b", "a"], date=["2020-05-01 08:00:00"] * 3 + ["2020-05-01 17:00:00"])
    paths = rows["path"].tolist()
    assert checks.shared_outings(rows, source) == [f"{paths[0]} in train.csv and {paths[3]} in da.csv"]


def test_manifests_that_went_through_excel_pass(work):
    for name in ("train", "ood"):
        rows = read(path := work.manifests / f"{name}.csv")
        rows = rows.assign(path=rows["path"].str.replace("/", "\\"), borrowed=rows["borrowed"] == 1)[::-1]
        path.write_text("Title\n\n" + rows.rename(columns=str.upper).to_csv(sep=";", index=False), encoding="utf-8-sig")
    before = json.loads(work.audit.read_text())
    stages(work, "audit")
    assert json.loads(work.audit.read_text())["findings"] == before["findings"]


def test_the_demos_shifts_are_as_drawn(demo):
    audit = json.loads(demo.audit.read_text())
    assert audit["shifts"]["da"]["scene"] > 0.8 > 0.2 > audit["shifts"]["ood"]["scene"]
    assert audit["shifts"]["da"]["taxon"] < 0.1
    assert audit["shifts"]["ood"]["taxon"] == 1
    assert 0.3 < audit["shortcut"]["train"] < 0.7
    assert audit["environments"]["ami_with"]["class"] < 0.05
    assert audit["environments"]["stability"] > 0.9


def test_margins_and_a_planted_shortcut_by_hand():
    names = ["train", "val", "id_test", "da", "ood", "ood_da"]
    rows = pd.DataFrame(
        [(name, label, False) for name in names for label in [0, 1] * 50], columns=["manifest", "label", "borrowed"]
    )
    assert measures.sizes(rows)["da"]["margin"] == 0.098  # 1.96 × 0.5 / √100
    sky = rows["label"].where(rows["manifest"] != "da", 1 - rows["label"])
    shortcut = measures.shortcut(rows, pd.get_dummies(sky).to_numpy(float))
    assert (shortcut["train"], shortcut["da"]) == (1, 0)

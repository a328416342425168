"""Run the commands of the tutorials as they are written: `python tests/tutorials.py DEMO`.

DEMO is a finished demo workspace, which stands in for iNaturalist. Its pictures also stand in for a user's own photos.
`shiftset`, `dvc` and `python` are those on PATH.
"""

import csv
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

TUTORIALS = Path(__file__).parents[1] / "docs/tutorials"
END_OF_JPEG = b"\xff\xd9"


def follow(page, folder, promised):
    """Run the page's `sh` blocks in one shell, where a `python` block is a script, and look for its promised files."""
    blocks = re.findall(r"^```(sh|python)\n(.*?)^```$", (TUTORIALS / page).read_text(), re.MULTILINE | re.DOTALL)
    script = "".join(code if language == "sh" else f"python - <<'END'\n{code}END\n" for language, code in blocks)
    done = subprocess.run(["bash", "-euxc", script], cwd=folder)
    missing = [file for file in promised if not (folder / file).is_file()]
    if done.returncode or missing:
        sys.exit(f"{page} ended with status {done.returncode}, and did not write {missing}.")


def column(file, name):
    with file.open() as table:
        return [row[name] for row in csv.DictReader(table)]


def lay_out_as_own_photos(demo, folder):
    """`photos/CLASS/KIND/`, with the plants and fungi as `new-photos/`."""
    with (demo / "synthetic_truth.csv").open() as truth:
        for row in csv.DictReader(truth):
            _, _, phylum, group, order, *_ = row["path"].split("_")
            place = folder / (f"photos/{group}/{order}" if phylum == "Chordata" else "new-photos")
            place.mkdir(parents=True, exist_ok=True)
            shutil.copy(demo / "synthetic/val" / row["path"], place)


def lay_out_training_photos(folder):
    """`train/CLASS/`, with half of the photos of each class's first two kinds."""
    for group in (folder / "photos").iterdir():
        (folder / "train" / group.name).mkdir(parents=True)
        for kind in sorted(group.iterdir())[:2]:
            for photo in sorted(kind.iterdir())[::2]:
                if photo.read_bytes().endswith(END_OF_JPEG):  # the demo plants damaged files
                    shutil.copy(photo, folder / "train" / group.name)


def follow_inaturalist(demo, folder):
    shutil.copytree(demo, folder)
    pages = ["data/results/review.html", "data/results/report.html", "data/results/report_no_photos.html"]
    for page in pages:
        (folder / page).unlink()
    follow("inaturalist.md", folder, pages)
    before, after = (set(column(each / "data/manifests/removed.csv", "path")) for each in (demo, folder))
    assert before - after == {column(folder / "review.csv", "path")[-1]}


def follow_own_photos(demo, folder):
    lay_out_as_own_photos(demo, folder)
    follow("own-photos.md", folder, ["mine/data/results/report.html", "mine/data/results/study/findings.md"])
    assert len(column(folder / "mine/decisions.csv", "decision")) == len(list((folder / "new-photos").iterdir()))


def follow_own_model(folder):
    lay_out_training_photos(folder)
    follow("own-model.md", folder, ["checked/check.html", "checked-again/check.html", "guard/guard.json"])
    assert "reject" in column(folder / "decisions.csv", "decision")
    assert len(column(folder / "picks.csv", "path")) == 10


def follow_receiving(demo, folder):
    shutil.copytree(demo / "data/manifests", folder / "manifests")
    shutil.copytree(demo / "synthetic/val", folder / "val")
    follow("receiving.md", folder, ["scores/detection.csv", "for-openood/train.txt"])
    assert {"id_test", "da", "ood", "ood_da"} <= set(column(folder / "scores/classification.csv", "manifest"))


if __name__ == "__main__":
    demo = Path(sys.argv[1])
    with tempfile.TemporaryDirectory() as scratch:
        follow_inaturalist(demo, Path(scratch, "built"))
        follow_own_photos(demo, Path(scratch, "own"))
        follow_own_model(Path(scratch, "own"))
        follow_receiving(demo, Path(scratch, "received"))

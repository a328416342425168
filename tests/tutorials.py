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


def follow(page, folder, expected):
    """Run the page's `sh` blocks in one shell, where a `python` block is a script, and look for what it promises."""
    blocks = re.findall(r"^```(sh|python)\n(.*?)^```$", (TUTORIALS / page).read_text(), re.MULTILINE | re.DOTALL)
    script = "".join(code if language == "sh" else f"python - <<'END'\n{code}END\n" for language, code in blocks)
    done = subprocess.run(["bash", "-euxc", script], cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    print(output := done.stdout.decode(), flush=True)
    missing = [words for words in expected if words not in output]
    if done.returncode or missing:
        sys.exit(f"{page} ended with status {done.returncode}, and did not print {missing}.")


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


if __name__ == "__main__":
    demo = Path(sys.argv[1])
    with tempfile.TemporaryDirectory() as scratch:
        built, own, received = (Path(scratch, name) for name in ("built", "own", "received"))
        shutil.copytree(demo, built)
        follow("inaturalist.md", built, ["1 restored by review", "passed 14 checks", "Finding, on the binary task"])
        lay_out_as_own_photos(demo, own)
        follow("own-photos.md", own, ["The task is binary", "Finding, on", "photos accepted by"])
        lay_out_training_photos(own)
        follow("own-model.md", own, ["relatives of its training photos", "predict is right on", "decision", "10 picks"])
        shutil.copytree(demo / "data/manifests", received / "manifests")
        shutil.copytree(demo / "synthetic/val", received / "val")
        follow("receiving.md", received, ["photos are there and unchanged", "These scores are of", "Wrote openood"])

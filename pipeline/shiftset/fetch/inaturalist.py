"""Getting one part of iNaturalist 2021: its JSON file and its tree of photos."""

import shutil
from pathlib import Path

from shiftset.core.console import say
from shiftset.core.errors import ShiftsetError
from shiftset.core.terms import INATURALIST
from shiftset.fetch.download import Remote, download
from shiftset.fetch.unpack import unpack

BASE = "https://ml-inat-competition-datasets.s3.amazonaws.com/2021"
ARCHIVES = {  # name: (bytes, SHA-256)
    "val.tar.gz": (8_931_661_582, "f162b45fed0f676839f335968990fa0f236433d6123bb07b7591f6732c56455d"),
    "val.json.tar.gz": (9_797_665, "d63dfdb2e5fbc0262373833ed3fd02030787bd4b5cf2bd4ff3caea6d3f4e2970"),
    "train_mini.tar.gz": (44_636_137_542, "faedb949568676e35cc0088b78090a761ab29e30f53edaa65dcad87940fdc7b5"),
    "train_mini.json.tar.gz": (46_769_466, "7dffc85ec942b603f828229b20cf89c72072310a29954c74997d107d764c2789"),
}


def fetch(name: str, tree: Path) -> None:
    size = ARCHIVES[f"{name}.tar.gz"][0]
    needed = 2 * size - sum(path.stat().st_size for path in tree.parent.glob(f"{name}.tar.gz*"))
    say(f"Downloading iNaturalist 2021 {name}: {size / 1e9:.1f} GB, and as much again to unpack. {INATURALIST}")
    for target in (tree.with_name(f"{name}.json"), tree):  # the tree comes last, since it is the sign of success
        if target == tree and (free := shutil.disk_usage(tree.parent).free) < needed:
            raise ShiftsetError(
                f"{tree.parent} has {free / 1e9:.1f} GB free and needs {needed / 1e9:.1f}. "
                "Free some, or point source.path to another disk."
            )
        if not target.exists():
            file = f"{target.name}.tar.gz"
            was_there = (tree.parent / file).exists()
            archive = download(Remote(f"{BASE}/{file}", *ARCHIVES[file]), tree.parent)
            unpack(archive, target.name, target)
            if not was_there:
                archive.unlink()

"""Listing the further OOD sets."""

import pandas as pd

from shiftset.core.errors import ShiftsetError, some
from shiftset.core.images import WHOLE
from shiftset.core.manifests import MANIFESTS
from shiftset.core.workspace import Workspace
from shiftset.scan.walk import list_photos


def list_extra_sets(work: Workspace, folders: dict[str, str], whole_frames: bool) -> pd.DataFrame:
    """`set` and `path`. Where models see all of the source's frames or boxes, they see all of these photos too."""
    if taken := set(folders) & set(MANIFESTS):
        raise ShiftsetError(f"source.extra_ood: {some(sorted(taken))} is a manifest's name. Choose another.")
    rows = [(name, path) for name in sorted(folders) for path in list_photos(work.locate(folders[name]))]
    extra = pd.DataFrame(rows, columns=["set", "path"], dtype="str")
    return extra.assign(box=WHOLE) if whole_frames else extra

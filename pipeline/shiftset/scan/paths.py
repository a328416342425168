"""From the paths in a table to a root folder and paths below it."""

import os
from pathlib import Path

import pandas as pd


def locate(paths: pd.Series, root: Path) -> tuple[Path, pd.Series]:
    if paths.map(os.path.isabs).any() or paths.str.contains(r"(?:^|/)\.\./").any():
        whole = [os.path.normpath(root / name) for name in paths]
        common = Path(os.path.commonpath([os.path.dirname(name) for name in whole]))
        root = root if common.is_relative_to(root) else common
        paths = pd.Series([Path(name).relative_to(root).as_posix() for name in whole], paths.index)
    return root, paths

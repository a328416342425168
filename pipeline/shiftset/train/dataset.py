"""A manifest as a torch dataset, for training models outside the pipeline."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd
from torch.utils.data import Dataset

from shiftset.core.errors import ShiftsetError
from shiftset.core.images import Unreadable, open_photo


class ManifestDataset(Dataset[tuple[Any, int]]):
    def __init__(self, root: Path, rows: pd.DataFrame, transform: Callable[[Any], Any] | None) -> None:
        self.root, self.transform = root, transform
        self.paths: list[str] = rows["path"].tolist()
        self.targets: list[int] = rows["label"].tolist()

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[Any, int]:
        try:
            image = open_photo(self.root / self.paths[index])
        except Unreadable as problem:
            raise ShiftsetError(f"{self.root / self.paths[index]}: {problem}. Check the photos' folder.") from problem
        return self.transform(image) if self.transform else image, self.targets[index]

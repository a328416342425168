"""A manifest as a torch dataset, for training models outside the pipeline."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd
from torch.utils.data import Dataset

from shiftset.benchmark.versions import open_listed
from shiftset.schema.features import boxes_of


class ManifestDataset(Dataset[tuple[Any, ...]]):
    """An item is the image, followed by the numbers in `columns`. Each row has a `file` and a `file_sha256`."""

    def __init__(
        self, root: Path, rows: pd.DataFrame, transform: Callable[[Any], Any] | None, columns: list[str]
    ) -> None:
        self.root = root
        self.transform = transform
        self.paths: list[str] = rows["path"].tolist()
        self.files: list[str] = rows["file"].tolist()
        self.hashes: list[str] = rows["file_sha256"].tolist()
        self.boxes = boxes_of(rows)
        self.numbers: list[list[int]] = rows[columns].to_numpy().tolist()
        if "label" in columns:
            self.targets: list[int] = rows["label"].tolist()  # as torchvision's datasets have

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        image = open_listed(self.root / self.files[index], self.hashes[index], self.boxes[index])
        return self.transform(image) if self.transform else image, *self.numbers[index]

"""What the benchmarks share: a workspace with its photos and features, and embedding photos made from them."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from shiftset.corpus.clean.evidence import Evidence
from shiftset.encoders.embedder import Embedder
from shiftset.io.hashes import hash_files
from shiftset.models.photos import Store
from shiftset.params import Embed
from shiftset.params.models import Encoder
from shiftset.project import settings
from shiftset.schema.features import Arrays, Features
from shiftset.schema.workspace import Workspace


@dataclass
class StandIn:
    work: Workspace
    tree: Path
    photos: pd.DataFrame
    features: Features

    @classmethod
    def open(cls, folder: Path) -> "StandIn":
        work = Workspace.find(folder)
        tree = work.source_root()
        return cls(work, tree, pd.read_parquet(work.photos), Features(work.features))

    def store(self, encoder: Encoder | None) -> Features:
        """The judge's features, unless another encoder is given."""
        return Store.open(self.work, settings.load(self.work.params).embed, encoder).photos

    def evidence(self) -> Evidence:
        return Evidence.read(self.work, settings.load(self.work.params))


def embed_files(files: list[Path], encoder: Encoder | None = None) -> Arrays:
    """By the judge, unless another encoder is given."""
    hashes = hash_files([str(file) for file in files])
    return Embedder(Embed(), encoder).collect(dict(zip(hashes, map(str, files))), hashes)[0]


def table(title: str, rows: list[dict], digits: int = 3) -> None:
    text = pd.DataFrame(rows).to_string(index=False, float_format=lambda value: f"{value:.{digits}f}")
    print(f"\n{title}\n{text}", flush=True)

"""The name of every file in a workspace. `dvc.yaml` says which stage writes and reads each."""

import os
from glob import glob
from pathlib import Path
from typing import TYPE_CHECKING

from shiftset.io.errors import ShiftsetError
from shiftset.io.files import read_json

if TYPE_CHECKING:
    from shiftset.params.models import Encoder


class Workspace:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.pipeline = root / "dvc.yaml"
        self.params = root / "params.yaml"
        self.review = root / "review.csv"
        self.review_history = root / "review_history.csv"
        self.demo_truth = root / "synthetic_truth.csv"  # only in the demo
        self.scratch = root / ".shiftset"  # unknown to DVC and safe to delete: hash memos, checkpoints, staging

        self.data = data = root / "data"
        self.code = data / "code"
        self.receipts = data / "receipts"

        self.photos = data / "scan/photos.parquet"
        self.extra_photos = data / "scan/extra.parquet"
        self.extra_folders = data / "scan/extra.json"
        self.source = data / "scan/source.json"

        self.features = data / "embed/photos"
        self.extra_features = data / "embed/extra"
        self.scenes = data / "embed/scenes.parquet"
        self.prompts = data / "embed/prompts.safetensors"
        self.encoder = data / "embed/model.json"

        self.status = data / "clean/status.parquet"
        self.pairs = data / "clean/pairs.parquet"
        self.verdicts = data / "clean/verdicts.parquet"

        self.members = data / "cluster/members.parquet"
        self.clustering = data / "cluster/clustering.json"

        self.manifests = data / "manifests"
        self.removed = self.manifests / "removed.csv"
        self.environments = self.manifests / "environments.csv"
        self.datasheet = self.manifests / "DATASHEET.md"
        self.restored = data / "split/restored.csv"

        self.models = data / "models"
        self.outputs = data / "outputs"

        self.audit = data / "results/audit.json"
        self.metrics = data / "results/metrics.json"
        self.classification = data / "results/classification.csv"
        self.detection = data / "results/detection.csv"
        self.groups = data / "results/groups.csv"
        self.methods = data / "results/methods.csv"
        self.scores = data / "results/scores.parquet"
        self.evaluation = data / "results/evaluation.json"
        self.effects = data / "results/effects.csv"
        self.study = data / "results/study"
        self.review_page = data / "results/review.html"
        self.report = data / "results/report.html"
        self.report_no_photos = data / "results/report_no_photos.html"

    @classmethod
    def find(cls, start: Path = Path()) -> "Workspace":
        """The workspace that holds `start`."""
        start = start.resolve()
        for folder in (start, *start.parents):
            work = cls(folder)
            if work.pipeline.is_file() and work.params.is_file():
                return work
        raise ShiftsetError(
            f"{start} is not in a workspace (a folder with dvc.yaml and params.yaml). "
            "Change to one, or make one with `shiftset init DIR --source PATH`."
        )

    def locate(self, path: str) -> Path:
        """A path from params.yaml, which is relative to the workspace."""
        return self.root / Path(path).expanduser()

    def matching(self, patterns: list[str]) -> list[Path]:
        """The files that glob patterns from params.yaml stand for."""
        names = (name for pattern in patterns for name in glob(os.path.expanduser(pattern), root_dir=self.root))
        return sorted(self.root / name for name in names)

    def source_root(self) -> Path:
        """The folder that scan's paths are relative to."""
        return self.locate(read_json(self.source)["root"])

    def store(self, encoder: "Encoder | None") -> Path:
        """The folder with an encoder's `photos` and `extra` features and its `model.json`. None is the judge."""
        return self.data / "embed" if encoder is None else self.data / "embed/encoders" / encoder.slug

    def memo(self, stage: str) -> Path:
        """Where a stage may keep work that the review has no part in. It is emptied when anything else changes."""
        return self.scratch / "memos" / stage

    def receipt(self, stage: str) -> Path:
        return self.receipts / f"{stage}.json"

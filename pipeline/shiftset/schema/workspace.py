"""The name of every file in a workspace. `dvc.yaml` says which stage writes and reads each.

`shiftset --help` imports this file, so it loads its readers only when they are used.
"""

import glob
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

from shiftset.io.errors import ShiftsetError

if TYPE_CHECKING:
    import pandas as pd

    from shiftset.io.kept import Shelf
    from shiftset.params.models import Encoder
    from shiftset.params.values import Section
    from shiftset.schema.records import Scanned

LOCAL = "local-dir:"  # before the name of a model that is a folder


class Workspace:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.pipeline = root / "dvc.yaml"
        self.params = root / "params.yaml"
        self.dvc = root / ".dvc"
        self.review = root / "review.csv"
        self.review_history = root / "review_history.csv"
        self.demo_truth = root / "synthetic_truth.csv"  # only in the demo
        self.scratch = root / ".shiftset"  # unknown to DVC and safe to delete: hash memos, checkpoints, staging
        self.hashes = self.scratch / "hashes"

        self.data = data = root / "data"
        self.frames = data / "dataframe"  # holds the DataFrame that `shiftset.build` was given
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
        self.further_stores = data / "embed/encoders"  # unknown to DVC: each is filled when it is first needed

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
        self.replaced = data / "replaced"  # manifests that a run replaced with photos on other sides, by id
        self.versions = root / "versions"  # lasting copies of the manifests that are extended, by id

        self.models = data / "models"
        self.outputs = data / "outputs"

        self.audit = data / "results/audit.json"
        self.metrics = data / "results/metrics.json"
        self.classification = data / "results/classification.csv"
        self.detection = data / "results/detection.csv"
        self.groups = data / "results/groups.csv"
        self.slices = data / "results/slices.csv"
        self.label_curve = data / "results/collect.csv"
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

    def manifests_at(self, path: str) -> Path:
        """The folder of manifests that a path from params.yaml means. It may name their workspace, or a file of it."""
        place = self.locate(path)
        if place.is_file():
            place = place.parent
        inner = Workspace(place).manifests
        return inner if inner.is_dir() and not (place / "train.csv").exists() else place

    def name_of(self, path: Path) -> str:
        """The path as it stays true when the workspace moves."""
        return (path.relative_to(self.root) if path.is_relative_to(self.root) else path).as_posix()

    def files_named_in(self, section: "Section") -> list[Path]:
        """The user's files that a section of params.yaml names in any key: checkpoints, models' folders, answers."""
        found = []
        for text in (value for value in section.model_dump().values() if isinstance(value, str)):
            pattern = re.sub(r"\{task}|\{split}", "*", glob.escape(os.path.expanduser(text.removeprefix(LOCAL))))
            paths = (self.root / name for name in sorted(glob.glob(pattern, root_dir=self.root)))
            found += [path for path in paths if path.is_file() or text.startswith(LOCAL)]
        return found

    def scanned(self) -> "Scanned":
        from shiftset.schema.records import Scanned

        return Scanned.read(self.source)

    def read_photos(self, columns: list[str] | None = None) -> "pd.DataFrame":
        import pandas as pd

        return pd.read_parquet(self.photos, columns=columns)

    def source_root(self) -> Path:
        """The folder that scan's paths are relative to."""
        return self.locate(self.scanned().root)

    def store(self, encoder: "Encoder | None") -> Path:
        """The folder with an encoder's `photos` and `extra` features and its `model.json`. None is the judge."""
        return self.data / "embed" if encoder is None else self.further_stores / encoder.slug

    def shelf(self, name: str) -> "Shelf":
        """Where a stage keeps work between runs."""
        from shiftset.io.kept import Shelf

        return Shelf(self.scratch / name, self.hashes)

    def receipt(self, stage: str) -> Path:
        return self.receipts / f"{stage}.json"

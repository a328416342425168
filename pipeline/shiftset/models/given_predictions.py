"""kind: predictions. A team's own model, known by the same file that `shiftset score` takes."""

from pathlib import PurePath
from typing import TYPE_CHECKING

from shiftset.models.contract import Photos, TrainingData
from shiftset.models.given import GivenModel, GivenSettings

if TYPE_CHECKING:
    from shiftset.core.features import Arrays


class GivenPredictions(GivenModel):
    Settings = GivenSettings

    def fit(self, data: TrainingData, seed: int) -> list[float]:
        self.refuse_one_file_for_all_splits()
        return []

    def predict(self, photos: Photos) -> "Arrays":
        from shiftset.core.console import warn
        from shiftset.core.tables import read_table
        from shiftset.scoring.outside import line_up

        table = read_table(self.file)
        outputs, notes = line_up(table, photos.rows, self.design, str(self.file), spare_paths=True)
        for note in notes if self.context.split in (None, 0) else []:
            warn(note)
        return outputs

    def describe(self) -> str:
        return f"an outside model, from the predictions in {PurePath(self.settings.file).name}"

    def predicts_kinds(self) -> bool:
        return False

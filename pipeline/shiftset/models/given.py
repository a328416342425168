"""What the two kinds of outside model share: a team's file stands in for a model that shiftset never sees."""

import glob
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shiftset.core.errors import ShiftsetError
from shiftset.core.params import ModelSettings, Text
from shiftset.models.contract import Model

if TYPE_CHECKING:
    from shiftset.core.design import Design
    from shiftset.core.features import Arrays


class GivenSettings(ModelSettings):
    file: Text  # may hold {task} and {split}

    def files(self) -> list[str]:
        return [glob.escape(self.file).replace("{task}", "*").replace("{split}", "*")]


class GivenModel(Model):
    runs_on_new_photos = False

    @property
    def design(self) -> "Design":
        assert self.context.design, "an outside model is only run on a benchmark"
        return self.context.design

    @property
    def file(self) -> Path:
        """The file for this benchmark. {split} is the study's split as `shiftset splits` names it, or `main`."""
        split = "main" if self.context.split is None else str(self.context.split)
        name = self.settings.file.replace("{task}", self.design.task).replace("{split}", split)
        path = self.context.root / Path(name).expanduser()
        if not path.is_file():
            raise ShiftsetError(f"There is no file {path}. Put it there, or mend the model's `file`.")
        return path

    def refuse_one_file_for_all_splits(self) -> None:
        """A model that was trained on one split has seen the test photos of the others."""
        if self.context.split is not None and "{split}" not in self.settings.file:
            raise ShiftsetError(
                f"{self.settings.file} holds one trained model's answers, and the study needs a model for each split. "
                "Write the splits with `shiftset splits`, and set `file` to a pattern such as ours/{task}/{split}.csv."
            )

    def load(self, folder: Path, seed: int, state: dict[str, Any], head: "Arrays") -> None:
        raise ShiftsetError(
            f"{folder.name} is known only from {self.settings.file}, so it cannot be run on new photos. "
            "Choose another --model."
        )

"""What one stage tells the later ones besides its tables, as typed records that are stored in JSON."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, ValidationError

from shiftset.io.errors import ShiftsetError
from shiftset.io.files import read_json, write_json


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls.model_validate(read_json(path))
        except ValidationError as error:
            raise ShiftsetError(f"{path} is damaged or of another release. Run `shiftset run` to remake it.") from error

    def write(self, path: Path) -> None:
        write_json(path, self.model_dump(mode="json"))


class Scanned(Record):
    """source.json: how the source was read. The defaults are for what the first release did not record."""

    root: str  # the folder that the photos' paths start from, relative to the workspace if it lies inside
    layout: str
    include: str | None  # the part of source.include that applies
    levels: list[str] = []  # the columns of labels, coarse to fine
    taxonomy: bool = True  # whether those are Linnaean ranks
    left_out: dict[str, int] = {}  # how many photos of the source are not listed, by reason


class Clustering(Record):
    """clustering.json: the environments, by number."""

    given: bool  # whether the source gives them
    features: str  # what they go by
    size_min: int
    ordered: bool  # whether they are periods, numbered from the earliest
    names: list[str]
    scenes: list[str]  # equal for environments that show one scene
    distances: list[list[float]]  # between their centres
    stability: float | None  # how well half of the photos give the same ones

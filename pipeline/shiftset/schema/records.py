"""What one stage tells the later ones besides its tables, as typed records that are stored in JSON."""

from pathlib import Path
from typing import Any, Self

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
        write_json(path, self.model_dump(mode="json", exclude_unset=True))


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
    carried_from: str = ""  # the id of the benchmark whose environments these are, under split.extends


class Size(Record):
    """Of one manifest. `label_0`, `label_1` and so on count each label's photos."""

    model_config = ConfigDict(extra="allow")

    n: int
    margin: float | None  # about the widest that any model's interval for balanced accuracy reaches on it
    borrowed: int


class Shift(Record):
    """How a manifest differs from the one that it is compared `against`. What could not be measured is None.

    - `scene`: whether the colours and texture of the border tell the sets apart, as 2 × AUROC − 1. No model made this
      signal. Where the sets share their kinds, only photos of one species are compared.
    - `subject`: for ood.csv, the same for the judge's embedding, among photos of one label and environment.
    - `species`: how far the mix of species differs within each label, where the sets share their kinds.
    - `taxon`: the total variation distance from train.csv's shares of each kind, which the design itself decides.

    `X_p` is the share of shuffles that reach X.
    """

    taxon: float | None = None
    against: str = ""
    scene: float | None = None
    scene_p: float = 1
    subject: float | None = None
    subject_p: float = 1
    species: float | None = None
    species_p: float = 1


class EnvironmentMeasures(Record):
    ami_with: dict[str, float]  # the adjusted mutual information with the classes, and then with the kinds
    stability: float | None


class Measurements(Record):
    sizes: dict[str, Size]
    shifts: dict[str, Shift]
    planted_shortcut: dict[str, float]  # by manifest, the share of photos that are on their class's usual side
    shortcut: dict[str, float]  # by manifest, the AUROC for the label from the scene alone; and `chance`
    environments: EnvironmentMeasures


class Checks(Record):
    """audit.json, when the audit has failed."""

    passed: bool
    faults: dict[str, list[str]]  # by check
    manifest_sha256: dict[str, str]


class Audit(Measurements, Checks):
    """audit.json, when it has passed."""

    findings: list[str]


class Evaluation(Record):
    """evaluation.json: what the result tables were made from."""

    benchmark_id: str
    models: list[str]
    temperatures: dict[str, float | None]  # by model; None without logits
    warnings: list[str]
    manifest_sha256: dict[str, str]


class StudyFindings(Record):
    """findings.json: sentences to quote, and notes on what the study left out."""

    findings: list[str]
    notes: list[str]


class Receipt(Record):
    params: dict[str, Any]  # by the keys that dvc.yaml lists
    inputs: dict[str, str]  # the hash of each file and folder, by its name

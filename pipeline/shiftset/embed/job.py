"""What is sent to a worker, and what comes back."""

from dataclasses import dataclass, field

import numpy as np

from shiftset.core.features import Arrays

Photo = tuple[str, str]  # absolute path, SHA-256


@dataclass(frozen=True)
class Job:
    model: str
    pretrained: str | None
    device: str
    precision: str
    decoder: str
    animals: np.ndarray = field(compare=False, repr=False)  # text embeddings that patches are compared with
    scenery: np.ndarray = field(compare=False, repr=False)


@dataclass
class Result:
    hashes: list[str] = field(default_factory=list)
    arrays: Arrays = field(default_factory=dict)  # a row for each hash
    problems: dict[str, str] = field(default_factory=dict)  # by hash

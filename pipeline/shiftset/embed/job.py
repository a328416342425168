"""What is sent to a worker, and what comes back."""

from dataclasses import dataclass, field
from typing import NamedTuple

from shiftset.core.features import Arrays
from shiftset.embed.spec import Spec
from shiftset.embed.zoom import Square


@dataclass(frozen=True)
class Job:
    """One encoder's part in a run."""

    spec: Spec
    device: str
    key: str  # the cache's key, which covers the code and the prompts
    prompts: Arrays = field(compare=False, repr=False)  # the text embeddings that the judge compares patches with


class Photo(NamedTuple):
    path: str
    sha256: str
    subject: Square | None = None  # the part to zoom in on


class Chunk(NamedTuple):
    """Photos that the same jobs lack."""

    jobs: tuple[int, ...]  # places among the run's jobs
    photos: list[Photo]

    def split(self, size: int) -> list["Chunk"]:
        return [Chunk(self.jobs, self.photos[start : start + size]) for start in range(0, len(self.photos), size)]


class Result(NamedTuple):
    """What the encoders made of a chunk."""

    hashes: list[str]  # of the readable photos
    problems: dict[str, str]  # why the others are not, by hash
    features: dict[int, Arrays]  # for each job's place, a row for each hash; empty if no photo is readable

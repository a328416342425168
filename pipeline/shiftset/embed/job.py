"""What is sent to a worker, and what comes back."""

from dataclasses import dataclass, field
from typing import NamedTuple

from shiftset.core.features import Arrays
from shiftset.embed.spec import Spec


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
    jobs: tuple[int, ...]  # the places of the jobs whose cache lacks it


@dataclass
class Result:
    """What one encoder made of a few photos."""

    hashes: list[str] = field(default_factory=list)
    arrays: Arrays = field(default_factory=dict)  # a row for each hash
    problems: dict[str, str] = field(default_factory=dict)  # by hash

"""Build OOD and domain-shift benchmarks from taxonomy-labelled photos, and score detectors on them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from shiftset.io.errors import ShiftsetError

if TYPE_CHECKING:
    from shiftset.api import Benchmark, Scores, build

__all__ = ["Benchmark", "Scores", "ShiftsetError", "build"]


def __getattr__(name: str) -> Any:
    """Import the API on first use, so that the command line starts without pandas."""
    if name in __all__:
        return getattr(import_module("shiftset.api"), name)
    raise AttributeError(f"module 'shiftset' has no attribute {name!r}")

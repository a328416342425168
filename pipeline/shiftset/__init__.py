"""Build OOD and domain-shift benchmarks from taxonomy-labelled photos, and score detectors on them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from shiftset.io.errors import ShiftsetError

if TYPE_CHECKING:
    from shiftset.api.benchmark import Benchmark, build
    from shiftset.api.check import Check
    from shiftset.api.collect import collect
    from shiftset.api.guard import Guard
    from shiftset.benchmark.scoring.results import Scores

__all__ = ["Benchmark", "Check", "Guard", "Scores", "ShiftsetError", "build", "collect"]
_MODULES = dict.fromkeys(("Benchmark", "Scores", "build"), "benchmark")
_MODULES |= {"Check": "check", "Guard": "guard", "collect": "collect"}


def __getattr__(name: str) -> Any:
    """Import each part of the API on first use, so that the command line starts without pandas."""
    if name in _MODULES:
        return getattr(import_module(f"shiftset.api.{_MODULES[name]}"), name)
    raise AttributeError(f"module 'shiftset' has no attribute {name!r}")

"""The values that the report's template is filled with."""

from importlib.metadata import version
from typing import Any

from PIL import Image

from shiftset.core.features import Arrays
from shiftset.report import charts, headline, result_tables, words
from shiftset.report.run import Run
from shiftset.review.dataset import Dataset
from shiftset.review.pictures import data_address
from shiftset.study.verdict import verdict

PACKAGES = ("shiftset", "torch", "open_clip_torch", "timm", "k-means-constrained", "pytorch-ood", "scikit-learn", "dvc")


def results(facts: Run, data: Dataset) -> dict[str, Any]:
    """All that both pages show."""
    answer = verdict(facts.study, facts.design.task)
    detectors = facts.detection["detector"].unique()
    drawers = (charts.histograms, charts.roc_curves, charts.temperatures) if len(detectors) else ()
    return {
        "run": facts,
        "benchmark_id": facts.evaluation["benchmark_id"],
        "answer": answer,
        "costs": headline.cost_bars(answer.effects) if answer and len(answer.effects) else None,
        "shortcut_lines": headline.shortcut_lines(facts.classification),
        "main_caveat": headline.main_caveat(facts),
        "caveats": headline.caveats(facts, data.clustering["given"]),
        "tables": {
            "study": result_tables.study_tables(facts),
            "classification": result_tables.classification_table(facts),
            "shortcut": result_tables.shortcut_tables(facts),
            "methods": result_tables.method_tables(facts),
            "detectors": result_tables.detector_tables(facts),
            "audit": result_tables.audit_table(facts.audit, facts.design.levels[-1]),
        },
        "detector_words": {name: words.DETECTORS.get(name, "its own score") for name in detectors},
        "detector_charts": [draw(facts) for draw in drawers],
        "reliability": charts.reliability_diagrams(facts),
        "map": charts.environment_map(data),
        "versions": {name: version(name) for name in PACKAGES},
    }


def reconstruction_pairs(rebuilt: Arrays) -> list[tuple[str, ...]]:
    """The manifest, photo and reconstruction of each example."""
    examples = zip(*(rebuilt.get(key, []) for key in ("manifest", "pixels", "rebuilt")))
    return [(name, *(data_address(Image.fromarray(pixels)) for pixels in both)) for name, *both in examples]

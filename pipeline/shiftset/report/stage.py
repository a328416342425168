"""report: write the page, and a copy without photos that may be passed on."""

import re
from collections.abc import Callable, Iterator
from importlib.metadata import version
from pathlib import PurePath
from typing import Any

from markupsafe import Markup
from PIL import Image

from shiftset.core.features import Arrays
from shiftset.core.params import Params
from shiftset.core.workspace import Workspace
from shiftset.report import figures, headline, tables, words
from shiftset.report.answers import detector_views, mistake_views
from shiftset.report.run import Run
from shiftset.review.catalogue import catalogue
from shiftset.review.dataset import Dataset
from shiftset.review.page import write_page
from shiftset.review.pictures import data_address
from shiftset.review.views import removal_views

PACKAGES = ("shiftset", "torch", "open_clip_torch", "timm", "k-means-constrained", "pytorch-ood", "scikit-learn", "dvc")
TEMPLATE = "report/report.html.j2"


def run(work: Workspace, out: Workspace, params: Params) -> str:
    data = Dataset.read(work)
    facts = Run.read(work, data)
    results = _results(facts, data)
    views = removal_views(data) | mistake_views(facts) | detector_views(facts)
    photos = {"catalogue": catalogue(work, data, views), "views": views, "pairs": _pairs(facts.reconstructions)}
    write_page(out.report, TEMPLATE, data, results | photos)
    no_photos: dict[str, Any] = {"catalogue": None, "views": {}, "pairs": []}
    write_page(out.report_no_photos, TEMPLATE, data, results | no_photos, _without_folders(facts.params))
    return f"wrote {work.report} ({out.report.stat().st_size / 1e6:.1f} MB). Pass on {work.report_no_photos.name}."


def _results(facts: Run, data: Dataset) -> dict[str, Any]:
    """All that both pages show."""
    answer = headline.answer(facts.study, facts.design.task)
    detectors = facts.detection["detector"].unique()
    charts = (figures.histograms, figures.roc_curves, figures.temperatures) if len(detectors) else ()
    return {
        "run": facts,
        "benchmark_id": facts.evaluation["benchmark_id"],
        "answer": answer,
        "costs": answer and headline.cost_bars(answer.effects),
        "shortcut_lines": headline.shortcut_lines(facts.classification),
        "main_caveat": headline.main_caveat(facts),
        "caveats": headline.caveats(facts, data.clustering["given"]),
        "tables": {
            "study": tables.study_tables(facts),
            "classification": tables.classification_table(facts),
            "shortcut": tables.shortcut_tables(facts),
            "methods": tables.method_tables(facts),
            "detectors": tables.detector_tables(facts),
            "audit": tables.audit_table(facts.audit),
        },
        "detector_words": {name: words.DETECTORS.get(name, "its own score") for name in detectors},
        "detector_charts": [chart(facts) for chart in charts],
        "reliability": figures.reliability_diagrams(facts),
        "map": figures.environment_map(data),
        "versions": {name: version(name) for name in PACKAGES},
    }


def _pairs(rebuilt: Arrays) -> list[tuple[str, ...]]:
    """The manifest, photo and reconstruction of each example."""
    examples = zip(*(rebuilt.get(key, []) for key in ("manifest", "pixels", "rebuilt")))
    return [(name, *(data_address(Image.fromarray(pixels)) for pixels in both)) for name, *both in examples]


def _without_folders(params: dict[str, Any]) -> Callable[[Any], Any]:
    """A function that cuts each absolute path among the parameters down to its last name, wherever it is quoted."""
    paths = sorted(set(_absolute_paths(list(params.values()))), key=len, reverse=True)
    pattern = re.compile("|".join(map(re.escape, paths)))

    def shortened(value: Any) -> Any:
        if not paths or isinstance(value, Markup) or not isinstance(value, str | list):
            return value
        return pattern.sub(lambda path: PurePath(path[0]).name, str(value))

    return shortened


def _absolute_paths(value: Any) -> Iterator[str]:
    if isinstance(value, list):
        for each in value:
            yield from _absolute_paths(each)
    elif isinstance(value, str) and PurePath(path := value.removeprefix("local-dir:")).is_absolute():
        yield path

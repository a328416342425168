"""report: write the page, and a copy without photos that may be passed on."""

import re
from collections.abc import Callable, Iterator
from importlib.metadata import version
from pathlib import PurePath
from typing import Any

from markupsafe import Markup
from PIL import Image

from shiftset.params import Params
from shiftset.report import cells as words
from shiftset.report import charts, headline, result_tables
from shiftset.report.catalogue import catalogue, data_address
from shiftset.report.collect import curve_table, what_to_photograph, worth_of_picks
from shiftset.report.findings import verdict
from shiftset.report.methods import method_tables, recommendations
from shiftset.report.review import data_sections, write_page
from shiftset.report.run import Failing, Run, detector_views, failing_models, mistake_views, slice_views
from shiftset.report.views import Dataset, removal_views
from shiftset.schema.features import Arrays
from shiftset.schema.workspace import Workspace

TEMPLATE = "report.html.j2"
PACKAGES = ("shiftset", "torch", "open_clip_torch", "timm", "k-means-constrained", "pytorch-ood", "scikit-learn", "dvc")


def run(work: Workspace, out: Workspace, params: Params) -> str:
    data = Dataset.read(work)
    facts = Run.read(work, data)
    failing = failing_models(facts)
    on_both_pages = data_sections(data) | results(facts, data, failing)
    views = removal_views(data) | slice_views(facts, data, failing) | mistake_views(facts) | detector_views(facts)
    pairs = reconstruction_pairs(facts.reconstructions)
    photos = {"catalogue": catalogue(work, data, views), "views": views, "pairs": pairs}
    write_page(out.report, TEMPLATE, on_both_pages | photos)
    no_photos: dict[str, Any] = {"catalogue": None, "views": {}, "pairs": [], "alone": True}
    write_page(out.report_no_photos, TEMPLATE, on_both_pages | no_photos, without_folders(facts.params))
    return f"wrote {work.report} ({out.report.stat().st_size / 1e6:.1f} MB). Pass on {work.report_no_photos.name}."


def results(facts: Run, data: Dataset, failing: list[Failing]) -> dict[str, Any]:
    """All that both pages show."""
    answer = verdict(facts.study, facts.design.task)
    detectors = facts.detection["detector"].unique()
    drawers = (charts.histograms, charts.roc_curves, charts.temperatures) if len(detectors) else ()
    return {
        "run": facts,
        "benchmark_id": facts.evaluation.benchmark_id,
        "answer": answer,
        "costs": headline.costs(facts, answer.effects) if answer and len(answer.effects) else None,
        "shortcut_gaps": headline.shortcut_gaps(facts.classification) if len(facts.groups) else None,
        "accuracies": headline.accuracies(facts),
        "detectors": headline.detectors(facts) if len(detectors) else None,
        "method_advice": recommendations(facts.methods),
        "main_caveat": headline.main_caveat(facts),
        "caveats": headline.caveats(facts, data.clustering.given),
        "tables": {
            "study": result_tables.study_tables(facts),
            "classification": result_tables.classification_table(facts),
            "shortcut": result_tables.shortcut_tables(facts),
            "methods": method_tables(facts.methods, facts.study["methods"]),
            "detectors": result_tables.detector_tables(facts),
            "audit": result_tables.audit_table(facts.audit, facts.design.levels[-1]),
        },
        "detector_words": {name: words.DETECTORS.get(name, "its own score") for name in detectors},
        "detector_charts": [draw(facts) for draw in drawers],
        "failing": failing,
        "remedy": {
            "advice": what_to_photograph(failing[0].slices) if failing else "",
            "worth": worth_of_picks(facts.label_curve) if len(facts.label_curve) else "",
            "chart": charts.labels_bought(facts.label_curve),
            "table": curve_table(facts.label_curve),
        },
        "reliability": charts.reliability_diagrams(facts),
        "map": charts.environment_map(data),
        "versions": {name: version(name) for name in PACKAGES},
    }


def reconstruction_pairs(rebuilt: Arrays) -> list[tuple[str, ...]]:
    """The manifest, photo and reconstruction of each example."""
    examples = zip(*(rebuilt.get(key, []) for key in ("manifest", "pixels", "rebuilt")))
    return [(name, *(data_address(Image.fromarray(pixels)) for pixels in both)) for name, *both in examples]


def without_folders(params: dict[str, Any]) -> Callable[[Any], Any]:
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

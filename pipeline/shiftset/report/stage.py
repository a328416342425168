"""report: write the page, and a copy without photos that may be passed on."""

from typing import Any

from shiftset.core.params import Params
from shiftset.core.workspace import Workspace
from shiftset.report.answers import detector_views, mistake_views
from shiftset.report.contents import reconstruction_pairs, results
from shiftset.report.privacy import without_folders
from shiftset.report.run import Run
from shiftset.review.dataset import Dataset
from shiftset.review.page import data_sections, write_page
from shiftset.review.page_data import catalogue
from shiftset.review.views import removal_views

TEMPLATE = "report/report.html.j2"


def run(work: Workspace, out: Workspace, params: Params) -> str:
    data = Dataset.read(work)
    facts = Run.read(work, data)
    on_both_pages = data_sections(data) | results(facts, data)
    views = removal_views(data) | mistake_views(facts) | detector_views(facts)
    pairs = reconstruction_pairs(facts.reconstructions)
    photos = {"catalogue": catalogue(work, data, views), "views": views, "pairs": pairs}
    write_page(out.report, TEMPLATE, on_both_pages | photos)
    no_photos: dict[str, Any] = {"catalogue": None, "views": {}, "pairs": []}
    write_page(out.report_no_photos, TEMPLATE, on_both_pages | no_photos, without_folders(facts.params))
    return f"wrote {work.report} ({out.report.stat().st_size / 1e6:.1f} MB). Pass on {work.report_no_photos.name}."

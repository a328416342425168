"""review: write the page on which to look through the photos, and keep or drop them. It needs no model."""

from shiftset.core.params import Params
from shiftset.core.workspace import Workspace
from shiftset.review.dataset import Dataset
from shiftset.review.page import data_sections, write_page
from shiftset.review.page_data import catalogue
from shiftset.review.views import removal_views


def run(work: Workspace, out: Workspace, params: Params) -> str:
    data = Dataset.read(work)
    values = data_sections(data) | {"catalogue": catalogue(work, data, removal_views(data))}
    write_page(out.review_page, "review/review.html.j2", values)
    return f"open {work.review_page} to look through the photos, and keep or drop them."

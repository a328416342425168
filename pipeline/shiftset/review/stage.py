"""review: write the page on which to look through the photos, and keep or drop them. It needs no model."""

from shiftset.core.params import Params
from shiftset.core.workspace import Workspace
from shiftset.review.catalogue import catalogue
from shiftset.review.dataset import Dataset
from shiftset.review.page import write_page
from shiftset.review.views import removal_views


def run(work: Workspace, out: Workspace, params: Params) -> str:
    data = Dataset.read(work)
    values = {"catalogue": catalogue(work, data, removal_views(data))}
    write_page(out.review_page, "review/review.html.j2", data, values)
    return f"open {work.review_page} to look through the photos, and keep or drop them."

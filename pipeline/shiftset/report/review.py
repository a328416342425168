"""review: write the page on which to look through photos, and keep, drop or correct them. It needs no model."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from shiftset.io.errors import some
from shiftset.params import Params
from shiftset.report import sections
from shiftset.report.catalogue import catalogue
from shiftset.report.cells import GLOSSARY, written
from shiftset.report.views import Dataset, removal_views
from shiftset.schema.common_names import with_common_names
from shiftset.schema.workspace import Workspace


def run(work: Workspace, out: Workspace, params: Params) -> str:
    data = Dataset.read(work)
    values = data_sections(data) | {"catalogue": catalogue(work, data, removal_views(data))}
    write_page(out.review_page, "review.html.j2", values)
    return f"open {work.review_page} to look through the photos, and keep, drop or correct them."


def data_sections(data: Dataset) -> dict[str, Any]:
    """The values that every page's template needs."""
    return {
        "data": data,
        "design": data.design,
        "environments": sections.environments(data),
        "manifests": sections.manifests(data),
        "removals": sections.removals(data),
        "corrections": sections.corrections(data),
    }


def write_page(file: Path, template: str, values: dict[str, Any], finalize: Callable[[Any], Any] | None = None) -> None:
    """`finalize` sees all that is filled in. A page that is passed on `alone`, by `values`, links to no other file."""
    options: dict[str, Any] = {"trim_blocks": True, "lstrip_blocks": True, "undefined": StrictUndefined}
    jinja = Environment(loader=PackageLoader("shiftset.report"), autoescape=True, finalize=finalize, **options)
    jinja.filters |= {"figure": written, "count": "{:,}".format, "some": some, "named": with_common_names}
    jinja.globals["alone"] = values.get("alone", False)
    jinja.globals["new_terms"] = partial(_new_terms, dict(GLOSSARY))
    jinja.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    file.write_text(jinja.get_template(template).render(values), encoding="utf-8")


def _new_terms(unexplained: dict[str, str], html: str) -> dict[str, str]:
    """Takes those out of `unexplained` that this part of a page uses."""
    text = re.sub("<[^>]*>", " ", html).lower()
    used = [term for term in unexplained if re.search(rf"\b{re.escape(term.lower())}s?\b", text)]
    return {term: unexplained.pop(term) for term in used}

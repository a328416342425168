"""Filling a page's template."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, PrefixLoader, StrictUndefined

from shiftset.core.errors import some
from shiftset.review import sections
from shiftset.review.dataset import Dataset
from shiftset.review.html_tables import written
from shiftset.review.names import with_common_names


def data_sections(data: Dataset) -> dict[str, Any]:
    """The values that every page's template needs."""
    return {
        "data": data,
        "design": data.design,
        "environments": sections.environments(data),
        "manifests": sections.manifests(data),
        "removals": sections.removals(data),
    }


def write_page(file: Path, template: str, values: dict[str, Any], finalize: Callable[[Any], Any] | None = None) -> None:
    """`template` starts with its package, as in `review/review.html.j2`. `finalize` sees all that is filled in."""
    package = template.partition("/")[0]
    loader = ChoiceLoader([PrefixLoader({package: PackageLoader(f"shiftset.{package}")}), PackageLoader(__package__)])
    options: dict[str, Any] = {"trim_blocks": True, "lstrip_blocks": True, "undefined": StrictUndefined}
    jinja = Environment(loader=loader, autoescape=True, finalize=finalize, **options)
    jinja.filters |= {"figure": written, "count": "{:,}".format, "some": some, "named": with_common_names}
    jinja.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    file.write_text(jinja.get_template(template).render(values), encoding="utf-8")

"""The datasheet that travels with the manifests."""

import re
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from shiftset.core.manifests import MANIFESTS


def render_datasheet(**facts: Any) -> str:
    loader = FileSystemLoader(Path(__file__).with_name("templates"))
    jinja = Environment(loader=loader, trim_blocks=True, keep_trailing_newline=True, undefined=StrictUndefined)
    jinja.filters["md"] = lambda text: re.sub(r"[\\`*_\[\]<>|&#!~$]", r"\\\g<0>", " ".join(str(text).split()))
    return jinja.get_template("DATASHEET.md.j2").render(meanings=MANIFESTS, **facts)

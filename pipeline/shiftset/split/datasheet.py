"""The datasheet that travels with the manifests."""

from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from shiftset.core.design import Design
from shiftset.core.files import read_json
from shiftset.core.manifests import MANIFESTS
from shiftset.core.markup import markdown_text
from shiftset.core.tables import read_table
from shiftset.core.workspace import Workspace


def read_facts(work: Workspace, seed: int) -> dict[str, Any]:
    """What the datasheet says about the corpus."""
    return {
        "source": read_json(work.source),
        "clustering": read_json(work.clustering),
        "encoder": read_json(work.encoder),
        "removed": read_table(work.removed)["reason"].value_counts().to_dict(),
        "seed": seed,
        "study_split": None,
    }


def render_datasheet(design: Design, rows: pd.DataFrame, facts: dict[str, Any]) -> str:
    loader = FileSystemLoader(Path(__file__).with_name("templates"))
    jinja = Environment(loader=loader, trim_blocks=True, keep_trailing_newline=True, undefined=StrictUndefined)
    jinja.filters["md"] = markdown_text
    manifests = {name: rows[rows["manifest"] == name] for name in MANIFESTS}
    return jinja.get_template("DATASHEET.md.j2").render(facts, design=design, manifests=manifests, meanings=MANIFESTS)

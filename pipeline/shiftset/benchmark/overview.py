"""A benchmark at a glance, as a frame and for a notebook."""

from html import escape

import pandas as pd

from shiftset.io.errors import some
from shiftset.schema.design import Design
from shiftset.schema.manifests import MANIFESTS


def overview(rows: pd.DataFrame, design: Design) -> pd.DataFrame:
    """`rows` has all manifests. Photos from outside the included part of the tree have no environment."""
    counted = pd.DataFrame(
        {
            "classes": rows[design.class_rank],
            "kinds": design.kind_of(rows),
            "environments": rows["environment"].where(rows["environment"] >= 0),
        }
    ).groupby(rows["manifest"])
    counts = pd.concat([counted.size().rename("photos"), counted.nunique()], axis=1)
    return counts.reindex(list(MANIFESTS), fill_value=0).assign(holds=pd.Series(MANIFESTS))


def as_html(table: pd.DataFrame, design: Design, benchmark_id: str) -> str:
    surroundings = (design.sides[number]["name"] for number in design.train_environments)
    sentence = f"{design.title}, trained on {some(design.seen or design.classes, 8)} in {some(surroundings, 6)}."
    # Jupyter takes what stands between two dollar signs for a formula, except in these classes.
    heading = f'<p class="tex2jax_ignore mathjax_ignore"><b>Benchmark {benchmark_id}</b><br>{escape(sentence)}</p>'
    return heading + table.to_html(index_names=False)

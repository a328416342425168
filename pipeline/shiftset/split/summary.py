"""A benchmark in a few lines, as the split stage prints it."""

from shiftset.core.errors import some
from shiftset.core.manifests import MANIFESTS
from shiftset.split.benchmark import Dealt


def summary(benchmark: Dealt) -> str:
    design = benchmark.design
    environments = (f"{number} ({design.sides[number]['name']})" for number in design.train_environments)
    lines = [f"{design.title}, trained on {some(design.seen or design.classes, 8)}"]
    lines.append(f"in environments {some(environments, 6)}")
    if design.shortcut:
        lines += [f"{some(design.shortcut.classes_of(side))}: usually in {design.side_name(side)}" for side in (0, 1)]
    for name in MANIFESTS:
        rows = benchmark.rows[benchmark.rows["manifest"] == name]
        labels = rows["label"][rows["label"] >= 0]
        details = [f"{labels.sum():,} of label 1" if design.binary else f"{labels.nunique()} classes"]
        if rows["borrowed"].any():
            details.append(f"{rows['borrowed'].sum():,} borrowed")
        lines.append(f"{name:<9}{len(rows):>7,}" + (f" ({', '.join(details)})" if len(labels) else ""))
        if rows.empty:
            lines[-1] += f" (there are no {MANIFESTS[name]})"
    lines += design.why_not_trained()
    lines += [f"{count:,} left out where {reason}" for reason, count in design.left_out.items()]
    return "\n  ".join(lines)

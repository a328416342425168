"""methods.csv: each method beside the plain training of the same model."""

import pandas as pd

from shiftset.core.params import with_plain_models
from shiftset.scoring.results import Scores

COMPARED = {
    "id_test": ("balanced_accuracy", "worst_group_accuracy", "shortcut_gap"),
    **dict.fromkeys(("da", "ood", "ood_da"), ("balanced_accuracy",)),
}
COLUMNS = [
    *("model", "plain", "method", "chosen_by", "manifest", "part", "metric", "value", "value_low", "value_high"),
    *("difference", "low", "high", "differs", "beats_chance", "benchmark_id"),
]


def method_table(scores: Scores, baselines: dict[str, str]) -> pd.DataFrame:
    """`baselines` names each method's plain model. A plain model's own rows have no difference."""
    if not baselines:
        return pd.DataFrame(columns=COLUMNS)
    plain_of = with_plain_models(baselines)
    rows = [
        row
        | {"plain": plain_of[row["model"]], "metric": metric}
        | {f"value{end}": row[metric + end] for end in ("", "_low", "_high")}
        for row in scores.classification.to_dict("records")
        for metric in COMPARED.get(row["manifest"], ())
        if row["model"] in plain_of and pd.notna(row.get(metric))
    ]
    differences = scores.differences.drop(columns=["other", "benchmark_id"])
    table = pd.DataFrame(rows).merge(differences, how="left", on=["model", "manifest", "metric"])
    return table[COLUMNS].astype({"differs": "Int64", "beats_chance": "Int64"})

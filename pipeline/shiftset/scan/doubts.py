"""Records that their own columns mark as private or doubtful. A heading means the same in every format."""

import pandas as pd

from shiftset.scan.marks import ABSENT, BY_MACHINE, CAPTIVE, NOT_PUBLIC, SPECIMEN, UNCONFIRMED
from shiftset.scan.records import first_of

TRUE = r"true|t|yes|y|1|1\.0|wahr|vrai|verdadero|waar"  # a spreadsheet translates these
FALSE = r"false|f|no|n|0|0\.0|falsch|faux|falso|onwaar"
SURE = 0.9  # the least probability at which a label is taken for true


def flagged(table: pd.DataFrame, keep_doubtful: bool) -> dict[str, pd.Series]:
    """For each reason, whether each record gives it."""
    bare = table.rename(columns=lambda heading: str(heading).replace("_", ""))
    bare = bare.loc[:, ~bare.columns.duplicated()]

    def says(heading: str, pattern: str) -> pd.Series:
        return first_of(bare, heading).str.lower().str.fullmatch(pattern)

    private = {NOT_PUBLIC: says("filepublic", FALSE)}
    if keep_doubtful:
        return private
    probability = _shares(first_of(bare, "classificationprobability"))
    unsure_machine = says("classificationmethod", "machine") & ~(probability >= SURE)
    preserved = says("basisofrecord", "preserved.?specimen|material.*")
    is_collection = preserved.mean() > 0.5  # such as a herbarium's, whose specimens are the task
    return private | {
        ABSENT: says("occurrencestatus", "absent"),
        SPECIMEN: says("basisofrecord", "fossil.*") | (preserved & (not is_collection)),
        CAPTIVE: says("captivecultivated", TRUE) | says("basisofrecord", "living.?specimen"),
        BY_MACHINE: unsure_machine | says("identifiedby", "computer.?vision"),
        UNCONFIRMED: (probability < SURE)
        | says("qualitygrade", "casual|needs.?id")
        | says("identificationqualifier", r"(?:.* )?(?:cf|aff|nr)\b.*|.*\?.*")
        | says("identificationverificationstatus", "rejected|incorrect|doubtful"),
    }


def _shares(cells: pd.Series) -> pd.Series:
    """From 0.2, 0,2 or 20%."""
    values = pd.to_numeric(cells.str.rstrip("% ").str.replace(",", "."), errors="coerce").astype("float64")
    return values.mask(cells.str.endswith("%") | (values > 1), values / 100)

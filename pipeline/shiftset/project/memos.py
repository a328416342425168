"""What a stage keeps from its last run, so that a change of the review file alone costs little."""

import json
from contextlib import suppress

from shiftset.io.files import remove, write_text
from shiftset.params import Params
from shiftset.project.fingerprint import fingerprint_now
from shiftset.project.stages import Stage
from shiftset.schema.workspace import Workspace

# The stages that keep a memo, and the input by which a review reaches each.
CARRIES_THE_REVIEW = {"clean": "review.csv", "cluster": "data/clean/status.parquet"}


def forget_stale(work: Workspace, stage: Stage, params: Params, inputs: dict[str, str]) -> None:
    """Empty the stage's memo, if it has one, unless all but the review is as it was: code, parameters and `inputs`."""
    if stage.name not in CARRIES_THE_REVIEW:
        return
    unreviewed = {name: digest for name, digest in inputs.items() if name != CARRIES_THE_REVIEW[stage.name]}
    key = json.dumps([fingerprint_now(work, stage, params), unreviewed], sort_keys=True)
    key_file = work.memo(stage.name) / "key.json"
    with suppress(OSError):
        if key_file.read_bytes() == key.encode():
            return
    remove(key_file.parent)
    write_text(key_file, key)

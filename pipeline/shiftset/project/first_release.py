"""What the first release's params.yaml meant, in today's terms."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from shiftset.io.errors import some
from shiftset.project import settings
from shiftset.schema.workspace import Workspace

# A recipe overrode these values and no others. Today null says so.
CLASSIFIER = {"size": 64, "epochs": 12, "batch_size": 64, "learning_rate": 0.001, "augment": True}
DEFAULTS = {"resnet": CLASSIFIER, "resnet_smooth": CLASSIFIER, "vae": CLASSIFIER | {"epochs": 20, "batch_size": 32}}
MODELS = ["resnet", "resnet_smooth", "vae", "clip"]
N_TRAIN_ENVIRONMENTS = 2
OUTDATED_COMMENTS = {
    "# epochs; null is a cosine decay": "# epochs; 0 is a cosine decay",
    '# "paper" puts the schedule of Dang et al. in place of the defaults below': (
        '# what a network\'s nulls mean: null is a short schedule, "paper" that of Dang et al.'
    ),
}
DECODER_LINE = re.compile(r"^( +)decoder:[^#\n,}]*(?:# pillow or device *)?(.*\n)", re.MULTILINE)


def wrote(pipeline: str) -> bool:
    """Whether this dvc.yaml is that release's, however it was edited."""
    if "embed.decoder" not in pipeline:
        return False
    stages = _section(settings.parse_yaml(pipeline, "dvc.yaml"), "stages")
    return "embed.decoder" in _section(stages, "embed").get("params", [])


def pipeline() -> str:
    return settings.read_text(Path(__file__).with_name("earlier") / "dvc-1.yaml.in")


def convert_params(text: str, work: Workspace) -> tuple[Any, list[str]]:
    """The document with the same effect today, and notes on what changed. Converting it again changes nothing."""
    original = settings.parse_yaml(text, work.params)
    notes = []
    for old, new in OUTDATED_COMMENTS.items():
        text = text.replace(old, new)
    # Deleting the key from the document would take the comments beside and below it along.
    text = DECODER_LINE.sub(lambda line: f"{line[1]}# {line[2].lstrip('# ')}" if line[2].strip() else "", text)
    document = settings.parse_yaml(text, work.params, comments=True)
    if "decoder" in _section(original, "embed"):
        document["embed"] = _section(document, "embed") or type(document)()
        document["embed"].pop("decoder", None)
        notes.append("embed.decoder is gone: Pillow decodes every photo.")

    changes: dict[str, Any] = {}
    for model, defaults in DEFAULTS.items():
        section = _section(_section(original, "train"), model)
        changes |= {f"train.{model}.{key}": None for key, value in defaults.items() if section.get(key) == value}
    if changes:
        notes.append(f"These held their defaults, which null now stands for: {some(changes, len(changes))}.")
    if "n_train_environments" not in _section(original, "split"):
        changes["split.n_train_environments"] = N_TRAIN_ENVIRONMENTS
    listed = _section(_section(settings.read_yaml(work.pipeline), "stages"), "train").get("foreach")
    if isinstance(listed, list) and listed != MODELS and "models" not in _section(original, "train"):
        changes["train.models"] = listed
        notes.append(f"train.models is the list that your dvc.yaml had: {some(listed)}.")
    return settings.change(document, changes), notes


def _section(document: Any, name: str) -> Any:
    return document[name] if isinstance(document.get(name), Mapping) else {}

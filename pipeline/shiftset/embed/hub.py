"""Models that are named `hf-hub:OWNER/REPOSITORY` or `local-dir:FOLDER`."""

import json
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download


def read_config(name: str, filename: str) -> dict[str, Any]:
    """A JSON file that lies beside the model's weights."""
    source, _, place = name.partition(":")
    if source == "local-dir":
        path = Path(place, filename)
    else:
        repository, _, revision = place.partition("@")
        path = Path(hf_hub_download(repository, filename, revision=revision or None))
    return json.loads(path.read_bytes())

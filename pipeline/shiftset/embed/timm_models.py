"""Any timm model as a further encoder. Its embedding is what its classifier would read."""

from pathlib import Path
from typing import Any

import timm

from shiftset.embed.hub import read_config
from shiftset.embed.plain import PlainNetwork
from shiftset.embed.spec import Spec


class TimmNetwork(PlainNetwork):
    def __init__(self, spec: Spec) -> None:
        """The classifier goes after loading: told to drop it, timm also lets any missing weight stay random."""
        is_file = spec.pretrained and Path(spec.pretrained).is_file()
        name = f"{spec.model}.{spec.pretrained}" if spec.pretrained and not is_file else spec.model
        config = timm_config(name)
        options = _from_checkpoint(str(spec.pretrained), config) if is_file else {}
        if spec.size and config.get("fixed_input_size"):  # a ViT is built for one size; a ResNet takes any
            options["img_size"] = spec.size
        model = timm.create_model(name, pretrained=True, **options)
        model.reset_classifier(0)
        preprocessing = timm.data.resolve_model_data_config(model, {"img_size": spec.size})
        super().__init__(model, timm.data.create_transform(**preprocessing, is_training=False))


def timm_config(name: str) -> dict[str, Any]:
    """The architecture and the preprocessing that go with a name, read without the weights."""
    if ":" not in name:
        return timm.models.resolve_pretrained_cfg(name).to_dict() | {"architecture": name.partition(".")[0]}
    stored = read_config(name, "config.json")
    return stored.get("pretrained_cfg", stored) | {"architecture": stored["architecture"]}


def _from_checkpoint(path: str, config: dict[str, Any]) -> dict[str, Any]:
    """Options that load every weight from a file, which may have been trained on any number of classes."""
    weights = timm.models.load_state_dict(path)
    if not weights:  # timm would fall back to the published weights
        raise ValueError(f"{path} holds no weights")
    classifier = config.get("classifier") or ""
    layer = classifier if isinstance(classifier, str) else classifier[0]  # a distilled model has two
    classes = len(weights.get(f"{layer}.weight", ()))
    overlay = {"state_dict": weights, "num_classes": classes, "label_offset": 0}
    return {"num_classes": classes, "pretrained_cfg_overlay": overlay}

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
    """Options that load all of a file but its classifier, which may have been trained on other classes."""
    classifier = config.get("classifier") or ()
    layers = [classifier] if isinstance(classifier, str) else classifier
    prefixes = tuple(f"{layer}." for layer in layers)
    weights = {key: value for key, value in timm.models.load_state_dict(path).items() if not key.startswith(prefixes)}
    if not weights:  # timm would fall back to the published weights
        raise ValueError(f"{path} holds no weights")
    overlay = {"state_dict": weights, "num_classes": 0, "label_offset": 0}
    return {"num_classes": 0, "pretrained_cfg_overlay": overlay}

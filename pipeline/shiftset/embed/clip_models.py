"""Any open_clip model as an encoder."""

import numpy as np
from open_clip.transform import PreprocessCfg, image_transform_v2
from timm.layers import to_2tuple

from shiftset.embed.clip import encode_text, load_clip
from shiftset.embed.framing import Framing
from shiftset.embed.network import Network
from shiftset.embed.normalising import Normalise
from shiftset.embed.spec import Spec


class ClipNetwork(Network):
    def __init__(self, spec: Spec) -> None:
        self.name, self.clip = spec.model, load_clip(spec.model, spec.pretrained, spec.size)
        config = PreprocessCfg(**self.clip.visual.preprocess_cfg)
        size = to_2tuple(config.size)
        interpolation = "bilinear" if config.interpolation == "bilinear" else "bicubic"  # "random" is for training
        framing = Framing(size, size, config.resize_mode, interpolation, (config.fill_color,) * 3)
        transform = image_transform_v2(config, is_train=False)
        super().__init__(self.clip.visual, transform, framing, Normalise(config.mean, config.std))

    def text(self, texts: list[str]) -> np.ndarray:
        return encode_text(self.clip, self.name, texts)

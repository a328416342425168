"""Any open_clip model as a further encoder."""

from typing import Any

import numpy as np
from open_clip.transform import PreprocessCfg, image_transform_v2
from torch import Tensor, nn

from shiftset.embed.clip import encode_text, load_clip
from shiftset.embed.plain import PlainNetwork
from shiftset.embed.spec import Spec


class ClipNetwork(PlainNetwork):
    def __init__(self, spec: Spec) -> None:
        self.name, self.model = spec.model, load_clip(spec.model, spec.pretrained, spec.size)
        transform = image_transform_v2(PreprocessCfg(**self.model.visual.preprocess_cfg), is_train=False)
        super().__init__(_ImageTower(self.model.visual), transform)

    def text(self, texts: list[str]) -> np.ndarray:
        return encode_text(self.model, self.name, texts)


class _ImageTower(nn.Module):
    def __init__(self, visual: Any) -> None:
        super().__init__()
        self.visual = visual

    def forward(self, inputs: Tensor) -> Tensor:
        """A captioning model, such as CoCa, returns its patch tokens after the embedding."""
        output = self.visual(inputs)
        return output[0] if isinstance(output, tuple) else output

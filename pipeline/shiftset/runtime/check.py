"""The check at start-up: a forward pass must give the float32 result on a few pictures."""

import numpy as np
import torch
from PIL import Image
from torch.nn.functional import cosine_similarity

from shiftset.runtime.tower import Fields

MEAN_COSINE, LEAST_COSINE = 0.999, 0.995  # with float32
# For fields with one number for a photo: `area` may be off by two of ViT-B/32's 49 patches, and any other by a share.
AREA_ERROR, RELATIVE_ERROR = 0.04, 0.01
PICTURES = [(320, 240, 4), (240, 320, 9), (256, 256, 24), (500, 375, 60)]  # width, height, and blobs along a side


def made_up_pictures() -> list[Image.Image]:
    """Blobs of colour, from a few broad ones to a fine mottle, with some grain."""
    random, pictures = np.random.default_rng(0), []
    for width, height, blobs in PICTURES:
        colours = Image.fromarray(random.integers(256, size=(blobs, blobs, 3), dtype=np.uint8))
        smooth = np.asarray(colours.resize((width, height), Image.Resampling.BICUBIC))
        grain = random.integers(-8, 9, size=(height, width, 1))
        pictures.append(Image.fromarray((smooth + grain).clip(0, 255).astype(np.uint8)))
    return pictures


def disagreement(ours: Fields, reference: Fields) -> str:
    """How `ours` strays from `reference` in any field, scene cues included, or "". NaN never passes."""
    for name, expected in reference.items():
        if torch.allclose(ours[name], expected, atol=1e-6):  # zeros have no cosine
            continue
        if expected.ndim == 1:
            errors = (ours[name] - expected).abs()
            if not torch.all(errors <= (AREA_ERROR if name == "area" else RELATIVE_ERROR * expected.abs())):
                return f"its {name} strays from the float32 result by {errors.max():.2g}"
            continue
        cosines = cosine_similarity(ours[name], expected)
        if not (cosines.mean() >= MEAN_COSINE and torch.all(cosines >= LEAST_COSINE)):
            return f"its {name} strays from the float32 result (mean cosine {cosines.mean():.4f})"
    return ""

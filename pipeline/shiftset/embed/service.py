"""Features for photos and text: from the cache where it has them, from the model otherwise."""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd

from shiftset.core.arrays import unit
from shiftset.core.console import progress
from shiftset.core.features import Arrays
from shiftset.core.params import Embed
from shiftset.embed.cache import Cache
from shiftset.embed.job import Job
from shiftset.embed.vocabulary import PROMPTS, SCENES, scene_prompts


class Embedder:
    """Imports torch only when something is missing from the cache."""

    def __init__(self, embed: Embed) -> None:
        self.embed, self.cache = embed, Cache(embed)
        self.computed = 0

    def text(self, texts: list[str]) -> np.ndarray:
        def encode(texts: list[str]) -> np.ndarray:
            from shiftset.embed.clip import encode_text

            return encode_text(self.embed.model, self.embed.pretrained, texts)

        return self.cache.text(texts, encode)

    def prompts(self) -> Arrays:
        return {name: self.text(texts) for name, texts in PROMPTS.items()}

    def scenes(self) -> pd.DataFrame:
        """A row for each phrase: `scene`, `phrase` and its `vector`."""
        pairs = [(scene, phrase) for scene, phrases in (self.embed.scenes or SCENES).items() for phrase in phrases]
        vectors = self.text([prompt for _, phrase in pairs for prompt in scene_prompts(phrase)])
        vectors = vectors.reshape(len(pairs), -1, vectors.shape[1])
        blended = unit(vectors[:, 0] + unit(vectors[:, 1:].mean(axis=1)))
        return pd.DataFrame(pairs, columns=["scene", "phrase"]).assign(vector=list(blended))

    def photos(self, paths: Mapping[str, str], receive: Callable[[list[str], Arrays], None]) -> dict[str, str]:
        """Hand over the features for a path of each hash, in pieces. Return why the unreadable ones have none."""
        missing = {digest: path for digest, path in paths.items() if digest}
        problems = {"": "cannot be opened"}
        for hashes, arrays in self.cache.find(missing):
            receive(hashes, arrays)
            for digest in hashes:
                missing.pop(digest, None)
        if not missing:
            return problems

        from shiftset.embed.workers import embed_all

        embed, prompts = self.embed, self.prompts()
        choices = embed.model, embed.pretrained, embed.device, embed.precision, embed.decoder
        job = Job(*choices, prompts["animals"], prompts["scenery"])
        try:
            with progress("Embedding", len(missing)) as advance:
                for result in embed_all(job, [(path, digest) for digest, path in missing.items()], embed.scheduler):
                    if result.hashes:
                        self.cache.add(result.hashes, result.arrays)
                        receive(result.hashes, result.arrays)
                    problems |= result.problems
                    self.computed += len(result.hashes)
                    advance(len(result.hashes) + len(result.problems))
        finally:
            self.cache.flush()
        return problems

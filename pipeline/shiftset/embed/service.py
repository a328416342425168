"""Features for photos and text: from the cache where it has them, from the model otherwise."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from shiftset.core.arrays import unit
from shiftset.core.console import progress
from shiftset.core.errors import ShiftsetError
from shiftset.core.features import Arrays
from shiftset.core.params import Embed
from shiftset.embed.cache import Cache, weights_identity
from shiftset.embed.job import Job
from shiftset.embed.vocabulary import PROMPTS, SCENES, scene_prompts


class Embedder:
    """Imports torch only when something is missing from the cache."""

    def __init__(self, embed: Embed) -> None:
        self.embed, self.cache = embed, Cache(embed)
        self.computed = 0

    def record(self) -> dict[str, Any]:
        """What it takes to embed other photos the same way later."""
        chosen = self.embed.model_dump(include={"model", "pretrained", "precision", "decoder"})
        return chosen | {"weights": weights_identity(self.embed)}

    @classmethod
    def as_recorded(cls, record: dict[str, Any], here: Embed) -> "Embedder":
        """The recorded model, on the device and cache of `here`."""
        embedder = cls(here.model_copy(update={key: value for key, value in record.items() if key != "weights"}))
        if embedder.record() != record:
            weights = record["pretrained"] or record["model"]
            raise ShiftsetError(f"{weights} is missing, or is not the file that was embedded with. Put that back.")
        return embedder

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

    def collect(self, paths: Mapping[str, str], hashes: list[str]) -> tuple[Arrays, dict[str, str]]:
        """As `photos`, but into arrays with a row for each of `hashes`. An unreadable photo's row is zeros."""
        rows, collected = pd.Series(hashes).groupby(hashes).indices, Arrays()

        def receive(found: list[str], arrays: Arrays) -> None:
            for field, values in arrays.items():
                if field not in collected:
                    collected[field] = np.zeros((len(hashes), *values.shape[1:]), values.dtype)
                for digest, value in zip(found, values):
                    collected[field][rows[digest]] = value

        return collected, self.photos(paths, receive)

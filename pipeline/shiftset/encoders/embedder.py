"""Features for photos and text: from the cache where it has them, from the model otherwise."""

from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from shiftset.encoders.cache import PATCH_PROMPTS, Cache, cache_key
from shiftset.encoders.spec import JUDGE, Job, Photo, Spec, weights_identity
from shiftset.encoders.vocabulary import PROMPTS, scene_list, scene_prompts
from shiftset.encoders.zoom import find_subjects
from shiftset.io.arrays import unit
from shiftset.io.console import progress
from shiftset.io.errors import ShiftsetError
from shiftset.io.images import PhotoFile
from shiftset.params import Embed
from shiftset.params.models import Encoder
from shiftset.schema.features import Arrays

Files = Mapping[str, PhotoFile | str]  # by the hash that their features are kept under
Receiver = Callable[[list[str], Arrays], None]  # takes hashes, and arrays with a row for each


class Embedder:
    """One encoder with its cache. It loads weights only when something is missing from the cache."""

    def __init__(self, embed: Embed, encoder: Encoder | Spec | None = None) -> None:
        """Without `encoder` this is the judge."""
        self.embed = embed
        self.asked = encoder if isinstance(encoder, Spec) else _asked_for(embed, encoder)
        self.notes = Cache(self.asked.in_float32(), embed.cache)  # of what holds in every precision
        self.computed = 0

    @classmethod
    def as_recorded(cls, spec: Spec, here: Embed) -> "Embedder":
        """The model that embedded earlier, on the device and cache of `here`.

        int8 stays int8 on any machine, since what was fitted on its features has learnt its rounding. Sixteen bits
        are as good as float32, so the fastest of those here stands in.
        """
        spec.require_same_weights()
        return cls(here, spec if spec.precision in ("int8", "float32") else replace(spec, precision="float"))

    @cached_property
    def spec(self) -> Spec:
        """With the one precision that all its features have: the fastest here that passes the check."""
        if self.asked.precision not in ("auto", "float"):
            return self.asked
        from shiftset.encoders.hardware import pick_device
        from shiftset.encoders.runtime import worth_trying
        from shiftset.encoders.workers import settle_precision

        scheduler = self.embed.scheduler
        offered = scheduler or worth_trying(pick_device(self.embed.device), self.asked.precision)
        question = [self.asked.precision, offered]
        settled = self.notes.value("precision", question, lambda: settle_precision(self._job(self.asked), scheduler))
        return replace(self.asked, precision=settled)

    @cached_property
    def cache(self) -> Cache:
        return Cache(self.spec, self.embed.cache)

    @property
    def reads_text(self) -> bool:
        """Whether `text` works."""
        return self.asked.reads_text

    def text(self, texts: list[str]) -> np.ndarray:
        """Unit-length embeddings, one row for each text."""
        name = self.asked.model
        if not self.reads_text:
            raise ShiftsetError(f"shiftset cannot embed text with {name}. Choose a CLIP model, such as ViT-B-16.")

        def encode() -> Arrays:
            from shiftset.encoders.catalogue import load_network

            vectors = load_network(self.asked.in_float32()).text(texts)
            if not np.isfinite(vectors).all():
                raise ShiftsetError(f"{name} gives values that are not finite for text. Get its weights again.")
            return {"text": vectors}

        return self.notes.arrays("text", texts, encode)["text"]

    def prompts(self) -> Arrays:
        return {name: self.text(texts) for name, texts in PROMPTS.items()}

    def scenes(self) -> pd.DataFrame:
        """A row for each phrase: `scene`, `phrase` and its `vector`."""
        pairs = [(scene, phrase) for scene, phrases in scene_list(self.embed.scenes).items() for phrase in phrases]
        vectors = self.text([prompt for _, phrase in pairs for prompt in scene_prompts(phrase)])
        vectors = vectors.reshape(len(pairs), -1, vectors.shape[1])
        blended = unit(vectors[:, 0] + unit(vectors[:, 1:].mean(axis=1)))
        return pd.DataFrame(pairs, columns=["scene", "phrase"]).assign(vector=list(blended))

    def photos(self, paths: Files, receive: Receiver) -> dict[str, str]:
        """Hand over the features for a path of each hash, in pieces. Return why the unreadable ones have none."""
        lacking = set(paths) - {""}
        for hashes, arrays in self.cache.find(lacking):
            receive(hashes, arrays)
            lacking.difference_update(hashes)

        def deliver(hashes: list[str], arrays: Arrays) -> None:
            self.cache.add(hashes, arrays)
            receive(hashes, arrays)
            self.computed += len(hashes)

        photos = [Photo(path, digest) for digest, path in paths.items() if digest in lacking]
        try:
            problems = self._zoom_in(photos, deliver) if self.spec.zoom and photos else self._embed(photos, deliver)
        finally:
            self.cache.flush()
        return problems | {"": "cannot be opened"}

    def collect(self, paths: Files, hashes: list[str]) -> tuple[Arrays, dict[str, str]]:
        """As `photos`, but into arrays with a row for each of `hashes`. An unreadable photo's row is zeros."""
        rows = pd.Series(hashes).groupby(hashes).indices
        collected = Arrays()

        def receive(found: list[str], arrays: Arrays) -> None:
            for field, values in arrays.items():
                if field not in collected:
                    collected[field] = np.zeros((len(hashes), *values.shape[1:]), values.dtype)
                for digest, value in zip(found, values):
                    collected[field][rows[digest]] = value

        return collected, self.photos(paths, receive)

    def job(self) -> Job:
        return self._job(self.spec)

    def _job(self, spec: Spec) -> Job:
        """A cluster's workers keep their converted models in caches of their own."""
        spec = replace(spec, zoom=False)
        prompts = {name: self.text(PROMPTS[name]) for name in PATCH_PROMPTS} if spec.family == JUDGE else {}
        cache = None if self.embed.scheduler else self.embed.cache
        return Job(spec, self.embed.device, cache_key(spec.in_float32()), cache, prompts)

    def _embed(self, photos: list[Photo], deliver: Receiver, title: str = "Embedding") -> dict[str, str]:
        """Deliver the photos' features, and return why the unreadable ones have none."""
        problems: dict[str, str] = {}
        if not photos:
            return problems

        from shiftset.encoders.workers import embed_all

        with (
            progress(title, len(photos)) as advance,
            closing(embed_all(self.job(), photos, self.embed.scheduler)) as work,
        ):
            for result in work:
                if result.hashes:
                    deliver(result.hashes, result.features)
                problems |= result.problems
                advance(len(result.hashes) + len(result.problems))
        return problems

    def _zoom_in(self, photos: list[Photo], deliver: Receiver) -> dict[str, str]:
        """Look at each photo whole, which the cache often has, and again at its subject where that is small."""
        paths = {photo.sha256: photo.file for photo in photos}
        small_subjects: list[Photo] = []

        def look(hashes: list[str], arrays: Arrays) -> None:
            if "attention" not in arrays:
                raise ShiftsetError(f"{self.spec.model} is no plain timm ViT, so it cannot zoom. Set `zoom` to false.")
            squares = find_subjects(arrays["attention"])
            small_subjects.extend(Photo(paths[one], one, square) for one, square in zip(hashes, squares) if square)
            if large := [row for row, square in enumerate(squares) if not square]:
                deliver([hashes[row] for row in large], {name: rows[large] for name, rows in arrays.items()})

        problems = Embedder(self.embed, replace(self.spec, zoom=False)).photos(paths, look)
        return problems | self._embed(small_subjects, deliver, "Zooming in")


def _asked_for(embed: Embed, encoder: Encoder | None) -> Spec:
    """Looking a name up imports timm and open_clip, which takes seconds, so the answer is cached."""
    if encoder is None:
        return Spec(embed.model, embed.pretrained, embed.precision, weights_identity(embed.model, embed.pretrained))

    def looked_up() -> dict[str, object]:
        from shiftset.encoders.catalogue import look_up

        return look_up(encoder, "float32").record()

    weights = weights_identity(encoder.name, encoder.pretrained)
    typed = Spec(encoder.name, encoder.pretrained, "float32", weights, "open_clip")  # the family with both libraries
    record = Cache(typed, embed.cache).value("name", encoder.model_dump(), looked_up)
    # int8 would move the zoom's square by some pixels, and the embedding by more than a default may.
    precision = "float" if encoder.zoom and embed.precision == "auto" else embed.precision
    return replace(Spec.from_record(record), precision=precision)

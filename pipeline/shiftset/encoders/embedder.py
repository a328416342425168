"""Features for photos and text: from the cache where it has them, from the model otherwise."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from shiftset.encoders.cache import PATCH_PROMPTS, Cache
from shiftset.encoders.spec import JUDGE, Chunk, Job, Photo, Spec, weights_identity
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
        if encoder is None:
            encoder = Spec(
                embed.model, embed.pretrained, embed.precision, weights_identity(embed.model, embed.pretrained)
            )
        elif isinstance(encoder, Encoder):
            from shiftset.encoders.catalogue import look_up

            encoder = look_up(encoder, embed.precision)
        self.embed = embed
        self.spec = encoder
        self.cache = Cache(encoder, embed.cache)
        self.computed = 0

    @classmethod
    def as_recorded(cls, spec: Spec, here: Embed) -> "Embedder":
        """The model that embedded earlier, on the device and cache of `here`."""
        spec.require_same_weights()
        return cls(here, spec)

    @property
    def reads_text(self) -> bool:
        """Whether `text` works."""
        return self.spec.reads_text

    def text(self, texts: list[str]) -> np.ndarray:
        """Unit-length embeddings, one row for each text."""
        name = self.spec.model
        if not self.reads_text:
            raise ShiftsetError(f"shiftset cannot embed text with {name}. Choose a CLIP model, such as ViT-B-16.")

        def encode(texts: list[str]) -> np.ndarray:
            from shiftset.encoders.catalogue import load_network

            vectors = load_network(self.spec).text(texts)
            if not np.isfinite(vectors).all():
                raise ShiftsetError(f"{name} gives values that are not finite for text. Get its weights again.")
            return vectors

        return self.cache.text(texts, encode)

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
        return embed_together([self], paths, [receive])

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
        prompts = {name: self.text(PROMPTS[name]) for name in PATCH_PROMPTS} if self.spec.family == JUDGE else {}
        return Job(self.spec, self.embed.device, self.cache.key, prompts)


class Order(NamedTuple):
    """The photos that one encoder's cache lacks, and who is waiting for their features."""

    embedder: Embedder
    receive: Receiver
    lacking: set[str]

    def deliver(self, hashes: list[str], arrays: Arrays) -> None:
        self.embedder.cache.add(hashes, arrays)
        self.receive(hashes, arrays)
        self.embedder.computed += len(hashes)


def embed_together(embedders: Sequence[Embedder], paths: Files, receivers: Sequence[Receiver]) -> dict[str, str]:
    """As `Embedder.photos` for several encoders. A photo is decoded once, for those whose cache lacks it."""
    orders = [
        Order(embedder, receive, _serve_cached(embedder.cache, paths, receive))
        for embedder, receive in zip(embedders, receivers)
    ]
    whole = [order for order in orders if order.lacking and not order.embedder.spec.zoom]
    zoomed = [order for order in orders if order.lacking and order.embedder.spec.zoom]
    problems = {"": "cannot be opened"}
    with ExitStack() as leaving:
        for order in orders:
            leaving.callback(order.embedder.cache.flush)
        problems |= _embed(whole, _plan(paths, [order.lacking for order in whole]), "Embedding")
        for order in zoomed:
            wanted = order.lacking - problems.keys()
            problems |= _zoom_in(order, {digest: path for digest, path in paths.items() if digest in wanted})

    for digest, problem in problems.items():
        if digest and not all(digest in order.lacking for order in orders):  # one store has its features, another none
            raise ShiftsetError(
                f"{paths[digest]} was embedded before, but cannot be read now ({problem}). "
                "Put it back, or run `shiftset scan` again."
            )
    return problems


def _embed(orders: list[Order], chunks: list[Chunk], title: str) -> dict[str, str]:
    """Deliver the features of the chunks' photos, and return why the unreadable ones have none."""
    problems: dict[str, str] = {}
    if not (count := sum(len(chunk.photos) for chunk in chunks)):
        return problems

    from shiftset.encoders.workers import embed_all

    jobs = tuple(order.embedder.job() for order in orders)
    with (
        progress(title, count) as advance,
        closing(embed_all(jobs, chunks, orders[0].embedder.embed.scheduler)) as work,
    ):
        for result in work:
            for place, arrays in result.features.items():
                orders[place].deliver(result.hashes, arrays)
            problems |= result.problems
            advance(len(result.hashes) + len(result.problems))
    return problems


def _zoom_in(order: Order, paths: Files) -> dict[str, str]:
    """Look at each photo whole, which the cache often has, and again at its subject where that is small."""
    plain = Embedder(order.embedder.embed, replace(order.embedder.spec, zoom=False))
    small_subjects: list[Photo] = []

    def look(hashes: list[str], arrays: Arrays) -> None:
        if "attention" not in arrays:
            raise ShiftsetError(f"{plain.spec.model} is no plain timm ViT, so it cannot zoom. Set `zoom` to false.")
        squares = find_subjects(arrays["attention"])
        small_subjects.extend(Photo(paths[digest], digest, square) for digest, square in zip(hashes, squares) if square)
        if large := [row for row, square in enumerate(squares) if not square]:
            order.deliver([hashes[row] for row in large], {name: rows[large] for name, rows in arrays.items()})

    problems = plain.photos(paths, look)
    return problems | _embed([order], [Chunk((0,), small_subjects)], "Zooming in")


def _serve_cached(cache: Cache, paths: Files, receive: Receiver) -> set[str]:
    """Hand over what the cache has, and return the hashes that it lacks."""
    lacking = set(paths) - {""}
    for hashes, arrays in cache.find(lacking):
        receive(hashes, arrays)
        lacking.difference_update(hashes)
    return lacking


def _plan(paths: Files, lacking: list[set[str]]) -> list[Chunk]:
    """The photos that any job lacks, with one chunk for those that the same jobs lack."""
    by_jobs: dict[tuple[int, ...], list[Photo]] = {}
    for digest, path in paths.items():
        if jobs := tuple(place for place, hashes in enumerate(lacking) if digest in hashes):
            by_jobs.setdefault(jobs, []).append(Photo(path, digest))
    return [Chunk(jobs, photos) for jobs, photos in by_jobs.items()]

"""The photos that anyone's model was trained on (`--trained-on`), and the guard that is fitted on them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from shiftset.benchmark.scoring.answers import Classes
from shiftset.benchmark.scoring.classes import taxon_names
from shiftset.corpus.clean.families import first_of_group
from shiftset.corpus.clean.relatives import PhotoSet
from shiftset.corpus.sources.select import list_source
from shiftset.encoders.embedder import Embedder
from shiftset.evaluate.good_photos import files_in, first_of_repeats
from shiftset.evaluate.support import Support, fit_for_new_photos
from shiftset.io.console import say, warn
from shiftset.io.errors import ShiftsetError, some
from shiftset.io.hashes import hash_files
from shiftset.models.stored import hash_numbers
from shiftset.params import Embed, Params, Source
from shiftset.params.models import Encoder
from shiftset.schema.corpus import NO_LINKS, source_links
from shiftset.schema.design import DESIGN_FILE, read_design
from shiftset.schema.features import source_files, view_hashes, with_boxes
from shiftset.schema.manifests import MANIFESTS, read_manifest
from shiftset.schema.workspace import Workspace

LABEL_FILES = (".csv", ".tsv", ".json", ".jsonl", ".parquet")
MOST_FITTED = 20_000  # photos, taken evenly from the classes; more would take long to embed and change little


@dataclass(frozen=True)
class TrainingPhotos:
    origin: str
    rows: pd.DataFrame  # `path`, the whole `file`, a number for its `group`, each level, and perhaps `box`
    levels: list[str]

    @classmethod
    def read(cls, path: Path, settings: Source) -> "TrainingPhotos":
        """Any source, a manifest, or a folder of photos alone, which is then one class of its own name."""
        if path.stem in MANIFESTS and path.with_name(DESIGN_FILE).exists():
            return cls._of_manifest(path, settings)
        if path.is_dir() and not any(each.is_dir() or each.suffix.lower() in LABEL_FILES for each in path.iterdir()):
            rows = files_in(path).assign(**{"class": path.resolve().name})
            return cls(str(path), rows.assign(group=rows.index), ["class"])
        if not path.exists():
            raise ShiftsetError(f"There is nothing at {path}. Name the folder or table of the model's training photos.")
        listing = list_source(path.absolute(), settings)
        if listing.refusal:
            raise ShiftsetError(listing.refusal)
        for line in [*listing.account(), *listing.notes]:
            say(line)
        rows = listing.photos.reset_index(drop=True)
        groups = _groups([*source_links(rows, listing.levels).values()], len(rows))
        return cls(str(path), rows.assign(file=source_files(listing.root, rows), group=groups), listing.levels)

    @classmethod
    def _of_manifest(cls, path: Path, settings: Source) -> "TrainingPhotos":
        design = read_design(path.parent)
        rows = read_manifest(path.parent, path.stem, design)
        work = Workspace(path.absolute().parent.parent.parent)
        if not settings.root and not work.source.exists():
            raise ShiftsetError(f"{path} does not say where its photos are. Give their folder as source.root (--set).")
        root = Path(settings.root).expanduser().absolute() if settings.root else work.source_root()
        rows = rows.assign(file=source_files(root, rows), group=pd.factorize(rows["group"])[0])
        return cls(str(path), rows, design.levels)

    def photo_set(self, embed: Embed) -> PhotoSet:
        """For finding their relatives."""
        photos = PhotoSet.of_files(with_boxes(self.rows["file"], self.rows), embed)
        _note_unreadable(self.rows, np.array([not problem for problem in photos.problems]), self.origin)
        return photos


def _groups(links: list[np.ndarray], count: int) -> np.ndarray:
    return first_of_group(pd.DataFrame(np.hstack([NO_LINKS, *links]).T, columns=["a", "b"]), count)


def describer(params: Params) -> Embedder:
    """The encoder that a guard and `collect` see with: the second opinion, or else the judge's own weights."""
    embed = params.embed
    own_weights = None if ":" in embed.model else embed.pretrained
    return Embedder(embed, params.clean.second_encoder or Encoder(name=embed.model, pretrained=own_weights))


def embed_rows(embedder: Embedder, rows: pd.DataFrame, origin: str) -> tuple[pd.DataFrame, np.ndarray]:
    """The readable ones of some rows with a `file`, now with their `sha256`, and their embeddings."""
    rows = rows.assign(sha256=hash_files(rows["file"].tolist()))
    hashes = view_hashes(rows).tolist()
    arrays, problems = embedder.collect(dict(zip(hashes, with_boxes(rows["file"], rows))), hashes)
    readable = np.array([digest not in problems for digest in hashes])
    _note_unreadable(rows, readable, origin)
    return rows[readable].reset_index(drop=True), arrays["embedding"][readable]


def _note_unreadable(rows: pd.DataFrame, readable: np.ndarray, origin: str) -> None:
    unreadable = f"{(~readable).sum():,} of {len(rows):,} photos of {origin} cannot be read"
    if readable.mean() < 0.5:
        raise ShiftsetError(f"{unreadable}: {some(rows['file'][~readable], 3)}. Check where they are.")
    if not readable.all():
        warn(f"{unreadable}, and are left out: {some(rows['path'][~readable], 3)}.")


def fit_support(training: TrainingPhotos, level: str, embedder: Embedder, outputs: Classes = None) -> Support:
    rows = training.rows.assign(taxon=taxon_names(training.rows, level))
    rows = rows[rows["taxon"] != ""].sample(frac=1, random_state=0)
    turn = rows.groupby("taxon").cumcount().to_numpy()
    rows, features = embed_rows(embedder, rows.iloc[np.argsort(turn, kind="stable")[:MOST_FITTED]], training.origin)

    classes, names = pd.factorize(rows["taxon"], sort=True)
    photos = np.arange(len(rows))
    first_related = pd.Series(photos).groupby(rows["group"]).transform("first").to_numpy()
    first_repeated = photos.copy()
    for own in rows.groupby("taxon").indices.values():  # by class, since a whole class can be as tight as a burst
        first_repeated[own] = own[first_of_repeats(features[own])]
    links = [np.stack([photos, firsts]) for firsts in (first_related, first_repeated)]
    weights, held_out = fit_for_new_photos(features, classes, _groups(links, len(rows)))
    if not len(held_out):
        raise ShiftsetError(
            f"No {level} of {training.origin} has two photos that are unrelated, so no threshold can be set. "
            "Give more photos, or a coarser `level`."
        )
    lineages = rows[training.levels[: training.levels.index(level) + 1]].drop_duplicates()
    hashes = hash_numbers(rows["sha256"])
    outputs = None if outputs is None else list(outputs)
    return Support(embedder.spec, "box" in rows, lineages, list(names), weights, held_out, hashes, outputs)

"""A Wildlife Insights download: images.csv, deployments.csv and, for a project of sequences, sequences.csv."""

import re
from pathlib import Path

import pandas as pd

from shiftset.corpus.sources.records import Format, Records, as_paths, beside, first_of, has_columns, joined, within
from shiftset.io.errors import ShiftsetError
from shiftset.io.tables import read_texts
from shiftset.params import Source

IMAGES = ("deployment_id", "image_id", "wi_taxon_id|is_blank|common_name|sequence_id", "location|filename")
SEQUENCES = ("deployment_id", "sequence_id", "start_time")
DEPLOYMENTS = ("deployment_id", "placename|start_date")
RANKS = ("class", "order", "family", "genus", "species")  # `species` holds the epithet
NO_RESULT = ("no cv result", "blank", "unknown")  # what the platform can put in every rank


def recognise(file: Path) -> Path | None:
    """A large download is split into images_1.csv, images_2.csv and so on, of which the first stands for all."""
    if has_columns(file, *IMAGES):
        return _parts(file)[0]
    if has_columns(file, *SEQUENCES) or has_columns(file, *DEPLOYMENTS):
        return next(iter(beside(file, *IMAGES)), None)
    return None


def read(file: Path, _: Source) -> Records:
    parts = [read_texts(part, "image_id") for part in _parts(file)]
    table = pd.concat(parts).fillna("")
    if "sequence_id" in table and (sequences := beside(file, *SEQUENCES)):
        table = _with(table, sequences, "sequence_id", ["project_id", "deployment_id", "sequence_id"])
    elif (first_of(table, *RANKS, "common_name") == "").all():
        raise ShiftsetError(f"{file} names no animal. For a project of sequences, put sequences.csv beside it.")
    if deployments := beside(file, *DEPLOYMENTS):
        table = _with(table, deployments, "deployment_id", ["project_id", "deployment_id"])

    ranks = pd.DataFrame({rank: first_of(table, rank) for rank in RANKS})
    deployment = table["deployment_id"]
    ours = ranks.mask(ranks.apply(lambda names: names.str.lower().isin(NO_RESULT)), "").assign(
        site=_sites(table),
        group=within(deployment, first_of(table, "sequence_id")),
        date=first_of(table, "timestamp", "start_time"),
        rights_holder="",
        field_worker=first_of(table, "recorded_by"),
        license=first_of(table, "license"),
        latitude=first_of(table, "latitude"),
        longitude=first_of(table, "longitude"),
    )
    blank = first_of(table, "is_blank").str.lower().isin(["1", "1.0", "true", "yes"]) & (ours["class"] == "")
    names = [within(deployment, first_of(table, "filename")), as_paths(first_of(table, "location")), table["image_id"]]
    marks = [first_of(table, "common_name"), blank.map({True: "blank", False: ""})]
    photos = within(deployment, table["image_id"])
    return Records(table, ours, names, photos=photos, marks=marks, traps=True, wildlife=True)


def _parts(file: Path) -> list[Path]:
    numbered = re.compile(r"images(?:_\d+)+\.csv", re.IGNORECASE)
    if not numbered.fullmatch(file.name):
        return [file]
    return [part for part in beside(file, *IMAGES) if numbered.fullmatch(part.name)]


def _with(table: pd.DataFrame, files: list[Path], key: str, on: list[str]) -> pd.DataFrame:
    other = pd.concat([read_texts(file, key) for file in files]).fillna("").drop_duplicates()
    return joined(table, other, [name for name in on if name in table and name in other])


def _sites(table: pd.DataFrame) -> pd.Series:
    """The deployment. Those that share a place name and coordinates show one place, and are one site."""
    deployment = table["deployment_id"]
    project = first_of(table, "project_id")
    if (project.groupby(deployment.to_numpy()).nunique() > 1).any():
        deployment = within(project, deployment)
    name = first_of(table, "placename")
    latitude = first_of(table, "latitude")
    place = (project + "/" + name + "/" + latitude + "/" + first_of(table, "longitude")).to_numpy()
    return deployment.mask((name != "") & (latitude != ""), deployment.groupby(place).transform("min"))


FORMAT = Format("wildlife_insights", "a Wildlife Insights download", recognise, read)

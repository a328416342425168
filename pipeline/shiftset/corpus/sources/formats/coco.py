"""COCO, and COCO Camera Traps: one JSON file of images, categories, and the annotations that join them."""

from pathlib import Path
from typing import Any

import pandas as pd

from shiftset.corpus.sources.details import site_names
from shiftset.corpus.sources.folders import TAXON_FOLDER
from shiftset.corpus.sources.guesses import INDIVIDUAL, ask_about_namesakes
from shiftset.corpus.sources.records import Format, Records, as_paths, first_of, joined, within
from shiftset.corpus.sources.wildlife import is_wildlife
from shiftset.io.errors import ShiftsetError, some
from shiftset.io.files import ascii_part, read_json
from shiftset.io.tables import cell_texts, column_name
from shiftset.params import Source
from shiftset.schema.manifests import CREDITS
from shiftset.schema.taxonomy import RANKS

SNIFFED = 2**18  # bytes at each end of the file. Any of its three lists can come first, and be very long.


def recognise(file: Path) -> Path | None:
    if file.suffix.lower() != ".json":
        return None
    ends = _ends(file)
    has_lists = '"images"' in ends or '"annotations"' in ends or '"categories"' in ends
    return file if has_lists and ('"category_id"' in ends or '"file_name"' in ends) else None


def describes_a_tree(file: Path) -> bool:
    """Whether this is iNaturalist 2021's JSON file, beside which the folders are the source."""
    return file.suffix.lower() == ".json" and any(map(TAXON_FOLDER.fullmatch, _ends(file).split("/")))


def read(file: Path, source: Source) -> Records:
    document = read_json(file)
    images = _frame(document, "images", ["id", "file_name"], file).rename(columns={"id": "image_id"})
    annotations = _frame(document, "annotations", ["image_id", "category_id"], file).drop(columns="id", errors="ignore")
    categories = _frame(document, "categories", ["id", "name"], file).rename(columns={"id": "category_id"})
    if unknown := sorted(set(annotations["category_id"]) - set(categories["category_id"]) - {""}):
        raise ShiftsetError(f"{file} has annotations of the category {some(unknown)}, which it does not name. Add it.")
    labels = joined(annotations, categories, ["category_id"]).drop(columns=list(CREDITS), errors="ignore")
    table = joined(images, labels, ["image_id"])

    listed = [entry for entry in document.get("licenses") or [] if isinstance(entry, dict)]
    licences = {str(entry.get("id")).removesuffix(".0"): entry.get("name") for entry in listed}
    licence = first_of(table, "license")
    places = {"site": first_of(table, "location", "location_id", "site"), "site_id": first_of(table, "location_id")}
    site = site_names(pd.DataFrame(places), "site")
    sequence = first_of(table, "seq_id", "sequence_id")
    in_the_field = bool((site != "").any() or (sequence != "").any())
    wildlife = is_wildlife(table["name"].unique(), in_the_field) if source.wildlife is None else source.wildlife
    used = labels.drop_duplicates("category_id")["name"]
    if used.duplicated().any() and not (wildlife or source.ranks or "label" in source.columns):  # one name, one animal
        raise ask_about_namesakes(file, "name", "category_id", used[used.duplicated()])
    ours = _ranks(table, wildlife).assign(
        site=site,
        group=within(site, sequence),
        date=first_of(table, "datetime", "date_captured", "date"),
        rights_holder=first_of(table, "rights_holder"),
        license=licence.map(licences).astype("str").fillna(licence.mask(licence.str.isdigit(), "")),
        latitude=first_of(table, "latitude"),
        longitude=first_of(table, "longitude"),
        box=first_of(table, "bbox", "bbox_relative"),
    )
    ours = ours.assign(**table.filter(regex=f"^(?:{INDIVIDUAL})$"))
    corrupt = first_of(table, "corrupt").str.lower().isin(["true", "1"]).map({True: "corrupt", False: ""})
    names = [as_paths(table["file_name"]), table["image_id"]]
    traps = (wildlife or in_the_field) and "image_dir_name" not in table
    return Records(table, ours, names, marks=[table["name"], corrupt], traps=traps, wildlife=wildlife)


def _ends(file: Path) -> str:
    with file.open("rb") as stream:
        start = stream.read(SNIFFED)
        stream.seek(max(len(start), file.stat().st_size - SNIFFED))
        return ascii_part(start + stream.read())


def _frame(document: Any, name: str, keys: list[str], file: Path) -> pd.DataFrame:
    """One of the file's lists as text, numbered from 1."""
    entries = document.get(name) if isinstance(document, dict) else None
    if not entries or not all(isinstance(entry, dict) and entry.keys() >= set(keys) for entry in entries):
        raise ShiftsetError(f"{file} needs a list of `{name}`, each with {' and '.join(keys)}. Choose a labelled file.")
    frame = pd.DataFrame(entries, index=range(1, len(entries) + 1)).rename(columns=column_name)
    return frame.loc[:, ~frame.columns.duplicated()].apply(cell_texts)


def _ranks(table: pd.DataFrame, wildlife: bool) -> pd.DataFrame:
    """Some sets give their categories a taxonomy, often in lower case. In the others, an animal's name is a species."""
    ranks = pd.DataFrame({rank: first_of(table, rank).str.capitalize() for rank in RANKS[:-1]})
    if ranks["order"][ranks["order"] != ""].nunique() < 2 or (ranks["class"] == "").all():
        return pd.DataFrame({"species" if wildlife else "class": table["name"]})
    species = first_of(table, "species", "specific_epithet")
    return ranks.assign(species=species.mask(species.str.contains(" "), species.str.capitalize()))


FORMAT = Format("coco_camera_traps", "COCO", recognise, read)

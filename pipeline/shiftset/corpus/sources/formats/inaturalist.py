"""The CSV file that iNaturalist's export tool writes: a row for each observation, with its first photo's address."""

from pathlib import Path

import pandas as pd

from shiftset.corpus.sources.names import CLASSES
from shiftset.corpus.sources.records import Format, Records, as_paths, by_photo_number, first_of, has_columns
from shiftset.io.tables import read_texts
from shiftset.params import Source
from shiftset.schema.taxonomy import RANKS

SIGNS = "taxon_class_name|taxon_species_name|iconic_taxon_name|quality_grade|user_login"
# The kingdom and phylum that each of the broad "iconic" taxa implies.
ICONIC = CLASSES | {"Mollusca": ("Animalia", "Mollusca")}
ICONIC |= {kingdom: (kingdom, "") for kingdom in ("Animalia", "Plantae", "Fungi", "Chromista", "Protozoa")}


def recognise(file: Path) -> Path | None:
    return file if has_columns(file, "id", "scientific_name|taxon_class_name|taxon_species_name", SIGNS) else None


def read(file: Path, _: Source) -> Records:
    table = read_texts(file, "id")
    ours = _ranks(table).assign(
        group=table["id"],
        rights_holder=first_of(table, "user_login", "user_name", "user_id"),
        license=first_of(table, "photo_license", "image_license"),  # `license` is the observation's
        date=first_of(table, "observed_on", "time_observed_at"),  # the first is the local day; the second is in UTC
        latitude=first_of(table, "private_latitude", "latitude"),
        longitude=first_of(table, "private_longitude", "longitude"),
    )
    addresses = as_paths(first_of(table, "image_url"))
    has_photo = (addresses != "") | ("image_url" not in table)  # some observations are sounds
    names = [addresses, *by_photo_number(addresses), first_of(table, "uuid").where(has_photo, "")]
    observations = table["id"].where(has_photo, "")
    marks = [first_of(table, "scientific_name")]
    return Records(table, ours, names, observations=observations, marks=marks, wildlife=True)


def _ranks(table: pd.DataFrame) -> pd.DataFrame:
    """The ranks are optional columns. Without them, there is the scientific name and a broad "iconic" taxon."""
    ranks = pd.DataFrame({rank: first_of(table, f"taxon_{rank}_name") for rank in RANKS})
    if "taxon_species_name" not in table:
        ranks["species"] = first_of(table, "scientific_name").str.extract(r"^(\w+ [a-z-]+)", expand=False).fillna("")
    if "taxon_class_name" not in table:
        iconic = first_of(table, "iconic_taxon_name")
        ranks["class"] = iconic.where(iconic.isin(CLASSES), "")
        for depth, rank in enumerate(("kingdom", "phylum")):
            names = iconic.map({name: lineage[depth] for name, lineage in ICONIC.items()}).fillna("")
            ranks[rank] = ranks[rank].mask(ranks[rank] == "", names)
    return ranks


FORMAT = Format("inaturalist_export", "an iNaturalist export", recognise, read)

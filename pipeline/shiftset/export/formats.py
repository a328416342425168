"""The export formats. Each writes its own files into a folder, and says where each photo must be placed."""

import hashlib
import json
from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import TypeAlias

import pandas as pd
from jinja2 import Template

from shiftset.api import Benchmark
from shiftset.core.files import write_text
from shiftset.core.manifests import LABELLED, MANIFESTS, SEEN_KINDS
from shiftset.core.tables import write_table
from shiftset.core.taxonomy import commonest_first
from shiftset.export.croissant import Citation, croissant

DOMAINBED_FEWEST = 5  # photos in a domain
NAME_DIGITS = 20  # of a path's hash: 80 bits, so that no two of a billion photos are likely to share them
LONGEST_DOMAIN_NAME = 30  # letters of an environment's name in a folder's
Places: TypeAlias = pd.Series  # for the photos that a format holds, by row: the path within the export


def _file_names(rows: pd.DataFrame) -> pd.Series:
    """Names that every reader copes with: no spaces, no words that look like a split, and unique."""
    names = [
        hashlib.sha256(path.encode()).hexdigest()[:NAME_DIGITS] + Path(path).suffix.lower() for path in rows["path"]
    ]
    return pd.Series(names, rows.index, dtype="str").str.replace(r"\.(jpe|jfif)$", ".jpg", regex=True)


def _index(folder: Path, rows: pd.DataFrame, places: Places) -> Places:
    write_table(folder / "index.csv", rows.loc[places.index, ["path", "manifest"]].assign(file=places))
    return places


def openood(benchmark: Benchmark, rows: pd.DataFrame, folder: Path, citation: Citation) -> Places:
    """A list of `path label` for each manifest, with paths relative to `images/`. Unseen kinds have label −1."""
    names = _file_names(rows)
    labels = rows["label"].where(rows["manifest"].isin(SEEN_KINDS), -1)
    lines = names + " " + labels.astype("str") + "\n"
    for name in MANIFESTS:
        write_text(folder / f"{name}.txt", "".join(lines[rows["manifest"] == name]))
    return _index(folder, rows, "images/" + names)


def domainbed(benchmark: Benchmark, rows: pd.DataFrame, folder: Path, citation: Citation) -> Places:
    """`domain/label/photo`, where a domain is one environment's photos of train.csv and val.csv, or of a test manifest.

    Readers number the class folders in sorted order. So labels are padded with zeros, and a class that a domain
    lacks gets an empty folder.
    """
    rows, count = rows[rows["manifest"].isin(LABELLED)], len(benchmark.design.classes)
    role = ("test_" + rows["manifest"]).mask(rows["manifest"].isin(["train", "val"]), "train")
    plain_name = rows["environment_name"].str.replace(r"[^A-Za-z0-9]+", "_", regex=True).str[:LONGEST_DOMAIN_NAME]
    plain_name = plain_name.str.strip("_")
    domain = (role + "_" + rows["environment"].astype("str") + "_" + plain_name).str.rstrip("_")
    # DomainBed sets a fifth of every domain aside, and fails if that is no photo.
    too_small = domain.map(domain.value_counts()) < DOMAINBED_FEWEST
    domain = domain.mask(too_small, role + "_others")
    largest = domain.groupby(role).transform(lambda names: commonest_first(names)[0])
    domain = domain.mask(domain.map(domain.value_counts()) < DOMAINBED_FEWEST, largest)

    domains, labels = sorted(domain.unique()), [str(label).zfill(len(str(count - 1))) for label in range(count)]
    for name, label in product(domains, labels):
        (folder / name / label).mkdir(parents=True)
    tests = [number for number, name in enumerate(domains) if name.startswith("test_")]
    for name in ("README.md", "dataset.py"):
        template = Template(Path(__file__).with_name("templates").joinpath(f"domainbed-{name}.j2").read_text("utf-8"))
        write_text(folder / name, template.render(domains=domains, tests=tests, id=benchmark.id) + "\n")
    return _index(folder, rows, domain + "/" + rows["label"].map(labels.__getitem__) + "/" + _file_names(rows))


def imagefolder(benchmark: Benchmark, rows: pd.DataFrame, folder: Path, citation: Citation) -> Places:
    """A Hugging Face split for each manifest, declared in the card. JSON lines keep a taxon called NA a name."""
    names, splits = _file_names(rows), []
    for name, part in rows.assign(file_name=names).groupby("manifest", sort=False):
        lines = part.drop(columns="manifest").to_json(orient="records", lines=True, force_ascii=False)
        write_text(folder / name / "metadata.jsonl", lines)
        splits.append({"split": name, "path": f"{name}/*"})
    configs = json.dumps([{"config_name": "default", "data_files": splits}])
    sheet = benchmark.folder / "DATASHEET.md"
    text = sheet.read_text(encoding="utf-8") if sheet.exists() else benchmark.design.terms
    write_text(folder / "README.md", f"---\nconfigs: {configs}\n---\n\n{text}")
    return rows["manifest"] + "/" + names


FORMATS: dict[str, Callable[[Benchmark, pd.DataFrame, Path, Citation], Places]] = {
    "openood": openood,
    "domainbed": domainbed,
    "imagefolder": imagefolder,
    "croissant": croissant,
}

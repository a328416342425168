"""The export formats. Each writes its own files into the export's folder, and says where the photos go."""

import json
from collections.abc import Callable
from itertools import product
from pathlib import Path

import pandas as pd
from jinja2 import Template

from shiftset.core.files import write_text
from shiftset.core.manifests import LABELLED, MANIFESTS, SEEN_KINDS
from shiftset.core.taxonomy import commonest_first
from shiftset.export.croissant import Citation, croissant
from shiftset.export.photos import Export

DOMAINBED_FEWEST = 5  # photos in a domain
LONGEST_DOMAIN_NAME = 30  # letters of an environment's name in a folder's


def openood(export: Export, rows: pd.DataFrame, citation: Citation) -> None:
    """A list of `path label` for each manifest, with paths relative to `images/`. Unseen kinds have label −1."""
    rows = export.add_photos(rows, "images")
    labels = rows["label"].where(rows["manifest"].isin(SEEN_KINDS), -1)
    lines = rows["file_name"] + " " + labels.astype("str") + "\n"
    for name in MANIFESTS:
        write_text(export.folder / f"{name}.txt", "".join(lines[rows["manifest"] == name]))


def domainbed(export: Export, rows: pd.DataFrame, citation: Citation) -> None:
    """`domain/label/photo`, where a domain is one environment's photos of train.csv and val.csv, or of a test manifest.

    Readers number the class folders in sorted order. So labels are padded with zeros, and a class that a domain
    lacks gets an empty folder.
    """
    benchmark, folder = export.benchmark, export.folder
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
    export.add_photos(rows, domain + "/" + rows["label"].map(labels.__getitem__))


def imagefolder(export: Export, rows: pd.DataFrame, citation: Citation) -> None:
    """A Hugging Face split for each manifest, declared in the card. JSON lines keep a taxon called NA a name."""
    benchmark, folder = export.benchmark, export.folder
    splits = []
    for name, part in export.add_photos(rows, rows["manifest"]).groupby("manifest", sort=False):
        lines = part.drop(columns=["manifest", "file"]).to_json(orient="records", lines=True, force_ascii=False)
        write_text(folder / name / "metadata.jsonl", lines)
        splits.append({"split": name, "path": f"{name}/*"})
    configs = json.dumps([{"config_name": "default", "data_files": splits}])
    sheet = benchmark.folder / "DATASHEET.md"
    text = sheet.read_text(encoding="utf-8") if sheet.exists() else benchmark.design.terms
    write_text(folder / "README.md", f"---\nconfigs: {configs}\n---\n\n{text}")


FORMATS: dict[str, Callable[[Export, pd.DataFrame, Citation], None]] = {
    "openood": openood,
    "domainbed": domainbed,
    "imagefolder": imagefolder,
    "croissant": croissant,
}

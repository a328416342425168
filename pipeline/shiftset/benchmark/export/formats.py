"""The export formats. Each writes its own files into the export's folder, and says where the photos go."""

import json
from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
from jinja2 import Template

from shiftset.benchmark.export.croissant import Citation, croissant
from shiftset.benchmark.export.photos import Export
from shiftset.io.errors import ShiftsetError, choose
from shiftset.io.files import atomic, write_text
from shiftset.io.images import WHOLE
from shiftset.schema.manifests import LABELLED, MANIFESTS, SEEN_KINDS
from shiftset.schema.taxonomy import commonest_first

if TYPE_CHECKING:
    from shiftset.api.benchmark import Benchmark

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
    rows = rows[rows["manifest"].isin(LABELLED)]
    count = len(benchmark.design.classes)
    role = ("test_" + rows["manifest"]).mask(rows["manifest"].isin(["train", "val"]), "train")
    plain_name = rows["environment_name"].str.replace(r"[^A-Za-z0-9]+", "_", regex=True).str[:LONGEST_DOMAIN_NAME]
    plain_name = plain_name.str.strip("_")
    domain = (role + "_" + rows["environment"].astype("str") + "_" + plain_name).str.rstrip("_")
    # DomainBed sets a fifth of every domain aside, and fails if that is no photo.
    too_small = domain.map(domain.value_counts()) < DOMAINBED_FEWEST
    domain = domain.mask(too_small, role + "_others")
    largest = domain.groupby(role).transform(lambda names: commonest_first(names)[0])
    domain = domain.mask(domain.map(domain.value_counts()) < DOMAINBED_FEWEST, largest)

    domains = sorted(domain.unique())
    labels = [str(label).zfill(len(str(count - 1))) for label in range(count)]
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


def export_benchmark(
    benchmark: "Benchmark", name: str, folder: Path, copy: bool, citation: Citation | None = None
) -> str:
    name = choose(name, FORMATS, "export format")
    folder = folder.resolve()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ShiftsetError(f"{folder} is not empty, and export replaces nothing. Choose a new folder.")
    rows = benchmark.rows()
    _refuse_the_source(benchmark, rows, folder)
    with atomic(folder) as aside:
        aside.mkdir()
        export = Export(benchmark, aside, copy)
        FORMATS[name](export, rows, citation or Citation())
    if not (count := export.photos_added):
        return f"Wrote {name} for {len(rows):,} rows to {folder}."
    if copy:
        how = f"copies of {count:,} photos, without their location and other metadata. {benchmark.design.terms}"
    else:
        how = f"links to {count:,} photos, which keep any location in their metadata. To hand them on, use --copy."
    if "box" in rows and (rows["box"] != WHOLE).any():
        how += " They are not cropped: the manifests' column `box` says what the benchmark's models see of each."
    return f"Wrote {name} to {folder}, with {how}"


def _refuse_the_source(benchmark: "Benchmark", rows: pd.DataFrame, folder: Path) -> None:
    try:
        root = benchmark.photos.resolve()
    except ShiftsetError:  # a format that needs the photos says so later
        return
    parents = {(root / parent).resolve() for parent in {path.rpartition("/")[0] for path in rows["path"]}}
    places = {root, *parents} if any(parent.is_dir() for parent in parents) else set()
    # A table's paths can start from a folder that holds the workspace too.
    if any(folder.is_relative_to(place) and not benchmark.folder.resolve().is_relative_to(place) for place in places):
        raise ShiftsetError(f"{folder} is among the photos, where shiftset never writes. Choose another folder.")

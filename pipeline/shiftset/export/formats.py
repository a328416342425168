"""The export formats. Each writes its own files into a folder, and says where each photo must be placed."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from itertools import product
from pathlib import Path
from typing import TypeAlias

import pandas as pd
from jinja2 import Template

from shiftset.api import Benchmark
from shiftset.core.console import warn
from shiftset.core.files import sha256, write_json, write_text
from shiftset.core.manifests import FLAGS, LABELLED, MANIFESTS, SEEN_KINDS, columns_of
from shiftset.core.tables import write_table
from shiftset.core.taxonomy import commonest_first

DOMAINBED_FEWEST = 5  # photos in a domain
Places: TypeAlias = pd.Series  # for the photos that a format holds, by row: the path within the export


@dataclass(frozen=True)
class Citation:
    """What only the publisher knows about a benchmark."""

    name: str | None = None
    url: str | None = None
    creator: str | None = None
    published: date | None = None
    license: str | None = None


def _file_names(rows: pd.DataFrame) -> pd.Series:
    """Names that every reader copes with: no spaces, no words that look like a split, and unique."""
    names = [hashlib.sha256(path.encode()).hexdigest()[:20] + Path(path).suffix.lower() for path in rows["path"]]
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
    plain_name = rows["environment_name"].str.replace(r"[^A-Za-z0-9]+", "_", regex=True).str[:30].str.strip("_")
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


def croissant(benchmark: Benchmark, rows: pd.DataFrame, folder: Path, citation: Citation) -> Places:
    """Croissant 1.0 metadata with a record set for each manifest. It holds no photo, so it can be published."""
    columns, files, records = columns_of(rows, benchmark.design), [], []
    for name, part in rows.groupby("manifest", sort=False):
        file = f"{name}.parquet"
        part[columns].astype(dict.fromkeys(FLAGS, int)).to_parquet(folder / file, index=False)
        described = {
            "contentUrl": file,
            "encodingFormat": "application/x-parquet",
            "sha256": sha256(folder / file),
        }
        files.append({"@type": "cr:FileObject", "@id": file, "name": file, **described})
        fields = [
            {
                "@type": "cr:Field",
                "@id": f"{name}/{column}",
                "name": column,
                "dataType": "sc:Integer" if column in ("label", "environment", *FLAGS) else "sc:Text",
                "source": {"fileObject": {"@id": file}, "extract": {"column": column}},
            }
            for column in columns
        ]
        records.append(
            {"@type": "cr:RecordSet", "@id": name, "name": name, "description": MANIFESTS[name], "field": fields}
        )
    design = benchmark.design
    terms = ("column", "extract", "field", "fileObject", "recordSet", "source")
    context = {"@language": "en", "@vocab": "https://schema.org/", "sc": "https://schema.org/"}
    context |= {"cr": "http://mlcommons.org/croissant/", "conformsTo": "http://purl.org/dc/terms/conformsTo"}
    document = {
        "@context": context
        | {term: f"cr:{term}" for term in terms}
        | {"dataType": {"@id": "cr:dataType", "@type": "@vocab"}},
        "@type": "sc:Dataset",
        "conformsTo": "http://mlcommons.org/croissant/1.0",
        "name": citation.name or "shiftset-benchmark",
        "description": f"{design.title}: lists of photos for testing under distribution shift. {design.terms}",
        "license": citation.license or design.terms,
        "url": citation.url or "./",  # a relative address: wherever this file lies
        "creator": {"@type": "sc:Person", "name": citation.creator or "Not stated"},
        "datePublished": (citation.published or date.today()).isoformat(),
        "identifier": benchmark.id,
        "version": f"{design.format}.0.0",
        "distribution": files,
        "recordSet": records,
    }
    write_json(folder / "croissant.json", document)
    if not (citation.url and citation.creator):
        warn("Only you know Croissant's url and creator. Before you publish it, export with --url and --creator.")
    return pd.Series(dtype="str")


FORMATS: dict[str, Callable[[Benchmark, pd.DataFrame, Path, Citation], Places]] = {
    "openood": openood,
    "domainbed": domainbed,
    "imagefolder": imagefolder,
    "croissant": croissant,
}
